//! Decides how much to compress, from how much memory is left.

use super::Need;
use crate::store::compression::Mode;
use crate::store::keyspace::{Db, Keyspace, ShardId};

/// An eviction step compresses for at most this many slices that free nothing.
const FRUITLESS_SLICES: usize = 2;
/// A saturated server gives compression one part in this many of each worker's time.
const SATURATED_SHARE: u64 = 8;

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
        let has_work = |keyspace: &Keyspace| keyspace.cooler.due <= exec.now;
        if settings.mode == Mode::No || is_saturated || !has_work(keyspace) {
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
        for place in 0..self.shards().len() {
            let shard = self.shards()[place].id();
            while (self.headroom()).is_some_and(|room| room.most <= bytes as i64)
                && self.compress_for_write(shard)
            {}
        }
    }

    /// Keeps data that is being loaded within a memory limit that all `shards` shards share, as far as
    /// compression can.
    pub fn compress_loaded(&mut self, limit: u64, shards: usize) {
        let threshold = self.settings().compression.threshold(limit) / shards as u64;
        for place in 0..self.shards().len() {
            let shard = self.shards()[place].id();
            while self.shard(shard).data_bytes() as u64 > threshold
                && self.compress_for_write(shard)
            {}
        }
    }
}
