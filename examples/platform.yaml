# Nodes, then Vitess, then the application, in staging and then in production.
# The settings give each cluster the labels "env" and "role", and name the endpoints "metrics" and "team-chat".
apiVersion: stagger/v1
name: platform-upgrade
notify: [team-chat]

steps:
  - name: staging
    extendTo: ["env=staging"]
    after:
      - soak: 2h
  - name: canary
    extendTo: [eu-1]
    capacity: {incumbent: 100, contender: 10}
    before:
      - approval: production
    after:
      - check: {prometheus: metrics, query: 'error_ratio{cluster="${cluster}"}', max: 0.01, for: 15m}
  - name: production
    extendTo: ["env=production"]
    maxParallelClusters: 2

tiers:
  - name: nodes
    nodePools:
      maxSurge: 1
      pools:
        - {name: general, aws: {autoScalingGroup: "${cluster}-general", launchTemplateVersion: $Latest}}
    afterFirstWave:
      - approval: first-zone

  - name: db
    clusters: ["role=data"]
    vitess:
      namespace: vitess
      vitessCluster: shop
      images: {vttablet: "vitess/lite:v24.0.4", vtgate: "vitess/lite:v24.0.4"}

  - name: ingesters
    workloads:
      namespace: shop
      selector: app=ingester
      images: {app: "ingester:2"}

  - name: web
    workloads:
      namespace: shop
      names: [deployment/web]
      images: {app: "web:2"}
      strategy: Canary
