//! Gives the simulated caches their capacities and budgets, from the real server's memory.

use super::cache::Cache;
use super::{REAL, SCALES};
use crate::stats::{Groups, Stats};
use crate::store::keyspace::table::Table;
use crate::store::keyspace::{Budgets, Eviction, Order, Policy, Scope};

/// The directives as the simulated caches obey them. A server that evicts nothing is asked what LRU would do.
pub fn simulated(eviction: &Eviction) -> Eviction {
    let policy = match eviction.policy {
        Policy(Scope::Nothing, _) => Policy(Scope::AllKeys, Order::Lru),
        policy => policy,
    };
    Eviction {
        policy,
        ..*eviction
    }
}

#[derive(Clone, Copy, Default)]
pub struct Memory {
    /// `maxmemory`, or the memory in use if there is no limit.
    size: u64,
    /// The memory that no eviction could free, which would be the same at every size.
    fixed: u64,
}

impl Memory {
    pub fn measure(stats: &Stats, groups: &Groups, eviction: &Eviction) -> Self {
        let scope = simulated(eviction).policy.0;
        let keys = stats.of_shards(|shard| match scope {
            Scope::Volatile => shard.databases.sum(|db| &db.expiring),
            _ => shard.databases.sum(|db| &db.keys),
        });
        let in_scope =
            stats.of_shards(|shard| scope.bytes_on(shard)) + keys * Table::BYTES_PER_KEY as u64;
        let kept = groups.all().iter().filter(|it| it.rule.is_never_evicted);
        let kept: u64 = kept.map(|it| it.total.of(scope.classes()).bytes).sum();
        let used = stats.live_memory();
        Self {
            size: match eviction.maxmemory {
                0 => used,
                maxmemory => maxmemory as u64,
            },
            fixed: (used + kept).saturating_sub(in_scope),
        }
    }

    pub fn size_at(self, scale: f64) -> u64 {
        (self.size as f64 * scale) as u64
    }

    /// Whether a server of this size could hold any key that can be evicted.
    pub fn has_room_at(self, scale: f64) -> bool {
        self.size_at(scale) > self.fixed
    }

    /// `rate` is the share of the keys that is sampled.
    pub fn divide(self, caches: &mut [Cache], groups: &Groups, eviction: &Eviction, rate: f64) {
        for (at, cache) in caches.iter_mut().enumerate() {
            let size = self.size_at(SCALES[at]);
            cache.capacity = match at >= REAL && !eviction.evicts() {
                true => f64::INFINITY,
                false => size.saturating_sub(self.fixed) as f64 * rate,
            };
            let resized = Eviction {
                maxmemory: size as usize,
                ..simulated(eviction)
            };
            let budgets = Budgets::new(groups, &resized);
            for (pool, group) in cache.pools.iter_mut().zip(groups.all()) {
                let evictable = group.total.of(budgets.evictable_classes(group));
                let fixed = group.total.all().bytes.saturating_sub(evictable.bytes);
                let sampled = |bytes: u64| bytes.saturating_sub(fixed) as f64 * rate;
                let is_evicted_at_ceiling =
                    group.rule.ceiling > 0 && eviction.policy.0 != Scope::Nothing;
                pool.floor = sampled(budgets.floor(group));
                pool.ceiling = is_evicted_at_ceiling.then(|| sampled(group.rule.ceiling));
            }
        }
    }
}
