# Alert rules for Prometheus. `promtool test rules alerts_test.yml` tests them.
# Joining with shardine_build_info keeps a rule off Redis servers that have the same names.
# Each runbook_url is a path in shardine's source tree, unless the external label docs_url says where you keep docs/.

groups:
  - name: shardine
    rules:
      # Prometheus's `up`, for shardine's servers and Sentinels in any job. A dead target has no page to tell what
      # it is, so the rule reads its own last result. That lasts for as long as the target is configured.
      - record: shardine:up
        expr: >-
          up{job="shardine"}
          or (up and on (job, instance) (shardine_build_info or shardine_sentinel_tilts_total))
          or (up == 0 and on (job, instance) last_over_time(shardine:up[1h]))

      # Lets alerts that were written for redis_exporter, such as `redis_up == 0`, see a dead server.
      # The label keeps this series apart from the scraped one, so that neither marks the other as stale.
      - record: redis_up
        expr: shardine:up == 0
        labels: {recorded_by: shardine}

      - alert: ShardineDown
        expr: shardine:up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The server is down, or its metrics port cannot be reached.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinedown'

      - alert: ShardineRestarted
        expr: resets(redis_uptime_in_seconds[10m]) > 0 and on (job, instance) shardine_build_info
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has restarted"
          description: Its log says why it stopped.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinerestarted'

      - alert: ShardineLoadingSlowly
        expr: redis_loading_dump_file == 1 and on (job, instance) shardine_build_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been loading for 15 minutes"
          description: Clients get LOADING errors until it ends.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineloadingslowly'

      - alert: ShardineSaveFailing
        expr: redis_rdb_last_bgsave_status == 0 and on (job, instance) shardine_build_info
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save snapshots"
          description: By default, writes are refused until a save succeeds. Check the disk and the log.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinesavefailing'

      - alert: ShardineAofWriteFailing
        expr: redis_aof_last_write_status == 0 and on (job, instance) shardine_build_info
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its AOF"
          description: Writes are refused until it can. Check the disk and the log.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineaofwritefailing'

      - alert: ShardineAofRewriteFailing
        expr: >-
          redis_aof_last_bgrewrite_status == 0 and redis_aof_enabled == 1
          and on (job, instance) shardine_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot rewrite its AOF"
          description: The AOF grows until a rewrite succeeds. Check the disk and the log.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineaofrewritefailing'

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
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinenearmaxmemory'

      - alert: ShardineNearMachineMemory
        expr: redis_memory_used_bytes / (shardine_memory_ceiling_bytes > 0) > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has nearly filled its machine or container"
          description: Add memory, or set a maxmemory that fits.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinenearmachinememory'

      # The ceiling less the used memory is the room that is left in the container or the machine.
      - alert: ShardineRssNearLimit
        expr: (shardine_memory_ceiling_bytes > 0) - redis_memory_used_bytes < 0.1 * redis_memory_used_rss_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 10% of room left for its resident memory"
          description: The container or the machine is nearly full. MEMORY STATS shows what is held besides the data.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinerssnearlimit'

      - alert: ShardineClientBuffersLarge
        expr: >-
          redis_mem_clients_normal > 64 * 1024 * 1024
          and redis_mem_clients_normal > 0.1 * (redis_memory_max_bytes > 0 or shardine_memory_ceiling_bytes > 0)
          and on (job, instance) shardine_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds over 10% of its memory limit in clients' buffers"
          description: Find the clients by tot-mem in CLIENT LIST, and set maxmemory-clients.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineclientbufferslarge'

      - alert: ShardineClientsDisconnected
        expr: >-
          increase(shardine_evicted_clients_total[10m])
          + increase(shardine_output_limit_disconnections_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has disconnected clients whose buffers were too large"
          description: The log names each client. It may read its replies or its messages too slowly.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineclientsdisconnected'

      - alert: ShardineNearMaxclients
        expr: >-
          redis_connected_clients / redis_config_maxclients > 0.9
          and on (job, instance) shardine_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is above 90% of maxclients"
          description: Look for a leak of connections with CLIENT LIST, or raise the limit.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinenearmaxclients'

      - alert: ShardineRejectingConnections
        expr: >-
          increase(redis_rejected_connections_total[5m]) > 0
          and on (job, instance) shardine_build_info
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is turning connections away"
          description: Compare its clients with maxclients.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinerejectingconnections'

      # Clients handle MOVED, ASK and NOSCRIPT by themselves.
      - alert: ShardineErrorReplies
        expr: >-
          sum without (err) (rate(redis_errors_total{err!~"MOVED|ASK|NOSCRIPT"}[5m])) > 1
          > 0.05 * rate(redis_commands_processed_total[5m])
          and on (job, instance) shardine_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers over 5% of commands with an error"
          description: INFO errorstats shows the codes, and INFO commandstats the commands.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineerrorreplies'

      - alert: ShardineCertificateExpiring
        expr: (shardine_tls_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a TLS certificate with under 14 days left"
          description: Once it has expired, clients and replicas cannot connect. Replace the files and reload them.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinecertificateexpiring'

      - alert: ShardineWorkersSaturated
        expr: avg without (worker) (rate(shardine_worker_busy_seconds_total[5m])) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has its workers busy over 90% of the time"
          description: Requests queue behind each other. INFO commandstats shows where the time goes.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineworkerssaturated'

      - alert: ShardineSlowRequests
        expr: >-
          histogram_quantile(0.99, sum without (worker) (rate(shardine_request_duration_seconds_bucket[5m])))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 50 ms for 1% of requests"
          description: This includes time spent queued. SLOWLOG GET shows the commands that hold up the rest.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineslowrequests'

      - alert: ShardineShardsUneven
        expr: >-
          max without (shard) (shardine_shard_memory_bytes)
          > 3 * min without (shard) (shardine_shard_memory_bytes) + 256 * 1024 * 1024
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has one shard far larger than another"
          description: Look for large keys with redis-cli --memkeys, or for many keys with one hash tag.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineshardsuneven'

      - record: shardine:shard_operations:rate5m
        expr: rate(shardine_shard_reads_total[5m]) + rate(shardine_shard_changes_total[5m])

      # The busiest shard is compared with the mean of the others, so that the rule also works with two shards.
      - alert: ShardineHotShard
        expr: >-
          max without (shard) (shardine:shard_operations:rate5m) > 10000
          > 3 * (sum without (shard) (shardine:shard_operations:rate5m) - max without (shard) (shardine:shard_operations:rate5m))
          / (count without (shard) (shardine:shard_operations:rate5m) - 1 > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has one shard with over three times the load of the others"
          description: A hot key or a hash tag is the usual cause. HOTKEYS finds it.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinehotshard'

  - name: shardine-cache
    # The hit ratio reads hours of samples.
    interval: 1m
    rules:
      # A good hit ratio differs from one cache to the next, so each server is compared with its own past.
      - alert: ShardineHitRatioFalling
        expr: >-
          rate(redis_keyspace_hits_total[10m])
          / (rate(redis_keyspace_hits_total[10m]) + rate(redis_keyspace_misses_total[10m]) > 10)
          < rate(redis_keyspace_hits_total[6h] offset 30m)
          / (rate(redis_keyspace_hits_total[6h] offset 30m) + rate(redis_keyspace_misses_total[6h] offset 30m)) - 0.1
          and on (job, instance) shardine_build_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a hit ratio over 10 points below that of the last hours"
          description: More reads reach the database behind the cache. CACHE.DOCTOR says why they miss.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinehitratiofalling'

      # A full cache evicts all the time, so evictions are compared with the number of keys.
      - alert: ShardineEvictionStorm
        expr: >-
          increase(redis_evicted_keys_total[5m]) > 3000
          > 0.25 * sum without (db) (redis_db_keys)
          and on (job, instance) shardine_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} evicts over a quarter of its keys in five minutes"
          description: Keys may be evicted before they are read again. Look for a flood of writes, or a lowered limit.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineevictionstorm'

      - alert: ShardineGroupRefusingWrites
        expr: increase(shardine_group_refused_writes_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses writes to the key group {{ $labels.group }}"
          description: The group is at its ceiling, and its writes get an OOM error. See CACHE.GROUPS.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinegrouprefusingwrites'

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
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinelinkdown'

      - alert: ShardineLinkFlapping
        expr: increase(shardine_link_failures_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its primary"
          description: Its log says why. A command that it does not know stops the link each time.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinelinkflapping'

      - alert: ShardineReplicaLagging
        expr: >-
          shardine_replica_lag_bytes > 1024 * 1024
          and shardine_replica_lag_bytes > on (job, instance) group_left 10 * rate(redis_master_repl_offset[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a replica over 10 seconds of writes behind"
          description: A failover would lose those writes. Check the replica's CPU and its network.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinereplicalagging'

      - alert: ShardineReplicaDropped
        expr: increase(shardine_replicas_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dropped a replica"
          description: It was silent, or too far behind. Compare its lag with client-output-buffer-limit replica.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinereplicadropped'

      - alert: ShardineReplicaSyncFailing
        expr: increase(shardine_replica_sync_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot give a replica its snapshot"
          description: The log says why. The disk may be full, or the replica unable to hold some of the data.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinereplicasyncfailing'

      - alert: ShardineDataReplaced
        expr: increase(shardine_kept_files_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost over half of its keys in a full sync"
          description: Its primary may have restarted empty. The old data is in a before-sync file beside the RDB.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardinedatareplaced'

  - name: shardine-redundancy
    # This rule reads a day of samples.
    interval: 1m
    rules:
      # Only a primary that had a replica within the last day, or was one until a failover, is expected to have one.
      - alert: ShardinePrimaryWithoutReplica
        expr: >-
          redis_connected_slaves == 0
          and on (job, instance) redis_instance_info{role="master"}
          and on (job, instance) (
            last_over_time(redis_connected_slave_lag_seconds{slave_state="online"}[1d])
            or last_over_time(redis_slave_info[1d])
          )
          and on (job, instance) shardine_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is a primary that is left without a replica"
          description: No server can take over if it fails. Bring a replica back.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineprimarywithoutreplica'

  - name: shardine-cluster
    rules:
      - alert: ShardineClusterDown
        expr: redis_cluster_state == 0 and on (job, instance) shardine_build_info
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers CLUSTERDOWN"
          description: A slot has no working owner, or the node is cut off from most primaries. See CLUSTER NODES.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineclusterdown'

      - alert: ShardineClusterNodeFailing
        expr: shardine_cluster_failing_nodes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a node of its cluster"
          description: CLUSTER NODES flags it. Bring it back, or remove it with CLUSTER FORGET.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineclusternodefailing'

      - alert: ShardineClusterSlotLeftOpen
        expr: shardine_cluster_open_slots > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had a slot on the move for 20 minutes"
          description: If no resharding is running, finish it with redis-cli --cluster fix.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineclusterslotleftopen'

      - alert: ShardineClusterLosingMessages
        expr: >-
          increase(shardine_cluster_link_overflows_total[10m]) > 0
          or increase(shardine_cluster_dropped_messages_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} publishes more than its cluster bus carries"
          description: Subscribers on other nodes have missed messages. Use shard channels, or raise cluster-link-sendbuf-limit.
          runbook_url: '{{ or $externalLabels.docs_url "docs" }}/runbooks.md#shardineclusterlosingmessages'
