//! The Prometheus page. Figures are copied from the counters when it is asked for, so that the
//! command path never calls into `metrics`. Names that redis_exporter has are spelled as it does.

use metrics::{Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use super::counters::{ShardStats, Stats, WorkerStats};
use super::forecast::INTERVALS;
use crate::keyspace::Millis;
use crate::persistence::{Obstacles, Status};

/// Figures that are not kept in [`Stats`].
pub struct Overview {
    pub now: Millis,
    pub uptime_seconds: u64,
    pub connected_clients: usize,
    pub max_clients: usize,
    pub persistence: Status,
    pub obstacles: Obstacles,
    pub unsaved_changes: u64,
    /// If the AOF is on.
    pub aof_bytes: Option<u64>,
}

/// A metric's name, its help text, and where its figure comes from. A name that ends in `_total` is
/// a counter's, and any other a gauge's.
type Metric<Of> = (&'static str, &'static str, fn(&Of) -> u64);

const OVERVIEW: &[Metric<Overview>] = &[
    ("redis_up", "1 while the server is running.", |_| 1),
    (
        "redis_uptime_in_seconds",
        "Time since the start.",
        |overview| overview.uptime_seconds,
    ),
    (
        "redis_connected_clients",
        "Open client connections.",
        |overview| overview.connected_clients as u64,
    ),
    (
        "redis_config_maxclients",
        "The most clients at once.",
        |overview| overview.max_clients as u64,
    ),
    (
        "redis_loading_dump_file",
        "1 while data is being loaded.",
        |overview| overview.obstacles.contains(Obstacles::LOADING).into(),
    ),
    (
        "redis_rdb_changes_since_last_save",
        "Changes that the RDB lacks.",
        |overview| overview.unsaved_changes,
    ),
    (
        "redis_rdb_bgsave_in_progress",
        "1 while a snapshot is being saved.",
        |overview| overview.persistence.saves.running_since.is_some().into(),
    ),
    (
        "redis_rdb_last_save_timestamp_seconds",
        "When the last save ended, or else the server started.",
        |overview| overview.persistence.saved_at / 1000,
    ),
    (
        "redis_rdb_last_bgsave_status",
        "0 if the last background save failed.",
        |overview| (overview.persistence.saves.failures == 0).into(),
    ),
    ("redis_rdb_saves_total", "Saves begun.", |overview| {
        overview.persistence.saves.begun
    }),
    ("redis_aof_enabled", "1 while the AOF is on.", |overview| {
        overview.aof_bytes.is_some().into()
    }),
    (
        "redis_aof_current_size_bytes",
        "The size of the AOF's files.",
        |overview| overview.aof_bytes.unwrap_or(0),
    ),
    (
        "redis_aof_base_size_bytes",
        "Their size after the last rewrite.",
        |overview| overview.persistence.aof_base_bytes,
    ),
    (
        "redis_aof_rewrite_in_progress",
        "1 while the AOF is being rewritten.",
        |overview| overview.persistence.rewrites.running_since.is_some().into(),
    ),
    (
        "redis_aof_last_bgrewrite_status",
        "0 if the last rewrite failed.",
        |overview| (overview.persistence.rewrites.failures == 0).into(),
    ),
    (
        "redis_aof_last_write_status",
        "0 while the AOF cannot be written.",
        |overview| (!overview.obstacles.contains(Obstacles::LOG_FAILED)).into(),
    ),
    (
        "shardine_snapshot_keys",
        "Keys in the running snapshot.",
        |overview| overview.persistence.snapshot_keys,
    ),
    (
        "shardine_snapshot_written_keys",
        "How many of them have been written.",
        |overview| overview.persistence.snapshot_keys_written,
    ),
];

const PROCESS: &[Metric<Stats>] = &[
    (
        "redis_memory_used_bytes",
        "Memory held by keys and values.",
        Stats::used_memory,
    ),
    (
        "redis_memory_used_rss_bytes",
        "Resident memory of the process.",
        |stats| stats.process.resident_bytes.get(),
    ),
    (
        "shardine_active_workers",
        "Workers that connections are dealt to.",
        |stats| stats.process.active_workers.get(),
    ),
];

const SUMS_OF_WORKERS: &[Metric<WorkerStats>] = &[
    (
        "redis_commands_processed_total",
        "Commands received.",
        |worker| worker.commands.get(),
    ),
    (
        "redis_connections_received_total",
        "Connections accepted.",
        |worker| worker.connections_received.get(),
    ),
    (
        "redis_rejected_connections_total",
        "Connections turned away.",
        |worker| worker.connections_rejected.get(),
    ),
    (
        "redis_net_input_bytes_total",
        "Bytes read from clients.",
        |worker| worker.input_bytes.get(),
    ),
    (
        "redis_net_output_bytes_total",
        "Bytes sent to clients.",
        |worker| worker.output_bytes.get(),
    ),
];

const SUMS_OF_SHARDS: &[Metric<ShardStats>] = &[
    (
        "redis_keyspace_hits_total",
        "Reads that found their key.",
        |shard| shard.hits.get(),
    ),
    (
        "redis_keyspace_misses_total",
        "Reads that did not find their key.",
        |shard| shard.misses.get(),
    ),
    (
        "redis_expired_keys_total",
        "Keys removed at their deadline.",
        |shard| shard.expired_keys.get(),
    ),
    (
        "shardine_leases_granted_total",
        "Leases that CACHE.GET gave.",
        |shard| shard.leases.granted.get(),
    ),
    (
        "shardine_leases_voided_total",
        "Leases ended by a write, or for room.",
        |shard| shard.leases.voided.get(),
    ),
    (
        "shardine_lease_waits_total",
        "Calls that waited for another's lease.",
        |shard| shard.leases.waits.get(),
    ),
    ("shardine_leases_active", "Leases that are held.", |shard| {
        shard.leases.active.get()
    }),
    (
        "shardine_absent_marks",
        "Keys that are marked as absent.",
        |shard| shard.leases.marks.get(),
    ),
    (
        "redis_evicted_keys_total",
        "Keys removed to keep within maxmemory.",
        |shard| shard.evicted_keys.get(),
    ),
];

const EACH_WORKER: &[Metric<WorkerStats>] = &[
    (
        "shardine_worker_connections",
        "Connections that the worker serves.",
        |worker| worker.connections.get(),
    ),
    (
        "shardine_worker_turns_total",
        "Turns that the worker posted.",
        |worker| worker.turns.get(),
    ),
    (
        "shardine_worker_helped_parts_total",
        "Parts of turns run on another worker's shard.",
        |worker| worker.helped_parts.get(),
    ),
    (
        "shardine_worker_rendezvous_total",
        "Rendezvous of shards that the worker ran.",
        |worker| worker.rendezvous.get(),
    ),
];

const EACH_SHARD: &[Metric<ShardStats>] = &[
    ("shardine_shard_keys", "Keys on the shard.", |shard| {
        shard.databases.iter().map(|db| db.keys.get()).sum()
    }),
    (
        "shardine_shard_memory_bytes",
        "Memory held by the shard's keys and values.",
        |shard| shard.memory_bytes.get(),
    ),
    (
        "shardine_shard_steps_total",
        "Commands and pieces of commands run outside a rendezvous.",
        |shard| shard.steps.get(),
    ),
];

struct Page(PrometheusRecorder);

impl Page {
    fn add(&self, name: &'static str, help: &'static str, label: Option<Label>, value: u64) {
        const METADATA: Metadata = Metadata::new("shardine", Level::INFO, None);
        let key = Key::from_parts(name, Vec::from_iter(label));
        if name.ends_with("_total") {
            self.0.describe_counter(name.into(), None, help.into());
            self.0.register_counter(&key, &METADATA).absolute(value);
        } else {
            self.0.describe_gauge(name.into(), None, help.into());
            self.0.register_gauge(&key, &METADATA).set(value as f64);
        }
    }

    fn add_all<Of>(&self, metrics: &[Metric<Of>], label: Option<Label>, of: &Of) {
        metrics
            .iter()
            .for_each(|&(name, help, figure)| self.add(name, help, label.clone(), figure(of)));
    }
}

pub fn render(stats: &Stats, overview: &Overview) -> String {
    // A recorder's counters only rise, and CONFIG RESETSTAT lowers ours, so each page gets its own.
    let page = Page(PrometheusBuilder::new().build_recorder());
    page.add_all(OVERVIEW, None, overview);
    page.add_all(PROCESS, None, stats);
    for &(name, help, figure) in SUMS_OF_WORKERS {
        page.add(name, help, None, stats.of_workers(figure));
    }
    for &(name, help, figure) in SUMS_OF_SHARDS {
        page.add(name, help, None, stats.of_shards(figure));
    }
    for (index, worker) in stats.workers.iter().enumerate() {
        page.add_all(
            EACH_WORKER,
            Some(Label::new("worker", index.to_string())),
            worker,
        );
    }
    for (index, shard) in stats.shards.iter().enumerate() {
        page.add_all(
            EACH_SHARD,
            Some(Label::new("shard", index.to_string())),
            shard,
        );
    }
    for db in 0..crate::keyspace::DATABASES {
        let label = || Some(Label::new("db", format!("db{db}")));
        let keys = stats.of_shards(|shard| shard.databases[db].keys.get());
        let expiring = stats.of_shards(|shard| shard.databases[db].expiring.get());
        page.add("redis_db_keys", "Keys in the database.", label(), keys);
        page.add(
            "redis_db_keys_expiring",
            "Keys in the database that have a deadline.",
            label(),
            expiring,
        );
    }
    let shards = stats.shards.iter();
    let forecasts: Vec<_> = shards
        .map(|shard| shard.forecast.counts(overview.now))
        .collect();
    for (at, (interval, _)) in INTERVALS.into_iter().enumerate() {
        let keys: f64 = forecasts.iter().map(|counts| counts[at]).sum();
        page.add(
            "shardine_expiry_forecast_keys",
            "An estimate of the keys that expire in the interval, counted from now.",
            Some(Label::new("interval", interval)),
            keys.round() as u64,
        );
    }
    page.0.handle().render()
}
