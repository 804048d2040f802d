# Releases whatever change a person or GitOps makes to the VitessCluster, in working hours, with no further command:
#
#   stagger autoroll start examples/vitess-autoroll.yaml
apiVersion: stagger/v1
name: vitess-shop
windows:
  - {days: [Mon, Tue, Wed, Thu], from: "09:00", to: "16:00", timeZone: Europe/Berlin}
tiers:
  - name: db
    vitess:
      namespace: vitess
      vitessCluster: shop
      maxParallelShards: 8
    afterFirstWave:
      - soak: 15m
