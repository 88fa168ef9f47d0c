//! The metrics of replication. Those of a link or a replica have samples only while there is one.

use std::collections::BTreeMap;

use super::family::Source::{Count, Flag, Real, Series};
use super::family::{MetricFamily, Scrape, counter, gauge};
use super::samples::Samples;
use crate::primitives::sync::MutexGuard;
use crate::state::replication::{Counts, Follower, LinkStage, ReplicationState, Upstream};

const REPLICA: &[&str] = &["slave_ip", "slave_port", "slave_state"];
const PRIMARY: &[&str] = &["master_host", "master_port"];

pub const FEEDING: &[MetricFamily] = &[
    gauge("redis_connected_slaves", Count(|of| state(of).followers.iter().count() as u64))
        .doc("Replicas of this server, including those that are still syncing."),
    gauge("redis_connected_slave_offset_bytes", Series(REPLICA, |of, out| each_replica(of, out, |replica, _| replica.applied)))
        .doc("The replication offset that the replica has acknowledged."),
    gauge("redis_connected_slave_lag_seconds", Series(REPLICA, |of, out| each_replica(of, out, |replica, _| replica.lag_seconds)))
        .doc("Time since the replica last acknowledged its offset."),
    gauge("shardine_replica_lag_bytes", Series(REPLICA, |of, out| each_replica(of, out, lag_bytes)))
        .doc("Bytes of the replication stream that the replica has not acknowledged, not counting its snapshot. A replica acknowledges about once a second."),
    gauge("redis_master_repl_offset", Count(|of| state(of).history.offset()))
        .doc("This server's replication offset."),
    gauge("redis_second_repl_offset", Real(|of| state(of).history.branch_offset() as f64))
        .doc("The offset at which the replication ID last changed, as it does at a promotion, or -1."),
    gauge("redis_repl_backlog_is_active", Flag(|of| state(of).history.mark().is_some()))
        .doc("1 while there is a backlog."),
    gauge("redis_replication_backlog_bytes", Count(|of| of.config.replication.backlog_size as u64))
        .doc("`repl-backlog-size`."),
    gauge("redis_repl_backlog_first_byte_offset", Count(|of| state(of).history.backlog_extent().0))
        .doc("The earliest offset that a replica can resume from."),
    gauge("redis_repl_backlog_history_bytes", Count(|of| state(of).history.backlog_extent().1))
        .doc("Bytes in the backlog. This can exceed `repl-backlog-size` while a replica still needs older bytes."),
    gauge("redis_replica_resyncs_full", Count(|of| counts(of).full_syncs.get()))
        .doc("Full syncs that replicas have needed."),
    gauge("redis_replica_partial_resync_accepted", Count(|of| counts(of).partial_syncs.get()))
        .doc("Times that a replica has resumed from the backlog."),
    gauge("redis_replica_partial_resync_denied", Count(|of| counts(of).refused_partial_syncs.get()))
        .doc("Times that a replica asked to resume from the backlog, and needed a full sync instead."),
    counter("shardine_replica_sync_failures_total", Count(|of| counts(of).failed_syncs.get()))
        .doc("Full syncs that this server aborted, for example because the replica could not load the data. The log says why."),
    counter("shardine_replicas_dropped_total", Count(|of| counts(of).dropped_replicas.get()))
        .doc("Replicas dropped for `client-output-buffer-limit` or `repl-timeout`."),
    counter("shardine_replication_output_bytes_total", Count(|of| counts(of).output_bytes.get()))
        .doc("Bytes sent to replicas, including snapshots."),
];

pub const FOLLOWING: &[MetricFamily] = &[
    gauge("redis_slave_info", Series(&["master_host", "master_port", "read_only"], describe))
        .doc("1 on a replica."),
    gauge("redis_slave_priority", Series(&[], priority)).doc("`replica-priority`, on a replica. It is 0 while the replica cannot apply its primary's data."),
    gauge("redis_master_link_up", Series(PRIMARY, |of, out| of_link(of, out, |link, _| link.is_up().into())))
        .doc("1 while the replica applies its primary's stream."),
    gauge("redis_master_sync_in_progress", Series(PRIMARY, |of, out| of_link(of, out, |link, _| (link.stage == LinkStage::Syncing).into())))
        .doc("1 during a full sync."),
    gauge("redis_master_last_io_seconds_ago", Series(PRIMARY, |of, out| of_link(of, out, |link, _| link.silent_seconds(of.now))))
        .doc("Time since the primary last sent anything, or -1 while the link is down."),
    gauge("redis_slave_repl_offset", Series(PRIMARY, |of, out| of_link(of, out, |_, offset| offset as i64)))
        .doc("The replication offset that this replica has applied."),
    counter("shardine_link_failures_total", Count(|of| counts(of).link_failures.get()))
        .doc("Times that the link to the primary broke, or could not connect. `shardine_link_error` in INFO says why."),
    counter("shardine_kept_files_total", Count(|of| counts(of).kept_files.get()))
        .doc("Times that this replica saved a backup of its data, because a full sync brought fewer than half as many keys."),
    counter("shardine_replication_input_bytes_total", Count(|of| counts(of).input_bytes.get()))
        .doc("Bytes received from the primary, including snapshots."),
    counter("redis_unexpected_error_replies", Count(|of| of.server.replication.counts.failed_commands.get())).doc("Batches of the primary's commands in which one has failed."),
];

fn state<'a>(scrape: &Scrape<'a>) -> MutexGuard<'a, ReplicationState> {
    scrape.server.replication.state()
}

fn counts<'a>(scrape: &Scrape<'a>) -> &'a Counts {
    &scrape.server.replication.counts
}

fn lag_bytes(replica: &Follower, offset: u64) -> u64 {
    let reached = if replica.has_reached(0) {
        replica.applied
    } else {
        replica.cursor.unwrap_or(offset)
    };
    offset.saturating_sub(reached)
}

/// Replicas that announce the same address would repeat a series, so only the first is shown.
fn each_replica(scrape: &Scrape, samples: &mut Samples, metric: fn(&Follower, u64) -> u64) {
    let mut metrics = BTreeMap::new();
    let state = state(scrape);
    for replica in state.followers.iter() {
        metrics
            .entry((replica.address(), replica.stage.name()))
            .or_insert(metric(replica, state.history.offset()));
    }
    drop(state);
    for (((host, port), stage), metric) in metrics {
        samples.add(&[&host, &port.to_string(), stage], metric);
    }
}

fn link(scrape: &Scrape) -> Option<(Upstream, u64)> {
    let state = state(scrape);
    Some((state.upstream.clone()?, state.history.offset()))
}

fn of_link(scrape: &Scrape, samples: &mut Samples, metric: impl Fn(&Upstream, u64) -> i64) {
    if let Some((link, offset)) = link(scrape) {
        samples.add(
            &[&link.primary.host, &link.primary.port.to_string()],
            metric(&link, offset),
        );
    }
}

fn describe(scrape: &Scrape, samples: &mut Samples) {
    if let Some((Upstream { primary, .. }, _)) = link(scrape) {
        let is_read_only = u8::from(scrape.config.replication.is_read_only).to_string();
        samples.add(
            &[&primary.host, &primary.port.to_string(), &is_read_only],
            1,
        );
    }
}

fn priority(scrape: &Scrape, samples: &mut Samples) {
    if let Some((link, _)) = link(scrape) {
        samples.add(&[], link.priority(&scrape.config.replication));
    }
}
