//! The prefixes that have been invalidated in one shard's part of a database, and whose keys may still be there.
//!
//! One walk goes round and round the slab for all of them. An invalidation covers the matching entries that the walk
//! has not passed since, so it is over after one lap. A matching entry that is made in such a slot is noted as newer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::slab::Handle;
use crate::primitives::prefix_map::{Prefix, PrefixMap};

/// About what the collections here take for an invalidation, and for a newer entry.
const INVALIDATION_BYTES: usize = 250;
const NEWER_BYTES: usize = 24;

/// A place of the walk: a lap, and the slot that it comes to next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    lap: i64,
    slot: Handle,
}

#[derive(Clone, Copy)]
struct Invalidation {
    number: u64,
    began: Place,
}

#[derive(Default)]
pub struct InvalidatedPrefixes {
    /// A prefix's earlier invalidations are kept too, because a snapshot may have been cut between two of them.
    by_prefix: PrefixMap<VecDeque<Invalidation>>,
    in_order: VecDeque<(Prefix, Place)>,
    prefix_bytes: usize,
    /// For each newer entry, the number of the last invalidation before it was made.
    newer: BTreeMap<Handle, u64>,
    lap: i64,
    next: Handle,
}

impl InvalidatedPrefixes {
    pub fn len(&self) -> usize {
        self.in_order.len()
    }

    pub fn bytes(&self) -> usize {
        self.prefix_bytes + self.len() * INVALIDATION_BYTES + self.newer.len() * NEWER_BYTES
    }

    pub fn add(&mut self, prefix: &Prefix, number: u64) {
        let began = Place {
            lap: self.lap,
            slot: self.next,
        };
        (self.by_prefix.entry(prefix)).push_back(Invalidation { number, began });
        self.in_order.push_back((Arc::clone(prefix), began));
        self.prefix_bytes += prefix.len();
    }

    /// Whether an invalidation up to the one with this number has covered the entry.
    #[inline]
    pub fn covers(&self, entry: Handle, key: &[u8], last: u64) -> bool {
        self.latest_over(entry, key, last)
            .is_some_and(|number| self.newer.get(&entry).is_none_or(|&made| made < number))
    }

    /// Keeps an entry that has just been made or moved from being covered. `last` is the latest invalidation's number.
    pub fn spare(&mut self, entry: Handle, key: &[u8], last: u64) {
        if self.latest_over(entry, key, last).is_some() {
            self.newer.insert(entry, last);
        }
    }

    /// The slot that the walk comes to next.
    pub fn next(&self) -> Handle {
        self.next
    }

    /// Moves the walk to a later slot, or with `None` to the start of the next lap. The covered entries that it
    /// passes must have been removed.
    pub fn advance(&mut self, to: Option<Handle>) {
        let passed = self.next..to.unwrap_or(Handle::unused(0));
        self.newer.extract_if(passed, |_, _| true).for_each(drop);
        self.lap += i64::from(to.is_none());
        self.next = to.unwrap_or_default();
    }

    /// Forgets the oldest invalidation if the walk has gone round since, and says whether it did.
    pub fn end_oldest(&mut self) -> bool {
        let lap_ago = self.last_passed(self.next);
        let Some((prefix, _)) = self.in_order.pop_front_if(|(_, began)| *began <= lap_ago) else {
            return false;
        };
        self.prefix_bytes -= prefix.len();
        let own = self.by_prefix.entry(&prefix);
        own.pop_front();
        if own.is_empty() {
            self.by_prefix.remove(&prefix);
        }
        true
    }

    fn last_passed(&self, slot: Handle) -> Place {
        let lap = self.lap - i64::from(slot >= self.next);
        Place { lap, slot }
    }

    /// The latest invalidation, up to number `last`, that matches the key and came after the walk passed the slot.
    #[inline]
    fn latest_over(&self, slot: Handle, key: &[u8], last: u64) -> Option<u64> {
        let latest = self.by_prefix.matching(key).filter_map(|(_, own)| {
            own.get(own.partition_point(|it| it.number <= last).checked_sub(1)?)
        });
        let unwalked = latest.filter(|it| self.last_passed(slot) < it.began);
        unwalked.map(|it| it.number).max()
    }
}
