//! Deletes all keys with a prefix or a tag, at once for clients and in slices for memory.
//!
//! The keys are first only hidden. Each is logged as a DEL when it is removed, as an expired key is, which is all that
//! a Redis or Valkey replica sees.

use smallvec::SmallVec;

use super::edit::Edit;
use super::event::Event;
use super::exec::{ExecContext, ExpiryMode};
use super::key::{Address, DbIndex, Hint, Key, ShardId};
use super::kind::Any;
use super::slab::Handle;
use super::{BATCH, Database, Db, Keyspace};
use crate::primitives::prefix_map::Prefix;
use crate::primitives::time::Millis;
use crate::stats::MissCause;

/// Removing an entry takes as long as looking at this many slots.
const REMOVAL_WORK: usize = 16;
const STRETCH_SLOTS: usize = 256;
/// How long removal rests when nothing may be deleted, as during CLIENT PAUSE.
const HELD_PAUSE: Millis = 50;

/// The keys to invalidate.
pub enum Selection<'a> {
    Prefix(Prefix),
    Tags(Vec<&'a [u8]>),
}

impl ExecContext {
    /// A replica does not wait for its primary's DELs, since it knows which keys they will be for.
    fn may_remove_invalidated(&self) -> bool {
        self.expiry_mode == ExpiryMode::All || self.keeps_writes_local
    }
}

impl Database {
    pub fn has_invalidated_keys(&self) -> bool {
        self.entries.pending_invalidations() > 0
    }

    /// Whether the key's entry has been invalidated, and has yet to be removed.
    pub(super) fn is_invalidated(&self, key: Key) -> bool {
        (self.find_entry(key)).is_some_and(|(_, entry)| entry.is_invalidated())
    }
}

impl Db<'_> {
    /// Invalidates keys of the selected database. The caller must hold all shards, and log the command first.
    pub fn invalidate_keys(&mut self, selection: &Selection) {
        let db = self.index();
        // Doing some of the work here means that a small invalidation leaves nothing behind.
        let mut work = self.settings().invalidation_slice / 2;
        let mut has_told_trackers = true;
        for place in 0..self.shards().len() {
            let shard = self.shards()[place].id;
            let (keyspace, exec) = self.held(shard);
            keyspace.revoke_claims(db, selection, exec);
            if keyspace.database(db).is_empty() {
                continue;
            }
            let entries = &mut keyspace.databases.change(db).entries;
            let before = entries.pending_invalidations();
            match selection {
                Selection::Prefix(prefix) => entries.invalidate_prefix(prefix),
                Selection::Tags(tags) => tags.iter().for_each(|tag| entries.invalidate_tag(tag)),
            }
            if entries.pending_invalidations() == before {
                continue;
            }
            keyspace.stats.changes.add(1);
            if exec.may_remove_invalidated() {
                keyspace.remove_invalidated(db, &mut work, exec);
            }
            has_told_trackers &= keyspace.announce_invalidated(db, exec);
        }
        if !has_told_trackers {
            self.invalidate_everything();
        }
    }

    /// Whether every key of the selected database that has the tag passes a test. See [`super::entry::Entries::all_tagged`].
    pub fn all_tagged(
        &self,
        tag: &[u8],
        is_allowed_under: impl Fn(&[u8]) -> bool,
        is_allowed: impl Fn(&[u8]) -> bool,
    ) -> bool {
        (self.parts(self.index()))
            .all(|it| it.entries.all_tagged(tag, &is_allowed_under, &is_allowed))
    }

    /// Removes a slice of invalidated keys from each held shard, even while writes are paused. Says whether any are
    /// left.
    pub fn remove_invalidated(&mut self) -> bool {
        let (mut has_more, work) = (false, self.settings().invalidation_slice);
        for place in 0..self.shards().len() {
            let shard = self.shards()[place].id;
            let (keyspace, exec) = self.held(shard);
            keyspace.remove_invalidated_anywhere(work, exec);
            has_more |= (keyspace.databases.values()).any(Database::has_invalidated_keys);
        }
        has_more
    }

    pub(super) fn remove_invalidated_in_background(&mut self, shard: ShardId) {
        let work = self.settings().invalidation_slice;
        let (keyspace, exec) = self.held(shard);
        if exec.may_remove_invalidated() {
            keyspace.removes_invalidated_from = 0;
            keyspace.remove_invalidated_anywhere(work, exec);
        } else {
            keyspace.removes_invalidated_from = exec.now + HELD_PAUSE;
        }
    }
}

impl Keyspace {
    /// Tells watchers, waiters and tracking clients of the keys that are hidden and not yet removed. Returns false if
    /// the tracking clients could not be told key by key.
    fn announce_invalidated(&mut self, db: DbIndex, exec: &mut ExecContext) -> bool {
        let database = self.databases.get(db);
        if !database.has_invalidated_keys() {
            return true;
        }
        let is_gone = |key: Key| database.is_invalidated(key);
        self.observers.note_changes(db, is_gone, false, exec);
        (self.tracking.as_mut()).is_none_or(|it| it.note_changes(is_gone, &mut exec.tracking))
    }

    fn remove_invalidated_anywhere(&mut self, work: usize, exec: &mut ExecContext) {
        let pending = self.databases.indexes_where(Database::has_invalidated_keys);
        for &db in &pending {
            self.remove_invalidated(db, &mut work.div_ceil(pending.len()), exec);
        }
    }

    /// Takes what it does off `work`.
    fn remove_invalidated(&mut self, db: DbIndex, work: &mut usize, exec: &mut ExecContext) {
        while *work > 0 && self.database(db).has_invalidated_keys() {
            let tagged = self
                .database(db)
                .entries
                .find_by_invalidated_tag(work.div_ceil(REMOVAL_WORK));
            self.remove_all_hidden(db, &tagged, exec);
            let mut done = REMOVAL_WORK * tagged.len();
            let entries = &self.database(db).entries;
            if let Some(stretch) = entries.find_by_invalidated_prefix(STRETCH_SLOTS.min(*work)) {
                self.remove_all_hidden(db, &stretch.found, exec);
                let entries = &mut self.databases.change(db).entries;
                entries.pass(&stretch);
                let ended = entries.end_invalidations(STRETCH_SLOTS);
                done += stretch.slots + REMOVAL_WORK * stretch.found.len() + 4 * ended;
            }
            *work = work.saturating_sub(done);
        }
    }

    pub(super) fn remove_all_hidden(
        &mut self,
        db: DbIndex,
        all: &[Handle],
        exec: &mut ExecContext,
    ) {
        for batch in all.chunks(BATCH) {
            self.with_keys_of(db, batch, |keyspace, key, handle| {
                keyspace.remove_hidden((db, key), handle, exec)
            });
        }
    }

    /// Prefetches some entries and their buckets, and then gives each to `remove`.
    pub(super) fn with_keys_of(
        &mut self,
        db: DbIndex,
        batch: &[Handle],
        mut remove: impl FnMut(&mut Self, Key, Handle),
    ) {
        let database = self.database(db);
        (batch.iter()).for_each(|&handle| database.entries.prefetch(handle));
        let hash_of = |&handle: &Handle| {
            let hash = self.router.hash(database.entries.get(handle).key());
            database.table.probe(hash);
            hash
        };
        let hashes: SmallVec<[_; BATCH]> = batch.iter().map(hash_of).collect();
        for (&handle, hash) in batch.iter().zip(hashes) {
            let name =
                SmallVec::<[u8; 64]>::from_slice(self.database(db).entries.get(handle).key());
            let key = Key {
                name: &name,
                address: Address::new(hash, self.id),
                hint: Hint::NONE,
            };
            remove(self, key, handle);
        }
    }

    pub(super) fn remove_hidden(
        &mut self,
        (db, key): (DbIndex, Key),
        handle: Handle,
        exec: &mut ExecContext,
    ) {
        if !self.database(db).entries.get(handle).is_stale() {
            self.stats.invalidated_keys.add(1);
            return Edit::<Any>::open(self, db, key, Some(handle), Event::DEL, exec)
                .discard(MissCause::Deleted);
        }
        // Everyone was told when the key expired. A capture that was cut before then has the entry already.
        if let Some(object) = self.databases.change(db).remove(key, handle) {
            self.free_later(object);
        }
    }
}
