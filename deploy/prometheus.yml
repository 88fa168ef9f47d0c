# Prometheus's configuration for compose.yaml.

global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # To make each alert's runbook_url a whole address, say where you publish shardine's docs folder:
  # external_labels: {docs_url: "https://wiki.example.com/shardine"}

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: shardine
    static_configs:
      - targets: ["shardine:9121"]
        # The fleet dashboard groups servers by this label, which is optional.
        # labels: {cluster: sessions}
