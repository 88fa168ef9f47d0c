//! The sections on commands: their calls, errors and latencies.

use super::{Report, ShardReport};
use crate::commands::Context;
use crate::stats::CommandStats;

pub fn commandstats(report: &mut Report, context: &Context, _: &[ShardReport]) {
    for (
        name,
        CommandStats {
            calls,
            nanos,
            rejected,
            failed,
            ..
        },
    ) in context.server.used_commands()
    {
        let micros = nanos / 1000;
        let each = nanos as f64 / 1000.0 / calls.max(1) as f64;
        report.field(
            format_args!("cmdstat_{name}"),
            format_args!("calls={calls},usec={micros},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"),
        );
    }
}

pub fn errorstats(report: &mut Report, context: &Context, _: &[ShardReport]) {
    for (code, count) in context.server.stats.errors_by_code() {
        report.field(
            format_args!("errorstat_{code}"),
            format_args!("count={count}"),
        );
    }
}

pub fn latencystats(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let settings = &context.config.monitoring;
    for (name, stats) in context
        .server
        .used_commands()
        .filter(|(_, stats)| settings.latency_tracking && stats.latency.count() > 0)
    {
        let figure = |&percent| {
            format!(
                "p{percent}={:.3}",
                stats.latency.percentile(percent) as f64 / 1000.0
            )
        };
        let figures: Vec<_> = settings.latency_percentiles.iter().map(figure).collect();
        report.field(
            format_args!("latency_percentiles_usec_{name}"),
            figures.join(","),
        );
    }
}
