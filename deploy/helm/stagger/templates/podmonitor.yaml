{{- if and .Values.podMonitor.enabled (not .Values.rbacOnly) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "stagger.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "stagger.labels" . | fromYaml) .Values.podMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "stagger.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: monitor
{{- end }}
