{{- if not .Values.rbacOnly }}
{{- $temporal := .Values.temporal }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stagger.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "stagger.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "stagger.labels" . | fromYaml) .Values.podLabels | toJson }}
      # Settings are read once, so a change has to replace the pods.
      annotations: {{ merge (dict "checksum/settings" (toYaml .Values.settings | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "stagger.serviceAccount" . }}
      # A service named temporal or stagger would otherwise set TEMPORAL_* or STAGGER_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default 1860 | int }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # A preference only: a worker must find a node while a whole zone is cordoned.
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "stagger.selector" $ | nindent 14 }}
        {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      containers:
        - name: worker
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ required "set image.tag" .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [worker, --log-format, json, --log-level, {{ .Values.logLevel }}]
          env:
            # The one writable folder, for the caches of exec plugins and the files of node actions. It outlasts a
            # container, so the next one in the pod can tell whether a command had begun.
            - {name: TMPDIR, value: /dev/shm}
            - {name: HOME, value: /dev/shm}
            - {name: STAGGER_CONFIG, value: /etc/stagger/settings/settings.yaml}
            - {name: STAGGER_MONITOR_ADDRESS, value: ":{{ .Values.monitorPort }}"}
            - {name: TEMPORAL_ADDRESS, value: {{ required "set temporal.address" $temporal.address | quote }}}
            - {name: TEMPORAL_NAMESPACE, value: {{ quote $temporal.namespace }}}
            {{- if $temporal.tls.enabled }}
            - {name: TEMPORAL_TLS, value: "true"}
            {{- end }}
            {{- with $temporal.tls.serverName }}
            - {name: TEMPORAL_TLS_SERVER_NAME, value: {{ quote . }}}
            {{- end }}
            {{- if $temporal.tls.clientSecret }}
            - {name: TEMPORAL_TLS_CLIENT_CERT_PATH, value: /etc/stagger/temporal-client/tls.crt}
            - {name: TEMPORAL_TLS_CLIENT_KEY_PATH, value: /etc/stagger/temporal-client/tls.key}
            {{- end }}
            {{- if $temporal.tls.caSecret }}
            - {name: TEMPORAL_TLS_SERVER_CA_CERT_PATH, value: /etc/stagger/temporal-ca/ca.crt}
            {{- end }}
            {{- with $temporal.apiKeySecret }}
            - name: TEMPORAL_API_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: apiKey}
            {{- end }}
            {{- if .Values.kubeconfigSecret }}
            - {name: KUBECONFIG, value: /etc/stagger/clusters/kubeconfig}
            {{- end }}
            {{- if .Values.encryptionSecret }}
            - {name: STAGGER_ENCRYPTION_KEY_FILE, value: /etc/stagger/encryption/keys}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: monitor, containerPort: {{ .Values.monitorPort }}}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
            # A worker that hangs is not waited for as long as one that runs a command.
            terminationGracePeriodSeconds: 45
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- $secrets := dict "temporal-client" $temporal.tls.clientSecret "temporal-ca" $temporal.tls.caSecret "clusters" .Values.kubeconfigSecret "encryption" .Values.encryptionSecret }}
          volumeMounts:
            - {name: settings, mountPath: /etc/stagger/settings, readOnly: true}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/stagger/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      # No emptyDir: a drain would stop at it.
      volumes:
        - name: settings
          configMap: {name: {{ include "stagger.name" . }}}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
