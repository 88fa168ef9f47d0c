//! `allkeys-adaptive`. A key's rank rises with its hits, and each rank has a lifetime that a key's
//! age is measured against. So keys that are used once, as by a scan, go soonest.
//!
//! The lifetimes are learnt. Memory is best spent when keys of every rank are equally likely to be
//! missed just after they go, so a rank whose keys come back more often than the average gets a
//! longer life. If hits stop telling anything, the lifetimes meet, and it is LRU.

use fastrand::Rng;

pub const RANKS: usize = 8;
/// The chance, in 256, that a hit raises each rank.
const PROMOTION: [u16; RANKS] = [256, 183, 131, 93, 67, 48, 34, 0];
/// The most that two lifetimes differ, in doublings.
const WIDEST_SPREAD: f32 = 10.0;
const KEYS_PER_GHOST: usize = 8;
/// A shard with more keys than this remembers only a share of those that it evicts.
const MOST_GHOSTS: usize = 1 << 15;
/// The weight of one eviction in the average rate of return.
const RATE_STEP: f32 = 0.002;

pub fn promote(rank: usize, rng: &mut Rng) -> usize {
    rank + usize::from(u16::from(rng.u8(..)) < PROMOTION[rank])
}

pub struct Lifetimes {
    /// The base-2 logarithm of each rank's lifetime, relative to the first rank's.
    doublings: [f32; RANKS],
    /// Recently evicted keys, each as some bits of its hash and its rank. 0 is an empty place.
    ghosts: Vec<u16>,
    /// Keys hash to this many places. Only the first `ghosts.len()` of them are remembered.
    places: usize,
    /// The share of evicted keys that come back while they are remembered.
    return_rate: f32,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self {
            doublings: std::array::from_fn(|rank| 2.0 * (rank as f32).sqrt()),
            ghosts: Vec::new(),
            places: 0,
            return_rate: 0.05,
        }
    }
}

impl Lifetimes {
    /// What each rank's age is multiplied by, for a shard of this many keys.
    pub fn weights(&mut self, keys: usize) -> [f32; RANKS] {
        let places = keys / KEYS_PER_GHOST + 1;
        if places.abs_diff(self.places) > places / 4 {
            self.places = places;
            self.ghosts = vec![0; places.min(MOST_GHOSTS)];
        }
        let first = self.doublings[0];
        let mut least = 0.0;
        for doublings in &mut self.doublings {
            least = (*doublings - first).clamp(least, WIDEST_SPREAD);
            *doublings = least;
        }
        self.doublings.map(|doublings| (-doublings).exp2())
    }

    pub fn note_eviction(&mut self, hash: u64, rank: usize) {
        if let Some(ghost) = self.ghost(hash) {
            *ghost = fingerprint(hash) | rank as u16;
            self.doublings[rank] -= self.step() * self.return_rate;
            self.return_rate *= 1.0 - RATE_STEP;
        }
    }

    /// The rank of a key that is being created.
    pub fn admit(&mut self, hash: u64) -> usize {
        let is_same = |ghost: &&mut u16| **ghost & !(RANKS as u16 - 1) == fingerprint(hash);
        let Some(ghost) = self.ghost(hash).filter(is_same) else {
            return 0;
        };
        let rank = usize::from(std::mem::take(ghost)) % RANKS;
        self.doublings[rank] += self.step();
        self.return_rate += RATE_STEP;
        rank.saturating_sub(1).max(1)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.ghosts[..])
    }

    /// A large cache takes long to show what a change has done, so it learns in smaller steps.
    fn step(&self) -> f32 {
        let size = (self.ghosts.len() as f32 / 40.0).max(1.0);
        0.02 / (size * self.return_rate.max(0.01)).sqrt()
    }

    fn ghost(&mut self, hash: u64) -> Option<&mut u16> {
        // Keys are evicted in the order of the low bits, so those must not decide the place alone.
        let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        self.ghosts
            .get_mut(((mixed * self.places as u64) >> 32) as usize)
    }
}

fn fingerprint(hash: u64) -> u16 {
    ((hash >> 24) as u16 & !(RANKS as u16 - 1)).max(RANKS as u16)
}
