//! Decides how much to compress, from how much memory is left.

use std::sync::Arc;

use super::Need;
use crate::stats::ShardStats;
use crate::store::compression::Mode;
use crate::store::keyspace::{Db, ShardId};

/// An eviction step compresses for at most this many slices that free nothing.
const FRUITLESS_SLICES: usize = 2;
/// A saturated server gives compression one part in this many of each worker's time.
const SATURATED_SHARE: u64 = 12;

impl Db<'_> {
    /// Does a shard's slice of compression in the background, if any is due.
    pub(in crate::store::keyspace) fn compress_in_background(&mut self, shard: ShardId) {
        let settings = &self.settings().compression;
        let (keyspace, exec) = self.held(shard);
        keyspace.publish();
        if keyspace.compression_due() > exec.now {
            return;
        }
        let room = self.headroom();
        let is_saturated = self.is_too_busy_to_compress(shard);
        let shards_per_worker =
            (self.stats).map_or(1, |it| it.shards.len().div_ceil(it.workers.len()));
        let (keyspace, exec) = self.held(shard);
        // A hot value may take the place of keys that can be evicted, but never the room of a write.
        let spare = room.map_or(i64::MAX, |room| match settings.mode {
            Mode::Adaptive => room.most - room.limit as i64 / 32,
            Mode::No => room.free - room.limit as i64 / 32,
            Mode::Always => 0,
        });
        keyspace.promote_warm(spare, exec);
        if keyspace.compression_due() > exec.now {
            return;
        }
        let library = &keyspace.cooler.library;
        let (used, limit) = room.map_or((1, u64::MAX), |room| (room.used(), room.limit));
        let need = match library.observe(settings, used, limit) {
            true if is_saturated => Need::Some,
            true => Need::Soon,
            false => Need::None,
        };
        let before = keyspace.stats.compression.compression_nanos.total();
        keyspace.compress_slice(need, settings, exec);
        if need == Need::Some {
            let spent = keyspace.stats.compression.compression_nanos.total() - before;
            let start = keyspace.cooler.rests_until.max(exec.now * 1_000_000);
            keyspace.cooler.rests_until =
                start + spent * SATURATED_SHARE * shards_per_worker as u64;
        }
    }

    fn is_too_busy_to_compress(&mut self, shard: ShardId) -> bool {
        let may_skip = self.settings().may_skip_compression();
        let (keyspace, exec) = self.held(shard);
        may_skip && keyspace.cooler.library.is_saturated(exec.steady_now())
    }

    /// Compresses a shard's cold values so that no key need be evicted for `bytes`. Returns the bytes freed, and
    /// whether more values are waiting. With `is_slice` it stops after one slice.
    pub(in crate::store::keyspace) fn compress_before_evicting(
        &mut self,
        shard: ShardId,
        bytes: usize,
        is_slice: bool,
    ) -> (usize, bool) {
        let settings = &self.settings().compression;
        let is_saturated = self.is_too_busy_to_compress(shard);
        let (keyspace, exec) = self.held(shard);
        let (mut freed, mut fruitless) = (0, 0);
        if settings.mode == Mode::No || is_saturated || keyspace.cooler.due > exec.now {
            return (0, false);
        }
        while let Some(more) = keyspace.compress_slice(Need::Now, settings, exec) {
            freed += more;
            fruitless += usize::from(more == 0);
            if is_slice || freed >= bytes || fruitless == FRUITLESS_SLICES {
                return (freed, true);
            }
        }
        (freed, false)
    }

    /// Does one slice of compression for a write that would be refused otherwise. Hot values go last. Says
    /// whether there was anything to do.
    pub fn compress_for_write(&mut self, shard: ShardId) -> bool {
        let settings = &self.settings().compression;
        let (keyspace, exec) = self.held(shard);
        let mut slice = |need| keyspace.compress_slice(need, settings, exec).is_some();
        settings.mode != Mode::No && (slice(Need::Now) || slice(Need::Desperate))
    }

    /// Compresses the held shards' values until `bytes` more would fit, or none is left to compress.
    #[cold]
    pub(in crate::store::keyspace) fn compress_until_room_for(&mut self, bytes: usize) {
        self.compress_while(|db| db.headroom().is_some_and(|room| room.most <= bytes as i64));
    }

    /// Compresses again after a command has made values plain, if that has taken memory well past its limit. Such a
    /// command need not be one that is admitted by its size, and a run of them could outpace the background.
    pub(in crate::store::keyspace) fn compress_after_overshoot(&mut self) {
        self.compress_while(|db| {
            (db.headroom()).is_some_and(|room| room.free < room.limit as i64 / -64)
        });
    }

    /// Keeps data that is being loaded within a memory limit, as far as compression can. `all` has the statistics
    /// of every shard that it is being loaded into.
    pub fn compress_loaded(&mut self, limit: u64, all: &[Arc<ShardStats>]) {
        let threshold = self.settings().compression.threshold(limit);
        self.compress_while(|db| {
            db.publish();
            all.iter().map(|shard| shard.live_bytes.get()).sum::<u64>() > threshold
        });
    }

    /// Gives the held shards a slice each in turn, until memory is no longer short or nothing is left to compress.
    fn compress_while(&mut self, is_short: impl Fn(&mut Self) -> bool) {
        let shards = self.shards().len();
        let mut idle = 0;
        for place in (0..shards).cycle() {
            if idle == shards || !is_short(self) {
                return;
            }
            let shard = self.shards()[place].id();
            idle = if self.compress_for_write(shard) {
                0
            } else {
                idle + 1
            };
        }
    }
}
