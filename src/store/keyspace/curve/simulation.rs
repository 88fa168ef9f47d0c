//! The simulated caches, and the upkeep that makes them follow the server: its limits, the time, and the share of
//! keys that can be afforded.

use std::sync::Arc;

use super::cache::{Cache, FEWEST_KEYS};
use super::limits::{self, Memory};
use super::pace::Pace;
use super::playing::{Caches, Outcome};
use super::records::MOST_RECORDS;
use super::tally::{Counts, Tally, Totals};
use super::{Point, REAL, SCALES, Sample};
use crate::primitives::time::Millis;
use crate::stats::{Counter, GroupEvent, Groups, Stats};
use crate::store::keyspace::{DbIndex, Eviction};

/// A lookup counts for half after this long, or after this many more have been sampled if that takes longer.
const HALF_LIFE: Millis = 15_000;
const HALF_LIFE_SAMPLES: f64 = 4096.0;
/// The real server's memory is measured again after this long, or this many samples.
const MEASURE_PERIOD: Millis = 10;
const MEASURE_SAMPLES: usize = 512;
/// One key counts for at most this share of the simulation of the real size, since it stands for many others.
const LARGEST_KEY_SHARE: f64 = 1.0 / 48.0;
/// The weight of each measurement in the bias of the sample's sizes.
const BIAS_STEP: f64 = 1.0 / 8.0;

pub struct Simulation {
    eviction: Eviction,
    groups: Arc<Groups>,
    groups_version: u64,
    caches: Caches,
    pace: Pace,
    memory: Memory,
    /// A moving average of [`Memory::size_bias`].
    size_bias: f64,
    /// One for each group.
    tallies: Vec<Tally>,
    /// The time of the last measurement, the server's misses and evictions then, and the samples since.
    measured: (Millis, [u64; 2], usize),
    /// When the tallies last faded, and the lookups that have been sampled since.
    faded: (Millis, f64),
}

impl Simulation {
    pub fn new(stats: &Stats) -> Self {
        let groups_version = stats.groups.version();
        let groups = stats.groups.current();
        let mut simulation = Self {
            eviction: Eviction::default(),
            caches: Caches::new(&groups),
            groups,
            groups_version,
            pace: Pace::default(),
            memory: Memory::default(),
            size_bias: 1.0,
            tallies: Vec::new(),
            measured: (0, [0; 2], 0),
            faded: (0, 0.0),
        };
        simulation.reset_counts(stats);
        simulation
    }

    pub fn bound(&self) -> u64 {
        self.pace.bound
    }

    /// Forgets all keys and lookups.
    pub fn restart(&mut self, stats: &Stats) {
        *self = Self {
            eviction: self.eviction,
            ..Self::new(stats)
        };
    }

    pub fn reset_counts(&mut self, stats: &Stats) {
        let start = |group| Tally::starting_at(self.totals(stats, group));
        self.tallies = (0..self.groups.all().len()).map(start).collect();
    }

    pub fn flush(&mut self, is_flushed: impl Fn(DbIndex) -> bool) {
        self.caches.delete_where(|record| is_flushed(record.db));
        if self.caches.records.held == 0 {
            self.pace.start_over();
            self.measured.2 = MEASURE_SAMPLES;
        }
    }

    pub fn swap(&mut self, first: DbIndex, second: DbIndex) {
        for record in &mut self.caches.records.all {
            if record.db == first {
                record.db = second;
            } else if record.db == second {
                record.db = first;
            }
        }
    }

    /// Catches up with the directives and the time.
    pub fn follow(&mut self, stats: &Stats, eviction: &Eviction, now: Millis) {
        let old = std::mem::replace(&mut self.eviction, *eviction);
        if limits::simulated(&old).policy != limits::simulated(eviction).policy
            || stats.groups.version() != self.groups_version
        {
            self.restart(stats);
        } else if old != *eviction {
            self.reset_counts(stats);
            self.measured.2 = MEASURE_SAMPLES;
        }
        let now = self.caches.set_time(now, limits::simulated(eviction));
        if now >= self.faded.0 + HALF_LIFE / 4 {
            self.fade(stats, now);
        }
        if now >= self.measured.0 + MEASURE_PERIOD || self.measured.2 >= MEASURE_SAMPLES {
            self.measure(stats, now);
        }
    }

    fn measure(&mut self, stats: &Stats, now: Millis) {
        let misses = stats.of_shards(|shard| shard.misses.total());
        let evictions = stats.of_shards(|shard| shard.evicted_keys.total());
        let (then, [old_misses, old_evictions], _) = self.measured;
        if now > then {
            (self.pace).earn(now - then, misses - old_misses, evictions - old_evictions);
            self.measured = (now, [misses, evictions], 0);
        }
        self.measured.2 = 0;
        self.memory = Memory::measure(stats, &self.groups, &self.eviction);
        let bias = self
            .memory
            .size_bias(&self.caches.all[REAL])
            .filter(|_| self.corrects_sizes());
        self.size_bias += BIAS_STEP * (bias.unwrap_or(1.0) - self.size_bias);
        self.divide_memory();
    }

    /// The correction of sizes is the same for all keys, so it would be wrong for any one group's budget.
    fn corrects_sizes(&self) -> bool {
        self.eviction.evicts() && !self.pace.is_exhaustive() && !self.groups.has_budgets()
    }

    fn divide_memory(&mut self) {
        let (caches, rate) = (&mut self.caches.all, self.pace.rate() * self.size_bias);
        (self.memory).divide(caches, &self.groups, &self.eviction, rate);
        self.caches.largest_key = match self.corrects_sizes() {
            true => (self.memory.size_at(1.0) as f64 * self.pace.rate() * LARGEST_KEY_SHARE).ceil()
                as u32,
            false => u32::MAX,
        };
    }

    fn fade(&mut self, stats: &Stats, now: Millis) {
        let (then, samples) = std::mem::replace(&mut self.faded, (now, 0.0));
        let half_lives = ((now - then) as f64 / HALF_LIFE as f64).min(samples / HALF_LIFE_SAMPLES);
        let factor = (-half_lives).exp2();
        self.catch_up(stats);
        self.tallies.iter_mut().for_each(|it| it.fade(factor));
        self.caches.fade(factor);
        (self.pace).try_raising(self.caches.records.held < MOST_RECORDS / 4);
    }

    fn catch_up(&mut self, stats: &Stats) {
        for group in 0..self.tallies.len() {
            let totals = self.totals(stats, group);
            self.tallies[group].catch_up(totals);
        }
    }

    /// Shards count by group only while some group is declared.
    fn totals(&self, stats: &Stats, group: usize) -> Totals {
        let (hits, misses) = match self.groups.all() {
            [_] => (
                stats.of_shards(|shard| shard.hits.total()),
                stats.of_shards(|shard| shard.misses.total()),
            ),
            all => (
                self.groups
                    .count(&all[group], GroupEvent::Hit, Counter::total),
                self.groups
                    .count(&all[group], GroupEvent::Miss, Counter::total),
            ),
        };
        let lookups = hits + misses;
        Totals { lookups, misses }
    }

    pub fn play(&mut self, samples: &[Sample], stats: &Stats) {
        (samples.iter()).for_each(|sample| self.caches.records.prefetch(sample.hash));
        self.measured.2 += samples.len();
        for sample in samples {
            // The bound may have fallen, or the groups changed, since the sample was taken.
            let group = self.groups.all().get(usize::from(sample.group));
            let Some(group) = group.filter(|_| Sample::is_within(sample.hash, self.pace.bound))
            else {
                continue;
            };
            if let Some(outcome) = self.caches.play(sample, group, &stats.miss_causes) {
                self.count(sample.group.into(), outcome);
            }
            if self.caches.records.held > MOST_RECORDS / 16 * 15 {
                self.pace.lower(0.8);
                self.shed_keys();
            }
        }
        if self.pace.spend(self.caches.take_work()) {
            self.shed_keys();
        }
    }

    fn count(&mut self, group: usize, outcome: Outcome) {
        let weight = self.pace.rate().recip();
        let counts = &mut self.tallies[group].counts;
        for (at, misses) in counts.simulated_misses.iter_mut().enumerate() {
            *misses += weight * f64::from(!outcome.hits >> at & 1);
        }
        counts.unknown_hits += weight * f64::from(u8::from(outcome.was_unknown));
        counts.samples += 1.0;
        self.faded.1 += 1.0;
    }

    /// Drops the keys that are no longer sampled, after the bound has fallen.
    fn shed_keys(&mut self) {
        self.caches.forget_beyond(self.pace.bound);
        self.divide_memory();
    }

    pub fn curve(&mut self, stats: &Stats, group: Option<&str>) -> [Point; SCALES.len()] {
        self.catch_up(stats);
        self.memory = Memory::measure(stats, &self.groups, &self.eviction);
        let tallies = self.tallies.iter().zip(self.groups.all());
        let wanted = tallies.filter(|(_, own)| group.is_none_or(|name| name == own.rule.prefix));
        let counts = wanted.fold(Counts::default(), |sum, (tally, _)| sum + tally.counts);
        let caches = &self.caches.all;
        let ratios = counts.predict(3.0 / (caches[REAL].keys.max(1) as f64).sqrt());
        let is_sound = |at: usize, cache: &Cache| match cache.has_evicted {
            _ if at == REAL => true,
            _ if !self.memory.has_room_at(SCALES[at]) => false,
            true => cache.keys >= FEWEST_KEYS || self.pace.is_exhaustive(),
            false => at > REAL || !counts.is_unsettled(),
        };
        std::array::from_fn(|at| Point {
            scale: SCALES[at],
            bytes: self.memory.size_at(SCALES[at]),
            hit_ratio: ratios
                .filter(|_| is_sound(at, &caches[at]))
                .map(|it| it[at]),
        })
    }
}
