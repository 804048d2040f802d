# Argo CD or Flux changes the template. Stagger withholds it from the pods, then replaces them zone by zone.
apiVersion: stagger/v1
name: metrics
tiers:
  - name: ingesters
    workloads:
      namespace: metrics
      selector: app=ingester
      withhold: true
      expect:
        images: {app: "registry.example.com/ingester:2"}
      maxUnavailable: "50%"
