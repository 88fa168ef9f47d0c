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
    /// BLESS keeps these two from every policy.
    BlessedLasting,
    BlessedExpiring,
}

impl KeyClass {
    pub const ALL: [Self; 5] = [
        Self::Lasting,
        Self::Expiring,
        Self::Spared,
        Self::BlessedLasting,
        Self::BlessedExpiring,
    ];
    pub const UNBLESSED: [Self; 3] = [Self::Lasting, Self::Expiring, Self::Spared];
    pub const WITH_DEADLINE: [Self; 2] = [Self::Expiring, Self::BlessedExpiring];
}

/// Some keys and their memory, as MEMORY USAGE counts it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub keys: u64,
    pub bytes: u64,
}

impl Size {
    /// Follows a change in one key's bytes. Each of the two is `None` if the key does not exist at that time.
    pub fn change(&mut self, old: Option<usize>, new: Option<usize>) {
        self.keys = self.keys + u64::from(new.is_some()) - u64::from(old.is_some());
        self.bytes = self.bytes + new.unwrap_or(0) as u64 - old.unwrap_or(0) as u64;
    }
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

/// What is counted for each group.
#[derive(Clone, Copy)]
pub enum GroupEvent {
    Hit,
    Miss,
    Eviction,
}

impl GroupEvent {
    const ALL: [Self; 3] = [Self::Hit, Self::Miss, Self::Eviction];

    /// The place of a group's counter of this among all of a shard's.
    #[inline(always)]
    pub fn place(self, group: usize) -> u8 {
        (group as u8) << 2 | self as u8
    }
}

pub struct Group {
    pub rule: GroupRule,
    /// Its place among all groups.
    pub index: usize,
    /// The group among whose keys eviction looks for this one's. Groups without a budget share the last.
    pub pool: usize,
    pub refused_writes: AtomicU64,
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
}

/// Every key is in exactly one of these: the one with the longest prefix that it begins with. The last has the
/// empty prefix, and stands for the keys that are in no declared group.
pub struct Groups {
    all: Vec<Group>,
    prefixes: PrefixSet,
    /// For each shard, those of all groups side by side. See [`GroupEvent::place`].
    counters: Box<[CachePadded<[Counter; 256]>]>,
    has_budgets: bool,
}

impl Groups {
    fn new(rules: &[GroupRule], shards: usize) -> Self {
        let mut sorted = [rules, &[GroupRule::default()]].concat();
        sorted.sort_by_key(|rule| std::cmp::Reverse(rule.prefix.len()));
        let group = |(index, rule): (usize, &GroupRule)| Group {
            rule: rule.clone(),
            pool: if rule.has_budget() {
                index
            } else {
                rules.len()
            },
            index,
            refused_writes: AtomicU64::new(0),
            sizes: (0..shards).map(|_| CachePadded::default()).collect(),
            total: CachePadded::default(),
        };
        let prefixes: Vec<_> = sorted.iter().map(|rule| rule.prefix.as_bytes()).collect();
        Self {
            all: sorted.iter().enumerate().map(group).collect(),
            prefixes: PrefixSet::new(&prefixes),
            counters: (0..shards)
                .map(|_| std::array::from_fn(|_| Counter::default()).into())
                .collect(),
            has_budgets: rules.iter().any(GroupRule::has_budget),
        }
    }

    /// A group goes on counting through a change of the directive that keeps its prefix.
    fn take_over_counts(&self, earlier: &Self) {
        for old in earlier.declared() {
            let new = self.of(old.rule.prefix.as_bytes());
            if new.rule.prefix == old.rule.prefix {
                (new.refused_writes).store(old.refused_writes.load(Relaxed), Relaxed);
                for event in GroupEvent::ALL {
                    let count = earlier.count(old, event, Counter::get);
                    self.counters(0)[usize::from(event.place(new.index))].add(count);
                }
            }
        }
    }

    #[inline]
    pub fn counters(&self, shard: usize) -> &[Counter; 256] {
        &self.counters[shard]
    }

    /// Adds up one of a group's counters over all shards.
    pub fn count(&self, group: &Group, event: GroupEvent, read: fn(&Counter) -> u64) -> u64 {
        let place = usize::from(event.place(group.index));
        self.counters.iter().map(|shard| read(&shard[place])).sum()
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
            current: ArcSwap::from_pointee(Groups::new(&[], shards)),
            version: AtomicU64::new(0),
            has_budgets: AtomicBool::new(false),
        }
    }

    /// The caller must hold all shards.
    pub fn declare(&self, rules: &[GroupRule]) {
        let earlier = self.current();
        let groups = Groups::new(rules, earlier.counters.len());
        groups.take_over_counts(&earlier);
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
        let groups = self.current();
        (groups.all.iter()).for_each(|group| group.refused_writes.store(0, Relaxed));
        let counters = groups.counters.iter().flat_map(|shard| shard.iter());
        counters.for_each(Counter::reset);
    }
}
