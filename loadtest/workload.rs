//! The vocabulary in which cases are written: data sets, workloads, and where the processes run.

use crate::scanner::Expect;

/// What a server holds before a case starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dataset {
    /// A template, sent once for every member of every key.
    pub fill: &'static str,
    pub keys: u32,
    /// Members in each key; 1 for strings.
    pub members: u32,
    pub value_size: usize,
}

impl Dataset {
    /// One member in each key, and values of 32 bytes.
    pub const fn new(fill: &'static str, keys: u32) -> Self {
        Self {
            fill,
            keys,
            members: 1,
            value_size: 32,
        }
    }

    pub const fn members(self, members: u32) -> Self {
        Self { members, ..self }
    }

    pub const fn value_size(self, value_size: usize) -> Self {
        Self { value_size, ..self }
    }

    /// Members in all, or keys if they are strings.
    pub fn items(&self) -> u64 {
        u64::from(self.keys) * u64::from(self.members)
    }
}

/// Requests sent in a closed loop: each connection sends a pipeline, reads all its replies, and
/// sends the next. Keys and members are drawn uniformly from the data set.
#[derive(Clone, Copy)]
pub struct Workload {
    pub dataset: Dataset,
    /// The commands of one operation, as templates, each with what it must reply. They should leave
    /// the data set the size it was, since the next case may use it without loading it again.
    pub operation: &'static [(&'static str, Expect)],
    pub connections: usize,
    /// Operations in a pipeline.
    pub pipeline: usize,
    pub keys: KeySharing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeySharing {
    Shared,
    /// Each connection has its own share of the keys. An operation that takes a key away and puts
    /// it back needs that, since a server may run other connections' commands in between.
    Private,
}

impl Workload {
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
    /// As a newcomer runs things: nothing pinned, default shards, and a client that sleeps.
    Defaults,
}

/// A workload timed with the built-in generator.
pub struct SpeedCase {
    pub name: &'static str,
    pub workload: Workload,
    pub placement: Placement,
    /// The least ratio to the better peer that is aimed for.
    pub target: f64,
}

impl SpeedCase {
    pub const fn target(self, target: f64) -> Self {
        Self { target, ..self }
    }

    pub const fn private_keys(mut self) -> Self {
        self.workload.keys = KeySharing::Private;
        self
    }

    /// For operations that take microseconds: few connections keep a server busy, and the
    /// pipelines of many would outlast a round.
    pub const fn slow(self) -> Self {
        Self {
            workload: self.workload.connections(4),
            ..self
        }
    }
}

/// The growth of a fresh server's resident memory while a data set is loaded.
pub struct MemoryCase {
    pub name: &'static str,
    pub dataset: Dataset,
    /// The most bytes per key or member that are aimed for.
    pub target: f64,
}
