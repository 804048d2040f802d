apiVersion: stagger/v1
name: shop-v42
onFailure: Halt
windows:
  - {days: [Mon, Tue, Wed, Thu], from: "09:00", to: "16:00", timeZone: Europe/Berlin}
notify: [team-chat]
steps:
  - name: canary
    extendTo: [eu-1]
    capacity: {incumbent: 100, contender: 10}
    traffic: {incumbent: 90, contender: 10}
    after:
      - check: {prometheus: metrics, query: 'error_ratio{cluster="${cluster}"}', max: 0.01, for: 10m}
  - name: europe
    extendTo: ["region=eu"]
    maxParallelClusters: 2
    before:
      - approval: europe
tiers:
  - name: nodes
    nodePools:
      order: AvailabilityZone
      zoneOrder: [us-west-2a]
      maxSurge: 1
      maxUnavailable: 0
      drain: {deleteEmptyDirData: true, stopFirst: "app=debezium", exceptions: [{namespace: batch, selector: app=report, evictJobs: true}]}
      pools:
        - {name: TestA, aws: {autoScalingGroup: "${cluster}-a", launchTemplateVersion: $Latest}}
        - {name: TestB, clusterAPI: {machineDeployment: fleet/test-b, managementCluster: mgmt}}
        - {name: TestC, karpenter: {nodePool: general}}
        - {name: TestD, inPlace: {selector: pool=metal, action: reboot}}
        - {name: TestE, migrate: {from: pool=blue, to: pool=green, action: remove}}
    afterFirstWave:
      - approval: first-zone
    betweenWaves:
      - soak: 10m
  - name: db
    clusters: ["role=data"]
    irreversible: true
    vitess:
      namespace: vitess
      order: TabletsFirst
      vtctld: main
      maxParallelShards: 8
      bufferCooldown: 1m
      vitessCluster: shop
  - name: ingesters
    progressTimeout: 10m
    workloads:
      namespace: default
      selector: app=ingester
      images: {app: "app:2"}
      order: AvailabilityZone
      maxUnavailable: 2
    betweenUnits:
      - check: {prometheus: metrics, query: under_replicated_partitions, max: 0, for: 30s, timeout: 20m}
  - name: cdc
    workloads:
      names: [deployment/cdc]
      images: {app: "cdc:2"}
      strategy: Recreate
      beforeStop: {port: 8080, path: /prepare-shutdown}
  - name: web
    workloads:
      names: [deployment/web]
      images: {app: "web:2"}
      strategy: Canary
      httpRoute: web
      trafficDelay: 1m
    after:
      - check: {webhook: smoke-test}
  - name: config
    workloads:
      manifests:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {greeting: "${HOME} <&> 😀"}}
  # Its requiredRollout is for the last tier only, so add new tiers above.
  - name: agents
    workloads:
      names: [daemonset/agent]
      patch: {spec: {minReadySeconds: 5}}
      requiredRollout: 90%
