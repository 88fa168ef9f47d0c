//! What a command sees: the selected database, across whichever shards its call holds.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::curve::Predictor;
use super::database::Database;
use super::edit::Edit;
use super::effects::{Cause, Record};
use super::entry::Entry;
use super::event::{Event, EventClass};
use super::exec::ExecContext;
use super::key::{DbIndex, Key, MAX_SHARDS, ShardId};
use super::kind::{Exists, Kind};
use super::observers::Observers;
use super::settings::{Settings, Touch};
use super::slab::Handle;
use super::waiter::Wait;
use super::{Keyspace, Unfinished};
use crate::primitives::time::Millis;
use crate::resp::Error;
use crate::stats::Stats;
use crate::store::types::Limits;
use crate::store::types::hash::{Hash, LiveFields};

/// When flushed data is freed. Either way it is gone at once for clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    Now,
    Background,
}

/// Every lookup first removes what has expired. Naming a key of a shard that is not held is a
/// fault in the command's table entry.
pub struct Db<'a> {
    /// In the order of their ids.
    shards: &'a mut [Box<Keyspace>],
    /// Each held shard's index in `shards`, by its id.
    places: [u8; MAX_SHARDS],
    settings: &'a Settings,
    /// The statistics of all shards. Without them, memory has no limit.
    pub(super) stats: Option<&'a Stats>,
    exec: ExecContext,
    /// Whether the command may wait, and if so what it has asked to wait for.
    wait: Option<Option<Wait>>,
    index: DbIndex,
    touch: Touch,
}

impl<'a> Db<'a> {
    #[inline]
    pub fn new(shards: &'a mut [Box<Keyspace>], settings: &'a Settings, now: Millis) -> Self {
        let mut places = [0; MAX_SHARDS];
        for (place, keyspace) in shards.iter().enumerate() {
            places[keyspace.id.index()] = place as u8;
        }
        Self {
            shards,
            places,
            settings,
            stats: None,
            exec: ExecContext::new(now, settings),
            wait: None,
            index: DbIndex::default(),
            touch: Touch::Yes,
        }
    }

    /// Connects this to the server's statistics, so that it obeys the memory limit, uses the shared access
    /// clock and takes samples for the curve.
    #[inline]
    pub fn share(&mut self, stats: &'a Stats) {
        self.stats = Some(stats);
        self.exec.clock = stats.access_clock.read(self.exec.steady_now());
        let predictor = (self.shards.first()).and_then(|it| it.traffic.predictor.as_deref());
        self.exec.sample_bound = predictor.map_or(0, Predictor::bound);
    }

    /// Says how far the server's clock is ahead of the date that this was made with.
    #[inline]
    pub fn follow_setback(&mut self, setback: Millis) {
        self.exec.setback = setback;
        for keyspace in self.shards.iter_mut() {
            if keyspace.setback != setback {
                keyspace.follow_setback(&mut self.exec);
            }
        }
    }

    /// Sets [`Self::now`] for the next steps. What has expired is still judged by the turn's time.
    #[inline]
    pub fn run_at(&mut self, date: Millis) {
        self.exec.run_time = date;
    }

    /// The date at which the command is running, which TTLs and timeouts count from.
    #[inline]
    #[expect(
        clippy::misnamed_getters,
        reason = "`ExecContext::now` is the turn's time"
    )]
    pub fn now(&self) -> Millis {
        self.exec.run_time
    }

    /// Whether a command that named the entry's key would find nothing.
    #[inline]
    pub fn has_expired(&self, entry: Entry) -> bool {
        entry.has_expired(self.exec.now)
    }

    /// Whether a key or field that is given this deadline must be deleted at once. That is never so for a
    /// command from a log, since a later command may remove the deadline.
    #[inline]
    pub fn is_due(&self, deadline: Millis) -> bool {
        deadline <= self.exec.expiry_clock
    }

    /// Whether the command comes from a log, where some forms are allowed that no client may send.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.exec.is_replaying()
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.exec.effects.is_some()
    }

    /// Logs a record in place of the running command, after any that it has given already. A command
    /// must do so if it depends on the clock, on chance or on this server's encodings, if it blocks
    /// or is split, or if an older command says the same. `write` runs only while there is a log.
    #[inline]
    pub fn log(&mut self, write: impl FnOnce(&mut Record)) {
        self.exec.log(self.index, Cause::Command, write);
    }

    pub fn log_message<'w>(&mut self, words: impl Iterator<Item = &'w [u8]>) {
        self.exec
            .log(self.index, Cause::Message, |record| _ = record.words(words));
    }

    /// Ends a command. If it changed something and logged no record of its own, its words are logged as they
    /// were sent.
    #[inline]
    pub fn log_as_sent<'w>(&mut self, db: DbIndex, words: impl Iterator<Item = &'w [u8]>) {
        if self.exec.has_changed && !self.exec.has_logged {
            self.exec
                .log(db, Cause::Command, |record| _ = record.words(words));
        }
        self.exec.has_changed = false;
        self.exec.has_logged = false;
    }

    #[inline]
    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    #[inline]
    pub fn limits(&self) -> &'a Limits {
        &self.settings.limits
    }

    /// A separate random generator, which can be used while a value is borrowed.
    pub fn rng(&mut self) -> Rng {
        self.shards[0].rng.fork()
    }

    #[inline]
    pub fn index(&self) -> DbIndex {
        self.index
    }

    /// Selects a database for the running command only.
    #[inline]
    pub fn select(&mut self, index: DbIndex) {
        self.index = index;
    }

    #[inline]
    pub fn set_touch(&mut self, touch: Touch) {
        self.touch = touch;
    }

    /// Reads a key: counts a hit or a miss, and marks it as used.
    #[inline(always)]
    pub fn get<T: Kind>(&mut self, key: Key) -> Result<Option<T::View<'_>>, Error> {
        let db = self.index;
        let touch = self.touch;
        let (keyspace, exec) = self.shard_and_exec(key);
        let Some(handle) = keyspace.find(db, key, exec) else {
            keyspace.miss(db, key, exec);
            return Ok(None);
        };
        keyspace.hit((db, key), handle, touch, exec);
        let stamp = keyspace.used_stamp(db, handle, touch, exec);
        let view = match keyspace
            .databases
            .touch(db)
            .entries
            .restamp(handle, stamp)
            .value()
        {
            Ok(value) => T::view(value),
            Err(compressed) => match T::view_unread(compressed) {
                Some(view) => Some(view),
                None => {
                    if touch == Touch::Yes {
                        keyspace.cooler.note_read(db, key.address, handle);
                    }
                    T::view(exec.decompressed.replace(compressed, &keyspace.stats))
                }
            },
        };
        view.ok_or(Error::WRONG_TYPE).map(Some)
    }

    /// As [`Self::get`], for a hash. Fields that have expired are left out even where they may not be
    /// removed, as on a replica.
    #[inline(always)]
    pub fn get_fields(&mut self, key: Key) -> Result<Option<LiveFields<'_>>, Error> {
        let now = self.expiry_clock();
        Ok(self.get::<Hash>(key)?.and_then(|hash| hash.live_at(now)))
    }

    /// The time that deadlines are compared with.
    #[inline]
    pub fn expiry_clock(&self) -> Millis {
        self.exec.expiry_clock
    }

    /// Reads several keys at once, as [`Self::get`] does.
    pub fn get_all<'k, T: Kind>(
        &mut self,
        keys: impl IntoIterator<Item = Key<'k>>,
    ) -> Result<Vec<Option<T::View<'_>>>, Error> {
        let keys: smallvec::SmallVec<[Key; 8]> = keys.into_iter().collect();
        for &key in &keys {
            self.get::<T>(key)?;
        }
        keys.iter().map(|&key| self.peek::<T>(key)).collect()
    }

    /// Looks again at a key that this command has already looked up, with no side effects.
    pub fn peek<T: Kind>(&self, key: Key) -> Result<Option<T::View<'_>>, Error> {
        let keyspace = self.shard(key.address.shard());
        let found = keyspace.database(self.index).find_entry(key);
        let shown = found
            .filter(|(_, entry)| !entry.has_expired(self.exec.expiry_clock) && !entry.is_hidden());
        shown
            .map(|(handle, _)| handle)
            .map(|handle| keyspace.view::<T>(self.index, handle, &self.exec))
            .transpose()
    }

    /// Looks at a key that may be written next: no hit or miss is counted.
    #[inline]
    pub fn check<T: Kind>(&mut self, key: Key) -> Result<Option<T::View<'_>>, Error> {
        let db = self.index;
        let (keyspace, exec) = self.shard_and_exec(key);
        let handle = keyspace.find(db, key, exec);
        exec.decompressed.clear();
        handle
            .map(|handle| keyspace.view::<T>(db, handle, exec))
            .transpose()
    }

    /// Reads a key's entry without marking it as used, as TTL and TYPE do.
    #[inline]
    pub fn inspect(&mut self, key: Key) -> Option<Entry<'_>> {
        let db = self.index;
        let (keyspace, exec) = self.shard_and_exec(key);
        let Some(handle) = keyspace.find(db, key, exec) else {
            keyspace.miss(db, key, exec);
            return None;
        };
        keyspace.hit((db, key), handle, Touch::No, exec);
        Some(keyspace.database(db).entries.get(handle))
    }

    /// As [`Self::inspect`], but a miss is only counted, and not announced.
    pub fn inspect_quietly(&mut self, key: Key) -> Option<Entry<'_>> {
        if matches!(self.check::<Exists>(key), Ok(None)) {
            let db = self.index;
            let (keyspace, exec) = self.shard_and_exec(key);
            keyspace.miss_quietly(db, key, exec);
            return None;
        }
        self.inspect(key)
    }

    /// Opens a key for changes, which will be announced as `event`.
    #[inline(always)]
    pub fn edit<'e, T: Kind>(
        &'e mut self,
        key: Key<'e>,
        event: Event,
    ) -> Result<Edit<'e, T>, Error> {
        let db = self.index;
        let touch = self.touch;
        let (keyspace, exec) = self.shard_and_exec(key);
        let mut handle = keyspace.find_for(true, db, key, exec);
        if let Some(handle) = &mut handle {
            let stamp = keyspace.used_stamp(db, *handle, touch, exec);
            match keyspace
                .databases
                .touch(db)
                .entries
                .restamp(*handle, stamp)
                .plain()
            {
                Some(value) => _ = T::view(value).ok_or(Error::WRONG_TYPE)?,
                None if T::IS_CHANGED_IN_PLACE => {
                    *handle = keyspace.make_plain(db, *handle, exec);
                    exec.has_overshot = true;
                    keyspace.view::<T>(db, *handle, exec)?;
                }
                None => exec.decompressed.clear(),
            }
        }
        Ok(Edit::open(keyspace, db, key, handle, event, exec))
    }

    /// The held shards' parts of a database, in the order of the shards.
    pub fn parts(&self, index: DbIndex) -> impl ExactSizeIterator<Item = &Database> {
        self.shards
            .iter()
            .map(move |keyspace| keyspace.database(index))
    }

    /// The databases that have keys on the held shards, in order.
    pub fn filled(&self) -> BTreeSet<DbIndex> {
        let parts = self.all_shards().flat_map(Keyspace::filled);
        parts.map(|(index, _)| index).collect()
    }

    /// How many keys the held shards have, in all databases.
    pub fn keys_in_all(&self) -> usize {
        let parts = self.all_shards().flat_map(Keyspace::filled);
        parts.map(|(_, part)| part.len()).sum()
    }

    pub fn flush_all(&mut self, mode: Flush) {
        self.tell_predictor(|predictor| predictor.flush(|_| true));
        for keyspace in self.shards.iter_mut() {
            keyspace.flush_all(mode, &mut self.exec);
        }
    }

    pub fn flush(&mut self, index: DbIndex, mode: Flush) {
        self.tell_predictor(|predictor| predictor.flush(|db| db == index));
        self.shards
            .iter_mut()
            .for_each(|keyspace| keyspace.flush(index, mode, &mut self.exec));
    }

    pub fn swap(&mut self, first: DbIndex, second: DbIndex) {
        self.tell_predictor(|predictor| predictor.swap(first, second));
        self.shards
            .iter_mut()
            .for_each(|keyspace| keyspace.swap(first, second, &mut self.exec));
    }

    /// Swaps all keys with keyspaces that were loaded separately, one for each shard.
    pub fn exchange(&mut self, others: &mut [Box<Keyspace>]) {
        self.tell_predictor(Predictor::restart);
        for (own, other) in self.shards.iter_mut().zip(others) {
            own.exchange(other, &mut self.exec);
        }
        self.invalidate_everything();
    }

    /// The held shards, for the engine's own steps.
    #[inline]
    pub fn shards(&mut self) -> &mut [Box<Keyspace>] {
        self.shards
    }

    /// How many shards the server has, held or not.
    pub fn shard_count(&self) -> usize {
        self.shards[0].router.shards()
    }

    pub fn all_shards(&self) -> impl Iterator<Item = &Keyspace> {
        self.shards.iter().map(|shard| &**shard)
    }

    /// Brings the gauges of the held shards up to date.
    pub fn publish(&mut self) {
        self.shards.iter_mut().for_each(|shard| _ = shard.publish());
    }

    #[inline]
    pub fn shard(&self, id: ShardId) -> &Keyspace {
        &self.shards[self.place_of(id)]
    }

    #[inline]
    pub fn holds(&self, shard: ShardId) -> bool {
        self.shards[usize::from(self.places[shard.index() % MAX_SHARDS])].id == shard
    }

    /// Says whether anyone could receive a keyspace event. While nobody could, none is made.
    #[inline]
    pub fn set_events_heard(&mut self, is_heard: bool) {
        self.exec.announced = match is_heard {
            true => self.settings.events.published(),
            false => EventClass::empty(),
        };
    }

    /// Asks to wait rather than reply, and says whether that is allowed.
    pub fn ask_to_wait(&mut self, wait: Wait) -> bool {
        self.wait
            .as_mut()
            .map(|asked| *asked = Some(wait))
            .is_some()
    }

    /// Runs a command that may wait, and returns what it asked to wait for.
    pub fn allowing_wait(&mut self, command: impl FnOnce(&mut Self)) -> Option<Wait> {
        self.wait = Some(None);
        command(self);
        self.wait.take().flatten()
    }

    #[inline]
    pub fn exec(&mut self) -> &mut ExecContext {
        &mut self.exec
    }

    /// The watchers and waiters of a key's shard.
    pub fn observers(&mut self, key: Key) -> &mut Observers {
        &mut self.shard_and_exec(key).0.observers
    }

    /// Does a slice of a shard's background work.
    pub fn maintain(&mut self, shard: ShardId) -> Unfinished {
        self.remove_invalidated_in_background(shard);
        self.compress_in_background(shard);
        self.shards[self.place_of(shard)].maintain(&mut self.exec)
    }

    #[inline]
    pub(super) fn held(&mut self, shard: ShardId) -> (&mut Keyspace, &mut ExecContext) {
        (&mut self.shards[self.place_of(shard)], &mut self.exec)
    }

    #[inline(always)]
    pub(super) fn shard_and_exec(&mut self, key: Key) -> (&mut Keyspace, &mut ExecContext) {
        (
            &mut self.shards[self.place_of(key.address.shard())],
            &mut self.exec,
        )
    }

    #[inline(always)]
    fn place_of(&self, shard: ShardId) -> usize {
        let place = usize::from(self.places[shard.index() % MAX_SHARDS]);
        assert!(
            self.shards[place].id == shard,
            "a command names only keys that it was routed by"
        );
        place
    }
}

impl Keyspace {
    #[inline]
    pub(super) fn view<'a, T: Kind>(
        &'a self,
        db: DbIndex,
        handle: Handle,
        exec: &'a ExecContext,
    ) -> Result<T::View<'a>, Error> {
        let entry = self.database(db).entries.get(handle);
        let view = exec.decompressed.view::<T>(entry, &self.stats);
        view.ok_or(Error::WRONG_TYPE)
    }
}
