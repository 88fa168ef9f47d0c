//! One cache line of the table: the tags and handles of up to twelve keys. When a thirteenth comes, the last
//! slot gives way to a link to an overflow bucket.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;

use wide::u8x16;

use crate::store::keyspace::slab::Handle;

pub(super) const SLOTS: usize = 12;
const LAST: usize = SLOTS - 1;
const EMPTY: u8 = 0;
/// As the last slot's tag, this says that the slot holds a link. No key has this tag.
const LINK: u8 = 1;

#[repr(C, align(64))]
pub(super) struct Bucket {
    tags: [u8; SLOTS],
    handles: [Handle; LAST],
    last: Last,
}

/// It is a link if and only if the last tag is [`LINK`].
#[repr(C)]
union Last {
    handle: Handle,
    link: ManuallyDrop<Box<Bucket>>,
}

const _: () = assert!(size_of::<Bucket>() == 64);

/// Bits of the hash that neither the bucket number nor the shard uses.
#[inline]
pub(super) fn tag(hash: u64) -> u8 {
    ((hash >> 32) as u8).max(LINK + 1)
}

impl Default for Bucket {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        self.take_overflow();
    }
}

impl Bucket {
    pub const fn new() -> Self {
        Self {
            tags: [EMPTY; SLOTS],
            handles: [Handle::unused(0); LAST],
            last: Last {
                handle: Handle::unused(0),
            },
        }
    }

    /// The slots whose tag is `tag`, found by comparing all of them at once.
    #[inline(always)]
    pub fn slots_tagged(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        let mut tags = [0; 16];
        tags[..SLOTS].copy_from_slice(&self.tags);
        let equal = u8x16::from_array(tags).simd_eq(u8x16::splat(tag));
        let mut found = equal.to_bitmask() & ((1 << SLOTS) - 1);
        std::iter::from_fn(move || {
            let slot = found.trailing_zeros() as usize;
            found &= found.wrapping_sub(1);
            (slot < SLOTS).then_some(slot)
        })
    }

    /// The handle in a slot that has a key.
    #[inline(always)]
    pub fn handle(&self, slot: usize) -> Handle {
        assert!(slot < SLOTS);
        let handles = std::ptr::from_ref(self).cast::<Handle>();
        // SAFETY: `last` follows `handles` directly, and its first four bytes are always initialised. Any bits
        // make a handle.
        unsafe {
            handles
                .byte_add(std::mem::offset_of!(Self, handles))
                .add(slot)
                .read()
        }
    }

    /// Fills a slot, which must not be the link.
    #[inline]
    pub fn set(&mut self, slot: usize, tag: u8, handle: Handle) {
        assert!(self.tags[slot] != LINK && tag != LINK);
        self.tags[slot] = tag;
        match self.handles.get_mut(slot) {
            Some(place) => *place = handle,
            None => self.last = Last { handle },
        }
    }

    #[inline]
    pub fn clear(&mut self, slot: usize) {
        self.set(slot, EMPTY, Handle::unused(0));
    }

    #[inline(always)]
    pub fn overflow(&self) -> Option<&Self> {
        // SAFETY: the tag says that there is a link.
        (self.tags[LAST] == LINK).then(|| unsafe { &**self.last.link })
    }

    #[inline]
    fn overflow_mut(&mut self) -> Option<&mut Self> {
        // SAFETY: as in `overflow`.
        (self.tags[LAST] == LINK).then(|| unsafe { &mut **self.last.link })
    }

    /// Takes the link out, which leaves the last slot empty.
    fn take_overflow(&mut self) -> Option<Box<Self>> {
        (self.tags[LAST] == LINK).then(|| {
            self.tags[LAST] = EMPTY;
            // SAFETY: there was a link, and the new tag keeps it from being read again.
            unsafe { ManuallyDrop::take(&mut self.last.link) }
        })
    }

    /// Moves the last key to a new overflow bucket.
    #[cold]
    fn add_overflow(&mut self) {
        let mut overflow = Box::new(Self::new());
        overflow.set(0, self.tags[LAST], self.handle(LAST));
        self.last = Last {
            link: ManuallyDrop::new(overflow),
        };
        self.tags[LAST] = LINK;
    }

    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |bucket| bucket.overflow())
    }

    /// The tag and handle of each key in this bucket and its overflow.
    pub fn items(&self) -> impl Iterator<Item = (u8, Handle)> {
        self.chain().flat_map(|bucket| {
            let slots = (0..SLOTS).filter(|&slot| bucket.tags[slot] > LINK);
            slots.map(|slot| (bucket.tags[slot], bucket.handle(slot)))
        })
    }

    #[inline]
    pub fn insert(&mut self, tag: u8, handle: Handle) {
        let mut bucket = self;
        loop {
            if let Some(slot) = bucket.slots_tagged(EMPTY).next() {
                return bucket.set(slot, tag, handle);
            }
            if bucket.overflow().is_none() {
                bucket.add_overflow();
            }
            bucket = bucket.overflow_mut().expect("it has one now");
        }
    }

    /// The bucket of this chain that holds `handle`, and the slot.
    #[inline]
    pub fn holder(&mut self, tag: u8, handle: Handle) -> (&mut Self, usize) {
        let mut bucket = self;
        loop {
            let found = (bucket.slots_tagged(tag)).find(|&slot| bucket.handle(slot) == handle);
            if let Some(slot) = found {
                return (bucket, slot);
            }
            bucket = bucket.overflow_mut().expect("the entry is in the table");
        }
    }

    /// Does without the last overflow bucket if its keys fit in the one before it.
    pub fn shorten_chain(&mut self) {
        let free = self.slots_tagged(EMPTY).count() + 1;
        let Some(next) = self.overflow_mut() else {
            return;
        };
        next.shorten_chain();
        if next.overflow().is_none() && SLOTS - next.slots_tagged(EMPTY).count() <= free {
            let gone = self.take_overflow().expect("there is a next bucket");
            gone.items()
                .for_each(|(tag, handle)| self.insert(tag, handle));
        }
    }
}
