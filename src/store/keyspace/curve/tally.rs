//! Counts one group's recent lookups, and turns the simulated caches' misses into a prediction.

use std::ops::Add;

use super::{REAL, SCALES};

/// With fewer sampled lookups than this, nothing is predicted.
const FEWEST_LOOKUPS: f64 = 200.0;

/// The server's own count of a group's lookups, and of the misses among them.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub lookups: u64,
    pub misses: u64,
}

/// Older lookups count for less. Those that were sampled are scaled up to stand for all keys.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    lookups: f64,
    misses: f64,
    pub simulated_misses: [f64; SCALES.len()],
    /// Hits on keys that the simulation had not seen being written.
    pub unknown_hits: f64,
    /// The sampled lookups, which are not scaled up.
    pub samples: f64,
}

impl Counts {
    fn combined(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let misses = |at| combine(self.simulated_misses[at], other.simulated_misses[at]);
        Self {
            lookups: combine(self.lookups, other.lookups),
            misses: combine(self.misses, other.misses),
            simulated_misses: std::array::from_fn(misses),
            unknown_hits: combine(self.unknown_hits, other.unknown_hits),
            samples: combine(self.samples, other.samples),
        }
    }

    /// Whether enough hits were on unknown keys to spoil the prediction for a cache that has yet to fill.
    pub fn is_unsettled(&self) -> bool {
        self.unknown_hits > self.lookups / 50.0
    }

    /// The hit ratio at each size. `uncertainty` is how far, as a share of itself, the number of keys in the sample
    /// may be from its expected value.
    ///
    /// A hot key moves the sample's own hit ratio a long way, depending on whether it happens to be sampled. But it
    /// hits at every size. So only the differences between the simulated caches are used, and are added to the real
    /// ratio. They are first scaled by how far the simulation of the real size is off.
    pub fn predict(&self, uncertainty: f64) -> Option<[f64; SCALES.len()]> {
        if self.samples < FEWEST_LOOKUPS || self.lookups <= 0.0 {
            return None;
        }
        let real = self.misses / self.lookups;
        let simulated = self.simulated_misses.map(|misses| misses / self.lookups);
        // A few misses tell little about the scale, so some are added to both sides.
        let scale = (real + 0.01) / (simulated[REAL] + 0.01);
        let scale = scale.clamp((1.0 + uncertainty).recip(), 1.0 + uncertainty);
        let mut ratios = simulated.map(|own| 1.0 - real - scale * (own - simulated[REAL]));
        for at in REAL + 1..SCALES.len() {
            ratios[at] = ratios[at].max(ratios[at - 1]);
        }
        for at in (0..REAL).rev() {
            ratios[at] = ratios[at].min(ratios[at + 1]);
        }
        Some(ratios.map(|ratio| ratio.clamp(0.0, 1.0)))
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combined(other, f64::add)
    }
}

pub struct Tally {
    pub counts: Counts,
    /// The server's totals, as far as they are included in the counts.
    included: Totals,
}

impl Tally {
    pub fn starting_at(included: Totals) -> Self {
        Self {
            counts: Counts::default(),
            included,
        }
    }

    pub fn catch_up(&mut self, totals: Totals) {
        let earlier = std::mem::replace(&mut self.included, totals);
        self.counts.lookups += (totals.lookups - earlier.lookups) as f64;
        self.counts.misses += (totals.misses - earlier.misses) as f64;
    }

    pub fn fade(&mut self, factor: f64) {
        self.counts = self.counts.combined(self.counts, |count, _| count * factor);
    }
}
