//! One cache line of the table: the tags and handles of up to eleven keys, and a link to an overflow bucket.

use wide::u8x16;

use crate::store::keyspace::slab::Handle;

pub(super) const SLOTS: usize = 11;
pub(super) const EMPTY: u8 = 0;

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Bucket {
    pub tags: [u8; SLOTS + 1],
    pub handles: [Handle; SLOTS],
    pub overflow: Option<Box<Bucket>>,
}

const _: () = assert!(size_of::<Bucket>() == 64);

/// Bits of the hash that neither the bucket number nor the shard uses.
#[inline]
pub(super) fn tag(hash: u64) -> u8 {
    ((hash >> 32) as u8).max(1)
}

impl Bucket {
    /// The slots whose tag is `tag`, found by comparing all of them at once.
    #[inline(always)]
    pub fn slots_tagged(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        let mut tags = [0; 16];
        tags[..self.tags.len()].copy_from_slice(&self.tags);
        let equal = u8x16::from_array(tags).simd_eq(u8x16::splat(tag));
        let mut found = equal.to_bitmask() & ((1 << SLOTS) - 1);
        std::iter::from_fn(move || {
            let slot = found.trailing_zeros() as usize;
            found &= found.wrapping_sub(1);
            (slot < SLOTS).then_some(slot)
        })
    }

    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |bucket| bucket.overflow.as_deref())
    }

    /// The tag and handle of each key in this bucket and its overflow.
    pub fn items(&self) -> impl Iterator<Item = (u8, Handle)> {
        let slots = self
            .chain()
            .flat_map(|bucket| bucket.tags.into_iter().zip(bucket.handles));
        slots.filter(|&(tag, _)| tag != EMPTY)
    }

    #[inline]
    pub fn insert(&mut self, tag: u8, handle: Handle) {
        let mut bucket = self;
        loop {
            if let Some(slot) = bucket.slots_tagged(EMPTY).next() {
                bucket.tags[slot] = tag;
                bucket.handles[slot] = handle;
                return;
            }
            bucket = bucket.overflow.get_or_insert_default();
        }
    }

    /// The bucket of this chain that holds `handle`, and the slot.
    #[inline]
    pub fn holder(&mut self, tag: u8, handle: Handle) -> (&mut Self, usize) {
        let mut bucket = self;
        loop {
            let found = bucket
                .slots_tagged(tag)
                .find(|&slot| bucket.handles[slot] == handle);
            if let Some(slot) = found {
                return (bucket, slot);
            }
            bucket = bucket.overflow.as_mut().expect("the entry is in the table");
        }
    }

    pub fn drop_empty_overflow(&mut self) {
        if let Some(next) = &mut self.overflow {
            next.drop_empty_overflow();
            if next.tags == [EMPTY; SLOTS + 1] {
                self.overflow = next.overflow.take();
            }
        }
    }
}
