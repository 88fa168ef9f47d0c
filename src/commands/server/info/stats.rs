//! INFO's section of counters.

use super::{Report, ShardReport};
use crate::catalog::Topic;
use crate::commands::Context;
use crate::config::users::Reason;
use crate::stats::MissCause;

pub fn section(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let counts = &context.server.replication.counts;
    let stats = &context.server.stats;
    let subscribed = |topic| context.server.clients.subscribed_names(topic);
    let misses = |cause| stats.miss_causes[cause].get();
    let figures = [
        (
            "total_connections_received",
            stats.of_workers(|worker| worker.connections_received.get()),
        ),
        (
            "total_commands_processed",
            stats.of_workers(|worker| worker.commands.get()),
        ),
        (
            "instantaneous_ops_per_sec",
            stats.process.ops_per_second.get(),
        ),
        (
            "total_net_input_bytes",
            stats.of_workers(|worker| worker.input_bytes.get()),
        ),
        (
            "total_net_output_bytes",
            stats.of_workers(|worker| worker.output_bytes.get()),
        ),
        (
            "rejected_connections",
            stats.of_workers(|worker| worker.connections_rejected.get()),
        ),
        (
            "expired_subkeys",
            stats.of_shards(|shard| shard.expired_fields.get()),
        ),
        (
            "expired_subkeys_active",
            stats.of_shards(|shard| shard.fields_expired_unread.get()),
        ),
        (
            "expired_keys",
            stats.of_shards(|shard| shard.expired_keys.get()),
        ),
        (
            "expired_keys_active",
            stats.of_shards(|shard| shard.keys_expired_unread.get()),
        ),
        (
            "evicted_keys",
            stats.of_shards(|shard| shard.evicted_keys.get()),
        ),
        (
            "blessed_keys",
            stats.of_shards(|shard| shard.blessed_keys.get()),
        ),
        (
            "evicted_clients",
            stats.of_workers(|worker| worker.evicted_clients.get()),
        ),
        (
            "evicted_scripts",
            context.server.scripting.stats.evicted_scripts.get(),
        ),
        ("sync_full", counts.full_syncs.get()),
        ("sync_partial_ok", counts.partial_syncs.get()),
        ("sync_partial_err", counts.refused_partial_syncs.get()),
        ("total_net_repl_input_bytes", counts.input_bytes.get()),
        ("total_net_repl_output_bytes", counts.output_bytes.get()),
        ("total_error_replies", stats.error_replies()),
        (
            "migrate_cached_sockets",
            context.server.migrations.open_sockets.get(),
        ),
        ("keyspace_hits", stats.of_shards(|shard| shard.hits.get())),
        (
            "keyspace_misses",
            stats.of_shards(|shard| shard.misses.get()),
        ),
        ("misses_never_seen", misses(MissCause::NeverSeen)),
        ("misses_expired", misses(MissCause::Expired)),
        ("misses_evicted", misses(MissCause::Evicted)),
        ("misses_deleted", misses(MissCause::Deleted)),
        (
            "leases_granted",
            stats.of_shards(|shard| shard.leases.granted.get()),
        ),
        (
            "leases_voided",
            stats.of_shards(|shard| shard.leases.voided.get()),
        ),
        (
            "lease_waits",
            stats.of_shards(|shard| shard.leases.waits.get()),
        ),
        (
            "leases_active",
            stats.of_shards(|shard| shard.leases.active.get()),
        ),
        (
            "absent_marks",
            stats.of_shards(|shard| shard.leases.marks.get()),
        ),
        (
            "backoff_marks",
            stats.of_shards(|shard| shard.leases.backoffs.get()),
        ),
        (
            "stale_values",
            stats.of_shards(|shard| shard.leases.stale_values.get()),
        ),
        (
            "stale_reads",
            stats.of_shards(|shard| shard.leases.stale_reads.get()),
        ),
        (
            "invalidated_keys",
            stats.of_shards(|shard| shard.invalidated_keys.get()),
        ),
        (
            "pending_invalidations",
            stats.of_shards(|shard| shard.pending_invalidations.get()),
        ),
        ("tag_bytes", stats.of_shards(|shard| shard.tag_bytes.get())),
        ("pubsub_channels", subscribed(Topic::Channel)),
        ("pubsub_patterns", subscribed(Topic::Pattern)),
        ("pubsubshard_channels", subscribed(Topic::ShardChannel)),
        (
            "tracking_total_keys",
            stats.of_shards(|shard| shard.tracking.keys.get()),
        ),
        (
            "tracking_total_items",
            stats.of_shards(|shard| shard.tracking.items.get()),
        ),
        (
            "tracking_total_prefixes",
            stats.of_shards(|shard| shard.tracking.prefixes.get()),
        ),
        (
            "total_reads_processed",
            stats.of_workers(|worker| worker.reads.get()),
        ),
        (
            "total_writes_processed",
            stats.of_workers(|worker| worker.writes.get()),
        ),
        (
            "client_output_buffer_limit_disconnections",
            stats.of_workers(|worker| worker.output_overflows.get()),
        ),
        (
            "client_query_buffer_limit_disconnections",
            stats.of_workers(|worker| worker.input_overflows.get()),
        ),
        ("unexpected_error_replies", counts.failed_commands.get()),
        (
            "dump_payload_sanitizations",
            stats.of_shards(|shard| shard.checked_payloads.get()),
        ),
        (
            "shardine_parallel_scripts",
            stats.of_workers(|worker| worker.parallel_scripts.get()),
        ),
        (
            "shardine_serial_scripts",
            stats.of_workers(|worker| worker.serial_scripts.get()),
        ),
        (
            "tls_handshake_failures",
            stats.of_workers(|worker| worker.tls_handshake_failures.get()),
        ),
    ];
    figures
        .into_iter()
        .for_each(|(name, value)| report.field(name, value));
    for (name, reason) in [
        ("acl_access_denied_auth", Reason::Auth),
        ("acl_access_denied_cmd", Reason::Command),
        ("acl_access_denied_key", Reason::Key),
        ("acl_access_denied_channel", Reason::Channel),
        ("acl_access_denied_db", Reason::Database),
        ("acl_access_denied_tls_cert", Reason::TlsCertificate),
    ] {
        report.field(name, context.server.acl.log.denials(reason));
    }
    for (name, rate) in [
        ("instantaneous_input_kbps", &stats.process.input_per_second),
        (
            "instantaneous_output_kbps",
            &stats.process.output_per_second,
        ),
        (
            "instantaneous_input_repl_kbps",
            &stats.process.replication_input_per_second,
        ),
        (
            "instantaneous_output_repl_kbps",
            &stats.process.replication_output_per_second,
        ),
    ] {
        report.ratio(name, rate.get(), 1024);
    }
    super::work::fields(report, context);
}
