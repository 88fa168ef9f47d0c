# In each test the instance `bad` is in trouble, and `good` resembles it and must raise nothing.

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
