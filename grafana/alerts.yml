# Alert rules for Prometheus. `promtool test rules alerts_test.yml` tests them.
# Joining with shardine_build_info keeps a rule off Redis servers that have the same names.

groups:
  - name: shardine
    rules:
      - alert: ShardineDown
        expr: up{job="shardine"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The server is down, or its metrics port cannot be reached.

      - alert: ShardineRestarted
        expr: resets(redis_uptime_in_seconds[10m]) > 0 and on (job, instance) shardine_build_info
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has restarted"
          description: Its log says why it stopped.

      - alert: ShardineLoadingSlowly
        expr: redis_loading_dump_file == 1 and on (job, instance) shardine_build_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been loading for 15 minutes"
          description: Clients get LOADING errors until it ends.

      - alert: ShardineSaveFailing
        expr: redis_rdb_last_bgsave_status == 0 and on (job, instance) shardine_build_info
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save snapshots"
          description: By default, writes are refused until a save succeeds. Check the disk and the log.

      - alert: ShardineAofWriteFailing
        expr: redis_aof_last_write_status == 0 and on (job, instance) shardine_build_info
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its AOF"
          description: Writes are refused until it can. Check the disk and the log.

      - alert: ShardineAofRewriteFailing
        expr: >-
          redis_aof_last_bgrewrite_status == 0 and redis_aof_enabled == 1
          and on (job, instance) shardine_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot rewrite its AOF"
          description: The AOF grows until a rewrite succeeds. Check the disk and the log.

      - alert: ShardineNearMaxmemory
        expr: >-
          redis_memory_used_bytes / (redis_memory_max_bytes > 0) > 0.9
          and on (job, instance) redis_instance_info{maxmemory_policy="noeviction"}
          and on (job, instance) shardine_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is above 90% of maxmemory and does not evict"
          description: Writes are refused at the limit. Raise it, or choose an eviction policy.

      - alert: ShardineNearMachineMemory
        expr: redis_memory_used_bytes / (shardine_memory_ceiling_bytes > 0) > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has nearly filled its machine or container"
          description: Add memory, or set a maxmemory that fits.

      - alert: ShardineNearMaxclients
        expr: >-
          redis_connected_clients / redis_config_maxclients > 0.9
          and on (job, instance) shardine_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is above 90% of maxclients"
          description: Look for a leak of connections with CLIENT LIST, or raise the limit.

      - alert: ShardineRejectingConnections
        expr: >-
          increase(redis_rejected_connections_total[5m]) > 0
          and on (job, instance) shardine_build_info
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is turning connections away"
          description: Compare its clients with maxclients.

      - alert: ShardineWorkersSaturated
        expr: avg without (worker) (rate(shardine_worker_busy_seconds_total[5m])) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has its workers busy over 90% of the time"
          description: Requests queue behind each other. INFO commandstats shows where the time goes.

      - alert: ShardineSlowRequests
        expr: >-
          histogram_quantile(0.99, sum without (worker) (rate(shardine_request_duration_seconds_bucket[5m])))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 50 ms for 1% of requests"
          description: This includes time spent queued. SLOWLOG GET shows the commands that hold up the rest.

      - alert: ShardineShardsUneven
        expr: >-
          max without (shard) (shardine_shard_memory_bytes)
          > 3 * min without (shard) (shardine_shard_memory_bytes) + 256 * 1024 * 1024
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has one shard far larger than another"
          description: Look for large keys with redis-cli --memkeys, or for many keys with one hash tag.

  - name: shardine-replication
    rules:
      - alert: ShardineLinkDown
        expr: >-
          redis_master_link_up == 0 and redis_master_sync_in_progress == 0
          and on (job, instance) shardine_build_info
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its primary"
          description: Its data is growing stale. INFO replication says why.

      - alert: ShardineLinkFlapping
        expr: increase(shardine_link_failures_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its primary"
          description: Its log says why. A command that it does not know stops the link each time.

      - alert: ShardineReplicaLagging
        expr: >-
          shardine_replica_lag_bytes > 1024 * 1024
          and shardine_replica_lag_bytes > on (job, instance) group_left 10 * rate(redis_master_repl_offset[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a replica over 10 seconds of writes behind"
          description: A failover would lose those writes. Check the replica's CPU and its network.

      - alert: ShardineReplicaDropped
        expr: increase(shardine_replicas_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dropped a replica"
          description: It was silent, or too far behind. Compare its lag with client-output-buffer-limit replica.

      - alert: ShardineReplicaSyncFailing
        expr: increase(shardine_replica_sync_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot give a replica its snapshot"
          description: The log says why. The disk may be full, or the replica unable to hold some of the data.

      - alert: ShardineDataReplaced
        expr: increase(shardine_kept_files_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost over half of its keys in a full sync"
          description: Its primary may have restarted empty. The old data is in a before-sync file beside the RDB.

  - name: shardine-cluster
    rules:
      - alert: ShardineClusterDown
        expr: redis_cluster_state == 0 and on (job, instance) shardine_build_info
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers CLUSTERDOWN"
          description: A slot has no working owner, or the node is cut off from most primaries. See CLUSTER NODES.

      - alert: ShardineClusterNodeFailing
        expr: shardine_cluster_failing_nodes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a node of its cluster"
          description: CLUSTER NODES flags it. Bring it back, or remove it with CLUSTER FORGET.

      - alert: ShardineClusterSlotLeftOpen
        expr: shardine_cluster_open_slots > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had a slot on the move for 20 minutes"
          description: If no resharding is running, finish it with redis-cli --cluster fix.

      - alert: ShardineClusterLosingMessages
        expr: >-
          increase(shardine_cluster_link_overflows_total[10m]) > 0
          or increase(shardine_cluster_dropped_messages_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} publishes more than its cluster bus carries"
          description: Subscribers on other nodes have missed messages. Use shard channels, or raise cluster-link-sendbuf-limit.
