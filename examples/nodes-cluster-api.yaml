# Replaces the outdated Machines of MachineDeployments that have the strategy OnDelete. Change their templates first.
# With a ClusterClass, give the Cluster the annotation topology.cluster.x-k8s.io/upgrade-concurrency: "2" before an upgrade.
# `mgmt` is a cluster of the settings, or a kubeconfig context. Leave it out if the cluster manages itself.
apiVersion: stagger/v1
name: nodes-cluster-api
tiers:
  - name: nodes
    nodePools:
      maxUnavailable: 1
      pools:
        - {name: zone-a, clusterAPI: {machineDeployment: "fleet/${cluster}-a", managementCluster: mgmt}}
        - {name: zone-b, clusterAPI: {machineDeployment: "fleet/${cluster}-b", managementCluster: mgmt}}
    betweenWaves:
      - soak: 10m
