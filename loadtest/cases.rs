//! The cases and their targets, as data. `template.rs` lists the placeholders.
//!
//! A row for another command needs a data set and an operation. This one would time a transaction
//! on small hashes:
//!
//! ```text
//! const HASHES: Dataset =
//!     Dataset { fill: "HSET <key> <member> <value>", keys: 100_000, members: 10, value_size: 32 };
//! const EXEC: Workload = workload(HASHES, &[
//!     ("MULTI", Status),
//!     ("HDEL <key> <member>", Status),
//!     ("HSET <same-key> <same-member> <value>", Status),
//!     ("EXEC", Array),
//! ]);
//! pinned("exec-p64", EXEC.pipeline(64), 1.5),
//! ```

use crate::scanner::Expect::{self, Array, Bulk, Status};
use crate::workload::{Dataset, MemoryCase, Placement, SpeedCase, Workload};

pub const STRINGS: Dataset = Dataset {
    fill: "SET <key> <value>",
    keys: 1_000_000,
    members: 1,
    value_size: 32,
};

pub const GET: Workload = workload(STRINGS, &[("GET <key>", Bulk)]);
pub const SET: Workload = workload(STRINGS, &[("SET <key> <value>", Status)]);
const MGET: Workload = workload(STRINGS, &[(MGET_10, Array)]);
const MSET: Workload = workload(STRINGS, &[(MSET_10, Status)]);

const MGET_10: &str = "MGET <key> <key> <key> <key> <key> <key> <key> <key> <key> <key>";
const MSET_10: &str = "MSET <key> <value> <key> <value> <key> <value> <key> <value> <key> <value> \
                            <key> <value> <key> <value> <key> <value> <key> <value> <key> <value>";

/// In a name, `p` is the depth of the pipeline and `c` the number of connections. Neighbours with
/// the same placement and data set share their servers.
pub const SPEED: &[SpeedCase] = &[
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

pub const MEMORY: &[MemoryCase] = &[
    strings("memory-32", "SET <key> <value>", 32, 68.0),
    strings("memory-32-ttl", "SET <key> <value> EX 3600", 32, 80.0),
    strings("memory-100", "SET <key> <value>", 100, 142.0),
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
    let dataset = Dataset {
        fill,
        keys: 2_000_000,
        members: 1,
        value_size,
    };
    MemoryCase {
        name,
        dataset,
        target,
    }
}
