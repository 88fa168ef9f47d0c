# Prometheus's configuration for compose.yaml.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: shardine
    static_configs:
      - targets: ["shardine:9121"]
