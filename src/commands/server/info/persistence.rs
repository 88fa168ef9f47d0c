//! INFO's section on snapshots, the AOF and loading.

use super::{Report, ShardReport};
use crate::commands::Context;
use crate::state::StatusFlags;
use crate::state::replication::LinkStage;

pub fn section(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let server = context.server;
    let now = context.now();
    let status = *server.saves.lock();
    let flags = server.status.get();
    let flag = u8::from;
    let health = |is_well| if is_well { "ok" } else { "err" };
    let saves = status.saves;
    let rewrites = status.rewrites;
    let is_logged = context.config.persistence.appendonly;

    report.field("loading", flag(flags.contains(StatusFlags::LOADING)));
    let is_receiving = (server.replication.state().upstream.as_ref())
        .is_some_and(|it| it.stage == LinkStage::Syncing && it.received_bytes > 0);
    report.field(
        "async_loading",
        flag(is_receiving && !flags.contains(StatusFlags::LOADING)),
    );
    let saved_share = status.snapshot_keys_written as f64 / status.snapshot_keys.max(1) as f64;
    report.decimal("current_fork_perc", saved_share * 100.0);
    report.field("current_save_keys_processed", status.snapshot_keys_written);
    report.field("current_save_keys_total", status.snapshot_keys);
    report.field(
        "rdb_changes_since_last_save",
        server.saves.unsaved_changes(&context.server.stats),
    );
    report.field("rdb_bgsave_in_progress", flag(status.is_saving()));
    report.field(
        "rdb_last_save_time",
        context.server.stats.date_of(status.saved_at) / 1000,
    );
    report.field("rdb_last_bgsave_status", health(saves.failures == 0));
    report.field("rdb_last_bgsave_time_sec", saves.last_seconds());
    report.field("rdb_current_bgsave_time_sec", saves.running_seconds(now));
    report.field("rdb_saves", saves.begun);
    report.field("rdb_saves_consecutive_failures", saves.failures);
    report.field("rdb_last_load_keys_expired", status.expired_keys);
    report.field("rdb_last_load_keys_loaded", status.loaded_keys);
    report.field("aof_enabled", flag(is_logged));
    report.field(
        "aof_rewrite_in_progress",
        flag(rewrites.running_since.is_some()),
    );
    report.field("aof_rewrite_scheduled", flag(rewrites.is_scheduled));
    report.field("aof_last_rewrite_time_sec", rewrites.last_seconds());
    report.field(
        "aof_current_rewrite_time_sec",
        rewrites.running_seconds(now),
    );
    report.field("aof_last_bgrewrite_status", health(rewrites.failures == 0));
    report.field("aof_rewrites", rewrites.begun);
    report.field("aof_rewrites_consecutive_failures", rewrites.failures);
    report.field(
        "aof_last_write_status",
        health(!flags.contains(StatusFlags::LOG_FAILED)),
    );
    if is_logged {
        report.field("aof_current_size", server.aof.size.get());
        report.field("aof_base_size", status.aof_base_bytes);
        report.field("aof_buffer_length", server.aof.unwritten_bytes());
        report.field("aof_pending_rewrite", flag(rewrites.is_scheduled));
    }
    if flags.contains(StatusFlags::LOADING) {
        let share = status.loaded_bytes as f64 / status.load_total_bytes.max(1) as f64;
        let elapsed = now.saturating_sub(status.load_started_at) as f64 / 1000.0;
        report.field(
            "loading_start_time",
            context.server.stats.date_of(status.load_started_at) / 1000,
        );
        report.field("loading_total_bytes", status.load_total_bytes);
        report.field("loading_loaded_bytes", status.loaded_bytes);
        report.decimal("loading_loaded_perc", share * 100.0);
        let left = if share > 0.0 {
            elapsed / share - elapsed
        } else {
            1.0
        };
        report.field("loading_eta_seconds", left as u64);
    }
}
