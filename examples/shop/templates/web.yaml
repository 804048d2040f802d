apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: "example.com/shop/web:{{ .Values.tag }}"
          readinessProbe:
            httpGet: {port: 8080, path: /ready}
