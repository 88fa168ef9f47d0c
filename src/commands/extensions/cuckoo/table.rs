//! One cuckoo table of a fixed size. A slot holds an item's one-byte fingerprint, or 0 if it is free. An item may
//! lie in either of two buckets, and each of them can be found from the other and the fingerprint.

use crate::commands::extensions::sketch::{ChunkedBytes, murmur64};

pub const FREE: u8 = 0;

#[derive(Clone, Copy)]
pub struct Item {
    pub fingerprint: u8,
    /// Its low bits are the number of one of the item's buckets.
    pub hash: u64,
}

impl Item {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        let hash = murmur64(bytes, 0);
        Self {
            fingerprint: (hash % 255) as u8 + 1,
            hash,
        }
    }

    /// The same item, with the hash of its other bucket.
    #[inline(always)]
    fn flipped(self) -> Self {
        Self {
            hash: self.hash ^ (u64::from(self.fingerprint) * 0x5bd1_e995),
            ..self
        }
    }
}

#[derive(Clone)]
pub struct Table {
    pub slots: ChunkedBytes,
    bucket_size: usize,
    /// One less than the number of buckets, which is a power of two.
    mask: u64,
}

impl Table {
    pub fn new(slots: ChunkedBytes, bucket_size: u8) -> Self {
        let bucket_size = usize::from(bucket_size);
        Self {
            mask: (slots.len() / bucket_size - 1) as u64,
            slots,
            bucket_size,
        }
    }

    pub fn heap_bytes_for(slots: usize) -> usize {
        ChunkedBytes::heap_bytes_for(slots).saturating_add(size_of::<Self>())
    }

    pub fn buckets(&self) -> u64 {
        self.mask + 1
    }

    /// The first slot of the bucket that the item's hash names.
    #[inline(always)]
    fn bucket(&self, item: Item) -> usize {
        (item.hash & self.mask) as usize * self.bucket_size
    }

    #[inline(always)]
    fn find_in_bucket(&self, item: Item, wanted: u8) -> Option<usize> {
        let start = self.bucket(item);
        match self.slots.tail(start).get(..self.bucket_size) {
            Some(bucket) => Some(start + bucket.iter().position(|&it| it == wanted)?),
            // The bucket lies in two chunks.
            None => (start..start + self.bucket_size).find(|&at| self.slots.word(at) == [wanted]),
        }
    }

    /// The first slot of the item's buckets that holds `wanted`.
    #[inline(always)]
    pub fn find(&self, item: Item, wanted: u8) -> Option<usize> {
        (self.find_in_bucket(item, wanted)).or_else(|| self.find_in_bucket(item.flipped(), wanted))
    }

    /// If both of the item's buckets are the same one, it is counted twice, as in RedisBloom.
    #[inline]
    pub fn count(&self, item: Item) -> usize {
        let count_from = |start| {
            let slots = self.slots.pieces(start..start + self.bucket_size).flatten();
            slots.filter(|&&it| it == item.fingerprint).count()
        };
        count_from(self.bucket(item)) + count_from(self.bucket(item.flipped()))
    }

    /// The item that lies in a slot, if any. Its hash serves for this table and for smaller ones.
    pub fn item_in(&self, slot: usize) -> Option<Item> {
        let [fingerprint] = self.slots.word(slot);
        (fingerprint != FREE).then(|| Item {
            fingerprint,
            hash: (slot / self.bucket_size) as u64,
        })
    }

    /// Returns what the slot held.
    #[inline(always)]
    pub fn set(&mut self, slot: usize, fingerprint: u8) -> u8 {
        std::mem::replace(&mut self.slots.tail_mut(slot)[0], fingerprint)
    }

    /// Stores the item if one of its buckets has a free slot.
    #[inline(always)]
    pub fn place(&mut self, item: Item) -> bool {
        let slot = self.find(item, FREE);
        slot.map(|slot| self.set(slot, item.fingerprint)).is_some()
    }

    /// Stores an item whose buckets are full, by moving up to `max_moves` others to their other buckets. If that frees
    /// no slot, the moves are undone.
    pub fn displace(&mut self, mut homeless: Item, max_moves: u16) -> bool {
        let victims = (0..usize::from(max_moves)).map({
            let bucket_size = self.bucket_size;
            move |step| step % bucket_size
        });
        for victim in victims.clone() {
            homeless.fingerprint = self.set(self.bucket(homeless) + victim, homeless.fingerprint);
            homeless = homeless.flipped();
            if let Some(slot) = self.find_in_bucket(homeless, FREE) {
                self.set(slot, homeless.fingerprint);
                return true;
            }
        }
        for victim in victims.rev() {
            homeless = homeless.flipped();
            homeless.fingerprint = self.set(self.bucket(homeless) + victim, homeless.fingerprint);
        }
        false
    }
}
