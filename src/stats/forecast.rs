//! Samples of deadlines, and how many keys they put in each coming interval.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;

/// A deadline that was sampled, and how many keys it stands for.
#[derive(Clone, Copy)]
pub struct Cohort {
    pub deadline: Millis,
    pub keys: f64,
}

/// Adds each cohort that is still alive to the count whose place `interval_of` gives for its lifetime.
pub fn tally(
    cohorts: &[Cohort],
    now: Millis,
    counts: &mut [f64],
    interval_of: impl Fn(Millis) -> usize,
) {
    for cohort in cohorts {
        let interval = cohort.deadline.checked_sub(now).map(&interval_of);
        if let Some(count) = interval.and_then(|interval| counts.get_mut(interval)) {
            *count += cohort.keys;
        }
    }
}

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
const HOUR: Millis = 60 * MINUTE;

/// The intervals that the metrics page reports, each with its label and its end.
pub const INTERVALS: [(&str, Millis); 8] = [
    ("0s-10s", 10 * SECOND),
    ("10s-1m", MINUTE),
    ("1m-5m", 5 * MINUTE),
    ("5m-15m", 15 * MINUTE),
    ("15m-1h", HOUR),
    ("1h-6h", 6 * HOUR),
    ("6h-24h", 24 * HOUR),
    ("24h+", Millis::MAX),
];

/// A shard's latest estimate of when its keys will expire. The lock is held only to copy or replace a
/// pointer.
#[derive(Default)]
pub struct Forecast {
    is_wanted: AtomicBool,
    /// The sampled groups of keys, and the factor that scales their counts up to the whole shard.
    latest: Mutex<Arc<(Vec<Cohort>, usize)>>,
}

impl Forecast {
    /// Asks the shard to keep the estimate up to date, starting at its next change.
    pub fn want(&self) {
        self.is_wanted.store(true, Relaxed);
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub fn publish(&self, cohorts: Vec<Cohort>, estimates: usize) {
        let mut survey = Arc::new((cohorts, estimates));
        std::mem::swap(&mut *lock(&self.latest), &mut survey);
    }

    /// A count for each of [`INTERVALS`].
    pub fn counts(&self, now: Millis) -> [f64; INTERVALS.len()] {
        let survey = Arc::clone(&lock(&self.latest));
        let mut counts = [0.0; INTERVALS.len()];
        let (cohorts, estimates) = &*survey;
        let interval_of = |lifetime| INTERVALS.partition_point(|&(_, end)| end <= lifetime);
        tally(cohorts, now, &mut counts, interval_of);
        counts.map(|count| count / (*estimates).max(1) as f64)
    }
}
