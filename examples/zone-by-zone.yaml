# OnDelete StatefulSets, one zone at a time, and then the Deployment in front of them.
apiVersion: stagger/v1
name: ingesters-v2
tiers:
  - name: ingesters
    workloads:
      namespace: metrics
      selector: app=ingester
      images: {app: "registry.example.com/ingester:2"}
      maxUnavailable: 2
    afterFirstWave:
      - approval: first-zone
    betweenWaves:
      - soak: 10m
  - name: api
    workloads:
      namespace: metrics
      names: [deployment/api]
      images: {app: "registry.example.com/api:2"}
