//! Looks up several entries together. A lookup is a chain of three cache misses, so a batch takes
//! each step for all its entries before the next, and their misses overlap.

use super::MemberTable;
use super::chunk::Chunk;
use crate::primitives::prefetch::prefetch;

/// With fewer entries a table is likely to be in the cache, and prefetching only adds work.
pub(super) const PREFETCH_FROM: usize = 16_384;

/// The slots of a batch of entries. They have meaning only together with the entries' hashes, and are valid
/// until the table next changes.
#[derive(Default)]
pub struct MemberBatch {
    slots: [u8; Self::CAPACITY],
}

impl MemberBatch {
    pub const CAPACITY: usize = 32;

    /// Does [`MemberTable::locate`] for each of up to [`Self::CAPACITY`] handles.
    #[inline]
    pub fn locate<Handle: Copy>(
        table: &MemberTable,
        handles: &[Handle],
        hash: impl Fn(Handle) -> u32,
        is_it: impl Fn(Handle, &[u8], &[u8]) -> bool,
    ) -> Self {
        let mut chunks: [&Chunk; Self::CAPACITY] = [&table.chunks[0]; _];
        let chunks = &mut chunks[..handles.len()];
        for (chunk, &handle) in chunks.iter_mut().zip(handles) {
            *chunk = &table.chunks[table.chunk_of(hash(handle))];
            prefetch(*chunk);
        }
        let is_large = table.len() >= PREFETCH_FROM;
        if is_large {
            chunks.iter().for_each(|chunk| chunk.prefetch_slots());
        }
        let mut tagged = [0; Self::CAPACITY];
        for ((slots, chunk), &handle) in tagged.iter_mut().zip(&*chunks).zip(handles) {
            *slots = chunk.slots_tagged(hash(handle) as u8);
            if is_large {
                chunk.prefetch_record(slots.trailing_zeros() as usize);
                // A second slot with the same tag is rare, and a third very rare.
                if !slots.is_power_of_two() {
                    chunk.prefetch_record(slots.ilog2() as usize);
                }
            }
        }
        let mut batch = Self::default();
        for (index, (chunk, &handle)) in chunks.iter().zip(handles).enumerate() {
            let slot = chunk.choose(tagged[index], |member, value| is_it(handle, member, value));
            batch.slots[index] = slot as u8;
        }
        batch
    }

    /// The member of the handle at `index`, which has this hash.
    #[inline(always)]
    pub fn member<'a>(&self, table: &'a MemberTable, index: usize, hash: u32) -> &'a [u8] {
        let chunk = &table.chunks[table.chunk_of(hash)];
        chunk.entry(self.slots[index].into()).0
    }
}
