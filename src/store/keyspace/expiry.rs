//! Removing what has expired: when a command finds it, and when the wheel comes round to it.

use smallvec::SmallVec;

use super::database::Database;
use super::edit::Edit;
use super::event::Event;
use super::exec::{ExecContext, ExpiryMode};
use super::key::{Address, DbIndex, Hint, Key};
use super::kind::Any;
use super::object::Value;
use super::slab::Handle;
use super::wheel::Filing;
use super::{Keyspace, Unfinished};
use crate::primitives::time::{Deadline, Millis};
use crate::stats::{MissCause, Stopwatch};
use crate::store::types::hash::Hash;
use crate::store::types::set::Set;

/// Entries are prefetched this many at a time.
const BATCH: usize = 32;
/// These two limits together make a slice about 100 µs of work.
const BATCHES_PER_SLICE: usize = 32;
const FIELDS_PER_SLICE: usize = 512;
const OVERDUE_SAMPLES: usize = 16;
/// The least and the most time between two looks at an expired key that may not be removed yet.
const HELD_PAUSES: (Millis, Millis) = (50, 10_000);

impl Keyspace {
    /// The key's entry, once whatever has expired is gone or hidden.
    #[inline(always)]
    pub(super) fn find(&mut self, db: DbIndex, key: Key, exec: &mut ExecContext) -> Option<Handle> {
        self.find_for(false, db, key, exec)
    }

    /// As [`Self::find`]. For a write, expired data is removed even where a read would only hide it.
    #[inline(always)]
    pub(super) fn find_for(
        &mut self,
        is_write: bool,
        db: DbIndex,
        key: Key,
        exec: &mut ExecContext,
    ) -> Option<Handle> {
        let (handle, entry) = self.database(db).find_entry(key)?;
        // Most lookups need only this one branch.
        if (entry.filing() == Filing::NONE) & !self.database(db).entries.may_hide() {
            return Some(handle);
        }
        if entry.is_hidden() {
            self.meet_hidden(is_write, (db, key), handle, exec);
            return None;
        }
        if entry.filing() == Filing::NONE || !entry.has_expired_part(exec.expiry_clock) {
            return Some(handle);
        }
        if exec.expiry_mode != ExpiryMode::All && !is_write {
            return (!entry.has_expired(exec.expiry_clock)).then_some(handle);
        }
        self.find_after_expiry(is_write, db, key, handle, exec)
    }

    /// Removes a hidden entry that is in a write's way. A read removes an invalidated one too, if it may: the read may
    /// be part of a write that is logged as it was sent, and a Redis replica needs the DEL before that.
    #[cold]
    #[inline(never)]
    fn meet_hidden(
        &mut self,
        is_write: bool,
        (db, key): (DbIndex, Key),
        handle: Handle,
        exec: &mut ExecContext,
    ) {
        let is_stale = self.database(db).entries.get(handle).is_stale();
        if is_write || (exec.expiry_mode == ExpiryMode::All && !is_stale) {
            self.remove_hidden((db, key), handle, exec);
        }
    }

    #[cold]
    #[inline(never)]
    fn find_after_expiry(
        &mut self,
        is_write: bool,
        db: DbIndex,
        key: Key,
        handle: Handle,
        exec: &mut ExecContext,
    ) -> Option<Handle> {
        self.expire(db, key, handle, exec, usize::MAX);
        let (handle, entry) = self.database(db).find_entry(key)?;
        if entry.is_stale() {
            self.meet_hidden(is_write, (db, key), handle, exec);
            return None;
        }
        Some(handle)
    }

    /// Removes the key if it has expired, or else some of its fields or members. Returns how many of those.
    #[cold]
    fn expire(
        &mut self,
        db: DbIndex,
        key: Key,
        handle: Handle,
        exec: &mut ExecContext,
        fields: usize,
    ) -> usize {
        let entry = self.database(db).entries.get(handle);
        if entry.is_hidden() {
            self.remove_hidden((db, key), handle, exec);
            return 0;
        }
        if entry.has_expired(exec.expiry_clock) {
            let stale_until = entry.stale_until(exec.now);
            self.stats.expired_keys.add(1);
            let edit = Edit::<Any>::open(self, db, key, Some(handle), Event::EXPIRED, exec);
            match stale_until {
                Some(until) => edit.keep_as_stale(until),
                None => edit.discard(MissCause::Expired),
            }
            return 0;
        }
        if let Some(Value::Set(_)) = entry.plain() {
            return self.expire_members((db, key), handle, exec, fields);
        }
        let last_past = exec.now - 1;
        let mut edit =
            Edit::<Hash>::open(self, db, key, Some(handle), Event::hash("hexpired"), exec)
                .for_maintenance();
        if let Some((hash, mut log)) = edit.value_and_log() {
            let expired = hash.expired_fields(last_past).take(fields);
            log.batches("HDEL", expired, |record, field| _ = record.word(field));
        }
        edit.name_expired_fields(last_past, fields);
        let removed = edit.attempt(|hash| hash.remove_expired(last_past, fields));
        drop(edit);
        self.stats.expired_fields.add(removed as u64);
        removed
    }

    fn expire_members(
        &mut self,
        (db, key): (DbIndex, Key),
        handle: Handle,
        exec: &mut ExecContext,
        most: usize,
    ) -> usize {
        let (last_past, event) = (exec.now - 1, Event::set("sexpired"));
        let mut edit =
            Edit::<Set>::open(self, db, key, Some(handle), event, exec).for_maintenance();
        if let Some((set, mut log)) = edit.value_and_log() {
            let expired = set
                .expiring()
                .into_iter()
                .flat_map(|it| it.expired_fields(last_past));
            log.batches("SREM", expired.take(most), |record, member| {
                _ = record.word(member)
            });
        }
        let removed = edit.attempt(|set| set.remove_expired(last_past, most));
        drop(edit);
        self.stats.expired_fields.add(removed as u64);
        removed
    }

    /// Does one slice of background work: a snapshot's walk, expiry, and then freeing or compacting.
    pub(super) fn maintain(&mut self, exec: &mut ExecContext) -> Unfinished {
        self.databases.is_unpublished = true;
        self.capture_slice(exec);
        self.lapse_claims(exec);
        if let Some(tracking) = &mut self.tracking {
            tracking.sweep_slice(&mut exec.tracking);
        }
        self.survey_slice(exec.now);
        self.count_groups(1);
        self.index_in_background(exec.expiry_clock);
        let keys_before = self.stats.expired_keys.total();
        let mut stopwatch = Stopwatch::start();
        let mut batches_left = BATCHES_PER_SLICE;
        let mut batch = Vec::with_capacity(BATCH);
        for db in self.databases.indexes_where(|it| it.wheel.is_some()) {
            while batches_left > 0
                && let Some(wheel) = &mut self.database_and_router(db).0.wheel
                && let Some(filing) = wheel.next_batch(exec.now, BATCH, &mut batch)
            {
                let fields = self.expire_batch(db, &batch, filing, exec);
                self.stats.fields_expired_unread.add(fields as u64);
                batches_left = batches_left.saturating_sub(1 + fields / BATCH);
                batch.clear();
            }
        }
        let keys = self.stats.expired_keys.total() - keys_before;
        self.stats.keys_expired_unread.add(keys);
        self.stats.expiry_nanos.add(stopwatch.lap());
        let is_unfinished = batches_left == 0;
        self.stats
            .unfinished_expiry_slices
            .add(is_unfinished.into());
        let overdue = if is_unfinished {
            self.estimate_overdue(exec.now)
        } else {
            0
        };
        self.stats.overdue_keys.set(overdue as u64);
        if !is_unfinished {
            match self.lazy_free.is_empty() {
                true => self.compact_slice(exec.now),
                false => _ = self.lazy_free.free_slice(),
            }
        }
        match self.publish() <= exec.steady_now() {
            true => Unfinished::Work,
            false if !self.captures.is_empty() => Unfinished::WaitForDisk,
            false => Unfinished::Nothing,
        }
    }

    /// Estimates from a few samples how many keys have expired and are still here.
    fn estimate_overdue(&mut self, now: Millis) -> usize {
        let of_database = |database: &Database| {
            let samples =
                std::iter::from_fn(|| database.random(&mut self.rng)).take(OVERDUE_SAMPLES);
            let overdue = samples.filter(|entry| entry.has_expired(now)).count();
            (overdue * database.len() / OVERDUE_SAMPLES).min(database.expiring())
        };
        let expiring = self.databases.values().filter(|it| it.expiring() > 0);
        expiring.map(of_database).sum()
    }

    /// Expires or files again each entry that still has this filing. Returns the fields removed.
    fn expire_batch(
        &mut self,
        db: DbIndex,
        batch: &[Handle],
        filing: Filing,
        exec: &mut ExecContext,
    ) -> usize {
        let database = self.database(db);
        batch
            .iter()
            .for_each(|&handle| database.entries.prefetch(handle));
        let hash_if_due = |&handle: &Handle| {
            let entry = database.entries.try_get(handle)?;
            let hash = entry
                .has_expired_part(exec.expiry_clock)
                .then(|| self.router.hash(entry.key()))?;
            database.table.probe(hash);
            Some(hash)
        };
        let hashes: SmallVec<[_; BATCH]> = batch.iter().map(hash_if_due).collect();

        let mut fields = 0;
        for (&handle, hash) in batch.iter().zip(hashes) {
            let Some(entry) = self.filed_entry(db, handle, filing) else {
                continue;
            };
            let is_held = |hash| {
                let is_local = || self.database(db).is_local(Address::new(hash, self.id));
                (exec.expiry_mode != ExpiryMode::All && !is_local())
                    || self.unserved.has_key(entry.key())
            };
            if hash.is_some_and(is_held) || (hash.is_some() && !exec.expires_in_background) {
                // The longer a key has been overdue, the less often it is looked at.
                let overdue = exec.now - entry.earliest_deadline().map_or(0, |deadline| deadline.0);
                let later = match exec.expires_in_background {
                    true => Deadline(exec.now + overdue.clamp(HELD_PAUSES.0, HELD_PAUSES.1)),
                    false => Deadline(exec.now + HELD_PAUSES.0),
                };
                self.database_and_router(db).0.file(handle, later);
                continue;
            }
            if let Some(hash) = hash {
                let name = SmallVec::<[u8; 64]>::from_slice(entry.key());
                let address = Address::new(hash, self.id);
                let allowance = FIELDS_PER_SLICE.saturating_sub(fields).max(1);
                fields += self.expire(
                    db,
                    Key {
                        name: &name,
                        address,
                        hint: Hint::NONE,
                    },
                    handle,
                    exec,
                    allowance,
                );
            }
            if self.filed_entry(db, handle, filing).is_some() {
                let database = self.database_and_router(db).0;
                database.entries.set_filing(handle, Filing::NONE);
                database.schedule(handle, exec.now);
            }
        }
        fields
    }

    fn filed_entry(&self, db: DbIndex, handle: Handle, filing: Filing) -> Option<super::Entry<'_>> {
        let entry = self.database(db).entries.try_get(handle)?;
        (entry.filing() == filing).then_some(entry)
    }
}
