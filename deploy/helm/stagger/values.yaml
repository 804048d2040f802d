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
  # Everybody who rolls a cluster must use the same one. It has to exist. In kube-system the workers may write only
  # their own Leases and ConfigMaps, and in any other namespace all of them.
  lockNamespace: kube-system

# A Secret with the key `kubeconfig`, for other clusters.
kubeconfigSecret: ""

# A Secret with the key `keys`, which is the key file that encrypts payloads. A change to it needs no restart.
encryptionSecret: ""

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
  # Users and groups that get the same rights as the service account, and the same limits in kube-system.
  extraSubjects: []
  kubeSystem:
    # An admission policy that lets the workers change nothing in kube-system but their own objects, and drain its pods.
    # It needs Kubernetes 1.30.
    protect: true
    # The names of the workloads and other objects in kube-system that plans may change all the same, such as coredns.
    # Whoever may change a workload there can make it run under any service account of that namespace.
    allow: []

serviceAccount:
  create: true
  # Defaults to the name of the Deployment.
  name: ""
  annotations: {}

replicas: 2
# A worker that is told to stop waits for the commands of node actions that it runs, and with none it exits at once. Keep
# this above your longest command. The default covers the default progressTimeout.
terminationGracePeriodSeconds: 1860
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
