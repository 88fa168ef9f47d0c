//! Finds the prefixes that have a large share of the keys, the memory or the traffic, and estimates their figures
//! from samples.

use std::collections::HashMap;
use std::ops::AddAssign;

use fastrand::Rng;

use super::entry::Entries;
use super::reservoir::LONGEST_PREFIX;
use super::slab::Handle;
use super::{Database, Keyspace};
use crate::store::prefix;

/// The samples of small entries, and of each band of large ones, on all shards together.
const SMALL_SAMPLES: usize = 1 << 16;
const LARGE_SAMPLES: usize = 1 << 13;
/// A shard reports a prefix that has this share of one of its figures, and the server lists it with this one.
const REPORTED_SHARE: f64 = 0.001;
const LISTED_SHARE: f64 = 0.01;
/// A prefix of several segments is listed only if it has this many keys. With fewer, it probably ends in an id.
const FEWEST_KEYS: f64 = 10.0;
const PREFETCH_DISTANCE: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub keys: f64,
    pub bytes: f64,
    pub keys_without_ttl: f64,
    pub hits: f64,
    pub misses: f64,
    pub evictions: f64,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        self.keys_without_ttl += other.keys_without_ttl;
        self.hits += other.hits;
        self.misses += other.misses;
        self.evictions += other.evictions;
    }
}

impl Figures {
    /// Its share of each of the figures that make a prefix notable. Those that are 0 in `whole` are left out.
    fn shares_of(&self, whole: &Self) -> impl Iterator<Item = f64> + use<> {
        let notable = |it: &Self| [it.keys, it.bytes, it.hits, it.misses, it.evictions];
        let pairs = notable(self).into_iter().zip(notable(whole));
        pairs
            .filter(|pair| pair.1 > 0.0)
            .map(|(own, all)| own / all)
    }
}

type ByPrefix<Name> = HashMap<Name, Figures, ahash::RandomState>;

/// A prefix's figures include those of the longer prefixes that begin with it.
#[derive(Default)]
pub struct PrefixEstimates {
    pub total: Figures,
    prefixes: ByPrefix<Vec<u8>>,
}

impl PrefixEstimates {
    /// Goes down one segment at a time, and only into the prefixes that are notable, so ids end the search.
    fn of(samples: ByPrefix<&[u8]>) -> Self {
        let mut estimates = Self::default();
        samples.values().for_each(|&it| estimates.total += it);
        let mut left: Vec<_> = samples
            .into_iter()
            .map(|(name, it)| (name, 0, it))
            .collect();
        while !left.is_empty() {
            let mut level = ByPrefix::<&[u8]>::default();
            left.retain(|(name, len, _)| *len < name.len());
            for (name, len, figures) in &mut left {
                *len = prefix::extended(name, *len).len();
                *level.entry(&name[..*len]).or_default() += *figures;
            }
            level.retain(|_, it| {
                it.shares_of(&estimates.total)
                    .any(|it| it >= REPORTED_SHARE)
            });
            left.retain(|(name, len, _)| level.contains_key(&name[..*len]));
            let owned = level.into_iter().map(|(name, it)| (name.to_vec(), it));
            estimates.prefixes.extend(owned);
        }
        estimates
    }

    pub fn merge(&mut self, other: &Self) {
        self.total += other.total;
        for (name, &figures) in &other.prefixes {
            *self.prefixes.entry(name.clone()).or_default() += figures;
        }
    }

    /// The notable prefixes that pass the test. One that has hardly anything less than a shorter one is left out.
    pub fn notable(&self, is_shown: impl Fn(&[u8]) -> bool) -> Vec<(&[u8], Figures)> {
        let is_notable = |name: &[u8], own: &Figures| {
            let parent = prefix::longest(name, name.len() - 1);
            let adds_something = match self.prefixes.get(parent) {
                None => true,
                Some(_) if own.keys < FEWEST_KEYS => false,
                Some(whole) => !is_shown(parent) || own.shares_of(whole).any(|it| it < 0.99),
            };
            adds_something && own.shares_of(&self.total).any(|it| it >= LISTED_SHARE)
        };
        let all = self.prefixes.iter().map(|(name, it)| (&name[..], *it));
        all.filter(|(name, own)| is_notable(name, own) && is_shown(name))
            .collect()
    }
}

impl Keyspace {
    pub fn estimate_prefixes(&mut self) -> PrefixEstimates {
        let mut samples = ByPrefix::<&[u8]>::default();
        let shards = self.router.shards();
        let bytes: usize = self.databases.values().map(Database::bytes).sum();
        let keys: usize = self.databases.values().map(Database::len).sum();
        for database in self.databases.values().filter(|it| !it.is_empty()) {
            let share =
                database.bytes() as f64 / bytes as f64 + database.len() as f64 / keys as f64;
            let share_of = |count: usize| (share / 2.0 * (count / shards) as f64).ceil() as usize;
            let entries = &database.entries;
            let small = draw_slots(entries, share_of(SMALL_SAMPLES), &mut self.rng);
            add_entries(&mut samples, entries, &small, false);
            for band in entries.large() {
                let mut drawn = Vec::new();
                let count = share_of(LARGE_SAMPLES);
                band.sample(count, usize::MAX, &mut self.rng, |it| drawn.push((it, 0.0)));
                let weight = band.len() as f64 / drawn.len() as f64;
                drawn.iter_mut().for_each(|sample| sample.1 = weight);
                add_entries(&mut samples, entries, &drawn, true);
            }
        }
        for (name, weight) in self.traffic.hits.samples() {
            samples.entry(name).or_default().hits += weight;
        }
        for (name, weight) in self.traffic.misses.samples() {
            samples.entry(name).or_default().misses += weight;
        }
        for (name, weight) in self.traffic.evictions.samples() {
            samples.entry(name).or_default().evictions += weight;
        }
        PrefixEstimates::of(samples)
    }
}

/// Draws about `count` slots, each with the number that it stands for. A slot is as likely to be drawn as it is
/// large, and one is drawn from each equal stretch of a page, since neighbours are often alike.
fn draw_slots(entries: &Entries, count: usize, rng: &mut Rng) -> Vec<(Handle, f64)> {
    let bytes_in = |page| entries.slots_in(page) * entries.slot_bytes_in(page);
    let per_byte = count as f64 / (0..entries.pages()).map(bytes_in).sum::<usize>() as f64;
    let mut drawn = Vec::new();
    for page in 0..entries.pages() {
        let slots = entries.slots_in(page);
        let expected = (bytes_in(page) as f64 * per_byte).min(slots as f64);
        let draws = (expected + rng.f64()) as usize;
        for nth in 0..draws {
            let stretch = nth * slots / draws..(nth + 1) * slots / draws;
            let weight = stretch.len() as f64 / expected.min(1.0);
            drawn.push((Handle::new(page as u32, rng.usize(stretch) as u16), weight));
        }
    }
    drawn
}

/// Adds those of the drawn entries that are large, or those that are not.
fn add_entries<'a>(
    samples: &mut ByPrefix<&'a [u8]>,
    entries: &'a Entries,
    drawn: &[(Handle, f64)],
    are_large: bool,
) {
    for (at, &(handle, weight)) in drawn.iter().enumerate() {
        if let Some(&(later, _)) = drawn.get(at + PREFETCH_DISTANCE) {
            entries.prefetch(later);
        }
        if let Some(entry) = entries
            .try_get(handle)
            .filter(|it| it.is_large() == are_large)
        {
            let name = prefix::longest(entry.key(), LONGEST_PREFIX);
            let figures = samples.entry(name).or_default();
            figures.keys += weight;
            figures.bytes += weight * entry.memory_usage() as f64;
            figures.keys_without_ttl += entry.deadline().map_or(weight, |_| 0.0);
        }
    }
}
