# A Treefold cluster on one machine, with Docker or Podman. docs/deployment.md explains it.
#
#   docker compose up -d --wait              serves ./data, or the folder in TREEFOLD_DATA
#   docker compose logs service              shows the console's link and the token
#   docker compose up -d --scale worker=8
#
# Any TREEFOLD_* setting or AWS_*, GOOGLE_* or AZURE_* variable may go in a file named .env, beside this one.
name: treefold

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-container: &container
  build: *build
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file # The only one that both Docker and Podman have, and that keeps to a size.
    options: { max-size: 20m, max-file: "5" }

x-role: &role
  <<: *container
  restart: unless-stopped
  # Longer than the service's drain and a worker's handing over of its states.
  stop_grace_period: 40s
  group_add: ["${TREEFOLD_DATA_GROUP:-10001}"]
  env_file:
    - { path: .env, required: false }
  environment:
    TREEFOLD_TLS_DIR: /etc/treefold/tls
    TREEFOLD_SCHEDULER: tls://scheduler:8786
    # The service reads these two as well, to plan tasks that fit.
    TREEFOLD_THREADS: ${TREEFOLD_THREADS:-2}
    TREEFOLD_WORKER_MEMORY: &worker-memory ${TREEFOLD_WORKER_MEMORY:-4GiB}
    TREEFOLD_ROOT: ${TREEFOLD_ROOT:-/data}
    TREEFOLD_STORAGE: ${TREEFOLD_STORAGE:-/var/lib/treefold/storage}
  depends_on:
    scheduler: { condition: service_healthy }

x-mounts:
  - &tls tls:/etc/treefold/tls:ro
  - &data ${TREEFOLD_DATA:-./data}:/data:ro
  - &storage storage:/var/lib/treefold/storage
  - &scratch /tmp # A volume for each container: workers spill to it, so it must not be memory.

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

x-worker: &worker
  <<: *role
  command: [worker, --port, "8788"]
  mem_limit: *worker-memory
  volumes: [*tls, *data, *storage, *scratch]
  healthcheck:
    <<: *check
    # Podman gives a check no $HOSTNAME.
    test: [CMD-SHELL, "treefold health tls://$$(hostname):8788"]

services:
  # Runs at every start, and keeps the set that it made the first time.
  certs:
    <<: *container
    command: [certs, /etc/treefold/tls]
    network_mode: none
    volumes: ["tls:/etc/treefold/tls"]

  scheduler:
    <<: *role
    command: [scheduler, --host, 0.0.0.0, --port, "8786"]
    environment:
      TREEFOLD_TLS_DIR: /etc/treefold/tls
    volumes: [*tls, *scratch]
    depends_on:
      certs: { condition: service_completed_successfully }
    healthcheck:
      <<: *check
      test: [CMD, treefold, health, "tls://127.0.0.1:8786"]

  service:
    <<: *role
    # The same port inside and out, so that the link in the log works.
    command: [serve, --host, 0.0.0.0, --port, "${TREEFOLD_PORT:-8000}"]
    ports: ["127.0.0.1:${TREEFOLD_PORT:-8000}:${TREEFOLD_PORT:-8000}"]
    volumes: [*tls, *data, *storage, *scratch, "state:/var/lib/treefold/state"]
    healthcheck:
      <<: *check
      test: [CMD, treefold, health, "http://127.0.0.1:${TREEFOLD_PORT:-8000}/readyz"]

  worker:
    <<: *worker
    deploy:
      replicas: ${TREEFOLD_WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      <<: *build
      args: { EXTRA: gpu }
    command: [worker, --gpu, --port, "8788"]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, device_ids: ["${TREEFOLD_GPU_ID:-0}"], capabilities: [gpu] }

volumes:
  tls:
  state:
  storage:
