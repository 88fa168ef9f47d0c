//! One shard's keys. Only the thread that holds the shard touches them, so nothing here locks.

mod capture;
mod census;
mod changed;
mod compaction;
mod cooling;
mod curve;
mod database;
mod databases;
mod db;
mod edit;
mod effects;
mod entry;
mod event;
mod eviction;
mod exec;
mod expiry;
mod flat;
mod forecast;
mod frozen_string;
mod groups;
mod handle_set;
mod indexing;
mod invalidated_prefixes;
mod invalidation;
mod jitter;
mod key;
mod kind;
mod large_reads;
mod lazy_free;
mod leases;
mod long_strings;
mod lookahead;
mod metadata;
mod object;
mod observers;
mod page_set;
mod payload;
mod prefixes;
mod publish;
mod reservoir;
mod settings;
mod shard_set;
mod shared_string;
mod slab;
mod slot_set;
mod slots;
mod stale;
mod table;
mod tags;
mod tracking;
mod traffic;
mod unserved;
mod waiter;
mod wheel;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use self::capture::Capture;
pub use self::capture::{Recorder, RecorderState, SnapshotRecorder};
pub use self::census::Census;
pub use self::changed::Changed;
pub use self::compaction::Purpose as CompactionPurpose;
use self::cooling::Cooler;
pub use self::curve::{Point, Predictor};
pub use self::database::Database;
use self::databases::Databases;
pub use self::db::{Db, Flush};
pub use self::edit::Edit;
pub use self::effects::{Cause, Destinations, Effect, Effects, KeyLog, Record};
pub use self::entry::{Compressed, Entry};
pub use self::event::{Event, EventClass, Subkeys};
use self::eviction::Evictor;
pub use self::eviction::{
    Budgets, Eviction, Headroom, Limit, Meter, Order, Policy, Quota, Scope, Usage,
};
pub use self::exec::{ExecContext, ExpiryMode, Notice};
pub use self::forecast::FORECAST_SAMPLES;
use self::forecast::Survey;
pub use self::frozen_string::FrozenString;
use self::groups::ShardGroups;
pub use self::indexing::{INDEXED_DB, IndexedKeys, Indexer};
pub use self::invalidation::Selection;
pub use self::jitter::MAX_JITTER_PERCENT;
pub use self::key::{Address, DbIndex, Hint, Key, MAX_SHARDS, OwnedKey, Router, ShardId, hash_tag};
pub use self::kind::{Any, Exists, Kind, Stored, Str, StrLen};
use self::lazy_free::LazyFree;
use self::leases::Leases;
pub use self::leases::{LeaseHold, Token};
pub use self::long_strings::{Borrowed, BorrowedValue, LENT_BYTES};
pub use self::lookahead::{BATCH, look_ahead};
pub use self::metadata::{MAX_GRACE, Metadata, check_tags};
pub use self::object::{Object, Value};
pub use self::observers::{Observers, WatchFlag};
pub use self::prefixes::{Figures, PrefixEstimates};
pub use self::settings::{Expiry, JitterRule, SearchSettings, Settings, Touch};
pub use self::shard_set::ShardSet;
pub use self::shared_string::{ADOPTED_BYTES, SharedString};
pub use self::slot_set::{SLOTS, SlotSet};
pub use self::slots::Slot;
use self::tracking::Tracking;
pub use self::tracking::{Invalidation, Prefix, Tracker, TrackingLimit};
use self::traffic::Traffic;
pub use self::waiter::{Wait, Waiter};
use crate::primitives::time::Millis;
use crate::stats::ShardStats;
use crate::store::compression::Library;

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
    databases: Databases,
    captures: Vec<Capture>,
    /// Databases that were flushed before every capture had finished them.
    flushed: Vec<Database>,
    evictor: Evictor,
    cooler: Cooler,
    lazy_free: LazyFree,
    observers: Observers,
    tracking: Option<Box<Tracking>>,
    indexer: Option<Box<dyn Indexer>>,
    /// The slots whose keys are arriving from another node, or wait to be deleted after leaving.
    unserved: SlotSet,
    leases: Leases,
    survey: Survey,
    groups: ShardGroups,
    traffic: Traffic,
    rng: Rng,
    stats: Arc<ShardStats>,
    next_due: Millis,
    /// Whether some database's slab is about to run out of handles.
    is_full: bool,
    /// The first database that needs compacting.
    sparse: Option<DbIndex>,
    /// When compaction may begin.
    compacts_from: Option<Millis>,
    /// When the removal of invalidated keys may go on.
    removes_invalidated_from: Millis,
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
            groups: ShardGroups::new(id, None),
            traffic: Traffic::new(router.shards()),
            router,
            databases: Default::default(),
            captures: Vec::new(),
            flushed: Vec::new(),
            evictor: Evictor::default(),
            cooler: Cooler::new(Arc::default()),
            lazy_free: LazyFree::default(),
            observers: Observers::default(),
            tracking: None,
            indexer: None,
            unserved: SlotSet::default(),
            stats,
            next_due: Millis::MAX,
            is_full: false,
            sparse: None,
            compacts_from: None,
            removes_invalidated_from: 0,
            setback: 0,
        }
    }

    /// Uses the dictionaries that other shards use, in place of its own.
    pub fn sharing(mut self, library: &Arc<Library>) -> Self {
        self.cooler = Cooler::new(Arc::clone(library));
        self
    }

    /// Counts its keys in the server's declared groups, and takes samples for its curve.
    pub fn reporting_to(mut self, predictor: &Arc<Predictor>) -> Self {
        self.groups = ShardGroups::new(self.id, Some(Arc::clone(&predictor.stats().groups)));
        self.traffic.predictor = Some(Arc::clone(predictor));
        self
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    #[inline(always)]
    pub fn database(&self, db: DbIndex) -> &Database {
        self.databases.get(db)
    }

    /// The databases that have keys, in order.
    pub fn filled(&self) -> impl Iterator<Item = (DbIndex, &Database)> {
        let all = self.databases.iter();
        all.map(|(db, numbered)| (db, &numbered.database))
            .filter(|(_, database)| !database.is_empty())
    }

    pub fn stats(&self) -> &ShardStats {
        &self.stats
    }

    /// Handles a jump of the system's date. Keys keep their deadlines. Leases and the timers of background work
    /// are reset, since they would otherwise last as long as the jump.
    #[cold]
    fn follow_setback(&mut self, exec: &mut ExecContext) {
        self.setback = exec.setback;
        self.void_claims(None, exec);
        self.forget_survey();
        self.compacts_from = None;
        self.removes_invalidated_from = 0;
        self.cooler.rests_until = 0;
        for db in self.databases.indexes_where(|it| it.backlog.is_some()) {
            self.databases.change(db).backlog_mut().forget_times();
        }
        self.databases.is_unpublished = true;
        for capture in &mut self.captures {
            capture.due = 0;
        }
    }

    #[inline(always)]
    fn database_and_router(&mut self, db: DbIndex) -> (&mut Database, &Router) {
        (self.databases.change(db), &self.router)
    }

    pub fn observers(&self) -> &Observers {
        &self.observers
    }

    /// Swaps all keys with a keyspace that was loaded separately, under the same router. Any snapshot is given up.
    fn exchange(&mut self, other: &mut Self, exec: &mut ExecContext) {
        assert!(self.id == other.id && other.captures.is_empty());
        self.stats.flushes.add(1);
        self.end_captures(exec);
        self.void_claims(None, exec);
        let both = self.databases.iter().chain(other.databases.iter());
        for db in both.map(|(db, _)| db).collect::<BTreeSet<_>>() {
            let own = self.databases.change(db);
            let loaded = other.databases.change(db);
            let is_in_either = |key: Key| own.find(key).or(loaded.find(key)).is_some();
            self.observers.note_changes(db, is_in_either, true, exec);
            std::mem::swap(own, loaded);
        }
        std::mem::swap(&mut self.indexer, &mut other.indexer);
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
        self.databases.values().map(Database::bytes).sum()
    }

    fn flush(&mut self, db: DbIndex, mode: Flush, exec: &mut ExecContext) {
        self.lazy_free.keep_pace(self.data_bytes());
        let old = std::mem::take(self.database_and_router(db).0);
        self.stats.changes.add(old.len() as u64);
        self.stats.flushes.add(1);
        if let Some(indexer) = self.indexer.as_mut().filter(|_| db == INDEXED_DB) {
            indexer.drop_all();
        }
        exec.has_changed = true;
        self.observers
            .note_changes(db, |key| old.find(key).is_some(), false, exec);
        self.void_claims(Some(db), exec);
        self.cooler.library.forget(|other| other == db.index());
        if let Some(old) = self.keep_for_capture(old)
            && mode == Flush::Background
            && !old.is_empty()
        {
            self.lazy_free.free_database_later(old);
        }
        self.lazy_free.keep_pace(self.data_bytes());
    }

    fn flush_all(&mut self, mode: Flush, exec: &mut ExecContext) {
        self.void_claims(None, exec);
        self.cooler.library.forget(|_| true);
        self.stats.flushes.add(1);
        exec.has_changed = true;
        if let Some(indexer) = &mut self.indexer {
            indexer.drop_all();
            self.databases.is_unpublished = true;
        }
        for db in self
            .databases
            .indexes_where(|database| database.bytes() > 0)
        {
            self.flush(db, mode, exec);
        }
    }

    fn swap(&mut self, first: DbIndex, second: DbIndex, exec: &mut ExecContext) {
        if first == second {
            return;
        }
        let is_in_either = |key: Key| {
            [first, second]
                .iter()
                .any(|&db| self.databases.get(db).find(key).is_some())
        };
        self.observers.note_changes(first, is_in_either, true, exec);
        self.observers
            .note_changes(second, is_in_either, true, exec);
        self.void_claims(Some(first), exec);
        self.void_claims(Some(second), exec);
        let both = [first.index(), second.index()];
        self.cooler.library.forget(|db| both.contains(&db));
        let moving = std::mem::take(self.databases.change(first));
        *self.databases.change(first) = std::mem::replace(self.databases.change(second), moving);
        if let Some(indexer) = &mut self.indexer
            && [first, second].contains(&INDEXED_DB)
        {
            indexer.restart();
        }
        self.stats.changes.add(1);
        exec.has_changed = true;
    }
}

#[cfg(test)]
mod tests;
