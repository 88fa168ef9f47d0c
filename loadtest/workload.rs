//! The vocabulary in which cases are written: data sets, workloads, and where the processes run.

use crate::scanner::Expect;

const KEY_SIZE: u64 = 16;
const SLOW_PIPELINE_BYTES: usize = 4 << 20;

pub type Records = &'static [&'static [u8]];

/// What a server holds before a case starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dataset {
    /// Templates that are first sent once for every key.
    pub start: &'static [&'static str],
    /// A template, sent once for every member of every key.
    pub fill: &'static str,
    /// Templates that are then sent once for every key.
    pub finish: &'static [&'static str],
    pub keys: u32,
    /// Members in each key; 1 for strings.
    pub members: u32,
    pub value_size: usize,
    /// The values that `<record>` stands for.
    pub records: Records,
}

impl Dataset {
    /// One member in each key, and values of 32 bytes.
    pub const fn new(fill: &'static str, keys: u32) -> Self {
        Self {
            start: &[],
            fill,
            finish: &[],
            keys,
            members: 1,
            value_size: 32,
            records: &[],
        }
    }

    pub const fn members(self, members: u32) -> Self {
        Self { members, ..self }
    }

    pub const fn value_size(self, value_size: usize) -> Self {
        Self { value_size, ..self }
    }

    /// Strings whose values are these records, in turn.
    pub fn of_records(records: Records, keys: u32) -> Self {
        let bytes: usize = records.iter().map(|record| record.len()).sum();
        Self {
            records,
            ..Self::new("SET <key> <record>", keys).value_size(bytes / records.len())
        }
    }

    /// The same shape with about this many items: one collection grows, and others multiply.
    pub fn with_items(self, items: u32) -> Self {
        match self.keys {
            1 => self.members(items),
            _ => Self {
                keys: items.div_ceil(self.members),
                ..self
            },
        }
    }

    /// The bytes of a string's key and value.
    pub fn string_payload(&self) -> u64 {
        KEY_SIZE + self.value_size as u64
    }

    /// Members in all, or keys if they are strings.
    pub fn items(&self) -> u64 {
        u64::from(self.keys) * u64::from(self.members)
    }
}

/// Requests sent in a closed loop: each connection sends a pipeline, reads all its replies, and
/// sends the next. Members are drawn uniformly.
#[derive(Clone, Copy)]
pub struct Workload {
    pub dataset: Dataset,
    /// The commands of one operation, as templates, each with what it must reply. They should leave
    /// the data set the size it was, since the next case may use it without loading it again.
    pub operation: &'static [(&'static str, Expect)],
    pub connections: usize,
    /// Operations in a pipeline.
    pub pipeline: usize,
    pub keys: KeyChoice,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyChoice {
    Uniform,
    Zipf,
    /// Always the same one.
    Hot,
    /// Each connection has its own share of the keys. An operation that takes a key away and puts
    /// it back needs that, since a server may run other connections' commands in between.
    Private,
    /// Keys are drawn from far beyond the data set, so that nearly every one is new.
    Endless,
}

impl Workload {
    /// For operations that take microseconds: few connections keep a server busy, and the pipelines
    /// of many, or of many large values, would outlast a round.
    pub const fn slow(self) -> Self {
        let fitting = SLOW_PIPELINE_BYTES.div_ceil(self.dataset.value_size);
        self.connections(4).pipeline(if fitting < self.pipeline {
            fitting
        } else {
            self.pipeline
        })
    }

    pub const fn pipeline(self, pipeline: usize) -> Self {
        Self { pipeline, ..self }
    }

    pub const fn connections(self, connections: usize) -> Self {
        Self {
            connections,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The servers on one core, and the client spinning on another.
    Pinned,
    /// A replica that has the client's core, while the client rests.
    Opposite,
    /// As a newcomer runs things: nothing pinned, default shards, and a client that sleeps.
    Defaults,
}

/// What a server does besides serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    None,
    /// Keeps an AOF, with this `appendfsync`. Automatic rewrites are off.
    Log(&'static str),
    /// Feeds a replica of its own kind, which is never dropped for its lag.
    Replicate,
    /// Evicts by `allkeys-lru`, under a `maxmemory` that only the data set's payload would fit.
    Evict,
    /// Speaks TLS, with clients' certificates.
    Encrypt,
    /// Checks each command against a user who may only read `key:*`.
    Restrict,
    /// Listens on a Unix socket.
    Unix,
    Resp3,
    /// Is the only node of a cluster.
    Cluster,
    /// Begins a snapshot with each round.
    Snapshot,
}

/// The least ratio to the better peer that is aimed for.
#[derive(Clone, Copy)]
pub enum Target {
    /// In operations per second.
    Rate(f64),
    /// In operations per second of the server's CPU.
    Cpu(f64),
}

/// The most that a cost should come to.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    Figure(f64),
    /// A share of the better peer's cost.
    OfPeer(f64),
}

/// A workload timed with the built-in generator.
#[derive(Clone, Copy)]
pub struct SpeedCase {
    pub name: &'static str,
    pub workload: Workload,
    pub placement: Placement,
    pub duty: Duty,
    pub target: Option<Target>,
    /// If it is the sweep's.
    pub family: Option<&'static str>,
}

impl SpeedCase {
    pub const fn target(self, target: f64) -> Self {
        let target = Some(Target::Rate(target));
        Self { target, ..self }
    }

    pub const fn private_keys(mut self) -> Self {
        self.workload.keys = KeyChoice::Private;
        self
    }

    pub const fn slow(self) -> Self {
        Self {
            workload: self.workload.slow(),
            ..self
        }
    }
}

/// The growth of a fresh server's resident memory while a data set is loaded.
pub struct MemoryCase {
    pub name: &'static str,
    pub dataset: Dataset,
    pub duty: Duty,
    /// In bytes per key or member.
    pub limit: Limit,
}

/// What a snapshot of a data set costs.
pub struct SnapshotCase {
    pub name: &'static str,
    pub measure: SnapshotMeasure,
    pub limit: Limit,
}

#[derive(Clone, Copy)]
pub enum SnapshotMeasure {
    /// The time that SAVE takes.
    Save(Placement),
    /// The time from starting the process to the first GET that succeeds, with nothing pinned.
    Load,
    /// The most memory that BGSAVE adds while the workload runs.
    Overhead(Workload),
    /// The workload's longest wait for a reply during BGSAVE.
    Stall(Workload),
}
