apiVersion: 1

providers:
  - name: shardine
    folder: shardine
    type: file
    options:
      path: /var/lib/grafana/dashboards
