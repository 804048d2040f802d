apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
spec:
  replicas: 2
  selector:
    matchLabels: {name: web}
  template:
    metadata:
      labels: {app: web, name: web}
    spec:
      containers:
        - {name: app, image: {{ .Values.image | quote }}}
