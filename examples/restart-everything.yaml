# Restarts every StatefulSet, Deployment and DaemonSet in two namespaces, for example after a certificate has been rotated.
# Workloads that an operator owns are left to it, and `stagger plan` names them.
#
#   stagger plan examples/restart-everything.yaml --context staging
apiVersion: stagger/v1
name: restart-everything
tiers:
  - name: everything
    workloads:
      namespaces: [shop, payments]
      all: true
      restart: true
