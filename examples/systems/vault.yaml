# Vault with its integrated storage. Apply it with:
#   kubectl patch statefulset vault --patch-file vault.yaml
# The token needs `read` on sys/storage/raft/autopilot/state, and `update` and `sudo` on sys/step-down.
metadata:
  annotations:
    stagger.dev/system: |
      kind: hooks
      credentials: {secret: vault-stagger, passwordKey: token}
      # The active node answers 200, and a standby 429.
      leader: {http: {port: 8200, path: /v1/sys/health}}
      safe: {http: {port: 8200, path: /v1/sys/storage/raft/autopilot/state, field: data.failure_tolerance, atLeast: 1}}
      handOver: {http: {port: 8200, path: /v1/sys/step-down, method: POST}}
      # A sealed node answers 503. This needs each node's node_id to be its pod's name.
      back: {http: {port: 8200, path: /v1/sys/storage/raft/autopilot/state, field: "data.servers.${pod}.healthy"}}
      # Autopilot calls a node healthy that is up to 1,000 entries behind, as one is for some seconds after its restart.
      position: {http: {port: 8200, path: /v1/sys/leader, field: raft_applied_index}}
