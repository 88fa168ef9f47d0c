# In each test the instance `bad` is in trouble, and `good` resembles it and must raise nothing.
# Any other instance is named for the special case that it shows.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: ShardineDown
    interval: 1m
    input_series:
      - series: 'up{job="shardine",instance="bad"}'
        values: 0+0x40
      - series: 'up{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot be scraped
              description: The server is down, or its metrics port cannot be reached.
              runbook_url: docs/runbooks.md#shardinedown

  # `bad` and `sentinel` die after five minutes. `other` is not shardine, and `back` is down for ten minutes.
  - name: A dead target is noticed in any job, for as long as it is dead
    interval: 1m
    input_series:
      - series: 'up{job="cache",instance="bad"}'
        values: 1x4 0x175
      - series: 'shardine_build_info{job="cache",instance="bad"}'
        values: 1x4 stale
      - series: 'up{job="cache",instance="sentinel"}'
        values: 1x4 0x175
      - series: 'shardine_sentinel_tilts_total{job="cache",instance="sentinel"}'
        values: 0x4 stale
      - series: 'up{job="cache",instance="back"}'
        values: 1x4 0x9 1x165
      - series: 'shardine_build_info{job="cache",instance="back"}'
        values: 1x4 stale _x9 1x165
      - series: 'up{job="cache",instance="removed"}'
        values: 1x4 0x9 stale
      - series: 'shardine_build_info{job="cache",instance="removed"}'
        values: 1x4 stale
      - series: 'up{job="cache",instance="other"}'
        values: 1x4 0x175
    promql_expr_test:
      - expr: redis_up == 0
        eval_time: 4m
        exp_samples: []
      - expr: redis_up == 0
        eval_time: 3h
        exp_samples:
          - labels: 'redis_up{job="cache",instance="bad",recorded_by="shardine"}'
            value: 0
          - labels: 'redis_up{job="cache",instance="sentinel",recorded_by="shardine"}'
            value: 0
    alert_rule_test:
      - alertname: ShardineDown
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: critical, job: cache, instance: bad}
            exp_annotations:
              summary: bad cannot be scraped
              description: The server is down, or its metrics port cannot be reached.
              runbook_url: docs/runbooks.md#shardinedown
          - exp_labels: {severity: critical, job: cache, instance: sentinel}
            exp_annotations:
              summary: sentinel cannot be scraped
              description: The server is down, or its metrics port cannot be reached.
              runbook_url: docs/runbooks.md#shardinedown

  - name: An external label says where the runbooks are
    interval: 1m
    external_labels: {docs_url: "https://wiki.example.com/shardine"}
    input_series:
      - series: 'up{job="shardine",instance="bad"}'
        values: 0x5
    alert_rule_test:
      - alertname: ShardineDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot be scraped
              description: The server is down, or its metrics port cannot be reached.
              runbook_url: https://wiki.example.com/shardine/runbooks.md#shardinedown

  - name: ShardineRestarted
    interval: 1m
    input_series:
      - series: 'redis_uptime_in_seconds{job="shardine",instance="bad"}'
        values: 900+60x25 0+60x14
      - series: 'redis_uptime_in_seconds{job="shardine",instance="good"}'
        values: 0+60x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineRestarted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has restarted
              description: Its log says why it stopped.
              runbook_url: docs/runbooks.md#shardinerestarted

  - name: ShardineLoadingSlowly
    interval: 1m
    input_series:
      - series: 'redis_loading_dump_file{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'redis_loading_dump_file{job="shardine",instance="good"}'
        values: 0+0x20 1+0x19
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineLoadingSlowly
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has been loading for 15 minutes
              description: Clients get LOADING errors until it ends.
              runbook_url: docs/runbooks.md#shardineloadingslowly

  - name: ShardineSaveFailing
    interval: 1m
    input_series:
      - series: 'redis_rdb_last_bgsave_status{job="shardine",instance="bad"}'
        values: 0+0x40
      - series: 'redis_rdb_last_bgsave_status{job="shardine",instance="good"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
      - series: 'redis_rdb_last_bgsave_status{job="redis",instance="another"}'
        values: 0+0x40
    alert_rule_test:
      - alertname: ShardineSaveFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot save snapshots
              description: By default, writes are refused until a save succeeds. Check the disk and the log.
              runbook_url: docs/runbooks.md#shardinesavefailing

  - name: ShardineAofWriteFailing
    interval: 1m
    input_series:
      - series: 'redis_aof_last_write_status{job="shardine",instance="bad"}'
        values: 0+0x40
      - series: 'redis_aof_last_write_status{job="shardine",instance="good"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineAofWriteFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot write its AOF
              description: Writes are refused until it can. Check the disk and the log.
              runbook_url: docs/runbooks.md#shardineaofwritefailing

  - name: ShardineAofRewriteFailing
    interval: 1m
    input_series:
      - series: 'redis_aof_last_bgrewrite_status{job="shardine",instance="bad"}'
        values: 0+0x40
      - series: 'redis_aof_last_bgrewrite_status{job="shardine",instance="good"}'
        values: 0+0x40
      - series: 'redis_aof_enabled{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'redis_aof_enabled{job="shardine",instance="good"}'
        values: 0+0x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineAofRewriteFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot rewrite its AOF
              description: The AOF grows until a rewrite succeeds. Check the disk and the log.
              runbook_url: docs/runbooks.md#shardineaofrewritefailing

  - name: ShardineNearMaxmemory
    interval: 1m
    input_series:
      - series: 'redis_memory_used_bytes{job="shardine",instance="bad"}'
        values: 95+0x40
      - series: 'redis_memory_used_bytes{job="shardine",instance="good"}'
        values: 95+0x40
      - series: 'redis_memory_max_bytes{job="shardine",instance="bad"}'
        values: 100+0x40
      - series: 'redis_memory_max_bytes{job="shardine",instance="good"}'
        values: 100+0x40
      - series: 'redis_instance_info{maxmemory_policy="noeviction",job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'redis_instance_info{maxmemory_policy="allkeys-lru",job="shardine",instance="good"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineNearMaxmemory
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad is above 90% of maxmemory and does not evict
              description: Writes are refused at the limit. Raise it, or choose an eviction policy.
              runbook_url: docs/runbooks.md#shardinenearmaxmemory

  - name: ShardineNearMachineMemory
    interval: 1m
    input_series:
      - series: 'redis_memory_used_bytes{job="shardine",instance="bad"}'
        values: 95+0x40
      - series: 'redis_memory_used_bytes{job="shardine",instance="good"}'
        values: 95+0x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="bad"}'
        values: 100+0x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="good"}'
        values: 0+0x40
    alert_rule_test:
      - alertname: ShardineNearMachineMemory
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has nearly filled its machine or container
              description: Add memory, or set a maxmemory that fits.
              runbook_url: docs/runbooks.md#shardinenearmachinememory

  - name: ShardineNearMaxclients
    interval: 1m
    input_series:
      - series: 'redis_connected_clients{job="shardine",instance="bad"}'
        values: 95+0x40
      - series: 'redis_connected_clients{job="shardine",instance="good"}'
        values: 85+0x40
      - series: 'redis_config_maxclients{job="shardine",instance="bad"}'
        values: 100+0x40
      - series: 'redis_config_maxclients{job="shardine",instance="good"}'
        values: 100+0x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineNearMaxclients
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad is above 90% of maxclients
              description: Look for a leak of connections with CLIENT LIST, or raise the limit.
              runbook_url: docs/runbooks.md#shardinenearmaxclients

  - name: ShardineRejectingConnections
    interval: 1m
    input_series:
      - series: 'redis_rejected_connections_total{job="shardine",instance="bad"}'
        values: 0+1x40
      - series: 'redis_rejected_connections_total{job="shardine",instance="good"}'
        values: 7+0x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1+0x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1+0x40
    alert_rule_test:
      - alertname: ShardineRejectingConnections
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad is turning connections away
              description: Compare its clients with maxclients.
              runbook_url: docs/runbooks.md#shardinerejectingconnections

  - name: ShardineWorkersSaturated
    interval: 1m
    input_series:
      - series: 'shardine_worker_busy_seconds_total{worker="0",job="shardine",instance="bad"}'
        values: 0+58x40
      - series: 'shardine_worker_busy_seconds_total{worker="0",job="shardine",instance="good"}'
        values: 0+58x40
      - series: 'shardine_worker_busy_seconds_total{worker="1",job="shardine",instance="bad"}'
        values: 0+57x40
      - series: 'shardine_worker_busy_seconds_total{worker="1",job="shardine",instance="good"}'
        values: 0+10x40
    alert_rule_test:
      - alertname: ShardineWorkersSaturated
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has its workers busy over 90% of the time
              description: Requests queue behind each other. INFO commandstats shows where the time goes.
              runbook_url: docs/runbooks.md#shardineworkerssaturated

  - name: ShardineSlowRequests
    interval: 1m
    input_series:
      - series: 'shardine_request_duration_seconds_bucket{worker="0",le="0.01",job="shardine",instance="bad"}'
        values: 0+90x40
      - series: 'shardine_request_duration_seconds_bucket{worker="0",le="0.01",job="shardine",instance="good"}'
        values: 0+100x40
      - series: 'shardine_request_duration_seconds_bucket{worker="0",le="1",job="shardine",instance="bad"}'
        values: 0+100x40
      - series: 'shardine_request_duration_seconds_bucket{worker="0",le="1",job="shardine",instance="good"}'
        values: 0+100x40
      - series: 'shardine_request_duration_seconds_bucket{worker="0",le="+Inf",job="shardine",instance="bad"}'
        values: 0+100x40
      - series: 'shardine_request_duration_seconds_bucket{worker="0",le="+Inf",job="shardine",instance="good"}'
        values: 0+100x40
    alert_rule_test:
      - alertname: ShardineSlowRequests
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad takes over 50 ms for 1% of requests
              description: This includes time spent queued. SLOWLOG GET shows the commands that hold up the rest.
              runbook_url: docs/runbooks.md#shardineslowrequests

  - name: ShardineShardsUneven
    interval: 1m
    input_series:
      - series: 'shardine_shard_memory_bytes{shard="0",job="shardine",instance="bad"}'
        values: 1000000000+0x40
      - series: 'shardine_shard_memory_bytes{shard="0",job="shardine",instance="good"}'
        values: 10000000+0x40
      - series: 'shardine_shard_memory_bytes{shard="1",job="shardine",instance="bad"}'
        values: 100000000+0x40
      - series: 'shardine_shard_memory_bytes{shard="1",job="shardine",instance="good"}'
        values: 100000+0x40
    alert_rule_test:
      - alertname: ShardineShardsUneven
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has one shard far larger than another
              description: Look for large keys with redis-cli --memkeys, or for many keys with one hash tag.
              runbook_url: docs/runbooks.md#shardineshardsuneven

  - name: ShardineLinkDown
    interval: 1m
    input_series:
      - series: 'redis_master_link_up{job="shardine",instance="bad"}'
        values: 0x40
      - series: 'redis_master_link_up{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_master_link_up{job="shardine",instance="syncing"}'
        values: 0x40
      - series: 'redis_master_sync_in_progress{job="shardine",instance="bad"}'
        values: 0x40
      - series: 'redis_master_sync_in_progress{job="shardine",instance="good"}'
        values: 0x40
      - series: 'redis_master_sync_in_progress{job="shardine",instance="syncing"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="syncing"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardineLinkDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has lost its primary
              description: Its data is growing stale. INFO replication says why.
              runbook_url: docs/runbooks.md#shardinelinkdown

  - name: ShardineLinkFlapping
    interval: 1m
    input_series:
      - series: 'shardine_link_failures_total{job="shardine",instance="bad"}'
        values: 0+2x40
      - series: 'shardine_link_failures_total{job="shardine",instance="good"}'
        values: 0x25 1x15
    alert_rule_test:
      - alertname: ShardineLinkFlapping
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad keeps losing its primary
              description: Its log says why. A command that it does not know stops the link each time.
              runbook_url: docs/runbooks.md#shardinelinkflapping

  - name: ShardineReplicaLagging
    interval: 1m
    input_series:
      - series: 'shardine_replica_lag_bytes{slave_ip="10.0.0.2",job="shardine",instance="bad"}'
        values: 50000000x40
      - series: 'shardine_replica_lag_bytes{slave_ip="10.0.0.2",job="shardine",instance="good"}'
        values: 2000000x40
      - series: 'redis_master_repl_offset{job="shardine",instance="bad"}'
        values: 0+120000000x40
      - series: 'redis_master_repl_offset{job="shardine",instance="good"}'
        values: 0+120000000x40
    alert_rule_test:
      - alertname: ShardineReplicaLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad, slave_ip: 10.0.0.2}
            exp_annotations:
              summary: bad has a replica over 10 seconds of writes behind
              description: A failover would lose those writes. Check the replica's CPU and its network.
              runbook_url: docs/runbooks.md#shardinereplicalagging

  - name: ShardineReplicaDropped
    interval: 1m
    input_series:
      - series: 'shardine_replicas_dropped_total{job="shardine",instance="bad"}'
        values: 0x25 1x15
      - series: 'shardine_replicas_dropped_total{job="shardine",instance="good"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardineReplicaDropped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has dropped a replica
              description: It was silent, or too far behind. Compare its lag with client-output-buffer-limit replica.
              runbook_url: docs/runbooks.md#shardinereplicadropped

  - name: ShardineReplicaSyncFailing
    interval: 1m
    input_series:
      - series: 'shardine_replica_sync_failures_total{job="shardine",instance="bad"}'
        values: 0+1x40
      - series: 'shardine_replica_sync_failures_total{job="shardine",instance="good"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardineReplicaSyncFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot give a replica its snapshot
              description: The log says why. The disk may be full, or the replica unable to hold some of the data.
              runbook_url: docs/runbooks.md#shardinereplicasyncfailing

  - name: ShardineDataReplaced
    interval: 1m
    input_series:
      - series: 'shardine_kept_files_total{job="shardine",instance="bad"}'
        values: 0x25 1x15
      - series: 'shardine_kept_files_total{job="shardine",instance="good"}'
        values: 0x40
    alert_rule_test:
      - alertname: ShardineDataReplaced
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has lost over half of its keys in a full sync
              description: Its primary may have restarted empty. The old data is in a before-sync file beside the RDB.
              runbook_url: docs/runbooks.md#shardinedatareplaced

  - name: ShardineClusterDown
    interval: 1m
    input_series:
      - series: 'redis_cluster_state{job="shardine",instance="bad"}'
        values: 0x40
      - series: 'redis_cluster_state{job="shardine",instance="good"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_cluster_state{job="shardine",instance="redis"}'
        values: 0x40
    alert_rule_test:
      - alertname: ShardineClusterDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shardine, instance: bad}
            exp_annotations:
              summary: bad answers CLUSTERDOWN
              description: A slot has no working owner, or the node is cut off from most primaries. See CLUSTER NODES.
              runbook_url: docs/runbooks.md#shardineclusterdown

  - name: ShardineClusterNodeFailing
    interval: 1m
    input_series:
      - series: 'shardine_cluster_failing_nodes{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'shardine_cluster_failing_nodes{job="shardine",instance="good"}'
        values: 1 1 0x38
    alert_rule_test:
      - alertname: ShardineClusterNodeFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad cannot reach a node of its cluster
              description: CLUSTER NODES flags it. Bring it back, or remove it with CLUSTER FORGET.
              runbook_url: docs/runbooks.md#shardineclusternodefailing

  - name: ShardineClusterSlotLeftOpen
    interval: 1m
    input_series:
      - series: 'shardine_cluster_open_slots{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'shardine_cluster_open_slots{job="shardine",instance="good"}'
        values: 0x20 1x19
    alert_rule_test:
      - alertname: ShardineClusterSlotLeftOpen
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has had a slot on the move for 20 minutes
              description: If no resharding is running, finish it with redis-cli --cluster fix.
              runbook_url: docs/runbooks.md#shardineclusterslotleftopen

  - name: ShardineClusterLosingMessages
    interval: 1m
    input_series:
      - series: 'shardine_cluster_link_overflows_total{job="shardine",instance="bad"}'
        values: 0+1x40
      - series: 'shardine_cluster_link_overflows_total{job="shardine",instance="good"}'
        values: 3x40
    alert_rule_test:
      - alertname: ShardineClusterLosingMessages
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad publishes more than its cluster bus carries
              description: Subscribers on other nodes have missed messages. Use shard channels, or raise cluster-link-sendbuf-limit.
              runbook_url: docs/runbooks.md#shardineclusterlosingmessages

  - name: ShardineRssNearLimit
    interval: 1m
    input_series:
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="bad"}'
        values: 580x40
      - series: 'redis_memory_used_bytes{job="shardine",instance="bad"}'
        values: 500x40
      - series: 'redis_memory_used_rss_bytes{job="shardine",instance="bad"}'
        values: 900x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="good"}'
        values: 900x40
      - series: 'redis_memory_used_bytes{job="shardine",instance="good"}'
        values: 500x40
      - series: 'redis_memory_used_rss_bytes{job="shardine",instance="good"}'
        values: 580x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="unknown"}'
        values: 0x40
      - series: 'redis_memory_used_bytes{job="shardine",instance="unknown"}'
        values: 500x40
      - series: 'redis_memory_used_rss_bytes{job="shardine",instance="unknown"}'
        values: 900x40
    alert_rule_test:
      - alertname: ShardineRssNearLimit
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has under 10% of room left for its resident memory
              description: The container or the machine is nearly full. MEMORY STATS shows what is held besides the data.
              runbook_url: docs/runbooks.md#shardinerssnearlimit

  - name: ShardineClientBuffersLarge
    interval: 1m
    input_series:
      - series: 'redis_mem_clients_normal{job="shardine",instance="bad"}'
        values: 200000000x40
      - series: 'redis_memory_max_bytes{job="shardine",instance="bad"}'
        values: 1000000000x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="bad"}'
        values: 8000000000x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'redis_mem_clients_normal{job="shardine",instance="unlimited"}'
        values: 200000000x40
      - series: 'redis_memory_max_bytes{job="shardine",instance="unlimited"}'
        values: 0x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="unlimited"}'
        values: 1000000000x40
      - series: 'shardine_build_info{job="shardine",instance="unlimited"}'
        values: 1x40
      - series: 'redis_mem_clients_normal{job="shardine",instance="good"}'
        values: 200000000x40
      - series: 'redis_memory_max_bytes{job="shardine",instance="good"}'
        values: 0x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="good"}'
        values: 8000000000x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_mem_clients_normal{job="shardine",instance="small"}'
        values: 2000000x40
      - series: 'redis_memory_max_bytes{job="shardine",instance="small"}'
        values: 10000000x40
      - series: 'shardine_memory_ceiling_bytes{job="shardine",instance="small"}'
        values: 8000000000x40
      - series: 'shardine_build_info{job="shardine",instance="small"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardineClientBuffersLarge
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad holds over 10% of its memory limit in clients' buffers
              description: Find the clients by tot-mem in CLIENT LIST, and set maxmemory-clients.
              runbook_url: docs/runbooks.md#shardineclientbufferslarge
          - exp_labels: {severity: warning, job: shardine, instance: unlimited}
            exp_annotations:
              summary: unlimited holds over 10% of its memory limit in clients' buffers
              description: Find the clients by tot-mem in CLIENT LIST, and set maxmemory-clients.
              runbook_url: docs/runbooks.md#shardineclientbufferslarge

  - name: ShardineClientsDisconnected
    interval: 1m
    input_series:
      - series: 'shardine_evicted_clients_total{job="shardine",instance="bad"}'
        values: 0x25 1x15
      - series: 'shardine_output_limit_disconnections_total{job="shardine",instance="bad"}'
        values: 0x40
      - series: 'shardine_evicted_clients_total{job="shardine",instance="overflowing"}'
        values: 0x40
      - series: 'shardine_output_limit_disconnections_total{job="shardine",instance="overflowing"}'
        values: 0x25 1x15
      - series: 'shardine_evicted_clients_total{job="shardine",instance="good"}'
        values: 3x40
      - series: 'shardine_output_limit_disconnections_total{job="shardine",instance="good"}'
        values: 3x40
    alert_rule_test:
      - alertname: ShardineClientsDisconnected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has disconnected clients whose buffers were too large
              description: The log names each client. It may read its replies or its messages too slowly.
              runbook_url: docs/runbooks.md#shardineclientsdisconnected
          - exp_labels: {severity: warning, job: shardine, instance: overflowing}
            exp_annotations:
              summary: overflowing has disconnected clients whose buffers were too large
              description: The log names each client. It may read its replies or its messages too slowly.
              runbook_url: docs/runbooks.md#shardineclientsdisconnected

  - name: ShardineErrorReplies
    interval: 1m
    input_series:
      - series: 'redis_errors_total{err="OOM",job="shardine",instance="bad"}'
        values: 0+600x40
      - series: 'redis_errors_total{err="MOVED",job="shardine",instance="bad"}'
        values: 0+0x40
      - series: 'redis_commands_processed_total{job="shardine",instance="bad"}'
        values: 0+6000x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'redis_errors_total{err="OOM",job="shardine",instance="good"}'
        values: 0+120x40
      - series: 'redis_errors_total{err="MOVED",job="shardine",instance="good"}'
        values: 0+3000x40
      - series: 'redis_commands_processed_total{job="shardine",instance="good"}'
        values: 0+6000x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_errors_total{err="OOM",job="shardine",instance="quiet"}'
        values: 0+6x40
      - series: 'redis_errors_total{err="MOVED",job="shardine",instance="quiet"}'
        values: 0+0x40
      - series: 'redis_commands_processed_total{job="shardine",instance="quiet"}'
        values: 0+12x40
      - series: 'shardine_build_info{job="shardine",instance="quiet"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardineErrorReplies
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad answers over 5% of commands with an error
              description: INFO errorstats shows the codes, and INFO commandstats the commands.
              runbook_url: docs/runbooks.md#shardineerrorreplies

  - name: ShardineCertificateExpiring
    interval: 1m
    input_series:
      - series: 'shardine_tls_certificate_expiry_timestamp_seconds{job="shardine",instance="bad"}'
        values: 1123200x40
      - series: 'shardine_tls_certificate_expiry_timestamp_seconds{job="shardine",instance="expired"}'
        values: 60x40
      - series: 'shardine_tls_certificate_expiry_timestamp_seconds{job="shardine",instance="good"}'
        values: 1296000x40
      - series: 'shardine_tls_certificate_expiry_timestamp_seconds{job="shardine",instance="plain"}'
        values: 0x40
    alert_rule_test:
      - alertname: ShardineCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has a TLS certificate with under 14 days left
              description: Once it has expired, clients and replicas cannot connect. Replace the files and reload them.
              runbook_url: docs/runbooks.md#shardinecertificateexpiring
          - exp_labels: {severity: warning, job: shardine, instance: expired}
            exp_annotations:
              summary: expired has a TLS certificate with under 14 days left
              description: Once it has expired, clients and replicas cannot connect. Replace the files and reload them.
              runbook_url: docs/runbooks.md#shardinecertificateexpiring

  - name: ShardineHotShard
    interval: 1m
    input_series:
      - series: 'shardine_shard_reads_total{shard="0",job="shardine",instance="bad"}'
        values: 0+600000x40
      - series: 'shardine_shard_changes_total{shard="0",job="shardine",instance="bad"}'
        values: 0+600000x40
      - series: 'shardine_shard_reads_total{shard="1",job="shardine",instance="bad"}'
        values: 0+120000x40
      - series: 'shardine_shard_changes_total{shard="1",job="shardine",instance="bad"}'
        values: 0+120000x40
      - series: 'shardine_shard_reads_total{shard="0",job="shardine",instance="good"}'
        values: 0+600000x40
      - series: 'shardine_shard_changes_total{shard="0",job="shardine",instance="good"}'
        values: 0+600000x40
      - series: 'shardine_shard_reads_total{shard="1",job="shardine",instance="good"}'
        values: 0+300000x40
      - series: 'shardine_shard_changes_total{shard="1",job="shardine",instance="good"}'
        values: 0+300000x40
      - series: 'shardine_shard_reads_total{shard="0",job="shardine",instance="quiet"}'
        values: 0+6000x40
      - series: 'shardine_shard_changes_total{shard="0",job="shardine",instance="quiet"}'
        values: 0+0x40
      - series: 'shardine_shard_reads_total{shard="1",job="shardine",instance="quiet"}'
        values: 0+60x40
      - series: 'shardine_shard_changes_total{shard="1",job="shardine",instance="quiet"}'
        values: 0+0x40
      - series: 'shardine_shard_reads_total{shard="0",job="shardine",instance="single"}'
        values: 0+600000x40
      - series: 'shardine_shard_changes_total{shard="0",job="shardine",instance="single"}'
        values: 0+600000x40
    alert_rule_test:
      - alertname: ShardineHotShard
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has one shard with over three times the load of the others
              description: A hot key or a hash tag is the usual cause. HOTKEYS finds it.
              runbook_url: docs/runbooks.md#shardinehotshard

  # `bad` falls from 95% to 50%, where `good` has always been.
  - name: ShardineHitRatioFalling
    interval: 1m
    input_series:
      - series: 'redis_keyspace_hits_total{job="shardine",instance="bad"}'
        values: 0+5700x60 345000+3000x39
      - series: 'redis_keyspace_misses_total{job="shardine",instance="bad"}'
        values: 0+300x60 21000+3000x39
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x100
      - series: 'redis_keyspace_hits_total{job="shardine",instance="good"}'
        values: 0+3000x100
      - series: 'redis_keyspace_misses_total{job="shardine",instance="good"}'
        values: 0+3000x100
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x100
      - series: 'redis_keyspace_hits_total{job="shardine",instance="quiet"}'
        values: 0+57x60 3450+30x39
      - series: 'redis_keyspace_misses_total{job="shardine",instance="quiet"}'
        values: 0+3x60 210+30x39
      - series: 'shardine_build_info{job="shardine",instance="quiet"}'
        values: 1x100
      - series: 'redis_keyspace_hits_total{job="shardine",instance="redis"}'
        values: 0+5700x60 345000+3000x39
      - series: 'redis_keyspace_misses_total{job="shardine",instance="redis"}'
        values: 0+300x60 21000+3000x39
    alert_rule_test:
      - alertname: ShardineHitRatioFalling
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad has a hit ratio over 10 points below that of the last hours
              description: More reads reach the database behind the cache. CACHE.DOCTOR says why they miss.
              runbook_url: docs/runbooks.md#shardinehitratiofalling

  - name: ShardineEvictionStorm
    interval: 1m
    input_series:
      - series: 'redis_evicted_keys_total{job="shardine",instance="bad"}'
        values: 0+60000x40
      - series: 'redis_db_keys{db="db0",job="shardine",instance="bad"}'
        values: 1000000x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'redis_evicted_keys_total{job="shardine",instance="good"}'
        values: 0+60000x40
      - series: 'redis_db_keys{db="db0",job="shardine",instance="good"}'
        values: 10000000x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_evicted_keys_total{job="shardine",instance="small"}'
        values: 0+60x40
      - series: 'redis_db_keys{db="db0",job="shardine",instance="small"}'
        values: 100x40
      - series: 'shardine_build_info{job="shardine",instance="small"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardineEvictionStorm
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad evicts over a quarter of its keys in five minutes
              description: Keys may be evicted before they are read again. Look for a flood of writes, or a lowered limit.
              runbook_url: docs/runbooks.md#shardineevictionstorm

  - name: ShardineGroupRefusingWrites
    interval: 1m
    input_series:
      - series: 'shardine_group_refused_writes_total{group="lock:",job="shardine",instance="bad"}'
        values: 0+1x40
      - series: 'shardine_group_refused_writes_total{group="lock:",job="shardine",instance="good"}'
        values: 7x40
    alert_rule_test:
      - alertname: ShardineGroupRefusingWrites
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad, group: "lock:"}
            exp_annotations:
              summary: "bad refuses writes to the key group lock:"
              description: The group is at its ceiling, and its writes get an OOM error. See CACHE.GROUPS.
              runbook_url: docs/runbooks.md#shardinegrouprefusingwrites

  # `alone` has never had a replica, and `demoted` is now a replica itself.
  - name: ShardinePrimaryWithoutReplica
    interval: 1m
    input_series:
      - series: 'redis_connected_slaves{job="shardine",instance="bad"}'
        values: 1x9 0x30
      - series: 'redis_connected_slave_lag_seconds{slave_state="online",job="shardine",instance="bad"}'
        values: 1x9 stale
      - series: 'redis_instance_info{role="master",job="shardine",instance="bad"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="bad"}'
        values: 1x40
      - series: 'redis_connected_slaves{job="shardine",instance="promoted"}'
        values: 0x40
      - series: 'redis_slave_info{job="shardine",instance="promoted"}'
        values: 1x9 stale
      - series: 'redis_instance_info{role="master",job="shardine",instance="promoted"}'
        values: _x10 1x30
      - series: 'redis_instance_info{role="slave",job="shardine",instance="promoted"}'
        values: 1x9 stale
      - series: 'shardine_build_info{job="shardine",instance="promoted"}'
        values: 1x40
      - series: 'redis_connected_slaves{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_connected_slave_lag_seconds{slave_state="online",job="shardine",instance="good"}'
        values: 0x40
      - series: 'redis_instance_info{role="master",job="shardine",instance="good"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="good"}'
        values: 1x40
      - series: 'redis_connected_slaves{job="shardine",instance="alone"}'
        values: 0x40
      - series: 'redis_instance_info{role="master",job="shardine",instance="alone"}'
        values: 1x40
      - series: 'shardine_build_info{job="shardine",instance="alone"}'
        values: 1x40
      - series: 'redis_connected_slaves{job="shardine",instance="demoted"}'
        values: 1x9 0x30
      - series: 'redis_connected_slave_lag_seconds{slave_state="online",job="shardine",instance="demoted"}'
        values: 1x9 stale
      - series: 'redis_slave_info{job="shardine",instance="demoted"}'
        values: _x10 1x30
      - series: 'redis_instance_info{role="master",job="shardine",instance="demoted"}'
        values: 1x9 stale
      - series: 'redis_instance_info{role="slave",job="shardine",instance="demoted"}'
        values: _x10 1x30
      - series: 'shardine_build_info{job="shardine",instance="demoted"}'
        values: 1x40
    alert_rule_test:
      - alertname: ShardinePrimaryWithoutReplica
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shardine, instance: bad}
            exp_annotations:
              summary: bad is a primary that is left without a replica
              description: No server can take over if it fails. Bring a replica back.
              runbook_url: docs/runbooks.md#shardineprimarywithoutreplica
          - exp_labels: {severity: warning, job: shardine, instance: promoted}
            exp_annotations:
              summary: promoted is a primary that is left without a replica
              description: No server can take over if it fails. Bring a replica back.
              runbook_url: docs/runbooks.md#shardineprimarywithoutreplica
