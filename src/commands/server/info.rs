//! INFO. It holds all shards, so its figures are of one moment. A figure that the server does not
//! keep is left out.

use std::fmt::{Display, Write};

use crate::clients::Topic;
use crate::commands::{Args, Categories, Command, Context, Flags, Handler, REDIS_VERSION};
use crate::keyspace::{Database, Db, DbIndex, Millis, ShardId};
use crate::persistence::{Attempts, Obstacles};
use crate::resp::{Outcome, Reply};

pub const COMMANDS: &[Command] = &[Command::new("info", -1, Handler::Server(info))
    .flags(Flags::ANY_TIME)
    .categories(Categories::DANGEROUS)
    .doc("[section [section ...]]", "Reports on the server.")];

type Section = fn(&mut Report, &Context, &Db);

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", cpu),
    ("Cluster", |report, _, _| report.field("cluster_enabled", 0)),
    ("Keyspace", keyspace),
];

struct Report(String);

impl Report {
    fn field(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a string takes any text");
    }

    /// A size, and the same for people.
    fn bytes(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        let power = (bytes | 1).ilog2() / 10;
        let human = match "BKMGTPE".chars().nth(power as usize) {
            Some(unit) if power > 0 => {
                format!("{:.2}{unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
            }
            _ => format!("{bytes}B"),
        };
        self.field(format_args!("{name}_human"), human);
    }
}

fn info(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.shards().iter_mut().for_each(|shard| _ = shard.publish());
    let is_asked = |name: &str| (1..args.len()).any(|at| args.is(at, name));
    let everything = args.len() == 1 || ["default", "all", "everything"].into_iter().any(is_asked);
    let mut report = Report(String::new());
    for (title, section) in SECTIONS
        .iter()
        .filter(|(title, _)| everything || is_asked(title))
    {
        let gap = if report.0.is_empty() { "" } else { "\r\n" };
        report.0.extend([gap, "# ", title, "\r\n"]);
        section(&mut report, context, db);
    }
    reply.text(report.0.as_bytes())
}

fn server(report: &mut Report, context: &Context, _: &Db) {
    let (identity, config) = (&context.admin.identity, context.config);
    let uptime = context.now().saturating_sub(identity.started_at) / 1000;
    report.field("redis_version", REDIS_VERSION);
    report.field("shardine_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", "standalone");
    report.field("os", &identity.os);
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", "epoll");
    report.field("process_id", identity.process_id);
    report.field("run_id", &identity.run_id);
    report.field("tcp_port", config.port);
    report.field("server_time_usec", context.now_micros);
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    report.field("executable", identity.executable.escape_debug());
    let file = config.file.clone().unwrap_or_default();
    report.field("config_file", file.to_string_lossy().escape_debug());
    report.field("shardine_runtime", identity.runtime);
    report.field("shardine_shards", config.shards);
    report.field("shardine_workers", config.workers());
    report.field(
        "shardine_active_workers",
        context.admin.stats.process.active_workers.get(),
    );
}

fn clients(report: &mut Report, context: &Context, db: &Db) {
    report.field("connected_clients", context.admin.clients.count());
    report.field("maxclients", context.config.maxclients);
    report.field("blocked_clients", context.admin.clients.blocked());
    let all = context.admin.clients.all();
    report.field(
        "pubsub_clients",
        all.iter().filter(|client| client.mode().subscribed).count(),
    );
    report.field(
        "watching_clients",
        all.iter()
            .filter(|client| client.activity.watched_keys.get() > 0)
            .count(),
    );
    let awaited = (0..context.config.shards)
        .map(|shard| db.shard(ShardId(shard as u16)).observers().awaited_keys());
    let (keys, wary) = awaited.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
    report.field("total_blocking_keys", keys);
    report.field("total_blocking_keys_on_nokey", wary);
}

fn memory(report: &mut Report, context: &Context, _: &Db) {
    let stats = &context.admin.stats;
    let used = stats.used_memory();
    report.bytes("used_memory", used);
    report.bytes("used_memory_rss", stats.process.resident_bytes.get());
    report.bytes(
        "used_memory_peak",
        stats.process.peak_memory_bytes.get().max(used),
    );
    report.bytes("maxmemory", context.config.data.eviction.maxmemory as u64);
    report.field(
        "maxmemory_policy",
        context.config.data.eviction.policy.name(),
    );
    report.field(
        "shardine_memory_ceiling",
        stats.process.memory_ceiling.get(),
    );
    report.field("mem_allocator", "mimalloc");
}

fn persistence(report: &mut Report, context: &Context, _: &Db) {
    let (storage, now) = (&context.admin.storage, context.now());
    let (status, obstacles) = (*storage.status(), storage.obstacles());
    let flag = u8::from;
    let health = |is_well| if is_well { "ok" } else { "err" };
    let seconds = |millis: Option<Millis>| millis.map_or(-1, |millis| millis as i64 / 1000);
    let running = |attempts: Attempts| {
        seconds(
            attempts
                .running_since
                .map(|since| now.saturating_sub(since)),
        )
    };
    let (saves, rewrites) = (status.saves, status.rewrites);
    let is_logged = context.config.persistence.appendonly;

    report.field("loading", flag(obstacles.contains(Obstacles::LOADING)));
    report.field("async_loading", 0);
    report.field("current_save_keys_processed", status.snapshot_keys_written);
    report.field("current_save_keys_total", status.snapshot_keys);
    report.field(
        "rdb_changes_since_last_save",
        storage.unsaved_changes(&context.admin.stats),
    );
    report.field(
        "rdb_bgsave_in_progress",
        flag(saves.running_since.is_some()),
    );
    report.field("rdb_last_save_time", status.saved_at / 1000);
    report.field("rdb_last_bgsave_status", health(saves.failures == 0));
    report.field("rdb_last_bgsave_time_sec", seconds(saves.last_duration));
    report.field("rdb_current_bgsave_time_sec", running(saves));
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
    report.field("aof_last_rewrite_time_sec", seconds(rewrites.last_duration));
    report.field("aof_current_rewrite_time_sec", running(rewrites));
    report.field("aof_last_bgrewrite_status", health(rewrites.failures == 0));
    report.field("aof_rewrites", rewrites.begun);
    report.field("aof_rewrites_consecutive_failures", rewrites.failures);
    report.field(
        "aof_last_write_status",
        health(!obstacles.contains(Obstacles::LOG_FAILED)),
    );
    if is_logged {
        report.field("aof_current_size", storage.aof_bytes());
        report.field("aof_base_size", status.aof_base_bytes);
        report.field("aof_pending_rewrite", flag(rewrites.is_scheduled));
    }
    if obstacles.contains(Obstacles::LOADING) {
        let share = status.loaded_bytes as f64 / status.load_total_bytes.max(1) as f64;
        let elapsed = now.saturating_sub(status.load_started_at) as f64 / 1000.0;
        report.field("loading_start_time", status.load_started_at / 1000);
        report.field("loading_total_bytes", status.load_total_bytes);
        report.field("loading_loaded_bytes", status.loaded_bytes);
        report.field("loading_loaded_perc", format_args!("{:.2}", share * 100.0));
        let left = if share > 0.0 {
            elapsed / share - elapsed
        } else {
            1.0
        };
        report.field("loading_eta_seconds", left as u64);
    }
}

fn stats(report: &mut Report, context: &Context, _: &Db) {
    let stats = &context.admin.stats;
    let subscribed = |topic| context.admin.clients.broker().names(topic).len() as u64;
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
        ("keyspace_hits", stats.of_shards(|shard| shard.hits.get())),
        (
            "keyspace_misses",
            stats.of_shards(|shard| shard.misses.get()),
        ),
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
        ("pubsub_channels", subscribed(Topic::Channel)),
        ("pubsub_patterns", subscribed(Topic::Pattern)),
        ("pubsubshard_channels", subscribed(Topic::ShardChannel)),
        (
            "client_output_buffer_limit_disconnections",
            stats.of_workers(|worker| worker.output_overflows.get()),
        ),
    ];
    figures
        .into_iter()
        .for_each(|(name, value)| report.field(name, value));
}

fn replication(report: &mut Report, _: &Context, _: &Db) {
    report.field("role", "master");
    report.field("connected_slaves", 0);
}

fn cpu(report: &mut Report, context: &Context, _: &Db) {
    let process = &context.admin.stats.process;
    for (name, micros) in [
        ("used_cpu_sys", &process.system_micros),
        ("used_cpu_user", &process.user_micros),
    ] {
        report.field(name, format_args!("{:.6}", micros.get() as f64 / 1e6));
    }
}

fn keyspace(report: &mut Report, context: &Context, db: &Db) {
    for index in DbIndex::all() {
        let keys: usize = db.parts(index).map(Database::len).sum();
        if keys == 0 {
            continue;
        }
        let expiring: usize = db.parts(index).map(Database::expiring).sum();
        let deadline_sum: u128 = db.parts(index).map(Database::deadline_sum).sum();
        let average_ttl =
            (deadline_sum / expiring.max(1) as u128).saturating_sub(context.now().into());
        let figures = format_args!("keys={keys},expires={expiring},avg_ttl={average_ttl}");
        report.field(format_args!("db{}", index.index()), figures);
    }
}
