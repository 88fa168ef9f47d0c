//! Chooses the share of the keys that is sampled, so that the simulation stays within its share of the time.
//!
//! Work is counted in units of about 20 ns, and paid for from a credit. When that runs out, the share is halved.

use crate::primitives::time::Millis;

const ALL_KEYS: u64 = 1 << 32;
/// The credit grows by this much in a millisecond.
const UNITS_PER_MS: i64 = 200;
/// A miss that leads to an eviction has cost the application a query of its database, and shows that the curve
/// matters. So each earns more credit, up to about a tenth of one core.
const UNITS_PER_REFILL: i64 = 10;
const MOST_UNITS_PER_MS: i64 = 6_000;
const MOST_CREDIT: i64 = 2_000_000;
/// While the server evicts nothing, work costs this many times as much. That leaves it about 0.1% of one core.
const DEARER: i64 = 5;
/// A server counts as evicting for this long after an eviction.
const EVICTING_FOR: Millis = 1000;

pub fn rate_of(bound: u64) -> f64 {
    bound as f64 / ALL_KEYS as f64
}

pub struct Pace {
    pub bound: u64,
    credit: i64,
    since_eviction: Millis,
    /// What has been earned and spent since [`Self::try_raising`] was last called.
    earned: i64,
    spent: i64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            bound: ALL_KEYS,
            credit: MOST_CREDIT,
            since_eviction: EVICTING_FOR,
            earned: 0,
            spent: 0,
        }
    }
}

impl Pace {
    pub fn rate(&self) -> f64 {
        rate_of(self.bound)
    }

    pub fn is_exhaustive(&self) -> bool {
        self.bound == ALL_KEYS
    }

    pub fn earn(&mut self, elapsed: Millis, misses: u64, evictions: u64) {
        self.since_eviction = match evictions {
            0 => self.since_eviction.saturating_add(elapsed),
            _ => 0,
        };
        let elapsed = elapsed.min(1 << 30) as i64;
        let for_refills = UNITS_PER_REFILL.saturating_mul(misses.min(evictions) as i64);
        let units = UNITS_PER_MS * elapsed + for_refills.min(MOST_UNITS_PER_MS * elapsed);
        self.earned += units;
        self.credit = (self.credit + units).min(MOST_CREDIT);
    }

    /// Says whether the share of keys has been lowered.
    pub fn spend(&mut self, units: usize) -> bool {
        let cost = units as i64
            * if self.since_eviction < EVICTING_FOR {
                1
            } else {
                DEARER
            };
        self.spent += cost;
        self.credit -= cost;
        if self.credit >= 0 {
            return false;
        }
        // The share is halved again only if this runs out too.
        self.credit = MOST_CREDIT / 16;
        self.lower(0.5);
        true
    }

    pub fn lower(&mut self, factor: f64) {
        self.bound = (self.bound as f64 * factor) as u64;
    }

    /// Doubles the share, if the sample `is_small` and the credit would pay for well over twice the work.
    pub fn try_raising(&mut self, is_small: bool) {
        let (earned, spent) = (
            std::mem::take(&mut self.earned),
            std::mem::take(&mut self.spent),
        );
        if is_small && 3 * spent < earned {
            self.bound = (2 * self.bound).clamp(1, ALL_KEYS);
        }
    }

    /// Samples every key again, once there are none that the simulation would not know.
    pub fn start_over(&mut self) {
        self.bound = ALL_KEYS;
    }
}
