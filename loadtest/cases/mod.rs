//! The cases and their targets, as data: the headline rows here, and a file for each family of
//! commands. `template.rs` lists the placeholders.
//!
//! Neighbours with the same placement and data set share their servers, so a row sees what the rows
//! before it wrote.

mod bitmap;
mod cross_shard;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod pubsub;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;

use crate::scanner::Expect::{self, Array, Bulk, Status};
use crate::workload::{Dataset, KeySharing, MemoryCase, Placement, SpeedCase, Workload};

pub const STRINGS: Dataset = Dataset::new("SET <key> <value>", 1_000_000);
const FEW_STRINGS: Dataset = Dataset::new(STRINGS.fill, 200_000);

pub const GET: Workload = workload(STRINGS, &[("GET <key>", Bulk)]);
pub const SET: Workload = workload(STRINGS, &[("SET <key> <value>", Status)]);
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

const FAMILIES: &[&[SpeedCase]] = &[
    string::ROWS,
    generic::ROWS,
    list::ROWS,
    hash::ROWS,
    set::ROWS,
    sorted_set::ROWS,
    stream::ROWS,
    bitmap::ROWS,
    hyperloglog::ROWS,
    geo::ROWS,
    sort::ROWS,
    pubsub::ROWS,
];

/// The least ratio that is aimed for in each row of a family, and in their geometric mean.
const FAMILY_TARGET: f64 = 1.2;
pub const FAMILY_MEAN_TARGET: f64 = 2.5;

pub fn speed() -> impl Iterator<Item = &'static SpeedCase> {
    HEADLINE
        .iter()
        .chain(family_rows())
        .chain(cross_shard::ROWS)
}

pub fn family_rows() -> impl Iterator<Item = &'static SpeedCase> {
    FAMILIES.iter().copied().flatten()
}

pub const MEMORY: &[MemoryCase] = &[
    strings("memory-32", "SET <key> <value>", 32, 68.0),
    strings("memory-32-ttl", "SET <key> <value> EX 3600", 32, 80.0),
    strings("memory-100", "SET <key> <value>", 100, 142.0),
    collection("memory-set", "SADD <key> <member>", 31.0),
    collection("memory-zset", "ZADD <key> <score> <member>", 54.0),
];

pub const IDLE: &str = "idle";
pub const IDLE_CPU_PERCENT_TARGET: f64 = 0.5;
pub const IDLE_MEGABYTES_TARGET: f64 = 20.0;

/// 50 connections, with no pipeline.
const fn workload(dataset: Dataset, operation: &'static [(&'static str, Expect)]) -> Workload {
    Workload {
        dataset,
        operation,
        connections: 50,
        pipeline: 1,
        keys: KeySharing::Shared,
    }
}

const fn pinned(name: &'static str, workload: Workload, target: f64) -> SpeedCase {
    SpeedCase {
        name,
        workload,
        placement: Placement::Pinned,
        target,
    }
}

/// A family's row: pinned, at pipeline 64.
const fn row(
    name: &'static str,
    dataset: Dataset,
    operation: &'static [(&'static str, Expect)],
) -> SpeedCase {
    pinned(
        name,
        workload(dataset, operation).pipeline(64),
        FAMILY_TARGET,
    )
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
        target,
    }
}

const fn collection(name: &'static str, fill: &'static str, target: f64) -> MemoryCase {
    let dataset = Dataset::new(fill, 1).members(1_000_000);
    MemoryCase {
        name,
        dataset,
        target,
    }
}
