{{/* Rules on objects that have no namespace, or that are needed in all. */}}
{{- define "stagger.clusterRules" }}
{{- $on := .Values.rbac }}
# The UID of kube-system is the cluster's identity.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
{{- if or $on.workloads $on.vitess $on.nodePools }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- if $on.workloads }}
# For the claims in manifests, which may bind only on first use.
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
{{- end }}
{{- if $on.nodePools }}
{{- include "stagger.podRules" . }}
- {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, services], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
# For drain.stopFirst.
- {apiGroups: [apps], resources: [deployments], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if $on.clusterAPI }}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters, machinedeployments, machinedrainrules, machinesets], verbs: [list, watch]}
- {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch, delete]}
# Each provider has a kind of its own for the control plane, whose version decides whether a Machine can be created.
- {apiGroups: [controlplane.cluster.x-k8s.io], resources: ["*"], verbs: [list, watch]}
{{- end }}
{{- if $on.karpenter }}
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch, delete]}
{{- end }}
{{- end }}

{{/* Rules in the namespaces that are rolled. */}}
{{- define "stagger.tierRules" }}
{{- $on := .Values.rbac }}
{{- if or $on.workloads $on.vitess }}
{{- include "stagger.podRules" . }}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
# For beforeStop, and for the status pages and the vtctld of Vitess. A WebSocket needs get.
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}
{{- if $on.workloads }}
- {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch]}
# For canaries, and for manifests that set replicas.
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
{{- end }}
{{- if $on.canary }}
- {apiGroups: [apps], resources: [deployments], verbs: [create, update, delete]}
- {apiGroups: [""], resources: [services], verbs: [list, watch, create, update, delete]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch, update, patch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [backendtlspolicies], verbs: [list]}
{{- end }}
{{- if $on.vitess }}
# The operator is told what to roll through annotations, on its own objects and on pods.
- {apiGroups: [planetscale.com], resources: [vitessclusters, vitesskeyspaces, vitessshards, vitesscells], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
# Reparents run in the pod of vtctld, where they outlive a worker.
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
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
{{- if .Values.rbac.aws }}
# The journal of the calls to an Auto Scaling group.
- {apiGroups: [""], resources: [configmaps], verbs: [delete]}
{{- end }}
{{- end }}

{{/* Rules in a namespace whose StatefulSets declare replicated systems. */}}
{{- define "stagger.systemRules" }}
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- with .asked.secrets }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end }}
{{- if .asked.exec }}
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
{{- end }}
{{- end }}

{{/* Rules in the namespaces in which node actions run their Jobs. */}}
{{- define "stagger.jobRules" }}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
{{- end }}

{{/* Rules in the namespace of the pods that hold room for those of a node. */}}
{{- define "stagger.placeholderRules" }}
- {apiGroups: [""], resources: [pods], verbs: [create]}
{{- end }}
