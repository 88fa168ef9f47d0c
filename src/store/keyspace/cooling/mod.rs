//! Compresses a shard's cold values when memory is short, and makes those that are in use plain again.
//!
//! None of this is a change to a key. It leaves no record, raises no watch, and keeps the key's stamp.

mod backlog;
mod pressure;
mod reading;
mod repeats;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

pub(super) use self::backlog::{Backlog, Cursor};
use self::backlog::{Hot, Walk};
pub(super) use self::reading::Decompressed;
use self::repeats::Repeats;
use self::value::{Source, is_candidate};
use super::Keyspace;
use super::capture::RecorderState;
use super::database::Database;
use super::exec::ExecContext;
use super::key::DbIndex;
use super::slab::Handle;
use crate::primitives::time::Millis;
use crate::stats::Stopwatch;
use crate::store::compression::{Compression, Dictionary, Library};

/// Work is counted in bytes of compression. A slice takes about 100 µs.
const SLICE_WORK: usize = 48 * 1024;
const LOOK_WORK: usize = 8;
/// While memory is short, hot values may take this fraction of their database's.
pub(super) const HOT_SHARE: usize = 8;
/// Only about a hundred values fail for want of a first dictionary. In a database with more keys than this, they
/// are not worth another walk.
const MOST_RETRIED: usize = 4096;

/// How badly memory is needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Only the values of retired dictionaries are compressed again.
    None,
    /// The server is saturated, so only some values can be compressed. The newest stay longest, and so come first.
    Some,
    /// Cold values are compressed, while their dictionary is not being trained.
    Soon,
    /// A key would be evicted otherwise, so a dictionary that is needed is trained at once.
    Now,
    /// A write would be refused otherwise, so hot values are compressed too.
    Desperate,
}

impl Need {
    /// Whether a dictionary's values are to be compressed again. While room is needed at once, that must free some.
    fn replaces(self, dictionary: &Dictionary) -> bool {
        match self {
            Self::None | Self::Some | Self::Soon => dictionary.is_retired(),
            Self::Now | Self::Desperate => dictionary.is_outgrown(),
        }
    }
}

/// A shard's means of compression.
pub(super) struct Cooler {
    pub library: Arc<Library>,
    /// The library's version when the databases were last checked for retired dictionaries.
    seen_version: u64,
    /// When there is next work if memory is short, and whether there is work even if it is not.
    pub due: Millis,
    pub has_retired: bool,
    /// Until when compression rests after a slice on a saturated server, in nanoseconds since the Unix epoch.
    pub rests_until: u64,
    repeats: Repeats,
    /// Compressed values that have just turned out to be hot.
    warm: Vec<(DbIndex, Handle)>,
    flat: Vec<u8>,
    frame: Vec<u8>,
}

impl Cooler {
    pub fn new(library: Arc<Library>) -> Self {
        Self {
            library,
            seen_version: 0,
            due: Millis::MAX,
            has_retired: false,
            rests_until: 0,
            repeats: Repeats::default(),
            warm: Vec::new(),
            flat: Vec::new(),
            frame: Vec::new(),
        }
    }

    pub fn follow_compressed_values(&mut self, count: usize) {
        match count {
            0 => self.repeats = Repeats::default(),
            _ => self.repeats.resize(count),
        }
    }

    pub fn bytes(&self) -> usize {
        self.repeats.bytes()
    }
}

impl Database {
    /// Tells the backlog, if there is one, of a plain value that has been written.
    #[inline(always)]
    pub(super) fn note_write(&mut self, handle: Handle) {
        if self.backlog.is_some() {
            self.queue_written(handle);
        }
    }

    #[inline(never)]
    fn queue_written(&mut self, handle: Handle) {
        let entry = self.entries.get(handle);
        if let Some(backlog) = &mut self.backlog
            && entry
                .plain()
                .is_some_and(|it| is_candidate(entry, it, backlog.shortest))
        {
            backlog.note_write(handle, entry.stamp(), self.table.len());
        }
    }

    pub(super) fn backlog_mut(&mut self) -> &mut Backlog {
        self.backlog.as_mut().expect("compression has begun")
    }

    fn hot_budget(&self) -> usize {
        self.entries.bytes() / HOT_SHARE
    }

    /// About how many plain values are still to be looked at, and how many are hot.
    pub(super) fn cooling_counts(&self) -> (usize, usize) {
        match self.backlog.as_deref() {
            Some(backlog) => (backlog.waiting(self.len()), backlog.hot_values()),
            None => (self.len(), 0),
        }
    }

    /// When there is next a value to compress, if memory is short.
    pub(super) fn cooling_due(&self) -> Option<Millis> {
        match self.cooling_counts() {
            (0, _) => self.backlog.as_ref()?.hot_due(self.hot_budget()),
            _ => Some(0),
        }
    }

    /// Keeps a plain value as it is for a while.
    fn keep_hot(&mut self, handle: Handle, now: Millis) {
        let entry = self.entries.get(handle);
        let hot = Hot {
            handle,
            stamp: entry.stamp(),
            bytes: entry.bytes() as u32,
            since: now,
        };
        self.backlog_mut().push_hot(hot);
    }
}

impl Keyspace {
    /// When compression next has work in the background.
    #[inline]
    pub(super) fn compression_due(&self) -> Millis {
        let Cooler { library, .. } = &self.cooler;
        if library.version() != self.cooler.seen_version || !self.cooler.warm.is_empty() {
            return 0;
        }
        let due = match (self.cooler.has_retired, library.is_wanted()) {
            (false, false) => return Millis::MAX,
            (false, true) => self.cooler.due.max(self.cooler.rests_until / 1_000_000),
            (true, _) => 0,
        };
        match library.awaits_training() || self.is_capture_behind() {
            true => Millis::MAX,
            false => due,
        }
    }

    /// A value that moves must first be given to the snapshot, so none moves while the disk is behind.
    fn is_capture_behind(&self) -> bool {
        (self.captures.iter()).any(|capture| capture.state() == RecorderState::Full)
    }

    /// Does one slice of compression. Returns the bytes freed, or `None` if there was nothing to do.
    fn compress_slice(
        &mut self,
        need: Need,
        settings: &Compression,
        exec: &mut ExecContext,
    ) -> Option<usize> {
        if need >= Need::Now && self.cooler.library.awaits_training() {
            self.cooler.library.train(exec.steady_now());
        }
        self.review_dictionaries();
        let mut stopwatch = Stopwatch::start();
        let (mut work, mut freed) = (0, 0);
        for db in self.databases.indexes_where(|it| it.bytes() > 0) {
            let before = self.database(db).entries.bytes();
            while work < SLICE_WORK
                && !(work > 0 && self.cooler.library.awaits_training())
                && let Some((handle, source)) = self.next_to_compress(db, need, settings, exec)
            {
                work += LOOK_WORK + self.consider(db, handle, source, (need, settings), exec);
            }
            let database = self.databases.change(db);
            freed += before.saturating_sub(database.entries.bytes());
            if let Some(backlog) = &mut database.backlog {
                backlog.shrink();
            }
        }
        (self.stats.compression.compression_nanos).add(stopwatch.lap());
        (work > 0).then_some(freed)
    }

    /// Follows a change in the library, which may have retired a dictionary or trained one that values wait for.
    fn review_dictionaries(&mut self) {
        let version = self.cooler.library.version();
        if std::mem::replace(&mut self.cooler.seen_version, version) == version {
            return;
        }
        for db in self.databases.indexes_where(|it| it.backlog.is_some()) {
            let is_small = self.database(db).len() <= MOST_RETRIED;
            let backlog = self.databases.change(db).backlog_mut();
            backlog.needs_walk |= std::mem::take(&mut backlog.awaits_dictionary) && is_small;
        }
    }

    fn next_to_compress(
        &mut self,
        db: DbIndex,
        need: Need,
        settings: &Compression,
        exec: &ExecContext,
    ) -> Option<(Handle, Source)> {
        let database = self.databases.touch(db);
        if need > Need::None {
            let budget = database.hot_budget();
            let (entries, table) = (&database.entries, &database.table);
            let shortest = settings.shortest_value;
            let backlog = (database.backlog).get_or_insert_with(|| Backlog::new(shortest).into());
            if need == Need::Some
                && let Some((handle, stamp_bits)) = backlog.written.pop_back()
            {
                return Some((handle, Source::Written { stamp_bits }));
            }
            loop {
                if backlog.walk.is_none() && std::mem::take(&mut backlog.needs_walk) {
                    backlog.walk = Some(Walk::new(table, entries, &exec.meter(), &mut self.rng));
                }
                let Some(Walk { cursor, hot_within }) = &mut backlog.walk else {
                    break;
                };
                let least_bytes = if entries.has_owners() { 0 } else { shortest };
                if let Some(handle) = cursor.advance(entries, least_bytes) {
                    entries.prefetch_object(handle.ahead(4));
                    let hot_within = *hot_within;
                    return Some((handle, Source::Walk { hot_within }));
                }
                backlog.walk = None;
            }
            if let Some((handle, stamp_bits)) = backlog.written.pop_front() {
                return Some((handle, Source::Written { stamp_bits }));
            }
            let due = backlog.hot_due(budget);
            if due.is_some_and(|due| due <= exec.now || need == Need::Desperate) {
                return backlog.pop_hot().map(|hot| (hot.handle, Source::Hot(hot)));
            }
        }
        // An invalidated value stays with its dictionary until it is removed, so a write must not wait for it.
        if need >= Need::Now && database.has_invalidated_keys() {
            return None;
        }
        while database.entries.dictionaries().any(|it| need.replaces(it)) {
            match database.retiring.advance(&database.entries, 0) {
                Some(handle) => return Some((handle, Source::Retired)),
                None => database.retiring = Cursor::default(),
            }
        }
        None
    }
}
