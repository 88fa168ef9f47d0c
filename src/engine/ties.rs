//! The shards that blocked commands tie together.
//!
//! A waiter is served at the position of the write that it waited for, so whoever runs that write
//! must hold all the waiter's shards. While any waiter spans shards, each turn that touches a tied
//! shard therefore meets on all of them, which also covers a chain of BLMOVEs.

use crate::store::keyspace::ShardSet;

pub struct Ties {
    /// For each shard, how many waiters span it and another.
    counts: Box<[u32]>,
    tied: ShardSet,
}

/// What a worker has to report of its connections' waiters. Additions are reported as its turn is posted,
/// and removals once that has run.
#[derive(Default)]
pub struct TieChanges {
    pub added: Vec<ShardSet>,
    pub removed: Vec<ShardSet>,
}

impl TieChanges {
    /// Reports that a waiter has gone, with the shards that it tied, if any.
    pub fn untie(&mut self, shards: Option<ShardSet>) {
        self.removed.extend(shards);
    }
}

impl Ties {
    pub fn new(shards: usize) -> Self {
        Self {
            counts: vec![0; shards].into(),
            tied: ShardSet::default(),
        }
    }

    pub fn tied(&self) -> ShardSet {
        self.tied
    }

    #[inline]
    pub fn add(&mut self, waiters: &mut Vec<ShardSet>) {
        for shard in waiters.drain(..).flat_map(|shards| shards.iter()) {
            self.counts[shard.index()] += 1;
            self.tied.insert(shard);
        }
    }

    pub fn remove(&mut self, waiters: &mut Vec<ShardSet>) {
        for shard in waiters.drain(..).flat_map(|shards| shards.iter()) {
            self.counts[shard.index()] -= 1;
            if self.counts[shard.index()] == 0 {
                self.tied.remove(shard);
            }
        }
    }
}
