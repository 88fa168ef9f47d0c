//! One shard's keys. Only the thread that holds the shard touches them, so nothing here locks.

mod capture;
mod changed;
mod compaction;
mod database;
mod db;
mod edit;
mod effects;
mod entry;
mod event;
mod eviction;
mod exec;
mod expiry;
mod forecast;
mod frozen_string;
mod jitter;
mod key;
mod kind;
mod large_reads;
mod lazy_free;
mod leases;
mod long_strings;
mod lookahead;
mod object;
mod observers;
mod page_set;
mod payload;
mod publish;
mod settings;
mod shard_set;
mod shared_string;
mod slab;
mod slots;
mod table;
mod tracking;
mod waiter;
mod wheel;

use std::sync::Arc;

use fastrand::Rng;

use self::capture::Capture;
pub use self::capture::{Recorder, RecorderState, SnapshotRecorder};
pub use self::changed::Changed;
pub use self::database::Database;
pub use self::db::{Db, Flush};
pub use self::edit::Edit;
pub use self::effects::{Cause, Destinations, Effect, Effects, KeyLog, Record};
pub use self::entry::Entry;
pub use self::event::{Event, EventClass};
use self::eviction::Evictor;
pub use self::eviction::{Eviction, Headroom, Meter, Order, Policy, Quota, Scope, Usage};
pub use self::exec::{ExecContext, ExpiryMode, Notice};
pub use self::forecast::FORECAST_SAMPLES;
use self::forecast::Survey;
pub use self::frozen_string::FrozenString;
pub use self::jitter::MAX_JITTER_PERCENT;
pub use self::key::{Address, DbIndex, Hint, Key, MAX_SHARDS, OwnedKey, Router, ShardId, hash_tag};
pub use self::kind::{Any, Kind, Stored, Str};
use self::lazy_free::LazyFree;
use self::leases::Leases;
pub use self::leases::{LeaseHold, Token};
pub use self::long_strings::{Borrowed, BorrowedValue, LENT_BYTES};
pub use self::lookahead::{BATCH, look_ahead};
pub use self::object::{Object, Value};
pub use self::observers::{Observers, WatchFlag};
use self::publish::DatabaseSizes;
pub use self::settings::{Expiry, JitterRule, Settings, Touch};
pub use self::shard_set::ShardSet;
pub use self::shared_string::{ADOPTED_BYTES, SharedString};
pub use self::slots::Slot;
use self::tracking::Tracking;
pub use self::tracking::{Invalidation, Prefix, Tracker, TrackingLimit};
pub use self::waiter::{Wait, Waiter};
use crate::primitives::DATABASES;
use crate::primitives::time::Millis;
use crate::stats::ShardStats;

/// What a slice of background work has left to do.
#[derive(Clone, Copy)]
pub enum Unfinished {
    Nothing,
    Work,
    /// A snapshot can go on once the disk has taken more.
    WaitForDisk,
}

pub struct Keyspace {
    id: ShardId,
    router: Router,
    databases: [Database; DATABASES],
    captures: Vec<Capture>,
    /// Databases that were flushed before every capture had finished them.
    flushed: Vec<Database>,
    evictor: Evictor,
    lazy_free: LazyFree,
    observers: Observers,
    tracking: Option<Box<Tracking>>,
    leases: Leases,
    survey: Survey,
    rng: Rng,
    stats: Arc<ShardStats>,
    /// A bit for each database that has changed since its gauges were published.
    unpublished: u16,
    published: [DatabaseSizes; DATABASES],
    next_due: Millis,
    /// A bit for each database whose slab is about to run out of handles.
    full: u16,
    /// A bit for each database that needs compacting.
    sparse: u16,
    /// When compaction may begin.
    compacts_from: Option<Millis>,
    /// How far the server's clock was ahead of the date when this shard last ran.
    setback: Millis,
}

impl Keyspace {
    pub fn new(id: ShardId, router: Router, stats: Arc<ShardStats>) -> Self {
        stats.memory_bytes.set(size_of::<Self>() as u64);
        stats.live_bytes.set(size_of::<Self>() as u64);
        Self {
            id,
            rng: Rng::with_seed(router.hash(&id.0.to_le_bytes())),
            leases: Leases::new(router.hash(&u32::from(id.0).to_le_bytes())),
            survey: Survey::default(),
            router,
            databases: Default::default(),
            captures: Vec::new(),
            flushed: Vec::new(),
            evictor: Evictor::default(),
            lazy_free: LazyFree::default(),
            observers: Observers::default(),
            tracking: None,
            stats,
            unpublished: 0,
            published: Default::default(),
            next_due: Millis::MAX,
            full: 0,
            sparse: 0,
            compacts_from: None,
            setback: 0,
        }
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    #[inline]
    pub fn database(&self, db: DbIndex) -> &Database {
        &self.databases[db.index()]
    }

    pub fn stats(&self) -> &ShardStats {
        &self.stats
    }

    /// Handles a jump of the system's date. Keys keep their deadlines. Leases and the timers of background work
    /// are reset, since they would otherwise last as long as the jump.
    #[cold]
    fn follow_setback(&mut self, exec: &mut ExecContext) {
        self.setback = exec.setback;
        DbIndex::all().for_each(|db| self.void_claims(db, exec));
        self.forget_survey();
        self.compacts_from = None;
        self.unpublished = u16::MAX;
        for capture in &mut self.captures {
            capture.due = 0;
        }
    }

    /// The only way to a mutable database, so that none changes unpublished.
    #[inline]
    fn database_and_router(&mut self, db: DbIndex) -> (&mut Database, &Router) {
        self.unpublished |= 1 << db.index();
        (&mut self.databases[db.index()], &self.router)
    }

    pub fn observers(&self) -> &Observers {
        &self.observers
    }

    /// Swaps all keys with a keyspace that was loaded separately, under the same router. Any snapshot is given up.
    fn exchange(&mut self, other: &mut Self, exec: &mut ExecContext) {
        assert!(self.id == other.id && other.captures.is_empty());
        self.end_captures(exec);
        for db in DbIndex::all() {
            let is_in_either = |key: Key| {
                [&self.databases, &other.databases]
                    .iter()
                    .any(|all| all[db.index()].find(key).is_some())
            };
            self.observers.note_changes(db, is_in_either, true, exec);
            self.void_claims(db, exec);
        }
        std::mem::swap(&mut self.databases, &mut other.databases);

        self.unpublished = u16::MAX;
        other.unpublished = u16::MAX;
    }

    /// How many large values and flushed databases wait to be freed.
    pub fn unfreed_values(&self) -> usize {
        self.lazy_free.pending()
    }

    /// Frees at once what would be freed in slices.
    pub fn finish_lazy_free(&mut self) {
        self.lazy_free = LazyFree::default();
    }

    /// Frees a value that has been taken out of a key, in slices if it is large.
    #[inline]
    fn free_later(&mut self, object: Object) {
        if LazyFree::is_needed_for(&object) {
            self.free_large_later(object);
        }
    }

    /// Frees garbage as it adds more, since a script may make and delete many values before the shard is next
    /// published.
    #[cold]
    fn free_large_later(&mut self, object: Object) {
        let left = self.data_bytes();
        self.lazy_free.keep_pace(left + object.heap_bytes());
        self.lazy_free.free_later(object);
        self.lazy_free.keep_pace(left);
    }

    fn data_bytes(&self) -> usize {
        self.databases.iter().map(Database::bytes).sum()
    }

    fn flush(&mut self, db: DbIndex, mode: Flush, exec: &mut ExecContext) {
        self.lazy_free.keep_pace(self.data_bytes());
        let old = std::mem::take(self.database_and_router(db).0);
        self.stats.changes.add(old.len() as u64);
        exec.has_changed = true;
        self.observers
            .note_changes(db, |key| old.find(key).is_some(), false, exec);
        self.void_claims(db, exec);
        if let Some(old) = self.keep_for_capture(old)
            && mode == Flush::Background
            && !old.is_empty()
        {
            self.lazy_free.free_database_later(old);
        }
        self.lazy_free.keep_pace(self.data_bytes());
    }

    fn swap(&mut self, first: DbIndex, second: DbIndex, exec: &mut ExecContext) {
        if first == second {
            return;
        }
        let is_in_either = |key: Key| {
            [first, second]
                .iter()
                .any(|db| self.databases[db.index()].find(key).is_some())
        };
        self.observers.note_changes(first, is_in_either, true, exec);
        self.observers
            .note_changes(second, is_in_either, true, exec);
        self.void_claims(first, exec);
        self.void_claims(second, exec);
        self.databases.swap(first.index(), second.index());
        self.unpublished |= 1 << first.index() | 1 << second.index();
        self.stats.changes.add(1);
        exec.has_changed = true;
    }
}

#[cfg(test)]
mod tests;
