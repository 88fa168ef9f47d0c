//! INFO's Sentinel section.

use super::{Report, ShardReport};
use crate::commands::Context;
use crate::state::sentinel::SentinelHandle;

/// The sections that a Sentinel has.
pub const TITLES: &[&str] = &["Server", "Clients", "Stats", "CPU", "Sentinel"];

pub fn section(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let overview = context.server.sentinel.get().map(SentinelHandle::overview);
    let overview = overview.unwrap_or_default();
    let tilt_seconds = overview.tilt_seconds.map_or(-1, |seconds| seconds as i64);
    report.field("sentinel_masters", overview.groups.len());
    report.field("sentinel_tilt", u8::from(overview.tilt_seconds.is_some()));
    report.field("sentinel_tilt_since_seconds", tilt_seconds);
    report.field("sentinel_total_tilt", overview.tilts);
    report.field("sentinel_running_scripts", overview.running_scripts);
    report.field("sentinel_scripts_queue_length", overview.queued_scripts);
    report.field(
        "sentinel_simulate_failure_flags",
        context.server.simulated_failures(),
    );
    for (index, group) in overview.groups.iter().enumerate() {
        let figures = format_args!(
            "name={},status={},address={},slaves={},sentinels={}",
            group.name, group.status, group.address, group.replicas, group.sentinels
        );
        report.field(format_args!("master{index}"), figures);
    }
}
