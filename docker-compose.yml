# docs/hosts.md explains this file. It holds no password: `provision` makes them on the first start.
name: rung

x-rung: &rung
  image: rung
  build: {context: ., dockerfile: ops/Dockerfile}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *rung
  restart: unless-stopped
  command: [sh, -c, ". /deployment/worker/env && exec rung worker"]
  # bubblewrap needs no capability: only user namespaces, mounts within them, and a /proc of its own.
  security_opt:
    - no-new-privileges:true
    - seccomp=ops/seccomp.json
    - apparmor=unconfined
    - systempaths=unconfined
  depends_on:
    streams: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD-SHELL, 'find "$$RUNG_HOME/workers/0/alive" -mmin -1 | grep -q alive']
    start_period: 30s

services:
  provision:
    <<: *rung
    network_mode: none
    command: [rung, provision, /deployment, "--server=nats:4222", --listen=0.0.0.0, --postgres-socket=/var/run/postgresql]
    volumes:
      - setup:/deployment/setup
      - nats:/deployment/nats-1
      - postgres-users:/deployment/postgres
      - coordinator-address:/deployment/coordinator
      - worker-address:/deployment/worker

  nats:
    image: nats:2-alpine
    restart: unless-stopped
    user: "1000"
    cap_drop: [ALL]
    working_dir: /deployment/nats-1
    command: [nats-server, --config, nats.json]
    volumes: ["nats:/deployment/nats-1:nocopy"]
    depends_on:
      provision: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD-SHELL, "sleep 1 | nc 127.0.0.1 4222 | grep -q jetstream"]
      interval: 5s

  streams:
    <<: *rung
    command: [rung, provision, /deployment, --streams]
    volumes: ["setup:/deployment/setup:ro"]
    depends_on:
      nats: {condition: service_healthy}

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    network_mode: none
    command: [postgres, -c, "listen_addresses=", -c, synchronous_commit=off, -c, timezone=UTC]
    environment:
      POSTGRES_USER: stack
      POSTGRES_DB: rung
      POSTGRES_PASSWORD_FILE: /docker-entrypoint-initdb.d/password
      POSTGRES_INITDB_ARGS: --auth=scram-sha-256 --locale=C --encoding=UTF8
    volumes:
      - postgres:/var/lib/postgresql
      - postgres-socket:/var/run/postgresql
      - postgres-users:/docker-entrypoint-initdb.d:ro,nocopy
    depends_on:
      provision: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, pg_isready, --host=/var/run/postgresql, --username=stack, --dbname=rung]
      interval: 5s

  coordinator:
    <<: *rung
    restart: unless-stopped
    command:
      - sh
      - -c
      - >-
        . /deployment/coordinator/env
        && { [ -e "$$RUNG_HOME/stack.yaml" ] || echo "worker: off" > "$$RUNG_HOME/stack.yaml"; }
        && exec rung up --foreground
    stop_grace_period: 30s
    working_dir: /projects
    volumes:
      - home:/home/rung/state
      - coordinator-address:/deployment/coordinator:ro
      - postgres-socket:/var/run/postgresql
      - ${RUNG_PROJECTS:-./projects}:/projects
    depends_on:
      streams: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD-SHELL, "rung status | grep -q coordinator && rung top --once"]
      start_period: 30s

  worker:
    <<: *worker
    hostname: cpu
    volumes:
      - cache:/home/rung/.cache
      - worker-address:/deployment/worker:ro

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    hostname: gpu
    image: rung-cuda
    build:
      context: .
      dockerfile: ops/Dockerfile
      args:
        BASE: nvidia/cuda:12.8.1-devel-ubuntu24.04
        CMAKE_ARGS: -DGGML_CUDA=on
    command: [sh, -c, ". /deployment/worker/env && exec rung worker --only calls"]
    # It runs no gate, so it keeps Docker's own confinement.
    security_opt: ["no-new-privileges:true"]
    volumes:
      - cache:/home/rung/.cache
      - worker-address:/deployment/worker:ro
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  setup:
  nats:
  postgres:
  postgres-socket:
  postgres-users:
  coordinator-address:
  worker-address:
  home:
  cache:
