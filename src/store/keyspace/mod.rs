//! One shard's keys. Only the thread that holds the shard touches them, so nothing here locks.

mod capture;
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
mod lazy_free;
mod leases;
mod long_strings;
mod lookahead;
mod object;
mod observers;
mod page_set;
mod payload;
mod slab;
mod slots;
mod table;
mod tracking;
mod waiter;
mod wheel;

use std::sync::Arc;

use fastrand::Rng;

use self::capture::Capture;
pub use self::capture::{Appetite, Recorder};
pub use self::database::Database;
pub use self::db::{Db, Flush, Settings, Touch};
pub use self::edit::{Changed, Edit};
pub use self::effects::{Cause, Destinations, Effect, Effects, KeyLog, Record};
pub use self::entry::Entry;
pub use self::event::{Event, EventClass};
use self::eviction::Evictor;
pub use self::eviction::{Eviction, Headroom, Meter, Order, Policy, Quota, Scope, Usage};
pub use self::exec::{ExecContext, Expiry, ExpiryMode, Notice};
pub use self::forecast::FORECAST_SAMPLES;
use self::forecast::Survey;
pub use self::frozen_string::FrozenString;
pub use self::jitter::{JitterRule, MAX_JITTER_PERCENT};
pub use self::key::{
    Address, DbIndex, Hint, Key, MAX_SHARDS, OwnedKey, Router, ShardId, ShardSet, hash_tag,
};
use self::lazy_free::LazyFree;
use self::leases::Leases;
pub use self::leases::{LeaseHold, Token};
pub use self::long_strings::{ADOPTED_BYTES, BorrowedValue, LENT_BYTES, SharedString};
pub use self::lookahead::{BATCH, look_ahead};
pub use self::object::{Any, Kind, Object, Stored, Str, Value};
pub use self::observers::{Observers, WatchFlag};
pub use self::slots::Slot;
use self::tracking::Tracking;
pub use self::tracking::{Invalidation, Prefix, Tracker, TrackingLimit};
pub use self::waiter::{Wait, Waiter};
use crate::primitives::DATABASES;
use crate::primitives::time::Millis;
use crate::stats::ShardStats;

/// A database's, as last published.
#[derive(Default)]
struct Figures {
    bytes: usize,
    entry_bytes: usize,
    volatile_bytes: usize,
    spared_entry_bytes: usize,
    next_expiry: Option<Millis>,
}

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
    capture: Option<Capture>,
    evictor: Evictor,
    lazy_free: LazyFree,
    observers: Observers,
    tracking: Option<Box<Tracking>>,
    leases: Leases,
    survey: Survey,
    rng: Rng,
    stats: Arc<ShardStats>,
    /// A bit for each database that has changed since its figures were published.
    unpublished: u16,
    published: [Figures; DATABASES],
    next_due: Millis,
    /// A bit for each database that has no room for more entries.
    full: u16,
    /// A bit for each that needs compacting, and when that may begin.
    sparse: u16,
    compacts_from: Option<Millis>,
    /// How far the server's clock was ahead of the date when it last ran.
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
            capture: None,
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

    /// Brings the shard's gauges up to date, and returns when [`Db::maintain`] next has work, by the server's clock.
    pub fn publish(&mut self) -> Millis {
        if self.unpublished != 0 {
            self.publish_databases();
            self.plan_survey();
        }
        let capture_due = self
            .capture
            .as_ref()
            .map_or(Millis::MAX, |capture| capture.due);
        if self.tracking.as_ref().is_some_and(|it| it.needs_sweeping()) {
            return 0;
        }
        self.next_due
            .min(capture_due)
            .min(self.leases.due())
            .min(self.compaction_due())
            .min(self.survey.due)
            .saturating_add(self.setback)
    }

    /// The date has jumped. Keys' deadlines stay as they are, but whatever was meant to last a short
    /// while would now last as long as the jump, so it ends.
    #[cold]
    fn follow_setback(&mut self, exec: &mut ExecContext) {
        self.setback = exec.setback;
        DbIndex::all().for_each(|db| self.void_claims(db, exec));
        self.forget_survey();
        self.compacts_from = None;
        self.unpublished = u16::MAX;
        if let Some(capture) = &mut self.capture {
            capture.due = 0;
        }
    }

    fn publish_databases(&mut self) {
        if !self.lazy_free.is_empty() {
            self.lazy_free.keep_pace(self.data_bytes());
        }
        while self.unpublished != 0 {
            let index = self.unpublished.trailing_zeros() as usize;
            self.unpublished &= self.unpublished - 1;
            let database = &mut self.databases[index];
            self.sparse =
                self.sparse & !(1 << index) | u16::from(database.needs_compacting()) << index;
            let stats = &self.stats.databases[index];
            let expiring = database.expiring() as u64;
            stats.keys.set(database.len() as u64);
            stats.expiring.set(expiring);
            if let Some(mean) = database.deadline_sum().checked_div(expiring.into()) {
                stats.mean_deadline.set(mean as Millis);
            }
            self.full = self.full & !(1 << index)
                | u16::from(database.entries.is_nearly_exhausted()) << index;
            self.published[index] = Figures {
                bytes: database.bytes(),
                entry_bytes: database.entries.bytes(),
                volatile_bytes: database.entries.volatile_bytes(),
                spared_entry_bytes: database.entries.spared_entry_bytes(),
                next_expiry: database.wheel.as_ref().and_then(|wheel| wheel.next_due()),
            };
        }
        if self.sparse == 0 {
            self.compacts_from = None;
        }
        self.next_due = if self.lazy_free.is_empty() {
            Millis::MAX
        } else {
            0
        };
        let mut bytes = size_of::<Self>()
            + self.evictor.bytes()
            + self.leases.bytes()
            + self.stats.tracking.bytes.get() as usize;
        let mut entry_bytes = 0;
        let mut volatile_bytes = 0;
        let mut spared_entry_bytes = 0;
        for figures in &self.published {
            spared_entry_bytes += figures.spared_entry_bytes;
            bytes += figures.bytes;
            entry_bytes += figures.entry_bytes;
            volatile_bytes += figures.volatile_bytes;
            self.next_due = self
                .next_due
                .min(figures.next_expiry.unwrap_or(Millis::MAX));
        }
        self.stats
            .memory_bytes
            .set((bytes + self.lazy_free.bytes()) as u64);
        self.stats.unfreed_values.set(self.unfreed_values() as u64);
        self.stats.live_bytes.set(bytes as u64);
        self.stats.entry_bytes.set(entry_bytes as u64);
        self.stats.volatile_bytes.set(volatile_bytes as u64);
        (self.stats.unspared_bytes).set((entry_bytes - spared_entry_bytes) as u64);
    }

    /// As of the last [`Self::publish`].
    pub fn is_full(&self) -> bool {
        self.full != 0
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

    /// Trades all keys with a keyspace that was filled apart, under the same router. Any snapshot
    /// must have ended or been given up.
    fn exchange(&mut self, other: &mut Self, exec: &mut ExecContext) {
        assert!(self.id == other.id && other.capture.is_none());
        self.capture = None;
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
        self.lazy_free.graves()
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

    /// A script may make and delete many values before the shard is next published.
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
