{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "stagger.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stagger.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
