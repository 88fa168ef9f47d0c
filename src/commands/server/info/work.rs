//! The part of INFO's Stats about where the time goes. A turn stands for a cycle of Redis's event loop, and compaction
//! for its active defragmentation.

use super::Report;
use crate::commands::Context;

pub fn fields(report: &mut Report, context: &Context) {
    background(report, context);
    turns(report, context);
    let slow = context.server.diagnostics.slow_log().totals;
    report.field("slowlog_commands_count", slow.commands);
    report.ratio("slowlog_commands_time_ms_max", slow.largest_amount, 1000);
    report.ratio("slowlog_commands_time_ms_sum", slow.amount, 1000);
}

fn background(report: &mut Report, context: &Context) {
    const MILLI: u64 = 1_000_000;
    let stats = &context.server.stats;
    let moved = stats.of_shards(|shard| shard.moved_entries.get());
    let unmoved = stats.of_shards(|shard| shard.unmoved_entries.get());
    report.decimal("expired_stale_perc", stats.overdue_percent());
    for (name, value) in [
        (
            "expired_time_cap_reached_count",
            stats.of_shards(|shard| shard.unfinished_expiry_slices.get()),
        ),
        (
            "expire_cycle_cpu_milliseconds",
            stats.of_shards(|shard| shard.expiry_nanos.get()) / MILLI,
        ),
        (
            "slave_expires_tracked_keys",
            stats.of_shards(|shard| shard.local_expiring_keys.get()),
        ),
        (
            "total_eviction_exceeded_time",
            stats.process.over_limit_millis.get(),
        ),
        (
            "current_eviction_exceeded_time",
            stats.process.over_limit_now_millis.get(),
        ),
        ("active_defrag_hits", moved),
        ("active_defrag_misses", unmoved),
        ("active_defrag_key_hits", moved),
        ("active_defrag_key_misses", unmoved),
        (
            "total_active_defrag_time",
            stats.of_shards(|shard| shard.compaction_nanos.get()) / MILLI,
        ),
        (
            "current_active_defrag_time",
            stats.of_shards(|shard| shard.running_compaction_nanos.get()) / MILLI,
        ),
    ] {
        report.field(name, value);
    }
}

fn turns(report: &mut Report, context: &Context) {
    let stats = &context.server.stats;
    let turns = stats.of_workers(|worker| worker.turns.get());
    let commands = stats.of_workers(|worker| worker.commands.get());
    let reads = stats.of_workers(|worker| worker.reads.get());
    let command_nanos: u64 = (context.server.used_commands())
        .map(|(_, it)| it.nanos)
        .sum();
    let rate = stats.process.turns_per_second.get();
    for (name, value) in [
        ("eventloop_cycles", turns),
        (
            "eventloop_duration_sum",
            stats.of_workers(|worker| worker.busy_nanos.get()) / 1000,
        ),
        ("eventloop_duration_cmd_sum", command_nanos / 1000),
        ("instantaneous_eventloop_cycles_per_sec", rate),
        (
            "instantaneous_eventloop_duration_usec",
            stats.process.busy_nanos_per_second.get() / 1000 / rate.max(1),
        ),
        ("eventloop_cycles_with_clients_processing", turns),
        ("total_client_processing_events", reads),
        ("avg_pipeline_length_sum", commands),
        ("avg_pipeline_length_cnt", reads),
    ] {
        report.field(name, value);
    }
    report.ratio("avg_pipeline_length", commands, reads);
}
