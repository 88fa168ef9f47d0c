//! Decides how much to compress, from how much memory is left.

use super::Need;
use crate::store::compression::Mode;
use crate::store::keyspace::{Db, Keyspace, ShardId};

/// An eviction step compresses for at most this many slices that free nothing.
const FRUITLESS_SLICES: usize = 2;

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
        let (keyspace, exec) = self.held(shard);
        let library = &keyspace.cooler.library;
        let (used, limit) = room.map_or((1, u64::MAX), |room| (room.used(), room.limit));
        let need = match library.observe(settings, used, limit) {
            true => Need::Soon,
            false => Need::None,
        };
        keyspace.compress_slice(need, settings, exec);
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
        let (keyspace, exec) = self.held(shard);
        let (mut freed, mut fruitless) = (0, 0);
        let has_work = |keyspace: &Keyspace| keyspace.cooler.due <= exec.now;
        if settings.mode == Mode::No || !has_work(keyspace) {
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
