# A change-data-capture connector, of which two copies must never run. It commits its offsets before it is stopped.
# The Deployment keeps the strategy Recreate, so a later drain of its node also stops the old pod before the new one starts.
apiVersion: stagger/v1
name: connector-v2
onFailure: Rollback
tiers:
  - name: connector
    workloads:
      namespace: cdc
      names: [deployment/connector]
      images: {connector: "registry.example.com/connector:2"}
      strategy: Recreate
      beforeStop: {port: 8080, path: /prepare-shutdown}
