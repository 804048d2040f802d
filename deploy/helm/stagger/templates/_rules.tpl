{{/* Rules on objects that have no namespace, or that are needed in all. */}}
{{- define "stagger.clusterRules" }}
{{- $on := .Values.rbac }}
# The UID of kube-system is the cluster's identity.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
{{- if or $on.workloads $on.vitess $on.nodePools }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- if $on.nodePools }}
{{- include "stagger.podRules" . }}
- {apiGroups: [""], resources: [nodes], verbs: [get, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
# For drain.stopFirst, and to move a Deployment's only pod.
- {apiGroups: [apps], resources: [deployments], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if $on.clusterAPI }}
- {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinesets, machines], verbs: [get, list, watch, patch]}
{{- end }}
{{- if $on.karpenter }}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}

{{/* Rules in the namespaces that are rolled. */}}
{{- define "stagger.tierRules" }}
{{- $on := .Values.rbac }}
{{- if or $on.workloads $on.vitess }}
{{- include "stagger.podRules" . }}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch, update]}
- {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [get, list, watch]}
# For beforeStop, and for the status pages and the vtctld of Vitess.
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}
{{- if $on.canary }}
- {apiGroups: [apps], resources: [deployments], verbs: [create, delete]}
{{- end }}
{{- if $on.vitess }}
- {apiGroups: [planetscale.com], resources: [vitessclusters], verbs: [get, list, watch, patch]}
{{- end }}
{{- range $on.extraRules }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* What every kind of tier does to pods: judge them, replace them, and report why one failed. */}}
{{- define "stagger.podRules" }}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- if not .Values.settings.omitLogs }}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
{{- end }}

{{/* Rules in the lock namespace: locks, freezes and rollback records. */}}
{{- define "stagger.lockRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update]}
{{- end }}
