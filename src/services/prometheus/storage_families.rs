//! The metrics of snapshots, the AOF and loading.

use super::family::Source::{Count, Flag, Real, Series};
use super::family::{MetricFamily, Scrape, counter, gauge};
use super::samples::Samples;
use crate::state::StatusFlags;
use crate::state::persistence::Attempts;

pub const PERSISTENCE: &[MetricFamily] = &[
    gauge(
        "redis_loading_dump_file",
        Flag(|of| of.flags.contains(StatusFlags::LOADING)),
    )
    .doc("1 while data is being loaded."),
    gauge(
        "redis_rdb_changes_since_last_save",
        Count(|of| of.server.saves.unsaved_changes(of.stats)),
    )
    .doc("Changes since the last save of the RDB."),
    gauge(
        "redis_rdb_bgsave_in_progress",
        Flag(|of| of.status.is_saving()),
    )
    .doc("1 while a snapshot is being saved."),
    gauge(
        "redis_rdb_last_save_timestamp_seconds",
        Count(|of| of.stats.date_of(of.status.saved_at) / 1000),
    )
    .doc("When the last save ended. Before the first save, when the server started."),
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
    gauge(
        "redis_aof_buffer_length",
        Count(|of| of.server.aof.unwritten_bytes()),
    )
    .doc("Bytes that could not be written to the AOF yet."),
    gauge("redis_aof_delayed_fsync", Count(|_| 0))
        .doc("Always 0, because no write waits for a background sync."),
    gauge("redis_aof_pending_bio_fsync", Count(|_| 0))
        .doc("Always 0, because syncs are not queued."),
    gauge("redis_aof_current_size_bytes", Count(aof_bytes))
        .doc("The size of the AOF's files, or 0 while it is off."),
    gauge(
        "redis_aof_base_size_bytes",
        Count(|of| of.status.aof_base_bytes),
    )
    .doc("The size of the AOF's files after the last rewrite."),
    gauge(
        "redis_aof_last_write_status",
        Flag(|of| !of.flags.contains(StatusFlags::LOG_FAILED)),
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
    .doc("The same as `redis_aof_rewrite_scheduled`, under redis_exporter's other name for it."),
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

pub const SNAPSHOTS: &[MetricFamily] = &[
    counter(
        "shardine_snapshots_total",
        Series(&["kind"], |of, out| each_kind(of, out, |kind| kind.begun)),
    )
    .doc("Snapshots started. `kind` is `save` for the RDB, or `rewrite` for the AOF."),
    gauge(
        "shardine_snapshot_failures",
        Series(&["kind"], |of, out| {
            each_kind(of, out, |kind| kind.failures)
        }),
    )
    .doc("Snapshots that have failed since the last one that succeeded."),
    gauge(
        "shardine_snapshot_keys",
        Count(|of| of.status.snapshot_keys),
    )
    .doc("Keys in the running snapshot."),
    gauge(
        "shardine_snapshot_written_keys",
        Count(|of| of.status.snapshot_keys_written),
    )
    .doc("Keys of the running snapshot that have been written."),
    gauge(
        "shardine_load_size_bytes",
        Count(|of| of.status.load_total_bytes),
    )
    .doc("The size of the files to load at the start."),
    gauge(
        "shardine_load_read_bytes",
        Count(|of| of.status.loaded_bytes),
    )
    .doc("Bytes of the files that have been loaded so far."),
];

fn aof_bytes(scrape: &Scrape) -> u64 {
    match scrape.config.persistence.appendonly {
        true => scrape.server.aof.size.get(),
        false => 0,
    }
}

fn each_kind(scrape: &Scrape, samples: &mut Samples, metric: fn(&Attempts) -> u64) {
    samples.add(&["save"], metric(&scrape.status.saves));
    samples.add(&["rewrite"], metric(&scrape.status.rewrites));
}
