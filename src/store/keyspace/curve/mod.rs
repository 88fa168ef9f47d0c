//! Predicts the hit ratio at other sizes of memory.
//!
//! Keys are sampled by their hashes, so a sampled key is followed through its whole life, as in SHARDS (Waldspurger
//! and others, FAST 2015). What happens to those keys is played on one small simulated cache for each size. All
//! shards feed the same simulation, since a shard's own part of the sample would be too small to simulate.

mod cache;
mod limits;
mod pace;
mod playing;
mod records;
mod sample;
mod simulation;
mod tally;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crossbeam_utils::CachePadded;

pub(super) use self::sample::{Access, KeyState, Sample};
use self::simulation::Simulation;
use super::{DbIndex, Eviction};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;
use crate::stats::{Gauge, Stats};

/// The sizes that are simulated, as multiples of the real one.
pub const SCALES: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0];
/// The index of the real size.
const REAL: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub scale: f64,
    pub bytes: u64,
    /// `None` if it would rest on too few samples.
    pub hit_ratio: Option<f64>,
}

pub struct Predictor {
    stats: Arc<Stats>,
    /// A copy of the simulation's bound on sampled hashes, or 0 while there is no simulation.
    bound: CachePadded<Gauge>,
    simulation: Mutex<Option<Simulation>>,
}

impl Predictor {
    pub fn new(stats: &Arc<Stats>, is_on: bool) -> Self {
        let predictor = Self {
            stats: Arc::clone(stats),
            bound: CachePadded::default(),
            simulation: Mutex::default(),
        };
        predictor.switch(is_on);
        predictor
    }

    pub(super) fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Starts a new simulation, or ends the one that there is.
    pub fn switch(&self, is_on: bool) {
        *lock(&self.simulation) = is_on.then(|| Simulation::new(&self.stats));
        self.with(|_| ());
    }

    #[inline]
    pub(super) fn bound(&self) -> u64 {
        self.bound.get()
    }

    /// The share of all keys that is followed.
    pub fn sample_rate(&self) -> f64 {
        pace::rate_of(self.bound())
    }

    /// The prediction for all keys, or for the group with this prefix. It is `None` if `cache-curve` is off.
    pub fn curve(
        &self,
        group: Option<&str>,
        eviction: &Eviction,
        now: Millis,
    ) -> Option<[Point; SCALES.len()]> {
        self.with(|simulation| {
            simulation.follow(&self.stats, eviction, now);
            simulation.curve(&self.stats, group)
        })
    }

    pub(super) fn take(&self, samples: &[Sample], eviction: &Eviction, now: Millis) {
        self.with(|simulation| {
            simulation.follow(&self.stats, eviction, now);
            simulation.play(samples, &self.stats);
        });
    }

    pub(super) fn flush(&self, is_flushed: impl Fn(DbIndex) -> bool) {
        self.with(|simulation| simulation.flush(is_flushed));
    }

    pub(super) fn swap(&self, first: DbIndex, second: DbIndex) {
        self.with(|simulation| simulation.swap(first, second));
    }

    pub(super) fn restart(&self) {
        self.with(|simulation| simulation.restart(&self.stats));
    }

    pub(super) fn reset_counts(&self) {
        self.with(|simulation| simulation.reset_counts(&self.stats));
    }

    fn with<T>(&self, work: impl FnOnce(&mut Simulation) -> T) -> Option<T> {
        let mut simulation = lock(&self.simulation);
        let outcome = simulation.as_mut().map(work);
        let bound = simulation.as_ref().map_or(0, Simulation::bound);
        if bound != self.bound() {
            self.bound.set(bound);
        }
        outcome
    }
}
