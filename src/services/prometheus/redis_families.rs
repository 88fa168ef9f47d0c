//! The metrics of the server, its clients and its data, with redis_exporter's names, types and labels.

use std::collections::BTreeSet;

use super::family::Source::{AllShards, AllWorkers, Count, Flag, Real, Series};
use super::family::{MetricFamily, Scrape, counter, gauge};
use super::samples::Samples;
use crate::catalog::Topic;
use crate::commands::REDIS_VERSION;
use crate::stats::DatabaseStats;
use crate::stats::Gauge;

const NO_FORKS: &str = "Always 0, because snapshots need no child process.";
const NO_IO_THREADS: &str = "Always 0, because each worker thread does its own I/O.";

pub const SERVER: &[MetricFamily] = &[
    gauge("redis_up", Flag(|_| true))
        .doc("Always 1, because a server that is down has no page. A rule in `alerts.yml` records the 0."),
    gauge("redis_instance_info", Series(INSTANCE_LABELS, instance))
        .doc("Always 1. The labels describe the server."),
    gauge(
        "redis_process_id",
        Count(|of| of.server.identity.process_id.into()),
    )
    .doc("The process's id."),
    gauge(
        "redis_start_time_seconds",
        Count(|of| of.stats.date_of(of.server.identity.started_at) / 1000),
    )
    .doc("When the server started."),
    gauge(
        "redis_uptime_in_seconds",
        Count(|of| of.server.identity.uptime_seconds(of.now)),
    )
    .doc("Time since the server started."),
    gauge(
        "redis_cluster_enabled",
        Flag(|of| of.config.cluster.is_enabled),
    )
    .doc("1 on a node of a cluster."),
    gauge(
        "redis_migrate_cached_sockets_total",
        Count(|of| of.server.migrations.open_sockets.get()),
    )
    .doc("Connections that MIGRATE keeps open."),
    counter(
        "redis_cpu_user_seconds_total",
        Real(|of| seconds(of.stats.process.user_micros.get())),
    )
    .doc("User CPU time of all threads."),
    counter(
        "redis_cpu_sys_seconds_total",
        Real(|of| seconds(of.stats.process.system_micros.get())),
    )
    .doc("System CPU time of all threads."),
    gauge(
        "redis_connected_clients",
        Count(|of| of.clients.connected as u64),
    )
    .doc("Open client connections, other than those of replicas."),
    gauge(
        "redis_blocked_clients",
        Count(|of| of.clients.blocked as u64),
    )
    .doc("Clients that wait in a blocking command, or for a pause to end."),
    gauge(
        "redis_clients_in_timeout_table",
        Count(|of| of.clients.blocked_with_timeout as u64),
    )
    .doc("Clients that wait in a blocking command that has a timeout."),
    gauge(
        "redis_config_maxclients",
        Count(|of| of.config.maxclients as u64),
    )
    .doc("The value of `maxclients`."),
    counter(
        "redis_connections_received_total",
        AllWorkers(|of| of.connections_received.get()),
    )
    .doc("Connections accepted."),
    counter(
        "redis_rejected_connections_total",
        AllWorkers(|of| of.connections_rejected.get()),
    )
    .doc("Connections rejected."),
    counter(
        "redis_commands_processed_total",
        AllWorkers(|of| of.commands.get()),
    )
    .doc("Commands received."),
    counter(
        "redis_net_input_bytes_total",
        AllWorkers(|of| of.input_bytes.get()),
    )
    .doc("Bytes read from clients."),
    counter(
        "redis_net_output_bytes_total",
        AllWorkers(|of| of.output_bytes.get()),
    )
    .doc("Bytes sent to clients."),
    counter(
        "redis_total_reads_processed",
        AllWorkers(|of| of.reads.get()),
    )
    .doc("System calls that read from clients."),
    counter(
        "redis_total_writes_processed",
        AllWorkers(|of| of.writes.get()),
    )
    .doc("System calls that wrote to clients."),
    gauge(
        "redis_pubsub_channels",
        Count(|of| of.server.clients.subscribed_names(Topic::Channel)),
    )
    .doc("Channels that have subscribers."),
    gauge(
        "redis_pubsub_patterns",
        Count(|of| of.server.clients.subscribed_names(Topic::Pattern)),
    )
    .doc("Patterns that have subscribers."),
    gauge(
        "redis_tracking_clients",
        Count(|of| of.clients.tracking as u64),
    )
    .doc("Clients that have CLIENT TRACKING on."),
    gauge(
        "redis_tracking_total_keys",
        AllShards(|of| of.tracking.keys.get()),
    )
    .doc("Keys in the tracking table."),
    gauge(
        "redis_tracking_total_items",
        AllShards(|of| of.tracking.items.get()),
    )
    .doc("Entries in the tracking table: one for each key and each client that has read it."),
    gauge(
        "redis_tracking_total_prefixes",
        AllShards(|of| of.tracking.prefixes.get()),
    )
    .doc("Prefixes that BCAST clients follow."),
];

pub const DATA: &[MetricFamily] = &[
    gauge("redis_memory_used_bytes", Count(|of| of.memory.used))
        .doc("Memory held by the shards: keys, values and their tables."),
    gauge("redis_memory_used_peak_bytes", Count(|of| of.memory.peak))
        .doc("The most memory that the shards have held."),
    gauge(
        "redis_memory_used_rss_bytes",
        Count(|of| of.memory.resident),
    )
    .doc("Resident memory of the process."),
    gauge(
        "redis_memory_used_dataset_bytes",
        Count(|of| of.memory.dataset),
    )
    .doc("The part of used memory that is keys and values."),
    gauge(
        "redis_memory_used_overhead_bytes",
        Count(|of| of.memory.overhead()),
    )
    .doc("The part of used memory that is not keys and values."),
    gauge(
        "redis_memory_used_lua_bytes",
        Count(|of| of.server.scripting.script_vm_bytes()),
    )
    .doc("Memory of the interpreters that run EVAL's scripts."),
    gauge("redis_memory_used_scripts_bytes", Count(script_bytes))
        .doc("The sources of cached scripts and of function libraries."),
    gauge(
        "redis_number_of_cached_scripts",
        Count(|of| of.server.scripting.stats.scripts.get()),
    )
    .doc("Scripts in the cache."),
    gauge("redis_mem_not_counted_for_eviction_bytes", Count(|_| 0))
        .doc("Always 0, like `mem_not_counted_for_evict` in INFO."),
    gauge(
        "redis_mem_clients_normal",
        Count(|of| of.memory.clients - of.clients.replica_bytes),
    )
    .doc("Memory in clients' input and output buffers."),
    gauge(
        "redis_mem_clients_slaves",
        Count(|of| of.clients.replica_bytes),
    )
    .doc("Memory in the buffers of replicas' connections."),
    gauge(
        "redis_client_recent_max_input_buffer_bytes",
        Count(|of| of.clients.largest_input),
    )
    .doc("The most unprocessed input that any one client has."),
    gauge(
        "redis_client_recent_max_output_buffer_bytes",
        Count(|of| of.clients.largest_output),
    )
    .doc("The most unsent output that any one client has."),
    gauge("redis_latest_fork_seconds", Count(|_| 0)).doc(NO_FORKS),
    gauge("redis_rdb_last_cow_size_bytes", Count(|_| 0)).doc(NO_FORKS),
    gauge("redis_aof_last_cow_size_bytes", Count(|_| 0)).doc(NO_FORKS),
    gauge("redis_module_fork_in_progress", Count(|_| 0)).doc(NO_FORKS),
    gauge("redis_module_fork_last_cow_size", Count(|_| 0)).doc(NO_FORKS),
    counter("redis_cpu_sys_children_seconds_total", Count(|_| 0)).doc(NO_FORKS),
    counter("redis_cpu_user_children_seconds_total", Count(|_| 0)).doc(NO_FORKS),
    gauge("redis_io_threads_active", Count(|_| 0)).doc(NO_IO_THREADS),
    counter("redis_io_threaded_reads_processed", Count(|_| 0)).doc(NO_IO_THREADS),
    counter("redis_io_threaded_writes_processed", Count(|_| 0)).doc(NO_IO_THREADS),
    gauge(
        "redis_mem_fragmentation_ratio",
        Real(|of| of.memory.fragmentation()),
    )
    .doc("Resident memory divided by used memory."),
    gauge(
        "redis_mem_fragmentation_bytes",
        Real(|of| of.memory.fragmentation_bytes() as f64),
    )
    .doc("Resident memory minus used memory."),
    gauge(
        "redis_lazyfree_pending_objects",
        AllShards(|of| of.unfreed_values.get()),
    )
    .doc("Deleted values that wait to be freed."),
    gauge(
        "redis_total_system_memory_bytes",
        Count(|of| of.server.identity.system_memory),
    )
    .doc("The machine's memory."),
    gauge("redis_memory_max_bytes", Count(maxmemory)).doc("`maxmemory`, or 0 for no limit."),
    gauge("redis_config_maxmemory", Count(maxmemory))
        .doc("`maxmemory`, under redis_exporter's other name for it."),
    gauge(
        "redis_db_keys",
        Series(&["db"], |of, out| each_db(of, out, |db| &db.keys)),
    )
    .doc("Keys in the database. Empty databases other than `db0` are listed only with `metrics-detail full`."),
    gauge(
        "redis_db_keys_expiring",
        Series(&["db"], |of, out| each_db(of, out, |db| &db.expiring)),
    )
    .doc("Keys in the database that have a TTL."),
    gauge("redis_db_avg_ttl_seconds", Series(&["db"], average_ttls))
        .doc("The average remaining TTL of the database's keys that have one."),
    counter("redis_keyspace_hits_total", AllShards(|of| of.hits.get()))
        .doc("Reads that found their key."),
    counter(
        "redis_keyspace_misses_total",
        AllShards(|of| of.misses.get()),
    )
    .doc("Reads that did not find their key."),
    counter(
        "redis_expired_keys_total",
        AllShards(|of| of.expired_keys.get()),
    )
    .doc("Keys that expired."),
    counter(
        "redis_evicted_keys_total",
        AllShards(|of| of.evicted_keys.get()),
    )
    .doc("Keys evicted to stay within `maxmemory`."),
];

const INSTANCE_LABELS: &[&str] = &[
    "maxmemory_policy",
    "os",
    "process_id",
    "redis_build_id",
    "redis_mode",
    "redis_version",
    "role",
    "run_id",
    "tcp_port",
];

fn instance(scrape: &Scrape, samples: &mut Samples) {
    let identity = &scrape.server.identity;
    let config = &scrape.config;
    let values = [
        config.data.eviction.policy.name(),
        &identity.os,
        &identity.process_id.to_string(),
        env!("SHARDINE_COMMIT"),
        config.mode(),
        REDIS_VERSION,
        if config.sentinel.is_some() {
            ""
        } else {
            scrape.server.replication.state().role()
        },
        &identity.run_id,
        &config.port.to_string(),
    ];
    samples.add(&values, 1);
}

pub(super) fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

fn maxmemory(scrape: &Scrape) -> u64 {
    scrape.config.data.eviction.maxmemory as u64
}

fn script_bytes(scrape: &Scrape) -> u64 {
    let metrics = &scrape.server.scripting.stats;
    metrics.script_bytes.get() + metrics.function_bytes.get()
}

/// The databases to list, with their labels. The first is always listed, so that a sum over them has a value.
fn databases(scrape: &Scrape) -> impl Iterator<Item = (usize, String)> {
    let shards = scrape.stats.shards.iter();
    let used: BTreeSet<_> = shards.flat_map(|it| it.databases.indexes()).collect();
    let count = scrape.config.data.databases;
    let is_full = scrape.config.monitoring.has_full_metrics();
    let keys = |db| {
        scrape
            .stats
            .of_shards(|shard| shard.databases.read(db, |it| &it.keys))
    };
    let existing = used.into_iter().take_while(move |&db| db < count);
    let shown = existing.filter(move |&db| is_full || db == 0 || keys(db) > 0);
    shown.map(|db| (db, format!("db{db}")))
}

fn each_db(scrape: &Scrape, samples: &mut Samples, gauge: fn(&DatabaseStats) -> &Gauge) {
    for (db, label) in databases(scrape) {
        let sum = scrape
            .stats
            .of_shards(|shard| shard.databases.read(db, gauge));
        samples.add(&[&label], sum);
    }
}

fn average_ttls(scrape: &Scrape, samples: &mut Samples) {
    for (db, label) in databases(scrape) {
        let millis = scrape.stats.average_ttl(db, scrape.now);
        samples.add(&[&label], millis as f64 / 1e3);
    }
}
