# stagger run helm.yaml -- helm upgrade shop ./chart -n shop
# Helm makes the change. Stagger keeps it from the pods until their turn: the databases zone by zone, and then the rest.
apiVersion: stagger/v1
name: shop
tiers:
  - name: databases
    workloads:
      namespace: shop
      selector: app.kubernetes.io/instance=shop,app.kubernetes.io/component=db
    afterFirstWave:
      - approval: first-zone
  - name: services
    workloads:
      namespace: shop
      selector: app.kubernetes.io/instance=shop,app.kubernetes.io/component!=db
