//! What the groups' floors and ceilings allow, by the sizes that the shards have published.

use std::sync::atomic::Ordering::Relaxed;

use super::{Eviction, Headroom, Scope};
use crate::resp::Error;
use crate::stats::{Group, Groups, KeyClass, Size, Stats};
use crate::store::keyspace::table::Table;

/// Floors may reserve this much of `maxmemory` together, and are scaled down if they ask for more. Otherwise
/// groups that had all reached their floors could evict nothing, and so could not be written.
const RESERVABLE: f64 = 0.9;

#[derive(Clone, Copy)]
pub struct Budgets<'a> {
    groups: &'a Groups,
    eviction: &'a Eviction,
    /// The share of each floor that is in force.
    pub floor_scale: f64,
}

impl<'a> Budgets<'a> {
    pub fn new(groups: &'a Groups, eviction: &'a Eviction) -> Self {
        let floors: u64 = groups.all().iter().map(|group| group.rule.floor).sum();
        Self {
            groups,
            eviction,
            floor_scale: (RESERVABLE * eviction.maxmemory as f64 / floors.max(1) as f64).min(1.0),
        }
    }

    fn budgeted(self) -> impl Iterator<Item = &'a Group> {
        self.groups.all().iter().filter(|it| it.rule.has_budget())
    }

    /// The floor that is in force. Without `maxmemory` it is 0.
    pub fn floor(self, group: &Group) -> u64 {
        (group.rule.floor as f64 * self.floor_scale) as u64
    }

    /// The classes of the group's keys that may ever be evicted.
    pub fn evictable_classes(self, group: &Group) -> &'static [KeyClass] {
        match group.rule.is_never_evicted {
            true => &[],
            false => self.eviction.policy.0.classes(),
        }
    }

    /// The bytes that the group may lose to make room under `maxmemory`.
    pub fn surplus(self, group: &Group) -> u64 {
        match (group.rule.is_never_evicted, self.floor(group)) {
            (true, _) => 0,
            (false, 0) => u64::MAX,
            (false, floor) => group.total.all().bytes.saturating_sub(floor),
        }
    }

    /// The bytes of the entries that the policy could evict, but that their groups keep.
    pub fn protected_bytes(self) -> u64 {
        let of_group = |group: &Group| {
            let size = group.total.of(self.eviction.policy.0.classes());
            let kept = size.bytes.saturating_sub(self.surplus(group));
            (entry_bytes(size) as f64 * (kept as f64 / size.bytes.max(1) as f64)) as u64
        };
        self.budgeted().map(of_group).sum()
    }

    /// As [`Self::protected_bytes`] for one shard, where a group with any surplus counts for nothing.
    pub fn protected_bytes_on(self, shard: usize) -> u64 {
        let protected = self.budgeted().filter(|group| self.surplus(group) == 0);
        let classes = self.eviction.policy.0.classes();
        entry_bytes(protected.map(|group| group.sizes[shard].of(classes)).sum())
    }

    /// The bytes on one shard that may be evicted for the ceiling of the group with this index.
    pub fn evictable_bytes_on(self, group: usize, shard: usize) -> u64 {
        let group = self.groups.all().get(group);
        group.map_or(0, |it| it.sizes[shard].of(self.evictable_classes(it)).bytes)
    }

    /// What the group's ceiling leaves, if it has one.
    pub fn under_ceiling(self, group: &Group) -> Option<Headroom> {
        let limit = Some(group.rule.ceiling).filter(|&ceiling| ceiling > 0)?;
        let free = limit as i64 - group.total.all().bytes as i64;
        let most = free + group.total.of(self.evictable_classes(group)).bytes as i64;
        Some(Headroom {
            free,
            most,
            excess: 0,
            limit,
        })
    }

    /// The bytes that may be written to the group before the other groups could no longer reach their floors.
    /// Keys that can be evicted may borrow that memory, so for them there is no such limit.
    fn beside_floors(self, group: &Group, stats: &Stats) -> Option<i64> {
        let unused = |group| self.floor(group).saturating_sub(group.total.all().bytes);
        let scope = self.eviction.policy.0;
        let may_borrow =
            matches!(scope, Scope::AllKeys | Scope::AllButSpared) && !group.rule.is_never_evicted;
        if may_borrow || unused(group) > 0 {
            return None;
        }
        let reserved: u64 = self.budgeted().map(unused).sum();
        (reserved > 0).then(|| self.eviction.headroom(stats).most - reserved as i64)
    }

    /// What both the group's ceiling and the others' floors leave, if either is a limit.
    pub fn headroom(self, group: &Group, stats: &Stats) -> Option<Headroom> {
        let under_ceiling = self.under_ceiling(group);
        let Some(most) = self.beside_floors(group, stats) else {
            return under_ceiling;
        };
        let room = under_ceiling.unwrap_or(Headroom::UNLIMITED);
        Some(Headroom {
            most: room.most.min(most),
            ..room
        })
    }

    /// Counts a write of `bytes` that [`Self::headroom`] has no room for, and gives its reply.
    #[cold]
    pub fn refuse(self, group: &Group, bytes: usize) -> Error {
        group.refused_writes.fetch_add(1, Relaxed);
        match self.under_ceiling(group) {
            Some(room) if room.most < bytes as i64 => Error::quoting(
                "OOM command not allowed when the key group '",
                group.rule.prefix.as_bytes(),
                "' is at its ceiling.",
            ),
            _ => Error::new(
                "OOM command not allowed when the rest of 'maxmemory' is reserved for other key groups.",
            ),
        }
    }

    /// The group that is furthest over its ceiling and has keys to evict, with the bytes that it should lose.
    pub fn deepest_debt(self) -> Option<(usize, i64)> {
        let groups = self.groups.all().iter().enumerate();
        let debts = groups.filter_map(|(at, group)| Some((at, self.under_ceiling(group)?.debt())));
        debts.filter(|it| it.1 > 0).max_by_key(|it| it.1)
    }
}

/// Leaves out the keys' places in the table, as the shards' own gauges do.
fn entry_bytes(size: Size) -> u64 {
    (size.bytes).saturating_sub(size.keys * Table::BYTES_PER_KEY as u64)
}
