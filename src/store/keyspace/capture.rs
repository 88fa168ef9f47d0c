//! A shard's part of a snapshot, or of a command that walks all keys. From the cut on, the shard walks its entries a slice at a time, and
//! a writer first hands over an entry that the walk has yet to reach. So each entry that was there
//! at the cut is recorded once, as it was then.

use std::sync::Arc;

use bytes::Bytes;

use super::database::Database;
use super::databases::Numbered;
use super::entry::{Compressed, Entry};
use super::eviction::{Meter, Usage};
use super::exec::ExecContext;
use super::frozen_string::FrozenString;
use super::key::DbIndex;
use super::object::Object;
use super::slab::{Handle, MAX_SLOTS};
use super::{BATCH, Keyspace, Slot, SlotSet};
use crate::primitives::time::Millis;

type Batch = smallvec::SmallVec<[Handle; BATCH]>;

/// A larger value is shared with the recorder, which encodes it on another thread.
const LARGE_BYTES: usize = 32 * 1024;
/// A string of this size is not copied when a command changes a part of it before it is written.
const FROZEN_BYTES: usize = 1 << 20;
/// About 100 µs of encoding.
const SLICE_BYTES: usize = 64 * 1024;
/// The work of looking at a slot, counted in bytes of encoding.
const SLOT_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecorderState {
    Ready,
    /// The walk must wait for the recorder. Entries that are about to change are still recorded.
    Full,
    /// The snapshot has been given up.
    Abandoned,
}

/// Takes one shard's entries.
pub trait Recorder: Send {
    fn record(&mut self, db: DbIndex, entry: Entry, usage: Usage);

    /// Whether it reads whole values, and so takes the large ones through [`Self::record_large`].
    fn reads_values(&self) -> bool {
        false
    }

    /// Records a large entry. `value` shares the entry's memory, so it can be encoded on another thread.
    fn record_large(&mut self, db: DbIndex, entry: Entry, usage: Usage, _value: Object) {
        self.record(db, entry, usage);
    }

    /// A shard has only one snapshot at a time.
    fn as_snapshot(&mut self) -> Option<&mut dyn SnapshotRecorder> {
        None
    }

    fn state(&self) -> RecorderState;

    /// Called once every entry has been recorded.
    fn finish(self: Box<Self>);
}

pub trait SnapshotRecorder {
    /// Records a long string that commands may go on changing in place. Returns the view in which they must
    /// first save the old bytes.
    fn record_frozen(
        &mut self,
        db: DbIndex,
        entry: Entry,
        usage: Usage,
        string: Bytes,
    ) -> Arc<FrozenString>;
}

pub(super) struct Capture {
    recorder: Box<dyn Recorder>,
    /// Tells it from the shard's other captures.
    id: usize,
    /// When the walk goes on.
    pub(super) due: Millis,
}

impl Capture {
    pub(super) fn state(&self) -> RecorderState {
        self.recorder.state()
    }
}

/// Which of a database's slots hold an entry that is still owed to a capture.
pub(super) struct Progress {
    capture: usize,
    /// The database's number at the cut.
    db: DbIndex,
    /// The number of the database's latest invalidation at the cut.
    invalidations: u64,
    /// The page and slot that the walk comes to next.
    next: (usize, usize),
    /// For each page that there was at the cut, the slots ahead of the walk that are not owed.
    saved: Vec<Option<Box<[u64; MAX_SLOTS / 64]>>>,
    /// Set if the capture is of some hash slots only. It then follows their index, and `next` stays at the start.
    by_hash_slot: Option<Box<HashSlotWalk>>,
}

struct HashSlotWalk {
    wanted: SlotSet,
    /// This shard's hash slots that are unfinished. The last one is being walked.
    left: Vec<Slot>,
    last: Option<Handle>,
}

impl Progress {
    /// Marks a slot as needing no recording, and says whether it was still owed.
    fn mark_saved(&mut self, handle: Handle) -> bool {
        let page = handle.page();
        let slot = usize::from(handle.slot());
        let ahead = self.saved.get_mut(page);
        let Some(bits) = ahead.filter(|_| (page, slot) >= self.next) else {
            return false;
        };
        let word = &mut bits.get_or_insert_with(|| Box::new([0; _]))[slot / 64];
        let was_owed = *word >> (slot % 64) & 1 == 0;
        *word |= 1 << (slot % 64);
        was_owed
    }

    /// The next slot that no writer has marked as saved. `slots` gives the number of slots in a page.
    #[inline]
    fn advance(&mut self, slots: impl Fn(usize) -> usize) -> Option<Handle> {
        loop {
            let (page, slot) = self.next;
            let bits = self.saved.get_mut(page)?;
            if slot >= slots(page) {
                *bits = None;
                self.next = (page + 1, 0);
                continue;
            }
            self.next.1 += 1;
            if bits
                .as_ref()
                .is_none_or(|bits| bits[slot / 64] >> (slot % 64) & 1 == 0)
            {
                return Some(Handle::new(page as u32, slot as u16));
            }
        }
    }
}

impl Database {
    /// Gives one entry to the recorder, and returns the work done in bytes.
    #[inline]
    fn hand_over(
        &mut self,
        (db, invalidations): (DbIndex, u64),
        handle: Handle,
        meter: &Meter,
        recorder: &mut dyn Recorder,
    ) -> usize {
        let entry = self.entries.try_get(handle);
        let Some(entry) = entry.filter(|entry| !entry.was_hidden_by(invalidations)) else {
            return 0;
        };
        let bytes = entry.bytes();
        let usage = meter.usage(entry.stamp());
        if bytes <= LARGE_BYTES {
            recorder.record(db, entry, usage);
            return entry.value().err().map_or(bytes, Compressed::plain_len);
        }
        if !recorder.reads_values() {
            recorder.record(db, entry, usage);
            return entry.key().len();
        }
        let shared = self.entries.share_object(handle);
        let entry = self.entries.get(handle);
        match (shared, recorder.as_snapshot()) {
            (Some(Object::SharedString(string)), Some(snapshot))
                if string.bytes().len() >= FROZEN_BYTES =>
            {
                let frozen = snapshot.record_frozen(db, entry, usage, string.bytes().clone());
                self.entries.share_with(handle, &frozen);
            }
            (Some(value), _) => recorder.record_large(db, entry, usage, value),
            (None, _) => recorder.record(db, entry, usage),
        }
        bytes
    }

    /// Does a slice of the walk whose progress is at this index.
    fn walk(&mut self, at: usize, meter: &Meter, recorder: &mut dyn Recorder) {
        let mut progress = self.progress.swap_remove(at);
        if progress.by_hash_slot.is_some() {
            return self.walk_hash_slots(progress, meter, recorder);
        }
        let mut work = 0;
        while work < SLICE_BYTES {
            let Some(handle) = progress.advance(|page| self.entries.slots_in(page)) else {
                return;
            };
            if self.entries.has_owners() {
                self.entries.prefetch_object(handle.ahead(4));
            }
            work += SLOT_BYTES
                + self.hand_over(
                    (progress.db, progress.invalidations),
                    handle,
                    meter,
                    recorder,
                );
        }
        self.progress.push(progress);
    }

    fn walk_hash_slots(
        &mut self,
        mut progress: Progress,
        meter: &Meter,
        recorder: &mut dyn Recorder,
    ) {
        let cut = (progress.db, progress.invalidations);
        let mut work = 0;
        while work < SLICE_BYTES {
            let (Some(walk), Some(index)) = (&mut progress.by_hash_slot, &self.slots) else {
                return;
            };
            let Some(&slot) = walk.left.last() else {
                return;
            };
            let batch: Batch = (index.after(slot, walk.last).iter().take(BATCH).copied()).collect();
            walk.last = batch.last().copied();
            if batch.is_empty() {
                walk.left.pop();
            }
            batch.iter().for_each(|&it| self.entries.prefetch(it));
            work += SLOT_BYTES * (1 + batch.len());
            for handle in batch {
                if progress.mark_saved(handle) {
                    work += self.hand_over(cut, handle, meter, recorder);
                }
            }
        }
        self.progress.push(progress);
    }
}

impl Keyspace {
    /// Starts a snapshot of the keys as they are now, which is called the cut. A running snapshot is given up.
    pub fn begin_capture(&mut self, recorder: Box<dyn Recorder>) {
        self.give_up_snapshot();
        self.add_capture(recorder, None);
    }

    /// Starts a capture of the keys that some hash slots have now, on a cluster node.
    pub fn capture_hash_slots(&mut self, recorder: Box<dyn Recorder>, wanted: &SlotSet) {
        let db = DbIndex::default();
        self.add_capture(recorder, Some(db));
        if self.database(db).is_empty() {
            return;
        }
        let is_here = |slot: &Slot| slot.shard(self.router.shards()) == self.id;
        let walk = HashSlotWalk {
            wanted: wanted.clone(),
            left: wanted.slots().filter(is_here).collect(),
            last: None,
        };
        let added = self.databases.touch(db).progress.last_mut();
        added.expect("the database has keys").by_hash_slot = Some(Box::new(walk));
    }

    pub(super) fn add_capture(&mut self, recorder: Box<dyn Recorder>, only: Option<DbIndex>) {
        let id = self.captures.last().map_or(0, |last| last.id + 1);
        for (db, Numbered { database, .. }) in self.databases.iter_mut() {
            if !database.is_empty() && only.is_none_or(|only| only == db) {
                database.progress.push(Progress {
                    capture: id,
                    db,
                    invalidations: database.entries.invalidations(),
                    next: (0, 0),
                    saved: vec![None; database.entries.pages()],
                    by_hash_slot: None,
                });
            }
        }
        self.captures.push(Capture {
            recorder,
            id,
            due: 0,
        });
    }

    /// Records an entry for each capture that still needs it. This must come before any change to the entry.
    #[inline(never)]
    pub(super) fn preserve(&mut self, db: DbIndex, handle: Handle, exec: &ExecContext) {
        let meter = exec.meter();
        let database = self.databases.touch(db);
        for at in 0..database.progress.len() {
            let progress = &mut database.progress[at];
            if progress.mark_saved(handle)
                && (progress.by_hash_slot.as_ref())
                    .is_none_or(|walk| walk.wanted.has_key(database.entries.get(handle).key()))
                && let Some(capture) = self
                    .captures
                    .iter_mut()
                    .find(|it| it.id == progress.capture)
            {
                let cut = (progress.db, progress.invalidations);
                database.hand_over(cut, handle, &meter, &mut *capture.recorder);
            }
        }
    }

    /// Keeps a changed entry out of the captures. This must follow any change, since the entry may be new or in
    /// another slot.
    #[inline(never)]
    pub(super) fn exempt(&mut self, db: DbIndex, handle: Handle) {
        for progress in &mut self.databases.touch(db).progress {
            progress.mark_saved(handle);
        }
    }

    /// Keeps a flushed database if a capture needs it, and otherwise gives it back.
    pub(super) fn keep_for_capture(&mut self, database: Database) -> Option<Database> {
        if database.progress.is_empty() {
            return Some(database);
        }
        self.flushed.push(database);
        None
    }

    /// Does a slice of each capture.
    pub(super) fn capture_slice(&mut self, exec: &ExecContext) {
        let meter = exec.meter();
        for at in (0..self.captures.len()).rev() {
            let capture = &mut self.captures[at];
            let state = capture.recorder.state();
            capture.due = if state == RecorderState::Full {
                exec.now + 1
            } else {
                0
            };
            let mut databases = self.flushed.iter_mut().chain(self.databases.values_mut());
            let unfinished = databases.find_map(|database| {
                let own = database
                    .progress
                    .iter()
                    .position(|it| it.capture == capture.id);
                own.map(|own| (database, own))
            });
            drop(databases);
            match (state, unfinished) {
                (RecorderState::Full, _) => {}
                (RecorderState::Abandoned, _) => drop(self.end_capture(at)),
                (_, Some((database, own))) => database.walk(own, &meter, &mut *capture.recorder),
                (_, None) => self.end_capture(at).finish(),
            }
        }
    }

    /// Gives up the captures that read values, and finishes the others at once.
    pub(super) fn end_captures(&mut self, exec: &ExecContext) {
        while let Some(at) = (self.captures.iter()).position(|it| it.recorder.reads_values()) {
            self.end_capture(at);
        }
        while !self.captures.is_empty() {
            self.capture_slice(exec);
        }
    }

    fn give_up_snapshot(&mut self) {
        let is_snapshot = |capture: &mut Capture| capture.recorder.as_snapshot().is_some();
        if let Some(at) = self.captures.iter_mut().position(is_snapshot) {
            self.end_capture(at);
        }
    }

    fn end_capture(&mut self, at: usize) -> Box<dyn Recorder> {
        let capture = self.captures.remove(at);
        for database in self.flushed.iter_mut().chain(self.databases.values_mut()) {
            database.progress.retain(|it| it.capture != capture.id);
        }
        self.lazy_free.keep_pace(self.data_bytes());
        for database in self.flushed.extract_if(.., |it| it.progress.is_empty()) {
            self.lazy_free.free_database_later(database);
        }
        self.databases.is_unpublished = true;
        capture.recorder
    }
}
