//! INFO. Each shard reports at the command's position, without waiting for the others.

mod absent;
mod calls;
mod compression;
mod key_sizes;
mod memory;
mod persistence;
mod replication;
mod sentinel;
mod stats;
mod work;

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::catalog::{Args, Categories, Flags, Tip, Traits};
use crate::commands::{Command, Context, Handler, MapReduce, Mapped, REDIS_VERSION};
use crate::config::Setting;
use crate::resp::{Outcome, Reply};
use crate::state::StepContext;
use crate::state::clients::Client;
use crate::store::keyspace::{Db, DbIndex, ShardId};

pub const COMMANDS: &[Command] = &[Command::new("info", -1, Handler::MapReduce(&INFO))
    .handler_chosen_by(choose_handler)
    .flags(Flags::ANY_TIME)
    .categories(Categories::DANGEROUS)
    .tips(&[Tip::RandomOutput, Tip::ToAllShards, Tip::SpecialResponse])
    .traits(Traits::IN_SENTINEL)
    .doc("[section [section ...]]", "Reports on the server.")];

/// A client counts as active for this long after its last command.
const ACTIVE_MILLIS: u64 = 512;

type Section = fn(&mut Report, &Context, &[ShardReport]);

const INFO: MapReduce = MapReduce {
    map: |db, shard, _| Box::new(ShardReport::of(db, shard)),
    reduce: info,
    reads_server: true,
};

pub struct ShardReport {
    /// For each database that has keys, their number and how many of them have a deadline.
    keys: Vec<(DbIndex, usize, usize)>,
    watched_keys: usize,
    awaited_keys: (usize, usize),
    unfreed_values: usize,
}

impl ShardReport {
    fn of(db: &mut Db, id: ShardId) -> Self {
        // In a rendezvous, the first shard does this for all.
        if db.shards()[0].id() == id {
            db.enforce_tracking_limit();
            db.publish();
        }
        let shard = db.shard(id);
        let keys = (shard.filled()).map(|(index, part)| (index, part.keys(), part.expiring_keys()));
        let keys = keys.filter(|&(_, keys, _)| keys > 0);
        Self {
            keys: keys.collect(),
            watched_keys: shard.observers().watched_keys(),
            awaited_keys: shard.observers().awaited_keys(),
            unfreed_values: shard.unfreed_values(),
        }
    }
}

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory::section),
    ("Persistence", persistence::section),
    ("Threads", threads),
    ("Stats", stats::section),
    ("Replication", replication::section),
    ("CPU", cpu),
    ("Compression", compression::section),
    ("Hotkeys", |_, _, _| {}),
    ("Modules", |report, _, _| {
        for module in crate::commands::extensions::modules() {
            let (name, version) = (module.name, module.version);
            let rest = "api=1,filters=0,usedby=[],using=[],options=[]";
            report.field("module", format_args!("name={name},ver={version},{rest}"));
        }
    }),
    ("Commandstats", calls::commandstats),
    ("Errorstats", calls::errorstats),
    ("Latencystats", calls::latencystats),
    ("Cluster", |report, context, _| {
        report.field(
            "cluster_enabled",
            u8::from(context.config.cluster.is_enabled),
        )
    }),
    ("Keyspace", keyspace),
    ("Sentinel", sentinel::section),
];

pub struct Report(String);

impl Report {
    fn heading(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", title, "\r\n"]);
    }

    fn field(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a string takes any text");
    }

    /// Writes a number with two decimals.
    fn decimal(&mut self, name: &str, value: f64) {
        self.field(name, format_args!("{value:.2}"));
    }

    fn ratio(&mut self, name: &str, dividend: u64, divisor: u64) {
        self.decimal(name, dividend as f64 / divisor.max(1) as f64);
    }

    /// Writes a size in bytes, and its `_human` field.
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

/// The section Keysizes needs a cut of all shards, from which to walk their keys.
fn choose_handler(context: &StepContext, _: &Client, args: &Args) -> Handler {
    match context.config.sentinel.is_none() && (1..args.len()).any(|at| args.is(at, "keysizes")) {
        false => Handler::MapReduce(&INFO),
        true => Handler::Server(|context, db, args, reply| {
            let shards = (0..context.config.shards as u16).map(ShardId);
            let shards: Vec<_> = shards.map(|shard| ShardReport::of(db, shard)).collect();
            key_sizes::reply_after(sections(context, &shards, args), db, reply)
        }),
    }
}

fn info(context: &Context, shards: Vec<Mapped>, args: Args, reply: Reply) -> Outcome {
    let shards = shards
        .into_iter()
        .flat_map(|shard| shard.downcast::<ShardReport>());
    let shards: Vec<_> = shards.map(|shard| *shard).collect();
    reply.text(sections(context, &shards, args).0.as_bytes())
}

fn sections(context: &Context, shards: &[ShardReport], args: Args) -> Report {
    let is_asked = |name: &str| (1..args.len()).any(|at| args.is(at, name));
    let everything = is_asked("all") || is_asked("everything");
    let is_default = |title: &str| {
        !["Commandstats", "Latencystats"].contains(&title)
            && (args.len() == 1 || is_asked("default"))
    };
    let mut report = Report(String::new());
    let is_implied = |title: &str| everything || is_default(title);
    let exists = |title: &str| match context.config.sentinel {
        Some(_) => sentinel::TITLES.contains(&title),
        None => title != "Sentinel",
    };
    for (title, section) in SECTIONS
        .iter()
        .filter(|(title, _)| exists(title) && (is_implied(title) || is_asked(title)))
    {
        report.heading(title);
        section(&mut report, context, shards);
        absent::of_section(title).for_each(|name| report.field(name, 0));
    }
    report
}

fn server(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let identity = &context.server.identity;
    let config = context.config;
    let uptime = identity.uptime_seconds(context.now());
    report.field("redis_version", REDIS_VERSION);
    report.field("shardine_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_git_sha1", env!("SHARDINE_COMMIT"));
    report.field("redis_git_dirty", env!("SHARDINE_DIRTY"));
    report.field("redis_build_id", env!("SHARDINE_COMMIT"));
    report.field("redis_mode", config.mode());
    report.field("os", &identity.os);
    report.field("arch_bits", usize::BITS);
    report.field("monotonic_clock", "POSIX clock_gettime");
    report.field("multiplexing_api", "epoll");
    report.field("atomicvar_api", "rust-std");
    // Redis gives this version when another compiler has built it.
    report.field("gcc_version", "0.0.0");
    report.field("process_id", identity.process_id);
    let supervisor = if identity.is_supervised {
        "systemd"
    } else {
        "no"
    };
    report.field("process_supervised", supervisor);
    report.field("run_id", &identity.run_id);
    report.field("tcp_port", config.client_ports().first().unwrap_or(&0));
    if let zone @ [_, ..] = &config.replication.availability_zone[..] {
        report.field("availability_zone", zone.escape_ascii());
    }
    report.field("server_time_usec", context.date_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    let hz = Setting::find(b"hz").expect("it is a directive").get(config);
    // The main thread's periodic work is done ten times a second, whatever `hz` says.
    report.field("hz", 10);
    report.field("configured_hz", hz.escape_ascii());
    if let Some(deadline) = context.server.saves.lock().stops_at {
        report.field(
            "shutdown_in_milliseconds",
            deadline.saturating_sub(context.now()),
        );
    }
    report.field("lru_clock", context.date_micros() / 1_000_000 % (1 << 24));
    report.field("executable", identity.executable.escape_debug());
    let file = config.file.clone().unwrap_or_default();
    report.field("config_file", file.to_string_lossy().escape_debug());
    report.field("shardine_runtime", identity.runtime);
    report.field("shardine_shards", config.shards);
    report.field("shardine_workers", config.workers());
    report.field(
        "shardine_active_workers",
        context.server.stats.process.active_workers.get(),
    );
    listeners(report, context);
}

fn listeners(report: &mut Report, context: &Context) {
    let config = context.config;
    let on_port = |port| {
        let binds = config.bind.iter().map(|address| format!(",bind={address}"));
        (port != 0).then(|| format!("{},port={port}", binds.collect::<String>()))
    };
    let socket = config.network.unixsocket.as_ref();
    let socket = socket.map(|path| format!(",bind={}", path.to_string_lossy().escape_debug()));
    let places = [
        ("tcp", on_port(config.port)),
        ("unix", socket),
        ("tls", on_port(config.tls.port)),
    ];
    for (index, (name, place)) in places.into_iter().enumerate() {
        if let Some(place) = place {
            let listener = format_args!("name={name}{place}");
            report.field(format_args!("listener{index}"), listener);
        }
    }
    if let Some(tls) = &config.tls_context {
        let left = tls
            .expires_at
            .as_secs()
            .saturating_sub(context.date_micros() / 1_000_000);
        report.field("tls_server_cert_expires_in_seconds", left);
    }
}

fn clients(report: &mut Report, context: &Context, shards: &[ShardReport]) {
    let census = context.server.clients.census();
    report.field("connected_clients", census.connected);
    report.field("cluster_connections", context.server.cluster_link_count());
    let since = context.now().saturating_sub(ACTIVE_MILLIS);
    let clients = context.server.clients.all().into_iter();
    let active = clients.filter(|client| client.activity.last_active.get() >= since);
    report.field("active_clients", active.count());
    report.field("maxclients", context.config.maxclients);
    report.field("client_recent_max_input_buffer", census.largest_input);
    report.field("client_recent_max_output_buffer", census.largest_output);
    report.field("blocked_clients", census.blocked);
    report.field("tracking_clients", census.tracking);
    report.field("pubsub_clients", census.subscribed);
    report.field("watching_clients", census.watching);
    report.field("clients_in_timeout_table", census.blocked_with_timeout);
    let keys = |count: fn(&ShardReport) -> usize| -> usize { shards.iter().map(count).sum() };
    report.field("total_watched_keys", keys(|shard| shard.watched_keys));
    report.field("total_blocking_keys", keys(|shard| shard.awaited_keys.0));
    report.field(
        "total_blocking_keys_on_nokey",
        keys(|shard| shard.awaited_keys.1),
    );
}

fn threads(report: &mut Report, context: &Context, _: &[ShardReport]) {
    for (index, worker) in context.server.stats.workers.iter().enumerate() {
        let clients = worker.connections.get();
        let (reads, writes) = (worker.reads.get(), worker.writes.get());
        let figures = format_args!("clients={clients},reads={reads},writes={writes}");
        report.field(format_args!("io_thread_{index}"), figures);
    }
}

fn cpu(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let process = &context.server.stats.process;
    for (name, micros) in [
        ("used_cpu_sys", &process.system_micros),
        ("used_cpu_user", &process.user_micros),
        ("used_cpu_sys_main_thread", &process.main_system_micros),
        ("used_cpu_user_main_thread", &process.main_user_micros),
    ] {
        report.field(name, format_args!("{:.6}", micros.get() as f64 / 1e6));
    }
}

fn keyspace(report: &mut Report, context: &Context, shards: &[ShardReport]) {
    let mut totals = BTreeMap::<_, (usize, usize)>::new();
    for &(index, keys, expiring) in shards.iter().flat_map(|shard| &shard.keys) {
        let total = totals.entry(index).or_default();
        *total = (total.0 + keys, total.1 + expiring);
    }
    for (index, (keys, expiring)) in totals {
        let average_ttl = context
            .server
            .stats
            .average_ttl(index.index(), context.now());
        let figures = format_args!("keys={keys},expires={expiring},avg_ttl={average_ttl}");
        report.field(format_args!("db{}", index.index()), figures);
    }
}
