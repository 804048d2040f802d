{{/* A role and its binding: in a namespace, or cluster-wide if that is empty. Its rules are given the values, or else the root. */}}
{{- define "stagger.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- /* The release's namespace keeps two releases of one name apart. */}}
{{- $name := printf "%s:%s:%s" (include "stagger.name" .root) .root.Release.Namespace .purpose }}
{{- $metadata := dict "name" $name "labels" (include "stagger.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- include (printf "stagger.%sRules" .purpose) (.values | default .root) | indent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "stagger.serviceAccount" .root | quote }}, namespace: {{ quote .root.Release.Namespace }}}
  {{- range .root.Values.rbac.extraSubjects }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- with .Values.rbac }}
{{- if and .canary (not .workloads) }}{{ fail "rbac.canary needs rbac.workloads" }}{{ end }}
{{- if and (or .aws .karpenter .migrate .jobNamespaces) (not .nodePools) }}{{ fail "rbac.aws, rbac.karpenter, rbac.migrate and rbac.jobNamespaces need rbac.nodePools" }}{{ end }}
{{- if .create }}
{{- include "stagger.grant" (dict "root" $ "purpose" "cluster" "namespace" "") }}
{{- include "stagger.grant" (dict "root" $ "purpose" "lock" "namespace" $.Values.settings.lockNamespace) }}
{{- range .namespaces | default (list "") }}
{{- include "stagger.grant" (dict "root" $ "purpose" "tier" "namespace" .) }}
{{- end }}
{{- if or .karpenter .migrate }}
{{- $namespace := dig "placeholders" "namespace" "" $.Values.settings | default $.Values.settings.lockNamespace }}
{{- include "stagger.grant" (dict "root" $ "purpose" "placeholder" "namespace" $namespace) }}
{{- end }}
{{- range $namespace, $system := .systems }}
{{- include "stagger.grant" (dict "root" $ "purpose" "system" "namespace" $namespace "values" (dict "asked" $system)) }}
{{- end }}
{{- range .jobNamespaces }}
{{- include "stagger.grant" (dict "root" $ "purpose" "job" "namespace" .) }}
{{- end }}
{{- end }}
{{- end }}
