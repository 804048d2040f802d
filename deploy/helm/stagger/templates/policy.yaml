{{- /*
What the workers may change in kube-system. A role can't say "only the objects that it names itself", and nearly any other
write there leads to cluster-admin: to aws-auth, or to a pod that runs under a controller's service account. So this policy
lists what Stagger does there, and denies the rest.
*/}}
{{- /* The defaults are repeated for `helm upgrade --reuse-values`, which doesn't read values.yaml. */}}
{{- if and .Values.rbac.create (dig "kubeSystem" "protect" true .Values.rbac) }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "Kubernetes %s has no ValidatingAdmissionPolicy, which came with 1.30, so nothing would keep the workers from becoming cluster-admin through kube-system. Upgrade it, or set rbac.kubeSystem.protect=false, and then confine them with settings.lockNamespace and rbac.namespaces" .Capabilities.KubeVersion.Version) }}
{{- end }}

{{- $users := list (printf "system:serviceaccount:%s:%s" .Release.Namespace (include "stagger.serviceAccount" .)) }}
{{- $groups := list }}
{{- range .Values.rbac.extraSubjects }}
{{- if eq .kind "Group" }}
{{- $groups = append $groups .name }}
{{- else if eq .kind "ServiceAccount" }}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" .namespace .name) }}
{{- else }}
{{- $users = append $users .name }}
{{- end }}
{{- end }}

{{- /* Each Job action of the settings, as its service account, its image and the words of its command. */}}
{{- $jobs := list }}
{{- range .Values.settings.nodeActions }}
{{- with .job }}
{{- $jobs = append $jobs (concat (list (.serviceAccount | default "") .image) (.command | default list) | toStrings) }}
{{- end }}
{{- end }}

{{- /* The release's namespace keeps two releases of one name apart. */}}
{{- $name := printf "%s.%s" (include "stagger.name" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "stagger.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-system}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"], scope: Namespaced}
  matchConditions:
    - name: is-a-worker
      expression: >-
        request.userInfo.username in {{ toJson $users }} ||
        request.userInfo.?groups.orValue([]).exists(group, group in {{ toJson $groups }})
  variables:
    # The request, in words such as CREATE pods/eviction or UPDATE deployments.apps.
    - name: act
      expression: >-
        request.operation + ' ' + request.resource.resource +
        (request.resource.group == '' ? '' : '.' + request.resource.group) +
        (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)
    - name: name
      expression: request.?name.orValue('')

    # Locks, signs of life, logbooks, the freeze, and the preflight's dry run.
    - name: writesOwnLease
      expression: >-
        variables.act.endsWith(' leases.coordination.k8s.io') &&
        variables.name.matches('^stagger-(disruption|freeze|preflight|(lock|alive|system)-.+)$')
    # Rollback records, and the journals of Auto Scaling groups.
    - name: writesOwnConfigMap
      expression: variables.act.endsWith(' configmaps') && variables.name.matches('^stagger-(record|asg)-.+$')

    # A drain stops pods, annotates them and scales their Deployments. None of that changes what a pod runs.
    - name: stopsPod
      expression: variables.act in ['DELETE pods', 'CREATE pods/eviction']
    - name: annotatesPod
      expression: variables.act == 'UPDATE pods' && object.spec == oldObject.spec
    - name: scalesDeployment
      expression: variables.act == 'UPDATE deployments.apps' && object.spec.template == oldObject.spec.template

    # The pod that a placeholder or a Job would create. It is plain if nothing runs in it but one container's command.
    - name: pod
      expression: "variables.act == 'CREATE pods' ? object.spec : object.spec.template.spec"
    - name: container
      expression: variables.pod.containers[0]
    - name: podIsPlain
      expression: >-
        size(variables.pod.containers) == 1 && !has(variables.pod.initContainers) && !has(variables.pod.hostNetwork) &&
        variables.container.all(field, field in [
        'name', 'image', 'imagePullPolicy', 'command', 'env', 'resources', 'securityContext', 'volumeMounts',
        'terminationMessagePath', 'terminationMessagePolicy'])
    # AKS adds the API server's address to each pod in kube-system, before this policy sees it.
    - name: createsPlaceholder
      expression: >-
        variables.act == 'CREATE pods' && variables.name.startsWith('stagger-room-') && variables.podIsPlain &&
        variables.container.image == {{ dig "placeholders" "image" "" .Values.settings | default "registry.k8s.io/pause:3.10" | toJson }} &&
        !has(variables.container.command) && !has(variables.pod.volumes) &&
        variables.container.?env.orValue([]).all(entry, entry.name.startsWith('KUBERNETES_') && !has(entry.valueFrom)) &&
        !variables.pod.?automountServiceAccountToken.orValue(true) &&
        !variables.container.?securityContext.?allowPrivilegeEscalation.orValue(true)
    - name: createsActionJob
      expression: >-
        variables.act == 'CREATE jobs.batch' && variables.name.startsWith('stagger-') && variables.podIsPlain &&
        ([variables.pod.?serviceAccountName.orValue(''), variables.container.image] + variables.container.?command.orValue([]))
        in {{ toJson $jobs }} &&
        variables.container.?env.orValue([]).all(entry, entry.name.startsWith('STAGGER_') && !has(entry.valueFrom)) &&
        variables.pod.?volumes.orValue([]).all(volume, volume.?hostPath.?path.orValue('') == '/') &&
        variables.container.?volumeMounts.orValue([]).all(mount, mount == {'name': 'host', 'mountPath': '/host'})
    - name: deletesActionJob
      expression: variables.act == 'DELETE jobs.batch' && variables.name.startsWith('stagger-')

    # The names of rbac.kubeSystem.allow, and the pods that are named after them.
    - name: isAllowedByName
      expression: >-
        {{ dig "kubeSystem" "allow" list .Values.rbac | toJson }}.exists(allowed, variables.name == allowed ||
        (request.operation == 'CONNECT' && variables.name.startsWith(string(allowed) + '-')))
  validations:
    # Whoever may remove the policy is not held to it, so an administrator in rbac.extraSubjects loses nothing.
    - expression: >-
        variables.writesOwnLease || variables.writesOwnConfigMap || variables.act == 'CREATE events' ||
        variables.stopsPod || variables.annotatesPod || variables.scalesDeployment ||
        variables.createsPlaceholder || variables.createsActionJob || variables.deletesActionJob ||
        variables.isAllowedByName ||
        authorizer.group('admissionregistration.k8s.io').resource('validatingadmissionpolicybindings').check('delete').allowed()
      reason: Forbidden
      messageExpression: >-
        'Stagger may not ' + variables.act + ' ' + variables.name + ' in kube-system; ' +
        (variables.act in ['CREATE pods', 'CREATE jobs.batch']
        ? 'a placeholder or the Job of a node action must be as the settings in the Helm values describe it, or run in another namespace'
        : 'to allow that, add its name to the Helm value rbac.kubeSystem.allow')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "stagger.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
