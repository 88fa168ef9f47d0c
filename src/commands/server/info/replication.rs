//! INFO's section on replication. Sentinel reads it, so the fields are Redis's.

use super::{Report, ShardReport};
use crate::commands::Context;
use crate::state::replication::{Failover, LinkStage, ReplId, Upstream};

pub fn section(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let state = context.server.replication.state();
    let settings = &context.config.replication;
    let history = &state.history;
    report.field("role", state.role());
    if let Some(upstream) = &state.upstream {
        link(report, context, upstream, history.offset());
    }
    let followers: Vec<_> = state.followers.iter().collect();
    report.field("connected_slaves", followers.len());
    if settings.min_replicas > 0 && settings.max_lag > 0 {
        report.field("min_slaves_good_slaves", state.good_replicas());
    }
    for (index, follower) in followers.into_iter().enumerate() {
        let (host, port) = follower.address();
        let offset = follower.applied;
        let lag = follower.lag_seconds;
        let stage = follower.stage.name();
        report.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={stage},offset={offset},lag={lag}"),
        );
    }
    // The failover is shown as in progress only once the role has changed.
    let stage = match (&state.failover, &state.upstream) {
        (Failover::InProgress, None) => "waiting-for-sync",
        (failover, _) => failover.name(),
    };
    report.field("master_failover_state", stage);
    let previous = history.previous();
    let start = history.backlog_start();
    report.field("master_replid", history.id());
    report.field(
        "master_replid2",
        previous.map_or(ReplId::NONE, |(id, _)| id),
    );
    report.field("master_repl_offset", history.offset());
    report.field("second_repl_offset", history.branch_offset());
    report.field("repl_backlog_active", u8::from(start.is_some()));
    report.field("repl_backlog_size", settings.backlog_size);
    let (first_byte, len) = history.backlog_extent();
    report.field("repl_backlog_first_byte_offset", first_byte);
    report.field("repl_backlog_histlen", len);
}

fn link(report: &mut Report, context: &Context, upstream: &Upstream, offset: u64) {
    let is_up = upstream.is_up();
    let settings = &context.config.replication;
    let seconds_since = |then: u64| (context.now().saturating_sub(then) / 1000) as i64;
    report.field("master_host", &upstream.primary.host);
    report.field("master_port", upstream.primary.port);
    report.field("master_link_status", if is_up { "up" } else { "down" });
    report.field(
        "master_last_io_seconds_ago",
        upstream.silent_seconds(context.now()),
    );
    report.field(
        "master_sync_in_progress",
        u8::from(upstream.stage == LinkStage::Syncing),
    );
    report.field("slave_read_repl_offset", offset);
    report.field("slave_repl_offset", offset);
    // A replica reads no commands while it loads a snapshot, so it has no buffer for them.
    report.field("replica_full_sync_buffer_size", 0);
    report.field("replica_full_sync_buffer_peak", 0);
    report.field(
        "master_current_sync_attempts",
        upstream.attempts - upstream.attempts_before_break,
    );
    report.field("master_total_sync_attempts", upstream.attempts);
    if let Some((since, client)) = upstream.last_up.filter(|_| is_up) {
        report.field("master_link_up_since_seconds", seconds_since(since));
        report.field("master_client_id", client.0);
    }
    report.field(
        "total_disconnect_time_sec",
        upstream.total_down_millis(context.now()) / 1000,
    );
    if upstream.stage == LinkStage::Syncing {
        let left = upstream
            .expected_bytes
            .saturating_sub(upstream.received_bytes);
        let share = (upstream.expected_bytes - left) as f64 / upstream.expected_bytes.max(1) as f64;
        report.field("master_sync_total_bytes", upstream.expected_bytes);
        report.field("master_sync_read_bytes", upstream.received_bytes);
        report.field("master_sync_left_bytes", left);
        report.decimal("master_sync_perc", share * 100.0);
        report.field(
            "master_sync_last_io_seconds_ago",
            seconds_since(upstream.heard_at),
        );
    }
    if !is_up {
        report.field(
            "master_link_down_since_seconds",
            upstream.down_since.map_or(-1, seconds_since),
        );
    }
    if let Some(error) = &upstream.error {
        report.field("shardine_link_error", error.replace(char::is_control, " "));
    }
    report.field("slave_priority", upstream.priority(settings));
    report.field("slave_read_only", u8::from(settings.is_read_only));
    report.field("replica_announced", u8::from(settings.is_announced));
}
