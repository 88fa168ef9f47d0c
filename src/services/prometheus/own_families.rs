//! The metrics of shards, workers and caching. Each series is there from the start.

use super::family::Source::{AllShards, AllWorkers, Count, EachShard, EachWorker, Series};
use super::family::{MetricFamily, MetricKind, Scrape, counter, gauge};
use super::samples::{Buckets, Samples};
use crate::config::users::Reason;
use crate::stats::INTERVALS;

pub const ENGINE: &[MetricFamily] = &[
    gauge("shardine_build_info", Series(&["version", "runtime"], build))
        .doc("Always 1. `runtime` is `glommio`, or `threads` where io_uring is denied."),
    gauge("shardine_shard_keys", EachShard(|of| of.databases.sum(|db| &db.keys)))
        .doc("Keys on the shard."),
    gauge("shardine_shard_memory_bytes", EachShard(|of| of.memory_bytes.get()))
        .doc("Memory held by the shard's keys and values."),
    counter("shardine_shard_reads_total", EachShard(|of| of.hits.total() + of.misses.total()))
        .doc("Reads of the shard's keys, whether or not they were found."),
    counter("shardine_shard_changes_total", EachShard(|of| of.changes.total()))
        .doc("Changes to the shard's keys."),
    counter("shardine_shard_steps_total", EachShard(|of| of.steps.get()))
        .doc("Commands, and parts of multi-key commands, that the shard ran without holding other shards."),
    gauge("shardine_active_workers", Count(|of| of.stats.process.active_workers.get()))
        .doc("Workers that connections are currently spread over."),
    gauge("shardine_worker_connections", EachWorker(|of| of.connections.get()))
        .doc("Connections that the worker serves."),
    counter("shardine_worker_busy_seconds_total", Series(&["worker"], busy_times))
        .doc("Time that the worker spent working, without polling or sleeping."),
    counter("shardine_worker_commands_total", EachWorker(|of| of.commands.total()))
        .doc("Commands that the worker received."),
    counter("shardine_worker_turns_total", EachWorker(|of| of.turns.get()))
        .doc("Batches of commands that the worker sent to the shards."),
    MetricFamily::new(MetricKind::Histogram, "shardine_turn_steps", Series(&["worker"], turn_sizes)).doc("The size of each batch, in commands and parts of multi-key commands. `worker` is `all` unless `metrics-detail` is `full`."),
    counter("shardine_worker_helped_parts_total", EachWorker(|of| of.helped_parts.get()))
        .doc("Parts of batches that the worker ran on another worker's shard."),
    counter("shardine_worker_rendezvous_steps_total", EachWorker(|of| of.rendezvous_steps.get()))
        .doc("Commands, and parts of multi-key commands, that the worker ran while it held several shards."),
    counter("shardine_worker_rendezvous_total", EachWorker(|of| of.rendezvous.get()))
        .doc("Times that the worker held several shards at once. If only one worker is active, it does so for most batches."),
    counter("shardine_worker_parked_turns_total", EachWorker(|of| of.parked_turns.get()))
        .doc("Batches that waited so long for a shard that the worker went on to serve its other clients."),
    counter("shardine_stalls_total", Count(|of| of.stats.process.stalls.get()))
        .doc("Times that one command held a shard for more than about 10 ms, or a batch of them for 100 ms."),
    counter("shardine_output_limit_disconnections_total", AllWorkers(|of| of.output_overflows.get()))
        .doc("Clients disconnected for exceeding `client-output-buffer-limit`."),
    counter("shardine_evicted_clients_total", AllWorkers(|of| of.evicted_clients.get()))
        .doc("Clients disconnected because all clients together used too much memory."),
    counter("shardine_acl_access_denied_total", Series(&["reason"], denials))
        .doc("Failed logins and refused commands, by ACL LOG's reason."),
    counter("shardine_accept_failures_total", AllWorkers(|of| of.accept_failures.get()))
        .doc("Times that a connection could not be accepted, as when no more files can be opened."),
    counter("shardine_parallel_scripts_total", AllWorkers(|of| of.parallel_scripts.get()))
        .doc("Runs of scripts and functions that held only the shards of their keys."),
    counter("shardine_serial_scripts_total", AllWorkers(|of| of.serial_scripts.get()))
        .doc("Runs of scripts and functions that held all shards."),
    counter("shardine_tls_handshake_failures_total", AllWorkers(|of| of.tls_handshake_failures.get()))
        .doc("TLS handshakes that were refused, abandoned or too slow."),
    gauge("shardine_tls_certificate_expiry_timestamp_seconds", Count(|of| of.config.tls_context.as_ref().map_or(0, |tls| tls.expires_at.as_secs())))
        .doc("When the server's certificate expires, in Unix time, or 0 without TLS."),
    gauge("shardine_memory_ceiling_bytes", Count(|of| of.stats.process.memory_ceiling.get()))
        .doc("The used memory at which the container or the machine would be nearly full, or 0 if unknown."),
];

pub const CACHING: &[MetricFamily] = &[
    counter(
        "shardine_leases_granted_total",
        AllShards(|of| of.leases.granted.get()),
    )
    .doc("Leases that CACHE.GET granted."),
    counter(
        "shardine_leases_voided_total",
        AllShards(|of| of.leases.voided.get()),
    )
    .doc("Leases that were cancelled by a write, or to free memory."),
    counter(
        "shardine_lease_waits_total",
        AllShards(|of| of.leases.waits.get()),
    )
    .doc("Calls that waited for another client's lease."),
    gauge(
        "shardine_leases_active",
        AllShards(|of| of.leases.active.get()),
    )
    .doc("Leases that are held."),
    gauge(
        "shardine_absent_marks",
        AllShards(|of| of.leases.marks.get()),
    )
    .doc("Keys that are marked as absent."),
    gauge(
        "shardine_backoff_marks",
        AllShards(|of| of.leases.backoffs.get()),
    )
    .doc("Keys that are not to be loaded yet, because a load has failed."),
    gauge(
        "shardine_stale_values",
        AllShards(|of| of.leases.stale_values.get()),
    )
    .doc("Expired values that are kept for CACHE.GET."),
    counter(
        "shardine_stale_reads_total",
        AllShards(|of| of.leases.stale_reads.get()),
    )
    .doc("Replies with the status `stale`."),
    counter(
        "shardine_invalidated_keys_total",
        AllShards(|of| of.invalidated_keys.get()),
    )
    .doc("Keys that were removed after CACHE.INVALIDATE."),
    gauge(
        "shardine_pending_invalidations",
        AllShards(|of| of.pending_invalidations.get()),
    )
    .doc("Prefixes and tags whose keys are still being removed, counted once for each shard."),
    gauge("shardine_tag_bytes", AllShards(|of| of.tag_bytes.get()))
        .doc("The memory of tags and grace periods."),
    counter(
        "shardine_expired_fields_total",
        AllShards(|of| of.expired_fields.get()),
    )
    .doc("Hash fields that expired."),
    gauge(
        "shardine_expiry_forecast_keys",
        Series(&["interval"], forecast),
    )
    .doc("The estimated number of keys that will expire in the interval, counted from now."),
];

fn denials(scrape: &Scrape, samples: &mut Samples) {
    for reason in Reason::ALL {
        samples.add(&[reason.name()], scrape.server.acl.log.denials(reason));
    }
}

fn build(scrape: &Scrape, samples: &mut Samples) {
    let runtime = scrape.server.identity.runtime;
    samples.add(&[env!("CARGO_PKG_VERSION"), runtime], 1);
}

fn busy_times(scrape: &Scrape, samples: &mut Samples) {
    let workers = scrape.stats.workers.iter();
    samples.add_numbered(workers.map(|worker| worker.busy_nanos.total() as f64 / 1e9));
}

fn turn_sizes(scrape: &Scrape, samples: &mut Samples) {
    const BUCKETS: Buckets = Buckets {
        powers: 0..=11,
        stride: 1,
        per_unit: 1.0,
    };
    samples.add_worker_histograms(scrape, |worker| &worker.turn_steps, &BUCKETS);
}

fn forecast(scrape: &Scrape, samples: &mut Samples) {
    let shards = scrape.stats.shards.iter();
    let forecasts: Vec<_> = shards
        .map(|shard| shard.forecast.counts(scrape.stats.date_of(scrape.now)))
        .collect();
    for (at, (interval, _)) in INTERVALS.into_iter().enumerate() {
        let keys: f64 = forecasts.iter().map(|counts| counts[at]).sum();
        samples.add(&[interval], keys.round() as u64);
    }
}
