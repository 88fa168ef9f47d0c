//! The metrics that redis_exporter derives from INFO and CONFIG, under its names, kinds and labels.
//! Those whose figure the server does not keep are left out.

use super::counters::DatabaseStats;
use super::family::Source::{AllShards, AllWorkers, Count, Flag, Real, Series};
use super::family::{Family, Scrape, counter, gauge};
use super::page::Samples;
use crate::clients::Topic;
use crate::commands::REDIS_VERSION;
use crate::persistence::Obstacles;

pub const SERVER: &[Family] = &[
    gauge("redis_up", Flag(|_| true))
        .doc("Always 1. A server that is down has no page, so alert on Prometheus's own `up`."),
    gauge("redis_instance_info", Series(INSTANCE_LABELS, instance))
        .doc("Always 1. The labels describe the server."),
    gauge(
        "redis_process_id",
        Count(|of| of.admin.identity.process_id.into()),
    )
    .doc("The process's id."),
    gauge(
        "redis_start_time_seconds",
        Count(|of| of.admin.identity.started_at / 1000),
    )
    .doc("When the server started."),
    gauge(
        "redis_uptime_in_seconds",
        Count(|of| of.admin.identity.uptime_seconds(of.now)),
    )
    .doc("Time since the start."),
    gauge("redis_cluster_enabled", Flag(|_| false)).doc("0, as the server is standalone."),
    gauge("redis_connected_slaves", Count(|_| 0)).doc("0, as the server takes no replicas."),
    counter(
        "redis_cpu_user_seconds_total",
        Real(|of| seconds(of.stats.process.user_micros.get())),
    )
    .doc("CPU time of all threads, outside the kernel."),
    counter(
        "redis_cpu_sys_seconds_total",
        Real(|of| seconds(of.stats.process.system_micros.get())),
    )
    .doc("CPU time of all threads, in the kernel."),
    gauge(
        "redis_connected_clients",
        Count(|of| of.admin.clients.count() as u64),
    )
    .doc("Open client connections."),
    gauge(
        "redis_blocked_clients",
        Count(|of| of.admin.clients.blocked() as u64),
    )
    .doc("Clients that wait in a blocking command."),
    gauge(
        "redis_config_maxclients",
        Count(|of| of.config.maxclients as u64),
    )
    .doc("The most clients at once."),
    counter(
        "redis_connections_received_total",
        AllWorkers(|of| of.connections_received.get()),
    )
    .doc("Connections accepted."),
    counter(
        "redis_rejected_connections_total",
        AllWorkers(|of| of.connections_rejected.get()),
    )
    .doc("Connections turned away."),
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
    gauge(
        "redis_pubsub_channels",
        Count(|of| of.admin.clients.subscribed_names(Topic::Channel)),
    )
    .doc("Channels that have subscribers."),
    gauge(
        "redis_pubsub_patterns",
        Count(|of| of.admin.clients.subscribed_names(Topic::Pattern)),
    )
    .doc("Patterns that have subscribers."),
];

pub const DATA: &[Family] = &[
    gauge(
        "redis_memory_used_bytes",
        Count(|of| of.stats.used_memory()),
    )
    .doc("Memory held by keys and values."),
    gauge(
        "redis_memory_used_peak_bytes",
        Count(|of| of.stats.peak_memory()),
    )
    .doc("The most that they have held."),
    gauge(
        "redis_memory_used_rss_bytes",
        Count(|of| of.stats.process.resident_bytes.get()),
    )
    .doc("Resident memory of the process."),
    gauge("redis_memory_max_bytes", Count(maxmemory)).doc("`maxmemory`, or 0 for no limit."),
    gauge("redis_config_maxmemory", Count(maxmemory))
        .doc("`maxmemory`, under the exporter's other name for it."),
    gauge(
        "redis_db_keys",
        Series(&["db"], |of, out| each_db(of, out, |db| db.keys.get())),
    )
    .doc("Keys in the database."),
    gauge(
        "redis_db_keys_expiring",
        Series(&["db"], |of, out| each_db(of, out, |db| db.expiring.get())),
    )
    .doc("Keys in the database that have a deadline."),
    gauge("redis_db_avg_ttl_seconds", Series(&["db"], average_ttls))
        .doc("The mean time left to the database's keys that have a deadline."),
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
    .doc("Keys removed at their deadline."),
    counter(
        "redis_evicted_keys_total",
        AllShards(|of| of.evicted_keys.get()),
    )
    .doc("Keys removed to keep within `maxmemory`."),
];

pub const PERSISTENCE: &[Family] = &[
    gauge(
        "redis_loading_dump_file",
        Flag(|of| of.obstacles.contains(Obstacles::LOADING)),
    )
    .doc("1 while data is being loaded."),
    gauge(
        "redis_rdb_changes_since_last_save",
        Count(|of| of.admin.storage.unsaved_changes(of.stats)),
    )
    .doc("Changes that the RDB lacks."),
    gauge(
        "redis_rdb_bgsave_in_progress",
        Flag(|of| of.status.saves.running_since.is_some()),
    )
    .doc("1 while a snapshot is being saved."),
    gauge(
        "redis_rdb_last_save_timestamp_seconds",
        Count(|of| of.status.saved_at / 1000),
    )
    .doc("When the last save ended, or else the server started."),
    gauge(
        "redis_rdb_last_bgsave_status",
        Flag(|of| of.status.saves.failures == 0),
    )
    .doc("0 if the last background save failed."),
    gauge(
        "redis_rdb_last_bgsave_duration_sec",
        Real(|of| of.status.saves.last_seconds() as f64),
    )
    .doc("Whole seconds that the last save took, or -1."),
    gauge(
        "redis_rdb_current_bgsave_duration_sec",
        Real(|of| of.status.saves.running_seconds(of.now) as f64),
    )
    .doc("Whole seconds that the running save has taken, or -1."),
    gauge(
        "redis_aof_enabled",
        Flag(|of| of.config.persistence.appendonly),
    )
    .doc("1 while the AOF is on."),
    gauge("redis_aof_current_size_bytes", Count(aof_bytes))
        .doc("The size of the AOF's files, or 0 while it is off."),
    gauge(
        "redis_aof_base_size_bytes",
        Count(|of| of.status.aof_base_bytes),
    )
    .doc("The size of the AOF's files after the last rewrite."),
    gauge(
        "redis_aof_last_write_status",
        Flag(|of| !of.obstacles.contains(Obstacles::LOG_FAILED)),
    )
    .doc("0 while the AOF cannot be written."),
    gauge(
        "redis_aof_rewrite_in_progress",
        Flag(|of| of.status.rewrites.running_since.is_some()),
    )
    .doc("1 while the AOF is being rewritten."),
    gauge(
        "redis_aof_rewrite_scheduled",
        Flag(|of| of.status.rewrites.is_scheduled),
    )
    .doc("1 while a rewrite waits for a save to end."),
    gauge(
        "redis_aof_pending_rewrite",
        Flag(|of| of.status.rewrites.is_scheduled),
    )
    .doc("1 while a rewrite waits, under the exporter's other name for it."),
    gauge(
        "redis_aof_last_bgrewrite_status",
        Flag(|of| of.status.rewrites.failures == 0),
    )
    .doc("0 if the last rewrite failed."),
    gauge(
        "redis_aof_last_rewrite_duration_sec",
        Real(|of| of.status.rewrites.last_seconds() as f64),
    )
    .doc("Whole seconds that the last rewrite took, or -1."),
    gauge(
        "redis_aof_current_rewrite_duration_sec",
        Real(|of| of.status.rewrites.running_seconds(of.now) as f64),
    )
    .doc("Whole seconds that the running rewrite has taken, or -1."),
];

const INSTANCE_LABELS: &[&str] = &[
    "maxmemory_policy",
    "os",
    "process_id",
    "redis_mode",
    "redis_version",
    "role",
    "run_id",
    "tcp_port",
];

fn instance(scrape: &Scrape, samples: &mut Samples) {
    let (identity, config) = (&scrape.admin.identity, &scrape.config);
    let values = [
        config.data.eviction.policy.name(),
        &identity.os,
        &identity.process_id.to_string(),
        "standalone",
        REDIS_VERSION,
        "master",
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

fn aof_bytes(scrape: &Scrape) -> u64 {
    match scrape.config.persistence.appendonly {
        true => scrape.admin.storage.aof_bytes(),
        false => 0,
    }
}

fn databases(scrape: &Scrape) -> impl Iterator<Item = (usize, String)> {
    (0..scrape.config.data.databases).map(|db| (db, format!("db{db}")))
}

fn each_db(scrape: &Scrape, samples: &mut Samples, figure: fn(&DatabaseStats) -> u64) {
    for (db, label) in databases(scrape) {
        let sum = scrape.stats.of_shards(|shard| figure(&shard.databases[db]));
        samples.add(&[&label], sum);
    }
}

fn average_ttls(scrape: &Scrape, samples: &mut Samples) {
    for (db, label) in databases(scrape) {
        let millis = scrape.stats.average_ttl(db, scrape.now);
        samples.add(&[&label], millis as f64 / 1e3);
    }
}
