{{- if not .Values.rbacOnly }}
# The workers may be draining the very nodes that they run on, so the budget always lets one go.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "stagger.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stagger.selector" . | nindent 6 }}
{{- end }}
