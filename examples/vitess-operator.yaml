# Upgrades a VitessCluster of vitess-operator. One shard goes first and waits for an approval; then the other shards,
# eight at a time; then vtctld and VTOrc; then the gates, cell by cell.
apiVersion: stagger/v1
name: vitess-v24
tiers:
  - name: db
    vitess:
      namespace: vitess
      vitessCluster: shop
      maxParallelShards: 8
      images:
        vttablet: vitess/lite:v24.0.4
        vtbackup: vitess/lite:v24.0.4
        vtctld: vitess/lite:v24.0.4
        vtorc: vitess/lite:v24.0.4
        vtgate: vitess/lite:v24.0.4
    afterFirstWave:
      - approval: first-shard
