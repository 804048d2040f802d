# A canary in one cluster: a tenth of the traffic, then half, then all. A bad error ratio rolls it back.
# The settings name the cluster "production" and the endpoint "metrics".
apiVersion: stagger/v1
name: web-v2
onFailure: Rollback

steps:
  - name: tenth
    extendTo: [production]
    capacity: {incumbent: 100, contender: 10}
    traffic: {incumbent: 90, contender: 10}
    after:
      - soak: 10m
  - name: half
    capacity: {incumbent: 50, contender: 50}
    traffic: {incumbent: 50, contender: 50}
    after:
      - approval: promote
  - name: all

tiers:
  - name: web
    workloads:
      names: [deployment/web]
      images: {app: "web:2"}
      strategy: Canary
      httpRoute: web
    during:
      - check:
          prometheus: metrics
          query: sum(rate(http_errors_total{app="web"}[1m])) / sum(rate(http_requests_total{app="web"}[1m]))
          max: 0.01
          timeout: 2m
