//! The gauges of each of a shard's databases.

use std::collections::BTreeMap;

use super::Gauge;
use crate::primitives::DEFAULT_DATABASES;
use crate::primitives::sync::{Mutex, lock};

#[derive(Default)]
pub struct DatabaseStats {
    pub keys: Gauge,
    pub expiring: Gauge,
    /// The mean deadline of the keys that have one.
    pub mean_deadline: Gauge,
}

/// Only the databases beyond the default number need a lock.
#[derive(Default)]
pub struct EachDatabase {
    first: [DatabaseStats; DEFAULT_DATABASES],
    further: Mutex<BTreeMap<usize, DatabaseStats>>,
}

impl EachDatabase {
    #[inline]
    pub fn update<T>(&self, db: usize, update: impl FnOnce(&DatabaseStats) -> T) -> T {
        match self.first.get(db) {
            Some(stats) => update(stats),
            None => update(lock(&self.further).entry(db).or_default()),
        }
    }

    #[inline]
    pub fn read(&self, db: usize, gauge: fn(&DatabaseStats) -> &Gauge) -> u64 {
        match self.first.get(db) {
            Some(stats) => gauge(stats).get(),
            None => (lock(&self.further).get(&db)).map_or(0, |stats| gauge(stats).get()),
        }
    }

    /// The default databases, and the further ones that have ever been written.
    pub fn indexes(&self) -> Vec<usize> {
        (0..DEFAULT_DATABASES)
            .chain(lock(&self.further).keys().copied())
            .collect()
    }

    pub fn sum(&self, gauge: fn(&DatabaseStats) -> &Gauge) -> u64 {
        let further = lock(&self.further);
        let all = self.first.iter().chain(further.values());
        all.map(|stats| gauge(stats).get()).sum()
    }
}
