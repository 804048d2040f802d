{{- if not .Values.rbacOnly }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "stagger.metadata" . | nindent 2 }}
data:
  settings.yaml: | {{- toYaml .Values.settings | nindent 4 }}
{{- end }}
