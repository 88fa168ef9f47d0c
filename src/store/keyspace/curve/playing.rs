//! Plays what happened to a sampled key on each simulated cache, as the application would have done it there.
//!
//! An application that reloads a key after a miss writes at other times on a cache of another size. A smaller cache
//! misses keys that the real one has, so it is given writes that never came. A larger cache has keys that the real
//! one misses, so it is spared the writes that follow those misses.

use super::cache::Cache;
use super::records::{Record, Records, ShortDeadline, Slot};
use super::{Access, KeyState, REAL, SCALES, Sample};
use crate::primitives::time::Millis;
use crate::stats::{Group, Groups, MissCause, MissCauses};
use crate::store::keyspace::{Eviction, Touch};

/// The work of playing a sample, and of a cache's taking in a key. Looking at a key for eviction is 1.
const SAMPLE_WORK: usize = 4;
const ADMISSION_WORK: usize = 2;
/// A write that comes within about this many seconds of a miss is the reloading of the key.
const REFILL_SECONDS: u8 = 2;

/// How the simulated caches answered a lookup.
pub struct Outcome {
    /// A bit for each cache that had the key.
    pub hits: u8,
    /// The real cache had a key that the simulation had not seen being written.
    pub was_unknown: bool,
}

pub struct Caches {
    pub all: [Cache; SCALES.len()],
    pub records: Records,
    /// A larger key counts as having this many bytes.
    pub largest_key: u32,
    now: Millis,
    /// Recent misses of keys that the real cache had lost, and how many of them the application then wrote again.
    lost_misses: f64,
    refills: f64,
    work: usize,
}

impl Caches {
    pub fn new(groups: &Groups) -> Self {
        Self {
            all: std::array::from_fn(|at| Cache::new(at, groups.all().len())),
            records: Records::default(),
            largest_key: u32::MAX,
            now: 0,
            lost_misses: 0.0,
            refills: 0.0,
            work: 0,
        }
    }

    /// Expires what is due. Shards' times differ a little, so this never goes back, and returns the time it has.
    pub fn set_time(&mut self, now: Millis, eviction: Eviction) -> Millis {
        let now = self.now.max(now);
        if std::mem::replace(&mut self.now, now) != now {
            while let Some(slot) = self.records.pop_due(now) {
                self.expire(slot);
            }
        }
        (self.all.iter_mut()).for_each(|cache| cache.set_time(now, eviction));
        now
    }

    fn expire(&mut self, slot: Slot) {
        for (at, cache) in self.all.iter_mut().enumerate() {
            if self.records[slot].deadlines[at].is_some_and(|it| it.get(self.now) < self.now) {
                cache.remove(&mut self.records, slot);
            }
        }
        self.records.schedule(slot, self.now);
        self.work += SAMPLE_WORK;
    }

    pub fn take_work(&mut self) -> usize {
        std::mem::take(&mut self.work)
    }

    pub fn fade(&mut self, factor: f64) {
        self.lost_misses *= factor;
        self.refills *= factor;
    }

    pub fn delete_where(&mut self, is_deleted: impl Fn(&Record) -> bool) {
        for slot in self.records.slots() {
            if is_deleted(&self.records[slot]) {
                self.delete(slot);
            }
        }
    }

    pub fn forget_beyond(&mut self, bound: u64) {
        for slot in self.records.slots() {
            if !Sample::is_within(self.records[slot].hash, bound) {
                self.delete(slot);
                self.records.forget(slot);
            }
        }
    }

    fn delete(&mut self, slot: Slot) {
        (self.all.iter_mut()).for_each(|cache| cache.remove(&mut self.records, slot));
        self.records[slot].absence = Some(MissCause::Deleted);
    }

    /// Gives an outcome if the sample is a lookup.
    pub fn play(&mut self, sample: &Sample, group: &Group, causes: &MissCauses) -> Option<Outcome> {
        self.work += SAMPLE_WORK;
        let found = self.records.find(sample.hash, sample.db);
        let mut sized = |state: KeyState| {
            let insert = || (self.records).insert(sample.hash, sample.db, group.pool as u8);
            let slot = found.unwrap_or_else(insert);
            let bytes = state.bytes.min(self.largest_key);
            self.resize(slot, bytes * u32::from(!group.rule.is_never_evicted));
            slot
        };
        match (sample.access, found) {
            (Access::Hit(state, touch), _) => {
                let slot = sized(state);
                return Some(self.hit(slot, state, touch));
            }
            (Access::Miss { stands_for }, _) => {
                let (cause, hits) = found.map_or((MissCause::NeverSeen, 0), |it| self.miss(it));
                causes[cause].add(stands_for);
                let was_unknown = false;
                return Some(Outcome { hits, was_unknown });
            }
            (Access::Write(state), _) => {
                let slot = sized(state);
                self.write(slot, state);
            }
            (Access::Resize(state), Some(_)) => _ = sized(state),
            (Access::Removal(MissCause::Deleted), Some(slot)) => self.delete(slot),
            (Access::Removal(cause), Some(slot)) => self.records[slot].absence = Some(cause),
            (Access::Resize(_) | Access::Removal(_), None) => {}
        }
        None
    }

    fn resize(&mut self, slot: Slot, bytes: u32) {
        let record = &mut self.records[slot];
        let old = std::mem::replace(&mut record.bytes, bytes);
        if old != bytes {
            for cache in self.all.iter_mut().filter(|cache| cache.holds(record)) {
                cache.resize(slot, record.pool, old, bytes);
            }
        }
    }

    /// Notes the real key's deadline, and says whether that is a new one.
    fn follow_deadline(&mut self, slot: Slot, deadline: Option<Millis>) -> bool {
        let record = &mut self.records[slot];
        let short = deadline.and_then(|deadline| ShortDeadline::new(deadline, self.now));
        let is_new = record.absence.take().is_some() | (record.deadline != short);
        if is_new {
            record.deadline = short;
            record.ttl = short.map_or(0, |it| it.get(self.now).saturating_sub(self.now) as u32);
        }
        is_new
    }

    fn hit(&mut self, slot: Slot, state: KeyState, touch: Touch) -> Outcome {
        let was_unknown = self.records[slot].absence.is_some();
        self.follow_deadline(slot, state.deadline);
        let held = self.use_held(slot, touch);
        let record = &mut self.records[slot];
        record.held_at_miss = 0;
        // Without evidence either way, an application is taken to reload what it misses.
        let is_reloaded = 2.0 * self.refills + 16.0 >= self.lost_misses;
        if held.count_ones() < SCALES.len() as u32 && (is_reloaded || was_unknown) {
            let renewed = |_| ShortDeadline::new(self.now + u64::from(record.ttl), self.now);
            let deadline = record.deadline.and_then(renewed);
            self.admit(slot, deadline);
        }
        Outcome {
            hits: held | if was_unknown { u8::MAX << REAL } else { 0 },
            was_unknown,
        }
    }

    /// Returns why the real cache missed, and which simulated ones did not.
    fn miss(&mut self, slot: Slot) -> (MissCause, u8) {
        let held = self.use_held(slot, Touch::Yes);
        let record = &mut self.records[slot];
        let is_past = (record.deadline).is_some_and(|it| it.get(self.now) < self.now);
        let cause = match record.absence {
            // More memory would not have kept an evicted key beyond its deadline.
            Some(MissCause::Evicted) if is_past => MissCause::Expired,
            // A replica hides an expired key until its primary deletes it.
            absence => absence.unwrap_or(MissCause::Expired),
        };
        record.held_at_miss = held;
        record.missed_at = (self.now / 1000) as u8;
        record.awaits_refill = cause != MissCause::Deleted;
        self.lost_misses += f64::from(u8::from(record.awaits_refill));
        (cause, held)
    }

    fn use_held(&mut self, slot: Slot, touch: Touch) -> u8 {
        let record = &mut self.records[slot];
        for cache in &mut self.all {
            if touch == Touch::Yes && cache.holds(record) {
                cache.note_use(record);
            }
        }
        record.held
    }

    fn write(&mut self, slot: Slot, state: KeyState) {
        let has_new_deadline = self.follow_deadline(slot, state.deadline);
        let record = &mut self.records[slot];
        let is_refill = ((self.now / 1000) as u8).wrapping_sub(record.missed_at) <= REFILL_SECONDS;
        record.held_at_miss *= u8::from(is_refill);
        self.refills += f64::from(u8::from(std::mem::take(&mut record.awaits_refill)));
        for (at, cache) in self.all.iter_mut().enumerate() {
            if cache.holds(record) && record.held_at_miss >> at & 1 == 0 {
                cache.note_change(record);
                if has_new_deadline {
                    record.deadlines[at] = record.deadline;
                }
            }
        }
        let deadline = record.deadline;
        self.admit(slot, deadline);
    }

    /// Puts the key into each cache that lacks it, and keeps all of them within their limits.
    fn admit(&mut self, slot: Slot, deadline: Option<ShortDeadline>) {
        let pool = self.records[slot].pool;
        for cache in &mut self.all {
            if !cache.holds(&self.records[slot]) {
                cache.admit(&mut self.records, slot, deadline);
                self.work += ADMISSION_WORK;
            }
            self.work += cache.make_room(&mut self.records, pool);
        }
        if deadline.is_some() {
            self.records.schedule(slot, self.now);
        }
    }
}
