# A release that widens from a canary in one cluster to its region, and then to the world.
# The settings give each cluster a "region" label, and name the endpoints "metrics", "smoke-test" and "team-chat".
apiVersion: stagger/v1
name: shop-v42
onFailure: Rollback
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
    after:
      - soak: 1h
  - name: world
    extendTo: ["region!=eu"]
    maxParallelClusters: 4
    during:
      - check: {prometheus: metrics, query: 'error_ratio{cluster="${cluster}"}', max: 0.01, timeout: 2m}

tiers:
  - name: web
    workloads:
      namespace: shop
      names: [deployment/web]
      images: {app: "web:42"}
      strategy: Canary
      httpRoute: web
    after:
      - check: {webhook: smoke-test}

  - name: workers
    workloads:
      namespace: shop
      names: ["deployment/worker-${labels.region}"]
      images: {app: "worker:42"}
