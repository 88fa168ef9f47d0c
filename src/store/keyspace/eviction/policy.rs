//! The directives of eviction, and how much memory they leave free.

use std::sync::atomic::Ordering::Relaxed;

use super::Budgets;
use crate::resp::Error;
use crate::stats::{KeyClass, ShardStats, Stats};

/// Which keys may be evicted. No scope has the blessed keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Nothing,
    AllKeys,
    /// All but the keys that have no deadline and whose type asks to be spared.
    AllButSpared,
    /// The keys that have a deadline.
    Volatile,
}

/// Which keys are evicted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Lru,
    Lfu,
    /// The least recently modified.
    Lrm,
    Random,
    Ttl,
    Adaptive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy(pub Scope, pub Order);

impl Policy {
    pub const NAMED: &[(&str, Self)] = &[
        ("volatile-lru", Self(Scope::Volatile, Order::Lru)),
        ("volatile-lfu", Self(Scope::Volatile, Order::Lfu)),
        ("volatile-random", Self(Scope::Volatile, Order::Random)),
        ("volatile-ttl", Self(Scope::Volatile, Order::Ttl)),
        ("volatile-lrm", Self(Scope::Volatile, Order::Lrm)),
        ("allkeys-lru", Self(Scope::AllKeys, Order::Lru)),
        ("allkeys-lfu", Self(Scope::AllKeys, Order::Lfu)),
        ("allkeys-random", Self(Scope::AllKeys, Order::Random)),
        ("allkeys-lrm", Self(Scope::AllKeys, Order::Lrm)),
        (
            "allkeys-adaptive",
            Self(Scope::AllButSpared, Order::Adaptive),
        ),
        ("noeviction", Self(Scope::Nothing, Order::Lru)),
    ];

    pub fn name(self) -> &'static str {
        let found = Self::NAMED.iter().find(|(_, policy)| *policy == self);
        found.expect("every policy has a name").0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eviction {
    /// 0 is no limit.
    pub maxmemory: usize,
    pub policy: Policy,
    pub samples: usize,
    pub lfu_log_factor: u32,
    /// In minutes. With 0, counters never decay.
    pub lfu_decay_time: u32,
}

impl Default for Eviction {
    fn default() -> Self {
        Self {
            maxmemory: 0,
            policy: Policy(Scope::Nothing, Order::Lru),
            samples: 5,
            lfu_log_factor: 10,
            lfu_decay_time: 1,
        }
    }
}

/// How many bytes may still be written, by the shards' published gauges. Either number is negative if memory is
/// over its limit.
#[derive(Clone, Copy)]
pub struct Headroom {
    /// The bytes that may be written before anything must be evicted.
    pub free: i64,
    /// The bytes that may be written if everything evictable is evicted.
    pub most: i64,
    /// The part of `most` that lies beyond the limit, and is allowed because blessed keys hold the memory.
    pub excess: i64,
    /// The limit that is in force.
    pub limit: u64,
}

impl Headroom {
    pub const UNLIMITED: Self = Self {
        free: 1 << 62,
        most: 1 << 62,
        excess: 0,
        limit: 1 << 62,
    };

    pub fn used(self) -> u64 {
        self.limit.saturating_add_signed(-self.free)
    }

    /// The bytes that should be evicted now.
    pub fn debt(self) -> i64 {
        (-self.free).min(self.most - self.excess - self.free).max(0)
    }
}

impl Eviction {
    #[inline]
    pub fn order(&self) -> Order {
        self.policy.1
    }

    #[inline]
    pub fn evicts(&self) -> bool {
        self.maxmemory > 0 && self.policy.0 != Scope::Nothing
    }

    /// Limits the bytes of subscriptions or tracked prefixes. They count as used memory, and must not cause
    /// much of the data to be evicted.
    pub fn check_subscription_bytes(&self, bytes: usize) -> Result<(), Error> {
        match self.evicts() && bytes > self.maxmemory / 8 {
            true => Err(Error::new(
                "OOM subscriptions and tracked prefixes may each take an eighth of 'maxmemory'",
            )),
            false => Ok(()),
        }
    }

    /// The container's or the machine's limit, if it is lower than `maxmemory`. A limit that was computed
    /// before `maxmemory` changed is ignored.
    fn ceiling(&self, stats: &Stats) -> Option<u64> {
        let process = &stats.process;
        let maxmemory = self.maxmemory as u64;
        Some(process.memory_ceiling.get()).filter(|&ceiling| match maxmemory {
            0 => ceiling > 0,
            _ => (1..maxmemory).contains(&ceiling) && process.ceiling_maxmemory.get() == maxmemory,
        })
    }

    /// The reply to a command that there is no memory for. It names the limit that is in force.
    #[cold]
    pub fn refusal(&self, stats: &Stats) -> Error {
        if self.ceiling(stats).is_none() {
            return Error::new("OOM command not allowed when used memory > 'maxmemory'.");
        }
        stats.process.has_refused_at_ceiling.store(true, Relaxed);
        Error::new(match stats.process.is_ceiling_of_container.load(Relaxed) {
            true => "OOM command not allowed when the container's memory is nearly full.",
            false => "OOM command not allowed when the machine's memory is nearly full.",
        })
    }

    /// The memory that is left. Garbage that waits to be freed does not count as used.
    pub fn headroom(&self, stats: &Stats) -> Headroom {
        let live = stats.live_memory() as i64;
        let limit = match (self.ceiling(stats), self.maxmemory as u64) {
            (Some(ceiling), _) => ceiling,
            (None, 0) => u64::MAX,
            (None, maxmemory) => maxmemory,
        };
        let limit = limit.min(Headroom::UNLIMITED.limit);
        let free = limit as i64 - live;
        let evictable = self.evicts().then(|| {
            let groups = stats.groups.budgeted();
            let protected = groups.map_or(0, |it| Budgets::new(&it, self).protected_bytes());
            (stats.of_shards(|shard| self.policy.0.bytes_on(shard))).saturating_sub(protected)
        });
        let excess = self.blessed_excess(limit, stats) as i64;
        Headroom {
            free,
            most: free + evictable.unwrap_or(0) as i64 + excess,
            excess,
            limit,
        }
    }

    /// Blessed keys may keep memory over the limit by a quarter of it, as far as the machine has room.
    fn blessed_excess(&self, limit: u64, stats: &Stats) -> u64 {
        let room = match (self.evicts(), stats.process.memory_ceiling.get()) {
            (false, _) => return 0,
            (true, 0) => u64::MAX,
            (true, ceiling) => ceiling.saturating_sub(limit),
        };
        let blessed = stats.of_shards(|shard| shard.blessed_bytes.get());
        blessed.min(limit / 4).min(room)
    }
}

impl Scope {
    pub fn classes(self) -> &'static [KeyClass] {
        match self {
            Self::Nothing => &[],
            Self::AllKeys => &KeyClass::UNBLESSED,
            Self::AllButSpared => &[KeyClass::Lasting, KeyClass::Expiring],
            Self::Volatile => &[KeyClass::Expiring],
        }
    }

    pub fn bytes_on(self, shard: &ShardStats) -> u64 {
        match self {
            _ if shard.lacks_victims.load(Relaxed) => 0,
            Self::Nothing => 0,
            Self::AllKeys => (shard.entry_bytes.get()).saturating_sub(shard.blessed_bytes.get()),
            Self::AllButSpared => shard.unspared_bytes.get(),
            Self::Volatile => shard.volatile_bytes.get(),
        }
    }
}
