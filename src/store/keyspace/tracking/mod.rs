//! A shard's part in CLIENT TRACKING: it notes who reads its keys, and queues an invalidation for them when a
//! key changes. A shard has none of this while no client tracks.

mod limit;
mod prefixes;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::limit::TableSize;
pub use self::limit::TrackingLimit;
pub use self::prefixes::Prefix;
use self::prefixes::Prefixes;
pub use self::table::TrackedKey;
use self::table::TrackingTable;
use super::{Cause, Db, Key, Keyspace, ShardId};
use crate::resp::Error;

/// One call of `keep_within` drops at most this many tracked keys, plus as many as were added since the last call.
const KEYS_PER_SLICE: u64 = 256;

/// A table of more keys than this takes too long to search in one step.
const MOST_SEARCHED: usize = 2048;

/// The id of a client that has read a key.
pub type Reader = u64;

/// The tracking client whose command is running.
#[derive(Clone, Copy)]
pub struct Tracker {
    pub id: Reader,
    /// Whether the client may cache what this command reads.
    pub caches: bool,
    /// The NOLOOP option.
    pub ignores_own_writes: bool,
}

pub enum Invalidation {
    Key(TrackedKey),
    /// Tells every tracking client to drop its whole cache.
    Everything,
}

/// Changed keys, each with the NOLOOP client to skip, if only that client has changed it.
pub type ChangedKeys = BTreeMap<Box<[u8]>, Option<Reader>>;

/// The invalidations that have yet to be sent.
#[derive(Default)]
pub struct PendingInvalidations {
    pub tracker: Option<Tracker>,
    /// To be sent after the command or transaction.
    pub invalidations: Vec<Invalidation>,
    /// The invalidations for BCAST clients, which are sent at the end of the lane.
    pub broadcasts: BTreeMap<Prefix, ChangedKeys>,
    /// A table has changed, or something is to be sent, so the lane must end with [`Db::enforce_tracking_limit`].
    pub has_changes: bool,
}

impl PendingInvalidations {
    fn invalidate(&mut self, invalidation: Invalidation) {
        self.invalidations.push(invalidation);
        self.has_changes = true;
    }
}

#[derive(Default)]
pub(super) struct Tracking {
    table: TrackingTable,
    prefixes: Arc<Prefixes>,
    /// The keys and bytes that this shard last added to the server's total.
    reported: TableSize,
}

impl Tracking {
    fn load(&self) -> TableSize {
        TableSize {
            keys: self.table.keys() as u64,
            bytes: self.table.content_bytes() as u64,
        }
    }

    /// Whether the table has many entries of clients that have stopped tracking, which `sweep_slice` removes.
    pub fn needs_sweeping(&self) -> bool {
        self.table.needs_sweeping()
    }

    pub fn sweep_slice(&mut self, pending: &mut PendingInvalidations) {
        self.table.sweep_slice();
        pending.has_changes = true;
    }

    pub fn note_change(&mut self, key: Key, cause: Cause, pending: &mut PendingInvalidations) {
        let exempt = pending
            .tracker
            .filter(|tracker| tracker.ignores_own_writes && cause == Cause::Command)
            .map(|tracker| tracker.id);
        if let Some(mut tracked) = self.table.remove(key) {
            tracked.readers.retain(|reader| Some(*reader) != exempt);
            pending.invalidate(Invalidation::Key(tracked));
        }
        for prefix in self.prefixes.of(key.name) {
            let changed = pending.broadcasts.entry(Arc::clone(prefix)).or_default();
            let earlier = changed.entry(key.name.into()).or_insert(exempt);
            // A second writer cancels the NOLOOP exemption.
            earlier.take_if(|earlier| Some(*earlier) != exempt);
            pending.has_changes = true;
        }
    }

    /// Notes a change to each tracked key for which `has_changed` says so. Returns false, and does nothing, if there
    /// are too many to look at, or if a BCAST client needs the names of keys that nobody has read.
    pub fn note_changes(
        &mut self,
        has_changed: impl Fn(Key) -> bool,
        pending: &mut PendingInvalidations,
    ) -> bool {
        if self.table.keys() > MOST_SEARCHED || self.prefixes.len() > 0 {
            return false;
        }
        let changed = self.table.names().filter(|key| has_changed(key.borrow()));
        for key in changed.cloned().collect::<Vec<_>>() {
            self.note_change(key.borrow(), Cause::Maintenance, pending);
        }
        true
    }

    fn keep_within(
        &mut self,
        limit: &TrackingLimit,
        rng: &mut fastrand::Rng,
        out: &mut PendingInvalidations,
    ) {
        let gained = self.load().keys.saturating_sub(self.reported.keys);
        let mut allowance = gained + KEYS_PER_SLICE;
        loop {
            limit.report(self.reported, self.load());
            self.reported = self.load();
            if allowance == 0 || !limit.is_over_share(self.reported) || !limit.claim_excess_key() {
                return;
            }
            allowance -= 1;
            // The claim has already taken the key off the server's total.
            self.reported.keys -= 1;
            let tracked = self.table.remove_any(rng).expect("it is over its share");
            out.invalidate(Invalidation::Key(tracked));
        }
    }
}

impl Keyspace {
    fn update_tracking_stats(&mut self) {
        self.tracking.take_if(|tracking| tracking.table.is_unused());
        let stats = &self.stats.tracking;
        let gauge = |of: &dyn Fn(&Tracking) -> usize| self.tracking.as_deref().map_or(0, of) as u64;
        stats.keys.set(gauge(&|of| of.table.keys()));
        stats.items.set(gauge(&|of| of.table.items()));
        stats
            .content_bytes
            .set(gauge(&|of| of.table.content_bytes()));
        // The first shard reports the memory that all shards share.
        let is_first = usize::from(self.id == ShardId::default());
        stats
            .prefixes
            .set(gauge(&|of| is_first * of.prefixes.len()));
        let bytes =
            gauge(&|of| size_of::<Tracking>() + of.table.bytes() + is_first * of.prefixes.bytes);
        if bytes != stats.bytes.get() {
            stats.bytes.set(bytes);
            self.databases.is_unpublished = true;
        }
    }
}

impl Db<'_> {
    /// Whether the running command's client may cache what it reads.
    #[inline]
    pub fn is_tracking_reads(&mut self) -> bool {
        let tracker = self.exec().tracking.tracker;
        tracker.is_some_and(|tracker| tracker.caches)
    }

    /// Arranges for the running command's client to be told of the key's next change.
    pub fn track(&mut self, key: Key) {
        let (keyspace, exec) = self.shard_and_exec(key);
        if let Some((tracking, tracker)) = keyspace.tracking.as_mut().zip(exec.tracking.tracker) {
            tracking.table.insert(key, tracker.id);
            exec.tracking.has_changes = true;
        }
    }

    /// The caller must hold all shards. BCAST prefixes have the same memory limit as pub/sub subscriptions.
    pub fn start_tracking(&mut self, reader: Reader, prefixes: &[Prefix]) -> Result<(), Error> {
        let added: usize = prefixes.iter().map(Prefixes::bytes_for).sum();
        if added > 0 {
            let existing = self.shards()[0]
                .tracking
                .as_ref()
                .map_or(0, |tracking| tracking.prefixes.bytes);
            self.settings()
                .eviction
                .check_subscription_bytes(existing + added)?;
            self.has_room_for(existing + added)?;
        }
        self.switch_tracking(reader, true, |all| {
            prefixes.iter().for_each(|prefix| all.add(prefix, reader))
        });
        Ok(())
    }

    /// The caller must hold all shards.
    pub fn stop_tracking(&mut self, reader: Reader, prefixes: impl Iterator<Item = Prefix>) {
        self.switch_tracking(reader, false, |all| {
            prefixes.for_each(|prefix| all.remove(&prefix, reader))
        });
    }

    /// Tells every tracking client to drop its whole cache. The caller must hold all shards.
    pub fn invalidate_everything(&mut self) {
        let mut is_tracked = false;
        for tracking in self
            .shards()
            .iter_mut()
            .flat_map(|shard| &mut shard.tracking)
        {
            tracking.table.clear();
            is_tracked = true;
        }
        if is_tracked {
            self.exec().tracking.invalidate(Invalidation::Everything);
        }
    }

    fn switch_tracking(&mut self, reader: Reader, is_on: bool, edit: impl FnOnce(&mut Prefixes)) {
        // Take back every shard's reference first, so that the prefixes can change in place.
        let mut prefixes = Arc::<Prefixes>::default();
        let none = Arc::default();
        for tracking in self
            .shards()
            .iter_mut()
            .flat_map(|shard| &mut shard.tracking)
        {
            prefixes = std::mem::replace(&mut tracking.prefixes, Arc::clone(&none));
        }
        edit(Arc::make_mut(&mut prefixes));
        for shard in self.shards() {
            let tracking = shard.tracking.get_or_insert_default();
            tracking.prefixes = Arc::clone(&prefixes);
            tracking.table.switch(reader, is_on);
        }
        self.exec().tracking.has_changes = true;
    }

    /// The clients that have registered this BCAST prefix.
    pub fn followers(&self, prefix: &[u8]) -> impl Iterator<Item = Reader> {
        let tracking = self.all_shards().find_map(|shard| shard.tracking.as_ref());
        let readers = tracking.map(|tracking| tracking.prefixes.readers(prefix));
        readers.into_iter().flatten()
    }

    /// Keeps the held shards' tables within `tracking-table-max-keys`, and brings their statistics up to date.
    pub fn enforce_tracking_limit(&mut self) {
        let Some(stats) = self.stats else {
            return;
        };
        let limit = TrackingLimit::new(self.settings(), stats);
        for place in 0..self.shards().len() {
            let id = self.shards()[place].id;
            let (keyspace, exec) = self.held(id);
            if let Some(tracking) = &mut keyspace.tracking {
                tracking.keep_within(&limit, &mut keyspace.rng, &mut exec.tracking);
                keyspace.update_tracking_stats();
            }
        }
    }
}
