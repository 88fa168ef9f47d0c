//! Which of a database's plain values to compress next. A database has a backlog only once memory has been short.
//!
//! A walk over the slab finds the values that were there before. Later ones are queued as they are written. Values
//! that are in use go round a queue of their own, until they are unused for one round. Handles may be stale, so
//! whoever takes one checks what it names now.

use std::collections::{HashSet, VecDeque};

use fastrand::Rng;

use crate::primitives::time::Millis;
use crate::store::keyspace::entry::Entries;
use crate::store::keyspace::eviction::{Meter, Stamp};
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::table::Table;

/// A value is hot while it is used at least this often. Decompressing it any less often costs next to nothing.
pub(super) const HOT_PERIOD: Millis = 2000;
/// After this many values in a row have failed to shrink, only one written value in `STRIDE` is queued.
const PATIENCE: usize = 512;
const STRIDE: usize = 64;

/// A place in the slab.
#[derive(Clone, Copy, Default)]
pub(in crate::store::keyspace) struct Cursor {
    page: usize,
    slot: usize,
}

impl Cursor {
    /// The next slot, leaving out the pages whose slots are smaller than `least_bytes`.
    pub fn advance(&mut self, entries: &Entries, least_bytes: usize) -> Option<Handle> {
        while self.page < entries.pages() {
            if self.slot < entries.slots_in(self.page)
                && entries.slot_bytes_in(self.page) >= least_bytes
            {
                self.slot += 1;
                return Some(Handle::new(self.page as u32, self.slot as u16 - 1));
            }
            (self.page, self.slot) = (self.page + 1, 0);
        }
        None
    }
}

pub(super) struct Walk {
    pub cursor: Cursor,
    /// A value that has been used within this many milliseconds counts as hot.
    pub hot_within: Millis,
}

impl Walk {
    /// Under a heavy load every value is recent, so at most the most recent eighth counts as hot.
    pub fn new(table: &Table, entries: &Entries, meter: &Meter, rng: &mut Rng) -> Self {
        const SAMPLES: usize = 32;
        let handles = std::iter::from_fn(|| table.random(rng)).take(SAMPLES);
        let mut ages: Vec<_> = handles
            .map(|handle| meter.idle_ms(entries.get(handle).stamp()))
            .collect();
        ages.sort_unstable();
        Self {
            cursor: Cursor::default(),
            hot_within: ages.get(SAMPLES / 8).map_or(0, |&age| age.min(HOT_PERIOD)),
        }
    }
}

/// A value in the queue of hot ones, as it was when it joined the end.
#[derive(Clone, Copy)]
pub(super) struct Hot {
    pub handle: Handle,
    pub stamp: Stamp,
    pub bytes: u32,
    pub since: Millis,
}

#[derive(Default)]
pub(in crate::store::keyspace) struct Backlog {
    /// No shorter value is queued.
    pub(super) shortest: usize,
    pub(super) needs_walk: bool,
    pub(super) walk: Option<Walk>,
    /// Each value with the bits of its stamp when it was written.
    pub(super) written: VecDeque<(Handle, u32)>,
    hot: VecDeque<Hot>,
    hot_handles: HashSet<Handle, ahash::RandomState>,
    hot_bytes: usize,
    /// How many values in a row have failed to shrink, and how many written ones were not queued because of that.
    failures: usize,
    skipped: usize,
    /// Whether some value failed to shrink that had no dictionary yet.
    pub(super) awaits_dictionary: bool,
}

impl Backlog {
    pub fn new(shortest: usize) -> Self {
        Self {
            shortest,
            needs_walk: true,
            ..Self::default()
        }
    }

    /// Queues a value that has been written, in a database of `keys` keys.
    pub fn note_write(&mut self, handle: Handle, stamp: Stamp, keys: usize) {
        if self.failures >= PATIENCE {
            self.skipped += 1;
            if !self.skipped.is_multiple_of(STRIDE) {
                return;
            }
        }
        // Nothing takes from the queue while memory is plentiful, so a walk must do instead.
        if self.written.len() > keys / 4 + 4096 {
            self.written = VecDeque::new();
            self.needs_walk = true;
        }
        self.written.push_back((handle, stamp.bits));
    }

    pub(super) fn note_failure(&mut self) {
        self.failures += 1;
    }

    /// Values shrink again, so those that were skipped are worth a walk if they are many.
    pub(super) fn note_success(&mut self, keys: usize) {
        if std::mem::take(&mut self.failures) >= PATIENCE && self.skipped > keys / 8 {
            self.skipped = 0;
            self.needs_walk = true;
        }
    }

    /// About how many values are still to be looked at, in a database of `keys` keys.
    pub fn waiting(&self, keys: usize) -> usize {
        let unwalked = self.needs_walk || self.walk.is_some();
        self.written.len() + if unwalked { keys } else { 0 }
    }

    pub fn hot_values(&self) -> usize {
        self.hot.len()
    }

    pub(super) fn is_hot(&self, handle: Handle) -> bool {
        self.hot_handles.contains(&handle)
    }

    /// Whether a compressed value may become hot while memory is short. The queue may pass its budget a
    /// little, which then pushes out whichever values are used least.
    pub(super) fn admits_hot(&self, budget: usize) -> bool {
        self.hot_bytes < budget + budget / 8
    }

    pub(super) fn push_hot(&mut self, hot: Hot) {
        if self.hot_handles.insert(hot.handle) {
            self.hot_bytes += hot.bytes as usize;
            self.hot.push_back(hot);
        }
    }

    /// When the first hot value is to be looked at again.
    pub fn hot_due(&self, budget: usize) -> Option<Millis> {
        let since = self.hot.front()?.since;
        Some(match self.hot_bytes > budget {
            true => 0,
            false => since + HOT_PERIOD,
        })
    }

    pub(super) fn pop_hot(&mut self) -> Option<Hot> {
        let hot = self.hot.pop_front()?;
        self.hot_handles.remove(&hot.handle);
        self.hot_bytes -= hot.bytes as usize;
        Some(hot)
    }

    /// Makes every hot value due, after the date has jumped.
    pub fn forget_times(&mut self) {
        self.hot.iter_mut().for_each(|hot| hot.since = 0);
    }

    /// Gives back the memory of queues that have become much shorter.
    pub(super) fn shrink(&mut self) {
        if self.written.capacity() > 4 * self.written.len() + 2048 {
            self.written.shrink_to_fit();
        }
        if self.hot.capacity() > 4 * self.hot.len() + 256 {
            self.hot.shrink_to_fit();
            self.hot_handles.shrink_to_fit();
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.written.capacity() * size_of::<(Handle, u32)>()
            + self.hot.capacity() * size_of::<Hot>()
            + self.hot_handles.capacity() * (size_of::<Handle>() + 1)
    }
}
