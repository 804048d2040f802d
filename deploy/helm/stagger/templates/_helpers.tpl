{{- define "stagger.name" -}}
{{ ternary .Release.Name (printf "%s-stagger" .Release.Name) (contains "stagger" .Release.Name) }}
{{- end }}

{{- define "stagger.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "stagger.name" .) }}
{{- else -}}
{{ required "set serviceAccount.name, or serviceAccount.create" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "stagger.selector" -}}
app.kubernetes.io/name: stagger
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stagger.labels" -}}
{{ include "stagger.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "stagger.metadata" -}}
name: {{ include "stagger.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "stagger.labels" . | nindent 2 }}
{{- end }}
