{{- range .Values.zones }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db-{{ . }}
  labels: {app: db}
spec:
  replicas: 2
  serviceName: db
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: db, zone: {{ quote . }}}
  template:
    metadata:
      labels: {app: db, zone: {{ quote . }}}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: {{ quote . }}}
      containers:
        - name: db
          image: "example.com/shop/db:{{ $.Values.tag }}"
          readinessProbe:
            httpGet: {port: 8080, path: /ready}
{{- end }}
