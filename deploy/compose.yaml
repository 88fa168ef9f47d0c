# shardine with Prometheus and Grafana, each published on loopback only. Set SHARDINE_PASSWORD and
# GRAFANA_PASSWORD, then: docker compose --file deploy/compose.yaml up --detach

name: shardine

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  shardine:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # With no capabilities, the entry point could not leave root by itself.
    user: "999:999"
    command: [/etc/shardine.conf]
    configs:
      - source: shardine
        target: /etc/shardine.conf
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["shardine:/data"]
    ulimits:
      nofile: 65536
    # Time for the save at shutdown.
    stop_grace_period: 5m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../grafana/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]

configs:
  # A file keeps the password off the command line. The metrics port is not published.
  shardine:
    content: |
      requirepass '${SHARDINE_PASSWORD:?choose a password for shardine}'
      appendonly yes
      metrics-port 9121
      metrics-bind *

volumes:
  shardine:
  prometheus:
  grafana:
