//! The shards that blocked commands tie together.
//!
//! A waiter is served at the position of the write that it waited for, so whoever runs that write
//! must hold all the waiter's shards. While any waiter spans shards, each turn that touches a tied
//! shard therefore meets on all of them, which also covers a chain of BLMOVEs.

use crate::keyspace::{ShardId, ShardSet};

pub struct Ties {
    /// For each shard, how many waiters span it and another.
    counts: Box<[u32]>,
    tied: ShardSet,
}

/// What a worker has to report of its connections' waiters.
#[derive(Default)]
pub struct TieChanges {
    pub added: Vec<ShardSet>,
    pub removed: Vec<ShardSet>,
}

impl Ties {
    pub fn new(shards: usize) -> Self {
        Self {
            counts: vec![0; shards].into(),
            tied: ShardSet::default(),
        }
    }

    /// Applies and empties the changes, and returns the shards that are tied now.
    #[inline]
    pub fn update(&mut self, changes: &mut TieChanges) -> ShardSet {
        if !changes.added.is_empty() || !changes.removed.is_empty() {
            let members = |sets: &mut Vec<ShardSet>| {
                std::mem::take(sets).into_iter().flat_map(|set| set.iter())
            };
            members(&mut changes.added).for_each(|shard| self.counts[shard.index()] += 1);
            members(&mut changes.removed).for_each(|shard| self.counts[shard.index()] -= 1);
            self.tied = ShardSet::default();
            for (shard, _) in (0..).zip(&self.counts).filter(|(_, count)| **count > 0) {
                self.tied.insert(ShardId(shard));
            }
        }
        self.tied
    }
}
