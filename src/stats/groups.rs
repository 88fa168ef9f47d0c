//! The groups of keys that `cache-group` declares, and the exact figures of each.

use std::iter::Sum;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::{ArcSwap, Guard};
use crossbeam_utils::CachePadded;

use super::Counter;
use crate::primitives::prefix_set::{MOST_PREFIXES, PrefixSet};

/// One prefix is left for the keys that are in no declared group.
pub const MOST_GROUPS: usize = MOST_PREFIXES - 1;

/// One group as the directive declares it. A floor or a ceiling of 0 is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupRule {
    pub prefix: String,
    pub floor: u64,
    pub ceiling: u64,
    pub is_never_evicted: bool,
}

impl GroupRule {
    pub fn has_budget(&self) -> bool {
        self.floor > 0 || self.ceiling > 0 || self.is_never_evicted
    }
}

/// What decides whether a policy may evict a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyClass {
    /// It has no deadline.
    Lasting,
    Expiring,
    /// It has no deadline, and its type asks `allkeys-adaptive` to keep it.
    Spared,
}

impl KeyClass {
    pub const ALL: [Self; 3] = [Self::Lasting, Self::Expiring, Self::Spared];
}

/// Some keys and their memory, as MEMORY USAGE counts it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub keys: u64,
    pub bytes: u64,
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |total, size| Self {
            keys: total.keys + size.keys,
            bytes: total.bytes + size.bytes,
        })
    }
}

/// The keys and the bytes of each [`KeyClass`].
#[derive(Default)]
pub struct SizeGauges([[AtomicU64; 2]; KeyClass::ALL.len()]);

impl SizeGauges {
    pub fn of(&self, classes: &[KeyClass]) -> Size {
        let read = |&class: &KeyClass| {
            let [keys, bytes] = self.0[class as usize].each_ref().map(|it| it.load(Relaxed));
            Size { keys, bytes }
        };
        classes.iter().map(read).sum()
    }

    pub fn all(&self) -> Size {
        self.of(&KeyClass::ALL)
    }
}

#[derive(Default)]
pub struct GroupCounters {
    pub hits: Counter,
    pub misses: Counter,
    pub evicted_keys: Counter,
}

pub struct Group {
    pub rule: GroupRule,
    /// The group among whose keys eviction looks for this one's. Groups without a budget share the last.
    pub pool: usize,
    /// One for each shard. The counters outlive a change of the directive that keeps this prefix.
    pub counters: Arc<[CachePadded<GroupCounters>]>,
    pub refused_writes: Arc<AtomicU64>,
    pub sizes: Box<[CachePadded<SizeGauges>]>,
    /// The sum of `sizes`. It is kept only for a group with a budget, since all shards write to it.
    pub total: CachePadded<SizeGauges>,
}

impl Group {
    /// Only the thread that holds the shard may call this.
    pub fn publish(&self, shard: usize, class: KeyClass, size: Size) {
        let gauges = self.sizes[shard].0[class as usize].iter();
        let totals = &self.total.0[class as usize];
        for ((gauge, total), new) in gauges.zip(totals).zip([size.keys, size.bytes]) {
            let change = new.wrapping_sub(gauge.load(Relaxed));
            gauge.store(new, Relaxed);
            if change != 0 && self.rule.has_budget() {
                total.fetch_add(change, Relaxed);
            }
        }
    }

    pub fn size(&self, classes: &[KeyClass]) -> Size {
        self.sizes.iter().map(|sizes| sizes.of(classes)).sum()
    }

    pub fn count(&self, figure: impl Fn(&GroupCounters) -> u64) -> u64 {
        self.counters.iter().map(|shard| figure(shard)).sum()
    }
}

/// Every key is in exactly one of these: the one with the longest prefix that it begins with. The last has the
/// empty prefix, and stands for the keys that are in no declared group.
pub struct Groups {
    all: Vec<Group>,
    prefixes: PrefixSet,
    has_budgets: bool,
}

impl Groups {
    fn new(rules: &[GroupRule], shards: usize, earlier: &[Group]) -> Self {
        let mut sorted = [rules, &[GroupRule::default()]].concat();
        sorted.sort_by_key(|rule| std::cmp::Reverse(rule.prefix.len()));
        let group = |(index, rule): (usize, &GroupRule)| {
            let same = earlier.iter().find(|old| old.rule.prefix == rule.prefix);
            let fresh = || (0..shards).map(|_| CachePadded::default()).collect();
            Group {
                rule: rule.clone(),
                pool: if rule.has_budget() {
                    index
                } else {
                    rules.len()
                },
                counters: same.map_or_else(fresh, |old| Arc::clone(&old.counters)),
                refused_writes: same.map_or_else(Arc::default, |old| old.refused_writes.clone()),
                sizes: (0..shards).map(|_| CachePadded::default()).collect(),
                total: CachePadded::default(),
            }
        };
        let prefixes: Vec<_> = sorted.iter().map(|rule| rule.prefix.as_bytes()).collect();
        Self {
            all: sorted.iter().enumerate().map(group).collect(),
            prefixes: PrefixSet::new(&prefixes),
            has_budgets: rules.iter().any(GroupRule::has_budget),
        }
    }

    #[inline]
    pub fn index_of(&self, key: &[u8]) -> usize {
        self.prefixes.find(key)
    }

    #[inline]
    pub fn of(&self, key: &[u8]) -> &Group {
        &self.all[self.index_of(key)]
    }

    #[inline]
    pub fn all(&self) -> &[Group] {
        &self.all
    }

    pub fn declared(&self) -> &[Group] {
        &self.all[..self.all.len() - 1]
    }

    #[inline]
    pub fn has_budgets(&self) -> bool {
        self.has_budgets
    }
}

/// The groups that are in force. Each shard follows a change when it is next published.
pub struct DeclaredGroups {
    current: ArcSwap<Groups>,
    version: AtomicU64,
    has_budgets: AtomicBool,
}

impl DeclaredGroups {
    pub fn new(shards: usize) -> Self {
        Self {
            current: ArcSwap::from_pointee(Groups::new(&[], shards, &[])),
            version: AtomicU64::new(0),
            has_budgets: AtomicBool::new(false),
        }
    }

    /// The caller must hold all shards.
    pub fn declare(&self, rules: &[GroupRule]) {
        let earlier = self.current();
        let groups = Groups::new(rules, earlier.all[0].sizes.len(), earlier.declared());
        self.has_budgets.store(groups.has_budgets, Relaxed);
        self.current.store(Arc::new(groups));
        self.version.fetch_add(1, Release);
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    pub fn current(&self) -> Arc<Groups> {
        self.current.load_full()
    }

    /// The groups, if any of them has a budget.
    #[inline]
    pub fn budgeted(&self) -> Option<Guard<Arc<Groups>>> {
        self.has_budgets.load(Relaxed).then(|| self.current.load())
    }

    pub(super) fn reset(&self) {
        for group in self.current().all() {
            group.refused_writes.store(0, Relaxed);
            for shard in group.counters.iter() {
                let counters = [&shard.hits, &shard.misses, &shard.evicted_keys];
                counters.into_iter().for_each(Counter::reset);
            }
        }
    }
}
