//! The sampled keys, in a pool of a fixed size. A key that no simulated cache holds is remembered until its slot is
//! needed, to explain a miss.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU32;

use hashbrown::HashTable;

use super::SCALES;
use crate::primitives::time::Millis;
use crate::stats::MissCause;
use crate::store::keyspace::DbIndex;

pub const MOST_RECORDS: usize = 1 << 14;

pub type Slot = u16;

/// The low 32 bits of a deadline, which is less than [`Self::FURTHEST`] from now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ShortDeadline(NonZeroU32);

impl ShortDeadline {
    const FURTHEST: Millis = 1 << 30;

    /// A deadline that is more than twelve days away counts as none.
    pub fn new(deadline: Millis, now: Millis) -> Option<Self> {
        let bits = NonZeroU32::new(deadline as u32).unwrap_or(NonZeroU32::MIN);
        (deadline.abs_diff(now) < Self::FURTHEST).then_some(Self(bits))
    }

    pub fn get(self, now: Millis) -> Millis {
        now.saturating_add_signed((self.0.get().wrapping_sub(now as u32) as i32).into())
    }
}

/// Each mask has a bit for each simulated cache.
#[derive(Clone, Default)]
pub struct Record {
    pub hash: u64,
    pub db: DbIndex,
    /// See [`crate::stats::Group::pool`].
    pub pool: u8,
    /// The caches that hold the key.
    pub held: u8,
    /// See [`super::KeyState::bytes`].
    pub bytes: u32,
    pub stamps: [u32; SCALES.len()],
    /// These differ, because a cache that has missed the key loads it again with a new TTL.
    pub deadlines: [Option<ShortDeadline>; SCALES.len()],
    /// The real key's deadline, and the length of the TTL that it was given.
    pub deadline: Option<ShortDeadline>,
    pub ttl: u32,
    /// When the record's entry in the queue of deadlines is due.
    due: Option<ShortDeadline>,
    /// Why the real cache lacks the key, if it does.
    pub absence: Option<MissCause>,
    /// The caches that had the key when the real one last missed it, and the low bits of that second.
    pub held_at_miss: u8,
    pub missed_at: u8,
    pub awaits_refill: bool,
}

const _: () = assert!(size_of::<Record>() == 80);

/// Sampled hashes are alike in some of their bits, so they are mixed again.
pub fn mixed(hash: u64) -> u64 {
    let product = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

#[derive(Default)]
pub struct Records {
    pub all: Vec<Record>,
    index: HashTable<Slot>,
    /// The next slot to be considered for reuse.
    hand: usize,
    /// How many records some cache holds.
    pub held: usize,
    deadlines: BinaryHeap<Reverse<u64>>,
}

impl Records {
    #[inline]
    pub fn find(&self, hash: u64, db: DbIndex) -> Option<Slot> {
        let is_same = |&slot: &Slot| self[slot].hash == hash && self[slot].db == db;
        self.index.find(mixed(hash), is_same).copied()
    }

    /// Starts loading the records that may have this hash.
    #[inline]
    pub fn prefetch(&self, hash: u64) {
        for &slot in self.index.iter_hash(mixed(hash)) {
            crate::primitives::prefetch::prefetch(&self[slot].hash);
            crate::primitives::prefetch::prefetch(&self[slot].stamps);
        }
    }

    /// Makes a record that no cache holds. The pool must not be full of held ones.
    pub fn insert(&mut self, hash: u64, db: DbIndex, pool: u8) -> Slot {
        let record = Record {
            hash,
            db,
            pool,
            absence: Some(MissCause::NeverSeen),
            ..Record::default()
        };
        let slot = if self.all.len() < MOST_RECORDS {
            self.all.push(record);
            (self.all.len() - 1) as Slot
        } else {
            let mut slots = (self.hand..MOST_RECORDS).chain(0..self.hand);
            let slot = slots.find(|&slot| self.all[slot].held == 0);
            let slot = slot.expect("some record is not held") as Slot;
            self.hand = usize::from(slot) + 1;
            self.forget(slot);
            self[slot] = record;
            slot
        };
        let rehash = |&slot: &Slot| mixed(self.all[usize::from(slot)].hash);
        self.index.insert_unique(mixed(hash), slot, rehash);
        slot
    }

    /// Keeps the record from being found again. No cache may hold it.
    pub fn forget(&mut self, slot: Slot) {
        if let Ok(entry) = (self.index).find_entry(mixed(self[slot].hash), |&it| it == slot) {
            entry.remove();
        }
    }

    pub fn slots(&self) -> std::ops::Range<Slot> {
        0..self.all.len() as Slot
    }

    /// Makes sure that [`Self::pop_due`] gives the record once a deadline of it has passed.
    pub fn schedule(&mut self, slot: Slot, now: Millis) {
        let record = &mut self[slot];
        let deadlines = record.deadlines.iter().flatten();
        let Some(&first) = deadlines.min_by_key(|it| it.get(now)) else {
            return;
        };
        if record.due.is_some_and(|due| due.get(now) <= first.get(now)) {
            return;
        }
        record.due = Some(first);
        let entry =
            |due: ShortDeadline, slot| Reverse(due.get(now) << Slot::BITS | u64::from(slot));
        self.deadlines.push(entry(first, slot));
        if self.deadlines.len() == 2 * MOST_RECORDS {
            let current = |slot| Some(entry(self[slot].due?, slot));
            self.deadlines = self.slots().filter_map(current).collect();
        }
    }

    /// A record that may have a deadline that has passed. It must be scheduled again.
    pub fn pop_due(&mut self, now: Millis) -> Option<Slot> {
        while let Some(&Reverse(entry)) =
            self.deadlines.peek().filter(|it| it.0 >> Slot::BITS < now)
        {
            self.deadlines.pop();
            let slot = entry as Slot;
            let is_current = |due: &mut ShortDeadline| due.0.get() == (entry >> Slot::BITS) as u32;
            if self[slot].due.take_if(is_current).is_some() {
                return Some(slot);
            }
        }
        None
    }
}

impl std::ops::Index<Slot> for Records {
    type Output = Record;

    #[inline]
    fn index(&self, slot: Slot) -> &Record {
        &self.all[usize::from(slot)]
    }
}

impl std::ops::IndexMut<Slot> for Records {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Record {
        &mut self.all[usize::from(slot)]
    }
}
