# Build the image from the Dockerfile, and push it to a registry of yours. Both values are required.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

temporal:
  # Required, as host:port.
  address: ""
  namespace: default
  tls:
    # Implied by the values below, and by an API key.
    enabled: false
    serverName: ""
    # A Secret with tls.crt and tls.key, for mTLS.
    clientSecret: ""
    # A Secret with ca.crt, if the server's authority is a private one.
    caSecret: ""
  # A Secret with the key `apiKey`.
  apiKeySecret: ""

# The worker's settings file. With no clusters and no kubeconfig, the workers roll the cluster that they run in.
settings:
  taskQueue: stagger
  # Everybody who rolls a cluster must use the same one. It has to exist. The workers may write every Lease and
  # ConfigMap in it, so least privilege needs another than this.
  lockNamespace: kube-system

# A Secret with the key `kubeconfig`, for other clusters.
kubeconfigSecret: ""

# Installs only the service account and its rights, in a cluster that workers elsewhere roll.
rbacOnly: false

rbac:
  create: true
  # One switch for each kind of tier.
  workloads: true
  # The Canary strategy, which needs `workloads` too.
  canary: false
  vitess: false
  # To drain the nodes of Vitess tablets, switch `vitess` on too.
  nodePools: false
  # What each provider of node pools needs beside `nodePools`. A management cluster needs clusterAPI alone: switch
  # `workloads` off there.
  aws: false
  # These two may create pods in settings.placeholders.namespace, which defaults to the lock namespace.
  karpenter: false
  migrate: false
  clusterAPI: false
  # The namespaces in which node actions may run a Job. Such a Job is privileged.
  jobNamespaces: []
  # What the annotations stagger.dev/system need, by namespace: the Secrets that they name, and exec for hooks that are
  # commands. For example: {shop: {secrets: [orders-admin], exec: false}}
  systems: {}
  # Confines workloads, canary, vitess and extraRules to these namespaces. Node pools need the whole cluster.
  namespaces: []
  # For what a plan's `manifests` add, or hold beside workloads: get, list, watch, create, patch and delete.
  extraRules: []
  # Users and groups that get the same rights as the service account.
  extraSubjects: []

serviceAccount:
  create: true
  # Defaults to the name of the Deployment.
  name: ""
  annotations: {}

replicas: 2
logLevel: info
monitorPort: 9090

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraEnv: []
# For the token files that the settings name.
extraVolumes: []
extraVolumeMounts: []
