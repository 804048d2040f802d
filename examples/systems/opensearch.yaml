# OpenSearch. Give its sets of managers and of data nodes the same annotation:
#   kubectl patch statefulset search-data --patch-file opensearch.yaml
# This example has not been run against OpenSearch.
metadata:
  annotations:
    stagger.dev/system: |
      kind: hooks
      name: search
      credentials: {secret: search-admin}
      tls: {secret: search-http, serverName: search}
      # With no leader hook, this is called for every pod. It keeps shards from being copied while the pod is away.
      handOver:
        http: {port: 9200, path: /_cluster/settings, method: PUT, body: '{"persistent": {"cluster.routing.allocation.enable": "primaries"}}'}
      # It sets the default, so put your own value here if you have one.
      restore:
        http: {port: 9200, path: /_cluster/settings, method: PUT, body: '{"persistent": {"cluster.routing.allocation.enable": null}}'}
      # This suits a restart. In an upgrade the cluster stays yellow until two nodes have the new version, since no replica can
      # be placed on an older node than its primary. An index with no replica is green, and unavailable while its node is away.
      back: {http: {port: 9200, path: /_cluster/health, field: status, equals: green}}
