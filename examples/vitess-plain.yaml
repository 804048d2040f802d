# Upgrades a Vitess cluster that has no operator: tablets in OnDelete StatefulSets, everything else in Deployments.
apiVersion: stagger/v1
name: vitess-v24
onFailure: Rollback
tiers:
  - name: db
    vitess:
      namespace: vitess
      maxParallelShards: 4
      tablets: {selector: component=vttablet, images: {vttablet: "vitess/lite:v24.0.4"}}
      control: {selector: "component in (vtctld, vtorc)", images: {vtctld: "vitess/lite:v24.0.4", vtorc: "vitess/lite:v24.0.4"}}
      gates: {selector: component=vtgate, images: {vtgate: "vitess/lite:v24.0.4"}}
    afterFirstWave:
      - soak: 10m
