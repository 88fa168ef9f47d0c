//! The dictionaries that all shards share, and the samples for the next ones.
//!
//! Shards read the current dictionaries without a lock. They take a brief one only to leave a sample.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, Sender};
use fastrand::Rng;

use super::codec::Encoder;
use super::dictionary::{Current, Dictionary, Form, Group, Maturity};
use super::samples::{LONGEST_SAMPLE, Pool, Pools};
use super::{Audiences, Compression, training};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;
use crate::stats::{DictionaryStats, Stopwatch};
use crate::store::prefix;

/// The most dictionaries that may have values at once. An entry names its dictionary in seven bits.
pub const MOST_DICTIONARIES: usize = 128;
/// No dictionary is added while this many are in use and not retired. So all may be retired and replaced at once.
const MOST_ADDED: usize = 56;
/// When room is short, a replaced dictionary that has about this few values left is retired.
const FEW_VALUES: usize = 256;
/// Dictionaries may take this fraction of the memory limit, and samples a quarter as much.
const MEMORY_SHARE: usize = 16;
const MOST_SAMPLE_BYTES: usize = 2 << 20;
/// What even a small dictionary takes, with zstd's tables.
const LEAST_DICTIONARY_BYTES: usize = 96 * 1024;
/// A current dictionary that has no values is dropped once it is this old.
const UNUSED_AFTER: Millis = 2000;

const SATURATION_LASTS: Millis = 20;

#[derive(Clone, Default)]
struct Catalogue {
    audiences: Arc<Audiences>,
    /// The oldest comes first.
    current: Vec<Arc<Current>>,
}

impl Catalogue {
    /// The group's dictionary whose prefix is nearest to the key's. A kind of key that is new thus starts with
    /// the dictionary of a similar kind.
    fn nearest(&self, group: Group, key: &[u8]) -> Option<&Current> {
        let own = self.current.iter().filter(|it| it.group == group);
        let nearness = |it: &&Arc<Current>| {
            let shared = prefix::shared(&it.prefix, key).len();
            (shared, shared == it.prefix.len())
        };
        own.max_by_key(nearness).map(|it| &**it)
    }
}

#[derive(Default)]
struct Shelves {
    pools: Pools,
    /// Every dictionary that may still be in use, the oldest first.
    issued: Vec<Weak<Dictionary>>,
    /// Counts the times that samples were thrown away, so that what was being trained on them is too.
    epoch: u64,
}

pub struct Library {
    /// Whether memory is short enough for shards to compress in the background.
    is_wanted: AtomicBool,
    awaits_training: AtomicBool,
    /// Changes whenever a dictionary is adopted or retired.
    version: AtomicU64,
    /// Whether idle shards may have work that they do not know of.
    has_news: AtomicBool,
    /// Until when some worker counts as saturated, by the server's clock.
    saturated_until: AtomicU64,
    /// The bytes that dictionaries may take.
    budget: AtomicUsize,
    /// The number and the bytes of the dictionaries that are not retired, when they were last counted.
    lasting: (AtomicUsize, AtomicUsize),
    /// It is replaced only under the lock on `shelves`.
    catalogue: ArcSwap<Catalogue>,
    shelves: Mutex<Shelves>,
    /// Held by whichever thread is training.
    training: Mutex<()>,
    /// For each form, the dictionary of the values that can have no other.
    blanks: [Arc<Dictionary>; Form::ALL.len()],
    calls: (Sender<()>, Receiver<()>),
    stats: Arc<DictionaryStats>,
}

impl Default for Library {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

impl Library {
    pub fn new(stats: Arc<DictionaryStats>) -> Self {
        Self {
            is_wanted: AtomicBool::new(false),
            awaits_training: AtomicBool::new(false),
            version: AtomicU64::new(0),
            has_news: AtomicBool::new(false),
            saturated_until: AtomicU64::new(0),
            budget: AtomicUsize::new(usize::MAX),
            lasting: Default::default(),
            catalogue: ArcSwap::default(),
            shelves: Mutex::default(),
            training: Mutex::default(),
            blanks: Form::ALL.map(|form| Arc::new(Dictionary::blank(form))),
            calls: crossbeam_channel::bounded(1),
            stats,
        }
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    /// Whether values had better wait for a dictionary that is about to be trained.
    #[inline]
    pub fn awaits_training(&self) -> bool {
        self.awaits_training.load(Relaxed)
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// Notes that many clients have been waiting for a worker at once.
    #[inline]
    pub fn note_saturation(&self, now: Millis) {
        if self.is_wanted() && self.saturated_until.load(Relaxed) < now + SATURATION_LASTS / 2 {
            self.saturated_until.store(now + SATURATION_LASTS, Relaxed);
        }
    }

    #[inline]
    pub fn is_saturated(&self, now: Millis) -> bool {
        now < self.saturated_until.load(Relaxed)
    }

    /// A message comes here when there is something to train, or when shards have new work.
    pub fn calls(&self) -> &Receiver<()> {
        &self.calls.1
    }

    fn call_trainer(&self) {
        // If the channel is full, the trainer will wake anyway.
        _ = self.calls.0.try_send(());
    }

    fn announce(&self) {
        self.has_news.store(true, Relaxed);
        self.call_trainer();
    }

    /// Whether the shards must be asked to look for work, since this was last called.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Relaxed)
    }

    fn note_change(&self) {
        self.version.fetch_add(1, Relaxed);
        self.announce();
    }

    /// Takes note of how much memory is in use, and says whether values should be compressed.
    #[inline]
    pub fn observe(&self, settings: &Compression, used: u64, limit: u64) -> bool {
        // Once it has begun, compression goes a little further, so that it does not begin again at once.
        let slack = if self.is_wanted() { limit / 64 } else { 0 };
        let is_wanted = used > settings.threshold(limit).saturating_sub(slack);
        if is_wanted != self.is_wanted() {
            self.is_wanted.store(is_wanted, Relaxed);
            self.set_memory_limit(limit);
            if is_wanted {
                self.announce();
            }
        }
        is_wanted
    }

    pub fn set_memory_limit(&self, limit: u64) {
        self.budget.store(limit as usize / MEMORY_SHARE, Relaxed);
    }

    /// Compresses a value into `frame`, and returns the dictionary that it used. The value may be kept as a sample.
    pub fn compress(
        &self,
        (db, key, form): (usize, &[u8], Form),
        plain: &[u8],
        frame: &mut Vec<u8>,
        (now, rng): (Millis, &mut Rng),
    ) -> Arc<Dictionary> {
        let extended;
        let catalogue = self.catalogue.load();
        let audience = catalogue.audiences.of(key);
        let group = audience.map(|audience| Group { db, audience, form });
        let mut nearest = group.and_then(|group| catalogue.nearest(group, key));
        if let Some(group) = group.filter(|_| nearest.is_none() && self.has_room()) {
            self.add_group(group, now);
            extended = self.catalogue.load();
            nearest = extended.nearest(group, key);
        }
        let Some(current) = nearest else {
            Encoder::default().compress(plain, frame);
            return Arc::clone(&self.blanks[form as usize]);
        };
        current.encoder.compress(plain, frame);
        // A long value cannot be compared with samples, which are cut short.
        if plain.len() <= LONGEST_SAMPLE && rng.u8(..8) == 0 {
            current.fit.note(plain.len(), frame.len());
        }
        if current.wants_sample(rng) {
            self.add_sample(current, (key, plain), now);
        }
        Arc::clone(&current.dictionary)
    }

    /// Whether one more dictionary may be made.
    fn has_room(&self) -> bool {
        let (count, bytes) = &self.lasting;
        count.load(Relaxed) < MOST_ADDED
            && bytes.load(Relaxed) + LEAST_DICTIONARY_BYTES <= self.budget.load(Relaxed)
    }

    #[cold]
    fn add_group(&self, group: Group, now: Millis) {
        let shelves = &mut *lock(&self.shelves);
        if self.catalogue.load().nearest(group, &[]).is_none() {
            self.adopt(shelves, Current::blank(group, now));
        }
    }

    fn add_sample(&self, current: &Current, sample: (&[u8], &[u8]), now: Millis) {
        let budget = (self.budget.load(Relaxed) / 4).min(MOST_SAMPLE_BYTES);
        let pools = &mut lock(&self.shelves).pools;
        let kind = (current.group, current.maturity);
        if pools.add(kind, sample, budget, now, &self.stats) {
            self.awaits_training.fetch_or(pools.has_urgent(), Relaxed);
            self.call_trainer();
        }
    }

    /// Trains on a pool of samples that is ready, and says whether there was one. This takes several
    /// milliseconds, and first waits for any other thread that is training.
    pub fn train(&self, now: Millis) -> bool {
        let _training = lock(&self.training);
        let taken = {
            let shelves = &mut *lock(&self.shelves);
            shelves.pools.take_ready().map(|pool| (pool, shelves.epoch))
        };
        let has_trained = taken.is_some();
        if let Some((pool, epoch)) = taken {
            let mut stopwatch = Stopwatch::start();
            self.train_on(&pool, epoch, now);
            self.stats.training_nanos.add(stopwatch.lap());
        }
        let shelves = lock(&self.shelves);
        let awaits = shelves.pools.has_urgent();
        if self.awaits_training.swap(awaits, Relaxed) || has_trained {
            self.announce();
        }
        has_trained
    }

    fn train_on(&self, pool: &Pool, epoch: u64, now: Millis) {
        let catalogue = self.catalogue.load_full();
        let incumbent = |key: &[u8]| catalogue.nearest(pool.group, key);
        // One dictionary needs no room if it takes the place of a less mature one.
        let mut is_owed = pool.maturity < Maturity::Full;
        for part in training::divide(pool.samples.iter().collect(), 0) {
            let has_room = std::mem::take(&mut is_owed) || self.has_room();
            let challenger =
                training::challenge(pool, &part, incumbent, has_room, now, &self.stats);
            let Some(winner) = challenger else {
                continue;
            };
            let shelves = &mut *lock(&self.shelves);
            if shelves.epoch == epoch {
                self.adopt(shelves, winner);
            }
        }
    }

    /// Makes a dictionary current, in place of any for the same keys. One that was trained on fewer samples is
    /// also retired, since its values have much to gain.
    fn adopt(&self, shelves: &mut Shelves, new: Current) {
        self.withdraw(|old| {
            let is_outgrown = old.group == new.group && old.maturity < new.maturity;
            if is_outgrown {
                old.dictionary.outgrow();
            }
            is_outgrown || (old.group == new.group && old.prefix == new.prefix)
        });
        shelves.issued.push(Arc::downgrade(&new.dictionary));
        let mut catalogue = Catalogue::clone(&self.catalogue.load());
        catalogue.current.push(Arc::new(new));
        self.catalogue.store(Arc::new(catalogue));
        self.count(shelves);
        self.note_change();
    }

    /// Stops offering some dictionaries for new values. The caller holds the lock on `shelves`.
    fn withdraw(&self, goes: impl Fn(&Current) -> bool) {
        let mut catalogue = Catalogue::clone(&self.catalogue.load());
        let before = catalogue.current.len();
        catalogue.current.retain(|current| !goes(current));
        if catalogue.current.len() < before {
            self.catalogue.store(Arc::new(catalogue));
        }
    }

    /// Counts the dictionaries that are in use, and returns those that are not retired.
    fn count(&self, shelves: &mut Shelves) -> Vec<Arc<Dictionary>> {
        shelves.issued.retain(|it| it.strong_count() > 0);
        let mut live: Vec<_> = shelves.issued.iter().filter_map(Weak::upgrade).collect();
        let trained = live.iter().filter(|it| !it.is_blank());
        self.stats.count.set(trained.count() as u64);
        live.retain(|it| !it.is_retired());
        let catalogue = self.catalogue.load();
        let encoders = catalogue.current.iter().map(|it| it.encoder.bytes());
        let bytes = live.iter().map(|it| it.bytes()).chain(encoders).sum();
        self.lasting.0.store(live.len(), Relaxed);
        self.lasting.1.store(bytes, Relaxed);
        live
    }

    /// Makes room for a new dictionary if that costs little. Retiring one that many values suit would make them grow.
    fn retire_a_remnant(&self, shelves: &mut Shelves) {
        let lasting = self.count(shelves);
        let catalogue = self.catalogue.load();
        let is_remnant = |dictionary: &&Arc<Dictionary>| {
            let mut current = catalogue.current.iter();
            dictionary.rough_values() < FEW_VALUES
                && !current.any(|it| Arc::ptr_eq(&it.dictionary, dictionary))
        };
        if let Some(remnant) = lasting.iter().find(is_remnant).filter(|_| !self.has_room()) {
            remnant.retire();
            self.note_change();
        }
    }

    /// Retires the dictionaries that are too old, and drops old samples and the dictionaries that nothing uses.
    pub fn tidy(&self, settings: &Compression, now: Millis) {
        let shelves = &mut *lock(&self.shelves);
        let age = settings.retirement_age();
        shelves.pools.drop_older_than(age, now);
        for dictionary in shelves.issued.iter().filter_map(Weak::upgrade) {
            let is_old = |sampled_at: Millis| now.abs_diff(sampled_at) >= age;
            if !dictionary.is_retired() && dictionary.sampled_at.is_some_and(is_old) {
                dictionary.retire();
                self.note_change();
            }
        }
        self.withdraw(|current| {
            let is_unused = Arc::strong_count(&current.dictionary) == 1
                && now.abs_diff(current.adopted_at) >= UNUSED_AFTER;
            is_unused || current.dictionary.is_retired()
        });
        let catalogue = self.catalogue.load();
        let has_dictionary = |group| catalogue.nearest(group, &[]).is_some();
        shelves.pools.retain(has_dictionary);
        self.retire_a_remnant(shelves);
    }

    /// Drops the samples and the current dictionaries of the databases that `goes` picks by number.
    pub fn forget(&self, goes: impl Fn(usize) -> bool) {
        let shelves = &mut *lock(&self.shelves);
        shelves.epoch += 1;
        shelves.pools.retain(|group| !goes(group.db));
        self.withdraw(|current| goes(current.group.db));
        self.count(shelves);
    }

    /// Starts afresh if the users' key patterns have changed. No shard may be compressing meanwhile.
    pub fn set_audiences(&self, audiences: Audiences) {
        if *self.catalogue.load().audiences != audiences {
            self.forget(|_| true);
            let _shelves = lock(&self.shelves);
            self.catalogue.store(Arc::new(Catalogue {
                audiences: Arc::new(audiences),
                current: Vec::new(),
            }));
        }
    }
}
