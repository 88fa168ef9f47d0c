//! The cases and their targets, as data, apart from the sweep's. `template.rs` lists the placeholders.
//!
//! Neighbours with the same placement and data set share their servers, so a row sees what the rows
//! before it wrote.

mod cross_shard;
pub mod scripts;
mod variations;

use crate::scanner::Expect::{self, Array, Bulk, Integer, Status};
use crate::sweep;
use crate::workload::{
    Dataset, Duty, KeyChoice, Limit, MemoryCase, Placement, SnapshotCase, SnapshotMeasure,
    SpeedCase, Target, Workload,
};

pub const STRINGS: Dataset = Dataset::new("SET <key> <value>", 1_000_000);
pub const MANY_STRINGS: Dataset = Dataset::new(STRINGS.fill, 2_000_000);
const FEW_STRINGS: Dataset = Dataset::new(STRINGS.fill, 200_000);

pub const GET: Workload = workload(STRINGS, &[("GET <key>", Bulk)]);
pub const SET: Workload = workload(STRINGS, &[("SET <key> <value>", Status)]);
const SET_NEW_KEYS: Workload = Workload {
    dataset: MANY_STRINGS,
    keys: KeyChoice::Endless,
    ..SET
};
const MGET: Workload = workload(STRINGS, &[(MGET_10, Array)]);
const MSET: Workload = workload(STRINGS, &[(MSET_10, Status)]);

const MGET_10: &str = "MGET <key> <key> <key> <key> <key> <key> <key> <key> <key> <key>";
const MSET_10: &str = "MSET <key> <value> <key> <value> <key> <value> <key> <value> <key> <value> \
                            <key> <value> <key> <value> <key> <value> <key> <value> <key> <value>";

/// In a name, `p` is the depth of the pipeline and `c` the number of connections.
const HEADLINE: &[SpeedCase] = &[
    pinned("get-p1", GET, 1.15),
    pinned("get-p16", GET.pipeline(16), 2.0),
    pinned("set-p16", SET.pipeline(16), 2.3),
    pinned("get-p64", GET.pipeline(64), 3.5),
    pinned("set-p64", SET.pipeline(64), 4.0),
    pinned("get-c1", GET.connections(1), 1.0),
    pinned("mget-p16", MGET.pipeline(16), 2.5),
    pinned("mset-p16", MSET.pipeline(16), 2.5),
    defaults("defaults-get-c1", GET.connections(1)),
    defaults("defaults-set-c1", SET.connections(1)),
    defaults("defaults-get-c50", GET),
    defaults("defaults-set-c50", SET),
];

/// On servers that have something else to do too.
const ON_DUTY: &[SpeedCase] = &[
    on_duty(
        "aof-everysec-p16",
        SET.pipeline(16),
        Duty::Log("everysec"),
        Some(Target::Cpu(2.0)),
    ),
    on_duty(
        "aof-always-p16",
        SET.pipeline(16),
        Duty::Log("always"),
        None,
    ),
    on_duty(
        "replica-set-p16",
        SET.pipeline(16),
        Duty::Replicate,
        Some(Target::Cpu(2.0)),
    ),
    on_duty(
        "evict-p64",
        SET_NEW_KEYS.pipeline(64),
        Duty::Evict,
        Some(Target::Rate(2.5)),
    ),
    on_duty(
        "tls-get-p16",
        GET.pipeline(16),
        Duty::Encrypt,
        Some(Target::Rate(1.5)),
    ),
    on_duty("acl-get-p16", GET.pipeline(16), Duty::Restrict, None),
    on_duty("saving-set-p16", SET.pipeline(16), Duty::Snapshot, None),
    on_duty("cluster-get-p16", GET.pipeline(16), Duty::Cluster, None),
    on_duty("cluster-set-p16", SET.pipeline(16), Duty::Cluster, None),
    on_duty("cluster-get-p64", GET.pipeline(64), Duty::Cluster, None),
    on_duty("cluster-set-p64", SET.pipeline(64), Duty::Cluster, None),
];

pub fn speed(seed: u64) -> Vec<SpeedCase> {
    let swept: Vec<_> = sweep::entries(seed)
        .iter()
        .map(sweep::Entry::case)
        .collect();
    [
        HEADLINE,
        ON_DUTY,
        cross_shard::ROWS,
        scripts::ROWS,
        &variations::cases(seed),
        &swept,
    ]
    .concat()
}

pub const MEMORY: &[MemoryCase] = &[
    strings("memory-32", "SET <key> <value>", 32, 66.0),
    strings("memory-32-ttl", "SET <key> <value> EX 3600", 32, 72.0),
    strings("memory-100", "SET <key> <value>", 100, 136.0),
    collection("memory-set", "SADD <key> <member>", Limit::Figure(28.0)),
    collection(
        "memory-zset",
        "ZADD <key> <score> <member>",
        Limit::Figure(50.0),
    ),
    collection("memory-list", "RPUSH <key> <member>", Limit::OfPeer(1.0)),
    MemoryCase {
        name: "memory-small-hashes",
        dataset: Dataset::new(HSET, 200_000).members(10).value_size(16),
        duty: Duty::None,
        limit: Limit::Figure(26.0),
    },
    MemoryCase {
        duty: Duty::Cluster,
        ..strings("memory-32-cluster", "SET <key> <value>", 32, 76.0)
    },
];

const SET_NOISE: &str = "SET <key> <noise>";
pub const SNAPSHOT_STRINGS: Dataset = Dataset::new(SET_NOISE, 5_000_000);
const SNAPSHOT_SET: Workload = workload(SNAPSHOT_STRINGS, &[(SET_NOISE, Status)]);
const HSET: &str = "HSET <key> <member> <value>";
const LARGE_HSET: &str = "HSET hash <member> <noise>";
const LARGE_HASH: Workload = workload(
    Dataset::new(LARGE_HSET, 1).members(1_000_000),
    &[(LARGE_HSET, Integer)],
);

/// Every server holds [`SNAPSHOT_STRINGS`], and the workload's own data set if that is another.
/// Stalls are measured with few requests in flight, so that a wait is not the time spent in a queue.
pub const SNAPSHOT: &[SnapshotCase] = {
    use SnapshotMeasure::{Load, Overhead, Save, Stall};
    &[
        snapshot("snapshot-save", Save(Placement::Pinned), Limit::OfPeer(0.5)),
        snapshot(
            "snapshot-overhead",
            Overhead(SNAPSHOT_SET.pipeline(16)),
            Limit::Figure(5.0),
        ),
        snapshot(
            "snapshot-stall",
            Stall(SNAPSHOT_SET.connections(4)),
            Limit::OfPeer(0.25),
        ),
        snapshot(
            "snapshot-stall-hash",
            Stall(LARGE_HASH.connections(4)),
            Limit::OfPeer(0.25),
        ),
        snapshot(
            "snapshot-save-unpinned",
            Save(Placement::Defaults),
            Limit::OfPeer(0.5),
        ),
        snapshot("snapshot-load", Load, Limit::OfPeer(1.0 / 3.0)),
    ]
};

pub const KEEPING_UP: &str = "replica-keeping-up";
pub const KEEPING_UP_LIMIT: Limit = Limit::Figure(1.0);
pub const FULL_SYNC: &str = "replica-full-sync";
pub const FULL_SYNC_LIMIT: Limit = Limit::OfPeer(0.5);

pub const RECLAIM: &str = "reclaim";
/// RSS beyond the idle size, over `used_memory`.
pub const RECLAIM_TARGET: f64 = 1.3;

pub const CHANGING_SIZES: &str = "changing-sizes";
/// The sizes of the values before and after.
pub const SIZE_CHANGES: &[(usize, usize)] = &[
    (3000, 20_000),
    (20_000, 3000),
    (100, 1000),
    (1000, 100),
    (600, 200_000),
];
/// The peak of RSS beyond the idle size, over `maxmemory`.
pub const PEAK_TARGET: f64 = 1.25;

pub const MASS_EXPIRY: &str = "mass-expiry";
pub const MASS_EXPIRY_TIME_LIMIT: Limit = Limit::OfPeer(0.5);
pub const MASS_EXPIRY_LATENCY_LIMIT: Limit = Limit::OfPeer(1.0);

pub const IDLE: &str = "idle";
pub const IDLE_CPU_PERCENT_TARGET: f64 = 0.5;
pub const IDLE_MEGABYTES_TARGET: f64 = 24.0;

/// 50 connections, with no pipeline.
const fn workload(dataset: Dataset, operation: &'static [(&'static str, Expect)]) -> Workload {
    Workload {
        dataset,
        operation,
        connections: 50,
        pipeline: 1,
        keys: KeyChoice::Uniform,
    }
}

const fn pinned(name: &'static str, workload: Workload, target: f64) -> SpeedCase {
    SpeedCase {
        name,
        workload,
        placement: Placement::Pinned,
        duty: Duty::None,
        target: Some(Target::Rate(target)),
        family: None,
    }
}

const fn on_duty(
    name: &'static str,
    workload: Workload,
    duty: Duty,
    target: Option<Target>,
) -> SpeedCase {
    SpeedCase {
        duty,
        target,
        ..pinned(name, workload, 1.0)
    }
}

const fn snapshot(name: &'static str, measure: SnapshotMeasure, limit: Limit) -> SnapshotCase {
    SnapshotCase {
        name,
        measure,
        limit,
    }
}

/// Pinned, at pipeline 64.
const fn row(
    name: &'static str,
    dataset: Dataset,
    operation: &'static [(&'static str, Expect)],
) -> SpeedCase {
    pinned(name, workload(dataset, operation).pipeline(64), 1.0)
}

const fn defaults(name: &'static str, workload: Workload) -> SpeedCase {
    SpeedCase {
        placement: Placement::Defaults,
        ..pinned(name, workload, 1.0)
    }
}

const fn strings(
    name: &'static str,
    fill: &'static str,
    value_size: usize,
    target: f64,
) -> MemoryCase {
    let dataset = Dataset::new(fill, 2_000_000).value_size(value_size);
    MemoryCase {
        name,
        dataset,
        duty: Duty::None,
        limit: Limit::Figure(target),
    }
}

const fn collection(name: &'static str, fill: &'static str, limit: Limit) -> MemoryCase {
    let dataset = Dataset::new(fill, 1).members(1_000_000);
    MemoryCase {
        name,
        dataset,
        duty: Duty::None,
        limit,
    }
}
