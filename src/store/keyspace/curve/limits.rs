//! Gives the simulated caches their capacities and budgets, from the real server's memory.

use super::cache::Cache;
use super::{REAL, SCALES};
use crate::stats::{CompressionStats, Gauge, Groups, Stats};
use crate::store::keyspace::cooling::HOT_SHARE;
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
    /// The mean size of the keys that can be evicted, or 0 if there are none.
    mean_bytes: f64,
    /// The bytes of the values that are kept plain because they are hot, and what compressing them would save.
    hot_bytes: f64,
    hot_excess: f64,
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
        let compression = |figure: fn(&CompressionStats) -> &Gauge| {
            stats.of_shards(|it| figure(&it.compression).get()) as f64
        };
        let hot_share = compression(|it| &it.hot_values) / compression(|it| &it.values).max(1.0);
        let hot_bytes = hot_share * compression(|it| &it.plain_bytes);
        Self {
            size: match eviction.maxmemory {
                0 => used,
                maxmemory => maxmemory as u64,
            },
            fixed: (used + kept).saturating_sub(in_scope),
            mean_bytes: in_scope as f64 / keys.max(1) as f64,
            hot_bytes,
            hot_excess: (hot_bytes - hot_share * compression(|it| &it.stored_bytes)).max(0.0),
        }
    }

    pub fn size_at(self, scale: f64) -> u64 {
        (self.size as f64 * scale) as u64
    }

    /// Whether a server of this size could hold any key that can be evicted.
    pub fn has_room_at(self, scale: f64) -> bool {
        self.size_at(scale) > self.fixed
    }

    /// The room for evictable keys at a size. They keep their real sizes in the simulation, but a server of
    /// another size would keep fewer or more of them plain, and the difference is made up here.
    fn room_at(self, scale: f64) -> f64 {
        let budget = self.size as f64 / HOT_SHARE as f64;
        // If hot values are using their whole share, more of them are waiting for a place.
        let kept_plain = match self.hot_bytes > 0.75 * budget {
            true => scale.min(2.0),
            false => (scale * budget / self.hot_bytes.max(1.0)).min(1.0),
        };
        let room = self.size_at(scale).saturating_sub(self.fixed) as f64;
        (room + (1.0 - kept_plain) * self.hot_excess).max(0.0)
    }

    /// How large the keys of the simulation of the real size are, compared with the real ones. Giving all the
    /// caches that much of their room makes up for the few large values that the sample has by chance, or lacks.
    pub fn size_bias(self, cache: &Cache) -> Option<f64> {
        let bias = cache.mean_bytes()? / self.mean_bytes;
        (self.mean_bytes > 0.0).then(|| bias.min(2.0))
    }

    /// `rate` is the share of the keys' bytes that is sampled.
    pub fn divide(self, caches: &mut [Cache], groups: &Groups, eviction: &Eviction, rate: f64) {
        for (at, cache) in caches.iter_mut().enumerate() {
            let size = self.size_at(SCALES[at]);
            cache.capacity = match at >= REAL && !eviction.evicts() {
                true => f64::INFINITY,
                false => self.room_at(SCALES[at]) * rate,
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
