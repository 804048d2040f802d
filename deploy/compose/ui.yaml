# Temporal's web UI. It listens on loopback, so that nothing reaches it but through the gate of ui-gate.conf.
host: 127.0.0.1
port: 8081
temporalGrpcAddress: temporal:7233
enableUi: true
defaultNamespace: default
cors:
  # The UI is served over plain HTTP, where a browser may refuse a secure cookie.
  cookieInsecure: true
