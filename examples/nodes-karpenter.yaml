# Replaces drifted NodeClaims, one zone at a time. Before it is changed, each NodePool must leave drift to Stagger:
#
#   spec:
#     disruption:
#       budgets:
#         - {nodes: "10%"}
#         - {nodes: "0", reasons: [Drifted]}
apiVersion: stagger/v1
name: nodes-karpenter
tiers:
  - name: nodes
    nodePools:
      maxUnavailable: "20%"
      drain: {deleteEmptyDirData: true, stopFirst: "app=debezium"}
      pools:
        - {name: general, karpenter: {nodePool: general}}
