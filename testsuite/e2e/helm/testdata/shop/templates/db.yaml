{{- range list "a" "b" "c" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db-{{ . }}
  labels: {app: db}
spec:
  replicas: 2
  serviceName: db
  updateStrategy:
    type: RollingUpdate
    {{- if $.Values.setsPartition }}
    rollingUpdate: {partition: 0}
    {{- end }}
  selector:
    matchLabels: {name: db-{{ . }}}
  template:
    metadata:
      labels: {app: db, name: db-{{ . }}}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: {{ . }}}
      containers:
        - {name: app, image: {{ $.Values.image | quote }}}
{{- end }}
