# A coordinator and a worker on one machine. Others join it with a token:
#   FARM_HOST=farm.example.com docker compose -f deploy/compose.yaml up -d
#   docker compose -f deploy/compose.yaml exec coordinator farmctl token create --role submit
name: wheelfarm

x-image: &image
  image: wheelfarm
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  environment:
    FARM_COORDINATOR: unix:/run/wheelfarm/socket

services:
  coordinator:
    <<: *image
    command:
      - farm-coordinator
      - --listen=tls:0.0.0.0:7070
      - --listen=unix:/run/wheelfarm/socket
      - --index=tls:0.0.0.0:7443
      - --public-name=${FARM_HOST:-localhost}
    ports: ["7070:7070", "7443:7443"]
    volumes: ["coordinator:/var/lib/wheelfarm", "socket:/run/wheelfarm"]
    healthcheck:
      test: [CMD, farmctl, status]

  worker:
    <<: *image
    command: [farm-worker]
    depends_on: [coordinator]
    volumes: ["worker:/var/lib/wheelfarm", "socket:/run/wheelfarm"]
    # The sandbox needs user namespaces, and a /proc of its own.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    stop_signal: SIGUSR1
    stop_grace_period: 5m

volumes:
  coordinator:
  worker:
  socket:
