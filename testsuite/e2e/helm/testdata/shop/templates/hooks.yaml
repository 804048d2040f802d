{{- range list "pre-upgrade" "post-upgrade" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}-{{ $.Release.Revision }}
  annotations: {helm.sh/hook: {{ . }}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: app, image: {{ ternary $.Values.hookImage "hook:1" (eq . "post-upgrade") | quote }}}
{{- end }}
