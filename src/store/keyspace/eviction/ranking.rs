//! How a policy stamps keys and ranks them for eviction. The keyspace and the simulated caches of the curve both
//! use this, so that they evict alike.

use fastrand::Rng;

use super::adaptive::{self, Lifetimes, RANKS};
use super::{Meter, Order, Stamp};
use crate::primitives::time::Deadline;

/// The most victims that one batch of samples yields, and the share of the keys that they may be.
const BATCH_VICTIMS: usize = 32;
const KEYS_PER_VICTIM: usize = 64;
/// What each step of LFU's counter does to a key's coldness.
const COUNT_WARMTH: f32 = 0.72;

#[derive(Clone, Copy)]
pub struct Victim<Place> {
    /// The colder a key, the sooner it is evicted. Coldness is its age, weighted as the policy says.
    pub coldness: f32,
    pub stamp: Stamp,
    pub place: Place,
}

/// Ranks one batch of samples.
pub struct Ranking {
    meter: Meter,
    weights: Option<[f32; RANKS]>,
    samples_each: usize,
}

impl Ranking {
    /// `keys` is the size of the whole cache that `lifetimes` belongs to.
    pub fn new(meter: Meter, lifetimes: &mut Lifetimes, keys: usize) -> Self {
        let order = meter.eviction.order();
        Self {
            meter,
            weights: (order == Order::Adaptive).then(|| lifetimes.weights(keys)),
            samples_each: match order {
                Order::Random => 1,
                // This policy's victims are a smaller part of the keys, and so harder to find.
                Order::Adaptive => 2 * meter.eviction.samples,
                _ => meter.eviction.samples,
            },
        }
    }

    /// How many samples to take from a part that has `own` of the `keys` that may be evicted. It is rounded at
    /// random, so that a small part gets its share over time.
    pub fn share_of_samples(&self, own: usize, keys: usize, rng: &mut Rng) -> usize {
        let wanted = (keys / KEYS_PER_VICTIM).clamp(4, BATCH_VICTIMS) * self.samples_each;
        ((wanted * own + rng.usize(..keys)) / keys).min(own)
    }

    #[inline(always)]
    pub fn judge<Place>(
        &self,
        place: Place,
        stamp: Stamp,
        deadline: impl FnOnce() -> Option<Deadline>,
    ) -> Victim<Place> {
        let meter = &self.meter;
        let age = meter.age(stamp) as f32 + 1.0;
        let coldness = match (meter.eviction.order(), &self.weights) {
            (_, Some(weights)) => age * weights[meter.rank(stamp)],
            (Order::Random, _) => 1.0,
            // Among equal counters the older goes first.
            (Order::Lfu, _) => {
                COUNT_WARMTH.powi(meter.frequency(stamp).into()) * (1.0 + age.log2() / 256.0)
            }
            (Order::Ttl, _) => {
                let left = deadline().map_or(0, |due| due.0.saturating_sub(meter.now));
                (left as f32 + 1.0).recip()
            }
            _ => age,
        };
        Victim {
            coldness,
            stamp,
            place,
        }
    }

    /// Leaves only the samples that are to be evicted, with the coldest last.
    pub fn keep_coldest<Place>(&self, victims: &mut Vec<Victim<Place>>) {
        // The bits of positive floats are in the floats' order.
        let order = |victim: &Victim<Place>| victim.coldness.to_bits();
        let spared = (victims.len()).saturating_sub((victims.len() / self.samples_each).max(1));
        if spared > 0 {
            victims.select_nth_unstable_by_key(spared, order);
            victims.drain(..spared);
        }
        victims.sort_unstable_by_key(order);
    }
}

impl Meter {
    /// The stamp of a key that is being used.
    #[inline]
    pub(in crate::store::keyspace) fn after_use(&self, stamp: Stamp, rng: &mut Rng) -> Stamp {
        match self.eviction.order() {
            Order::Lrm => stamp,
            Order::Lfu => self.count_use(stamp, rng),
            Order::Adaptive => self.ranked(adaptive::promote(self.rank(stamp), rng)),
            _ => Stamp::at(self.clock),
        }
    }
}

impl Lifetimes {
    /// The stamp of a key that is being created, or that is being changed under LRM.
    #[inline]
    pub fn first_stamp(&mut self, hash: u64, meter: &Meter) -> Stamp {
        match meter.eviction.order() {
            Order::Adaptive => meter.ranked(self.admit(hash)),
            _ => meter.first(),
        }
    }

    #[inline]
    pub fn note_victim(&mut self, hash: u64, stamp: Stamp, meter: &Meter) {
        if meter.eviction.order() == Order::Adaptive {
            self.note_eviction(hash, meter.rank(stamp));
        }
    }
}
