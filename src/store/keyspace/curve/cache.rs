//! One simulated cache. It stamps, ranks and evicts keys as a shard does, and obeys the groups' budgets.

use fastrand::Rng;

use super::records::{MOST_RECORDS, Record, Records, ShortDeadline, Slot, mixed};
use crate::primitives::prefetch::prefetch;
use crate::primitives::time::{Deadline, Millis};
use crate::stats::AccessClock;
use crate::store::keyspace::eviction::{Lifetimes, Ranking, Stamp, Victim};
use crate::store::keyspace::{Eviction, Meter, Order};

/// Slots are multiplied by this to give their bits, and bits by its inverse to give their slots. So neighbouring
/// bits belong to keys of very different ages, as neighbouring buckets of a shard's table do.
const SCATTER: usize = 13_125;
const GATHER: usize = 10_125;
const _: () = assert!(SCATTER * GATHER % MOST_RECORDS == 1);
/// A cache that has fewer keys than this is too small to tell anything.
pub const FEWEST_KEYS: usize = 16;
const WORDS: usize = MOST_RECORDS / 64;

/// The evictable keys of one group that has a budget, or of all the others.
#[derive(Default)]
pub struct Pool {
    pub floor: f64,
    pub ceiling: Option<f64>,
    bytes: u64,
    keys: usize,
    /// A bit for each slot. It is empty until the pool has had a key.
    members: Vec<u64>,
    /// The next bit that is sampled.
    hand: usize,
    /// The next keys to go for the ceiling's sake.
    victims: Vec<Victim<Slot>>,
}

impl Pool {
    fn flip(&mut self, slot: Slot) {
        let bit = usize::from(slot) * SCATTER % MOST_RECORDS;
        self.members.resize(WORDS, 0);
        self.members[bit / 64] ^= 1 << (bit % 64);
    }

    /// The pool must have a key.
    fn next_member(&mut self) -> Slot {
        loop {
            self.hand %= MOST_RECORDS;
            match self.members[self.hand / 64] >> (self.hand % 64) {
                0 => self.hand = (self.hand + 1).next_multiple_of(64),
                rest => {
                    self.hand += rest.trailing_zeros() as usize + 1;
                    return ((self.hand - 1) * GATHER % MOST_RECORDS) as Slot;
                }
            }
        }
    }

    fn is_over_floor(&self) -> bool {
        self.bytes as f64 > self.floor
    }
}

pub struct Cache {
    /// The cache's place among the scales, and so in each record.
    index: usize,
    /// The bytes that the sampled evictable keys may take.
    pub capacity: f64,
    pub pools: Vec<Pool>,
    bytes: u64,
    pub keys: usize,
    pub has_evicted: bool,
    /// The next keys to go for the capacity's sake.
    victims: Vec<Victim<Slot>>,
    clock: AccessClock,
    meter: Meter,
    lifetimes: Lifetimes,
    rng: Rng,
}

impl Cache {
    pub fn new(index: usize, pools: usize) -> Self {
        Self {
            index,
            capacity: f64::INFINITY,
            pools: (0..pools).map(|_| Pool::default()).collect(),
            bytes: 0,
            keys: 0,
            has_evicted: false,
            victims: Vec::new(),
            clock: AccessClock::default(),
            meter: Meter {
                clock: 0,
                now: 0,
                eviction: Eviction::default(),
            },
            lifetimes: Lifetimes::default(),
            rng: Rng::with_seed(index as u64),
        }
    }

    pub fn set_time(&mut self, now: Millis, eviction: Eviction) {
        let clock = self.clock.read(now);
        self.meter = Meter {
            clock,
            now,
            eviction,
        };
    }

    pub fn mean_bytes(&self) -> Option<f64> {
        (self.keys >= FEWEST_KEYS).then(|| self.bytes as f64 / self.keys as f64)
    }

    #[inline]
    pub fn holds(&self, record: &Record) -> bool {
        record.held >> self.index & 1 != 0
    }

    #[inline]
    fn stamp(&self, record: &Record) -> Stamp {
        Stamp {
            bits: record.stamps[self.index],
            has_counter: self.meter.eviction.order() == Order::Lfu,
        }
    }

    #[inline]
    pub fn note_use(&mut self, record: &mut Record) {
        record.stamps[self.index] = self.meter.after_use(self.stamp(record), &mut self.rng).bits;
    }

    pub fn note_change(&mut self, record: &mut Record) {
        match self.meter.eviction.order() {
            Order::Lrm => record.stamps[self.index] = self.meter.clock,
            _ => self.note_use(record),
        }
    }

    /// Takes in a key that it lacks. [`Self::make_room`] must follow.
    pub fn admit(&mut self, records: &mut Records, slot: Slot, deadline: Option<ShortDeadline>) {
        records.held += usize::from(records[slot].held == 0);
        let record = &mut records[slot];
        record.held |= 1 << self.index;
        record.stamps[self.index] = self
            .lifetimes
            .first_stamp(mixed(record.hash), &self.meter)
            .bits;
        record.deadlines[self.index] = deadline;
        self.resize(slot, record.pool, 0, record.bytes);
    }

    /// Does nothing if it lacks the key.
    pub fn remove(&mut self, records: &mut Records, slot: Slot) {
        let record = &mut records[slot];
        if self.holds(record) {
            record.held &= !(1 << self.index);
            record.deadlines[self.index] = None;
            self.resize(slot, record.pool, record.bytes, 0);
            records.held -= usize::from(records[slot].held == 0);
        }
    }

    /// Follows a change in the size of a key that it holds. A key of no bytes cannot be evicted.
    pub fn resize(&mut self, slot: Slot, pool: u8, old: u32, new: u32) {
        let pool = &mut self.pools[usize::from(pool)];
        for bytes in [&mut self.bytes, &mut pool.bytes] {
            *bytes = *bytes + u64::from(new) - u64::from(old);
        }
        if (old == 0) != (new == 0) {
            pool.flip(slot);
            for keys in [&mut self.keys, &mut pool.keys] {
                *keys = *keys + usize::from(old == 0) - usize::from(new == 0);
            }
        }
    }

    /// Evicts until this pool is under its ceiling, and the cache under its capacity. Returns how many keys it has
    /// looked at.
    #[inline]
    pub fn make_room(&mut self, records: &mut Records, pool: u8) -> usize {
        let (pool, mut looks) = (usize::from(pool), 0);
        while (self.pools[pool].ceiling).is_some_and(|it| self.pools[pool].bytes as f64 > it) {
            looks += self.evict(records, Some(pool));
        }
        while self.bytes as f64 > self.capacity && self.pools.iter().any(Pool::is_over_floor) {
            looks += self.evict(records, None);
        }
        looks
    }

    /// Evicts the next victim if it is still as it was chosen, or else chooses more.
    fn evict(&mut self, records: &mut Records, ceiling_of: Option<usize>) -> usize {
        let Some(victim) = self.victims(ceiling_of).pop() else {
            return self.choose_victims(records, ceiling_of);
        };
        let record = &records[victim.place];
        let may_go = match ceiling_of {
            Some(pool) => pool == usize::from(record.pool),
            None => self.pools[usize::from(record.pool)].is_over_floor(),
        };
        if may_go && self.holds(record) && record.bytes > 0 && self.stamp(record) == victim.stamp {
            (self.lifetimes).note_victim(mixed(record.hash), victim.stamp, &self.meter);
            if ceiling_of.is_none() {
                (self.clock).pace(
                    record.bytes as usize,
                    self.capacity as usize,
                    self.meter.now,
                );
                self.meter.clock = self.clock.read(self.meter.now);
            }
            self.has_evicted = true;
            self.remove(records, victim.place);
        }
        1
    }

    fn victims(&mut self, ceiling_of: Option<usize>) -> &mut Vec<Victim<Slot>> {
        match ceiling_of {
            Some(pool) => &mut self.pools[pool].victims,
            None => &mut self.victims,
        }
    }

    fn choose_victims(&mut self, records: &Records, ceiling_of: Option<usize>) -> usize {
        let keys_in = |at: usize, pool: &Pool| match ceiling_of {
            Some(own) => pool.keys * usize::from(at == own),
            None => pool.keys * usize::from(pool.is_over_floor()),
        };
        let pools = self.pools.iter().enumerate();
        let keys = pools.map(|(at, pool)| keys_in(at, pool)).sum();
        let ranking = Ranking::new(self.meter, &mut self.lifetimes, self.keys);
        let mut slots = smallvec::SmallVec::<[Slot; 384]>::new();
        for (at, pool) in self.pools.iter_mut().enumerate() {
            let own = keys_in(at, pool);
            let count = ranking.share_of_samples(own, keys, &mut self.rng);
            if self.meter.eviction.order() == Order::Random {
                pool.hand = self.rng.usize(..MOST_RECORDS);
            }
            slots.extend((0..count).map(|_| pool.next_member()));
        }
        (slots.iter()).for_each(|&slot| prefetch(&records[slot].stamps[self.index]));
        let mut victims = std::mem::take(self.victims(ceiling_of));
        victims.extend(slots.iter().map(|&slot| {
            let deadline = || {
                Some(Deadline(
                    records[slot].deadlines[self.index]?.get(self.meter.now),
                ))
            };
            ranking.judge(slot, self.stamp(&records[slot]), deadline)
        }));
        ranking.keep_coldest(&mut victims);
        *self.victims(ceiling_of) = victims;
        slots.len()
    }
}
