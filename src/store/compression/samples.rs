//! Values that are kept until there are enough to train a dictionary on.

use super::dictionary::{Group, Maturity};
use crate::primitives::time::Millis;
use crate::stats::{Claim, DictionaryStats};
use crate::store::prefix::LONGEST_PREFIX;

/// Only the start of a longer value is kept, since the rest of it finds its matches within the value.
pub(super) const LONGEST_SAMPLE: usize = 4096;
/// How many samples make a first dictionary, and how many make a full one.
pub(super) const DRAFT_SAMPLES: usize = 100;
pub(super) const FULL_SAMPLES: usize = 1200;
/// Further groups must wait until one of these has been trained.
const MOST_POOLS: usize = 8;
/// A pool that takes this long to fill gives up its place.
const STALE_AFTER: Millis = 10 * 60 * 1000;

pub(super) struct Sample {
    pub key: Box<[u8]>,
    pub value: Box<[u8]>,
    _claim: Claim,
}

/// The samples of one group.
pub(super) struct Pool {
    pub group: Group,
    pub samples: Vec<Sample>,
    pub started_at: Millis,
    /// The least mature dictionary that any of the samples was compressed with.
    pub maturity: Maturity,
    bytes: usize,
    /// Set once the pool takes no more samples.
    is_ready: bool,
}

#[derive(Default)]
pub(super) struct Pools(Vec<Pool>);

impl Pools {
    /// Adds a sample if there is room for it, and says whether a pool has become ready. All pools together hold
    /// about `budget` bytes at most.
    pub fn add(
        &mut self,
        (group, maturity): (Group, Maturity),
        (key, value): (&[u8], &[u8]),
        budget: usize,
        now: Millis,
        stats: &DictionaryStats,
    ) -> bool {
        let Some(at) = self.place_of(group, now) else {
            return false;
        };
        let pool = &mut self.0[at];
        if pool.is_ready {
            return false;
        }
        let key = &key[..key.len().min(LONGEST_PREFIX)];
        let value = &value[..value.len().min(LONGEST_SAMPLE)];
        let bytes = size_of::<Sample>() + key.len() + value.len();
        pool.samples.push(Sample {
            key: key.into(),
            value: value.into(),
            _claim: stats.bytes.claim(bytes),
        });
        pool.bytes += bytes;
        pool.maturity = pool.maturity.min(maturity);
        let enough = match pool.maturity {
            Maturity::Blank => DRAFT_SAMPLES,
            Maturity::Draft | Maturity::Full => FULL_SAMPLES,
        };
        if pool.samples.len() >= enough {
            pool.is_ready = true;
            return true;
        }
        let filling = self.0.iter_mut().filter(|pool| !pool.is_ready);
        let filling: Vec<_> = filling.collect();
        let is_full = filling.iter().map(|pool| pool.bytes).sum::<usize>() >= budget;
        let largest = filling.into_iter().max_by_key(|pool| pool.bytes);
        largest.filter(|_| is_full).is_some_and(|pool| {
            pool.is_ready = true;
            true
        })
    }

    fn place_of(&mut self, group: Group, now: Millis) -> Option<usize> {
        let found = self.0.iter().position(|pool| pool.group == group);
        if found.is_some() {
            return found;
        }
        self.drop_older_than(STALE_AFTER, now);
        (self.0.len() < MOST_POOLS).then(|| {
            self.0.push(Pool {
                group,
                samples: Vec::new(),
                started_at: now,
                maturity: Maturity::Full,
                bytes: 0,
                is_ready: false,
            });
            self.0.len() - 1
        })
    }

    /// Whether a pool is ready whose values have no full dictionary yet.
    pub fn has_urgent(&self) -> bool {
        (self.0.iter()).any(|pool| pool.is_ready && pool.maturity < Maturity::Full)
    }

    /// Takes the ready pool whose values need a dictionary most.
    pub fn take_ready(&mut self) -> Option<Pool> {
        let ready = self.0.iter().enumerate().filter(|(_, pool)| pool.is_ready);
        let (at, _) = ready.min_by_key(|(_, pool)| pool.maturity)?;
        Some(self.0.remove(at))
    }

    pub fn drop_older_than(&mut self, age: Millis, now: Millis) {
        self.0.retain(|pool| now.abs_diff(pool.started_at) < age);
    }

    pub fn retain(&mut self, keeps: impl Fn(Group) -> bool) {
        self.0.retain(|pool| keeps(pool.group));
    }
}
