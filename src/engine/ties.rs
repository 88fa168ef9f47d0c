//! The keys that blocked commands tie together.
//!
//! A waiter is served at the position of the write that it waited for, so whoever runs that write must hold the
//! shards of all the waiter's keys. Serving it may write to another awaited key, as BLMOVE does. So keys that
//! waiters connect form a group, and a write to any of them meets on the shards of the whole group.
//!
//! A waiter's keys are tied before its turn is posted. A poster holds the table for reading from when it looks up
//! its writes until its turn has its place. So a turn that comes after a waiter has seen that waiter's tie.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ahash::RandomState;

use crate::primitives::sync::{ReadGuard, RwLock, read, write};
use crate::primitives::time::Millis;
use crate::store::keyspace::{Address, ShardSet};

/// Workers of a queue wait on the same keys again and again, so a tie outlasts its waiters by up to this long.
const SWEEP_PERIOD: Millis = 1000;
/// The table is also swept whenever it has doubled, once it has this many ties.
const LEAST_SWEPT: usize = 64;

/// Keeps a waiter's keys tied until it is dropped.
#[derive(Clone, Default)]
pub struct Tie(Arc<()>);

impl Tie {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// A node of a union-find forest. Only a root's `keys` and `shards` count.
struct Group {
    parent: usize,
    keys: usize,
    shards: ShardSet,
}

#[derive(Default)]
pub struct TieTable {
    ties: HashMap<Box<[Address]>, Tie, RandomState>,
    nodes: HashMap<Address, usize, RandomState>,
    groups: Vec<Group>,
    ties_after_sweep: usize,
}

impl TieTable {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ties.is_empty()
    }

    /// The shards that a write to this key must hold, if the key is tied.
    #[inline]
    pub fn shards_for(&self, key: Address) -> Option<ShardSet> {
        Some(self.groups[self.root(*self.nodes.get(&key)?)].shards)
    }

    fn root(&self, mut node: usize) -> usize {
        while self.groups[node].parent != node {
            node = self.groups[node].parent;
        }
        node
    }

    fn root_of(&mut self, key: Address) -> usize {
        let node = *self.nodes.entry(key).or_insert_with(|| {
            self.groups.push(Group {
                parent: self.groups.len(),
                keys: 1,
                shards: ShardSet::from_iter([key.shard()]),
            });
            self.groups.len() - 1
        });
        self.root(node)
    }

    fn connect(&mut self, keys: &[Address]) {
        for pair in keys.windows(2) {
            let mut roots = [self.root_of(pair[0]), self.root_of(pair[1])];
            roots.sort_by_key(|&root| self.groups[root].keys);
            if let Ok([smaller, larger]) = self.groups.get_disjoint_mut(roots) {
                smaller.parent = larger.parent;
                larger.keys += smaller.keys;
                larger.shards |= smaller.shards;
            }
        }
    }

    /// Drops the ties that no waiter holds.
    fn sweep(&mut self) {
        let old = std::mem::take(self).ties.into_iter();
        for (keys, tie) in old.filter(|(_, tie)| tie.is_held()) {
            self.connect(&keys);
            self.ties.insert(keys, tie);
        }
        self.ties_after_sweep = self.ties.len();
    }
}

#[derive(Default)]
pub struct Ties {
    table: RwLock<TieTable>,
    swept_at: AtomicU64,
}

impl Ties {
    pub fn tie(&self, keys: &[Address]) -> Tie {
        if let Some(tie) = read(&self.table).ties.get(keys) {
            return tie.clone();
        }
        let mut table = write(&self.table);
        if table.ties.len() >= LEAST_SWEPT.max(2 * table.ties_after_sweep) {
            table.sweep();
        }
        table.connect(keys);
        table.ties.entry(keys.into()).or_default().clone()
    }

    /// The table, for a poster to hold until its turn has its place.
    #[inline]
    pub fn read(&self, now: Millis) -> ReadGuard<'_, TieTable> {
        let table = read(&self.table);
        if table.is_empty() || now < self.swept_at.load(Relaxed) + SWEEP_PERIOD {
            return table;
        }
        self.swept_at.store(now, Relaxed);
        if table.ties.values().all(Tie::is_held) {
            return table;
        }
        drop(table);
        write(&self.table).sweep();
        read(&self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::keyspace::ShardId;

    fn key(shard: u16) -> Address {
        Address::new(7, ShardId(shard))
    }

    fn shards_for(ties: &Ties, shard: u16, now: Millis) -> Option<Vec<usize>> {
        let shards = ties.read(now).shards_for(key(shard))?;
        Some(shards.iter().map(ShardId::index).collect())
    }

    #[test]
    fn a_chain_of_waiters_is_one_group_until_a_link_has_left() {
        let ties = Ties::default();
        let _ends = [[0, 1], [2, 3]].map(|shards| ties.tie(&shards.map(key)));
        let link = ties.tie(&[key(1), key(2)]);
        assert_eq!(shards_for(&ties, 0, SWEEP_PERIOD), Some(vec![0, 1, 2, 3]));
        assert_eq!(shards_for(&ties, 4, SWEEP_PERIOD), None);
        drop(link);
        assert_eq!(shards_for(&ties, 0, 2 * SWEEP_PERIOD), Some(vec![0, 1]));
    }

    #[test]
    fn ties_that_nobody_holds_do_not_pile_up() {
        let ties = Ties::default();
        for hash in 0..10_000 {
            ties.tie(&[Address::new(hash, ShardId(0)), key(1)]);
        }
        assert!(ties.read(0).ties.len() <= LEAST_SWEPT);
    }
}
