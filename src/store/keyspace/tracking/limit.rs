//! The bound on all shards' tables together. A shard that is over its even share gives up keys while
//! the total is over the bound, so that keys which crowd one shard can still use all of it.

use std::sync::atomic::Ordering::Relaxed;

use crate::stats::Stats;
use crate::store::keyspace::{Settings, ShardId};

/// Keys and their lists of readers may take this much on average, and a megabyte in any case.
const BYTES_PER_KEY: u64 = 512;
const LEAST_BYTES: u64 = 1 << 20;
const SHARE_OF_MAXMEMORY: u64 = 4;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct TableSize {
    pub keys: u64,
    pub bytes: u64,
}

pub struct TrackingLimit<'a> {
    most: TableSize,
    stats: &'a Stats,
}

impl<'a> TrackingLimit<'a> {
    #[inline]
    pub fn new(settings: &Settings, stats: &'a Stats) -> Self {
        let or_unlimited = |limit: usize| if limit == 0 { u64::MAX } else { limit as u64 };
        let keys = or_unlimited(settings.max_tracked_keys);
        let bytes = keys.saturating_mul(BYTES_PER_KEY).max(LEAST_BYTES);
        let bytes = bytes.min(or_unlimited(settings.eviction.maxmemory) / SHARE_OF_MAXMEMORY);
        Self {
            most: TableSize { keys, bytes },
            stats,
        }
    }

    /// A shard that must drop tracked keys, which it does in its next maintenance step.
    #[inline]
    pub fn crowded_shard(&self) -> Option<ShardId> {
        let keys = self.stats.tracked.keys.load(Relaxed);
        if keys == 0 || !self.is_passed(keys) {
            return None;
        }
        let crowded = self.stats.shards.iter().position(|shard| {
            self.is_over_share(TableSize {
                keys: shard.tracking.keys.get(),
                bytes: shard.tracking.content_bytes.get(),
            })
        });
        crowded.map(|index| ShardId(index as u16))
    }

    pub(super) fn is_over_share(&self, load: TableSize) -> bool {
        let shards = self.stats.shards.len() as u64;
        load.keys * shards > self.most.keys || load.bytes * shards > self.most.bytes
    }

    /// Takes one key off the total if that is over the bound, so that no two shards give up a key
    /// for the same excess.
    pub(super) fn claim_excess_key(&self) -> bool {
        let claim = |keys| self.is_passed(keys).then(|| keys - 1);
        let total = &self.stats.tracked.keys;
        total.fetch_update(Relaxed, Relaxed, claim).is_ok()
    }

    /// Moves the total by the change in one shard's load.
    pub(super) fn report(&self, old: TableSize, new: TableSize) {
        let total = &self.stats.tracked;
        for (total, old, new) in [
            (&total.keys, old.keys, new.keys),
            (&total.bytes, old.bytes, new.bytes),
        ] {
            if new != old {
                total.fetch_add(new.wrapping_sub(old), Relaxed);
            }
        }
    }

    fn is_passed(&self, keys: u64) -> bool {
        keys > self.most.keys || self.stats.tracked.bytes.load(Relaxed) > self.most.bytes
    }
}
