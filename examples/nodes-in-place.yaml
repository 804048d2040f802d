# Reboots bare-metal nodes, and recreates those of a Google Cloud instance group, one zone at a time.
# The actions are in settings/node-actions.yaml:
#
#   stagger --config examples/settings/node-actions.yaml plan examples/nodes-in-place.yaml
apiVersion: stagger/v1
name: nodes-in-place
tiers:
  - name: nodes
    progressTimeout: 20m
    nodePools:
      drain: {loadBalancerDelay: 1m}
      pools:
        - {name: metal, inPlace: {selector: pool=metal, action: reboot}}
        - {name: gce, inPlace: {selector: pool=gce, action: gce-recreate}}
