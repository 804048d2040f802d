# Temporal on PostgreSQL, its web UI and two workers, on one host. See docs/operating.md.
#
# Nothing here authenticates, and whoever reaches Temporal acts with the workers' Kubernetes rights. So ports are
# published on loopback only.
name: stagger

x-worker: &worker
  build: .
  restart: unless-stopped
  depends_on:
    namespace: {condition: service_completed_successfully}
  # Set STAGGER_UID to the owner of the kubeconfig, if only its owner may read it.
  user: "${STAGGER_UID:-65532}"
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    TEMPORAL_NAMESPACE: default
    KUBECONFIG: /etc/stagger/kubeconfig
    STAGGER_CONFIG: /etc/stagger/settings.yaml
    STAGGER_MONITOR_ADDRESS: ":9090"
  # A folder, unlike a single file, shows a kubeconfig that has been replaced.
  volumes: ["./deploy/compose/worker:/etc/stagger:ro"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # A worker waits for the commands of node actions that it runs. With none it exits at once.
  stop_grace_period: 31m
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/readyz"]
    interval: 10s
    timeout: 5s
    start_period: 30s

x-set-up: &set-up
  image: temporalio/admin-tools:1.32.0
  restart: "on-failure:5"
  entrypoint: [sh, /stagger/set-up.sh]
  volumes: ["./deploy/compose/set-up.sh:/stagger/set-up.sh:ro"]

services:
  postgresql:
    image: postgres:16.14-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: &user temporal
      POSTGRES_PASSWORD: &password "${POSTGRES_PASSWORD:-temporal}"
    volumes: ["postgresql:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that initialises the volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, *user]
      interval: 2s
      retries: 60

  schema:
    <<: *set-up
    command: [schema]
    depends_on:
      postgresql: {condition: service_healthy}
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgresql
      SQL_PORT: "5432"
      SQL_USER: *user
      SQL_PASSWORD: *password

  temporal:
    image: temporalio/server:1.32.0
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgresql
      POSTGRES_USER: *user
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /stagger/temporal.yaml
      LOG_LEVEL: warn
    volumes: ["./deploy/compose/temporal.yaml:/stagger/temporal.yaml:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60

  namespace:
    <<: *set-up
    command: [namespace]
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default

  # The web UI checks no Host header, so this gate does.
  ui-gate:
    image: nginx:1.30.0-alpine
    restart: unless-stopped
    entrypoint: [nginx, -e, stderr, -c, /stagger/ui-gate.conf]
    user: nginx
    volumes: ["./deploy/compose/ui-gate.conf:/stagger/ui-gate.conf:ro"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
      interval: 10s
      start_period: 2m

  ui:
    image: temporalio/ui:2.54.1
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
      ui-gate: {condition: service_started, restart: true}
    # It shares the gate's loopback, and has no address of its own by which to go round the gate.
    network_mode: service:ui-gate
    volumes: ["./deploy/compose/ui.yaml:/home/ui-server/config/docker.yaml:ro"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8081/"]
      interval: 10s
      start_period: 30s

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:9091:9090"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:9092:9090"]

volumes:
  postgresql:
