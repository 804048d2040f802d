# RabbitMQ with quorum queues, from a plain chart. Its commands need the right to create pods/exec.
#   kubectl patch statefulset rabbitmq --patch-file rabbitmq.yaml
# This example has not been run against RabbitMQ.
metadata:
  annotations:
    stagger.dev/system: |
      kind: hooks
      # Its commands are slow to start.
      timeout: 20s
      safe: {exec: [rabbitmq-queues, check_if_node_is_quorum_critical]}
      # With no leader hook, this is called for every pod. It moves the leaders of the pod's queues.
      handOver: {exec: [rabbitmq-upgrade, drain]}
      restore: {exec: [rabbitmq-upgrade, revive]}
      back: {exec: [rabbitmq-diagnostics, check_running]}
