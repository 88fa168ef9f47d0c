//! Keeps a shard's part of the declared groups' sizes and counts up to date.

use std::sync::Arc;

use super::database::Database;
use super::{Keyspace, ShardId};
use crate::stats::{DeclaredGroups, GroupEvent, Groups, KeyClass};

/// About 100 µs of counting.
const SLOTS_PER_SLICE: usize = 4096;

pub(super) struct ShardGroups {
    shard: usize,
    /// A keyspace that is being loaded has none.
    declared: Option<Arc<DeclaredGroups>>,
    version: u64,
    /// `None` while no group is declared.
    pub current: Option<Arc<Groups>>,
    /// Events that have yet to be added to the counters, each as its counter's place. Adding to a counter at
    /// once would be a store whose address is known late, which holds up the loads that follow it.
    pending: [u8; 256],
    pending_len: u8,
}

impl ShardGroups {
    pub fn new(shard: ShardId, declared: Option<Arc<DeclaredGroups>>) -> Self {
        let mut groups = Self {
            shard: shard.index(),
            declared,
            version: 0,
            current: None,
            pending: [0; 256],
            pending_len: 0,
        };
        groups.renew();
        groups
    }

    #[inline(always)]
    pub fn count(&mut self, key: &[u8], event: GroupEvent) {
        if let Some(groups) = &self.current {
            self.pending[usize::from(self.pending_len)] = event.place(groups.index_of(key));
            self.pending_len += 1;
            if self.pending_len == u8::MAX {
                self.add_pending();
            }
        }
    }

    #[inline]
    pub fn publish_counts(&mut self) {
        if self.pending_len > 0 {
            self.add_pending();
        }
    }

    #[inline(never)]
    fn add_pending(&mut self) {
        let counters = self
            .current
            .as_ref()
            .expect("events were counted")
            .counters(self.shard);
        for &place in &self.pending[..std::mem::take(&mut self.pending_len).into()] {
            counters[usize::from(place)].add(1);
        }
    }

    #[inline]
    pub fn is_stale(&self) -> bool {
        (self.declared.as_ref()).is_some_and(|declared| declared.version() != self.version)
    }

    fn renew(&mut self) {
        if let Some(declared) = &self.declared {
            self.version = declared.version();
            self.current = Some(declared.current()).filter(|it| !it.declared().is_empty());
        }
    }
}

impl Keyspace {
    /// Takes up the groups that are now in force. Its keys are then counted again.
    #[cold]
    pub(super) fn renew_groups(&mut self) {
        self.groups.renew();
        let is_in_use = |it: &Database| !it.is_empty() || it.entries.group_index().is_some();
        for db in self.databases.indexes_where(is_in_use) {
            self.databases.change(db).entries.forget_groups();
        }
    }

    /// Publishes the sizes of the groups that have changed.
    pub(super) fn publish_groups(&mut self) {
        let Some(groups) = &self.groups.current else {
            return;
        };
        let mut changed = 0;
        let mut indexes = smallvec::SmallVec::<[_; 4]>::new();
        for (_, numbered) in self.databases.iter_mut() {
            let entries = &mut numbered.database.entries;
            if numbered.is_unpublished {
                changed |= entries.follow_groups(groups, SLOTS_PER_SLICE);
            }
            indexes.extend(entries.group_index());
        }
        while changed != 0 {
            let group = changed.trailing_zeros() as usize;
            changed &= changed - 1;
            for class in KeyClass::ALL {
                let size = indexes.iter().map(|it| it.size(group, class)).sum();
                groups.all()[group].publish(self.id.index(), class, size);
            }
        }
    }

    /// Whether some keys that were here before the groups were declared have yet to be counted.
    pub fn is_counting_groups(&self) -> bool {
        (self.databases.values()).any(|database| database.entries.is_counting_groups())
    }

    /// Goes on with that count, for this many slices.
    pub fn count_groups(&mut self, slices: usize) {
        let is_counting = |database: &Database| database.entries.is_counting_groups();
        if self.groups.current.is_some()
            && let Some(&db) = self.databases.indexes_where(is_counting).first()
        {
            (self.databases.change(db).entries).count_groups(slices * SLOTS_PER_SLICE);
        }
    }
}
