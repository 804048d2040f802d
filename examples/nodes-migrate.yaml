# Moves the pods of an EKS managed node group to its successor, one zone at a time. Create the new group first.
# For GKE, select by cloud.google.com/gke-nodepool, and for AKS by kubernetes.azure.com/agentpool.
apiVersion: stagger/v1
name: nodes-migrate
tiers:
  - name: nodes
    nodePools:
      maxUnavailable: 2
      pools:
        - name: general
          migrate:
            from: eks.amazonaws.com/nodegroup=general-v1
            to: eks.amazonaws.com/nodegroup=general-v2
            # Without this the old nodes stay, cordoned, and a rollback can return to them. See settings/remove-machines.yaml.
            action: eks-remove
    afterFirstWave:
      - approval: first-zone
