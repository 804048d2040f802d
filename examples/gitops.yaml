# Argo CD or Flux changes the template. Stagger waits for that, then replaces the pods zone by zone.
apiVersion: stagger/v1
name: ingesters-from-git
tiers:
  - name: ingesters
    workloads:
      namespace: metrics
      selector: app=ingester
      expect:
        images: {app: "registry.example.com/ingester:2"}
      maxUnavailable: "50%"
