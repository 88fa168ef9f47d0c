//! Gives memory back after many keys have gone. What is left is scattered over pages that cannot be
//! freed, so entries move to the slab's lowest pages, and their values to new allocations.
//!
//! A database is compacted when its own figures show waste. All are when resident memory nears `maxmemory`, and a
//! [`Census`] then says which values to move.

use std::sync::Arc;

use super::census::{Allocation, Census};
use super::database::Database;
use super::entry::Entry;
use super::key::Router;
use super::object::{Object, Value};
use super::slab::Handle;
use super::wheel::Filing;
use super::{Keyspace, flat};
use crate::primitives::time::Millis;
use crate::stats::Stopwatch;

/// Less waste than this is left alone.
const NEGLIGIBLE_BYTES: usize = 512 * 1024;
/// How long compaction waits, since the free slots may be about to be used again.
const DELAY: Millis = 1000;
/// A larger value has allocator pages mostly to itself, so copying it would free nothing.
const LARGEST_COPIED: usize = 32 * 1024;
/// About 100 µs of work, where moving an entry counts as 256 bytes.
const SLICE_BYTES: usize = 256 * 1024;
const MOVE_BYTES: usize = 256;
const LOOK_BYTES: usize = 48;

/// A database's waste since it was last compacted.
#[derive(Default)]
pub(super) struct Waste {
    /// The least that the slab has had spare, some of which is unavoidable.
    least_spare: usize,
    most_heap: usize,
    pass: Option<Pass>,
}

/// The position of a running compaction, which goes from the last slot to the first.
struct Pass {
    page: usize,
    slot: usize,
    purpose: Purpose,
}

#[derive(Clone)]
pub enum Purpose {
    MoveEntries,
    /// Every small value is copied too.
    MoveAll,
    /// Nothing moves, and the values are only counted.
    Count(Arc<Census>),
    /// The entries move, and the values that lie in sparse pages.
    MoveSparse(Arc<Census>),
}

impl Database {
    /// Whether enough is wasted to compact. It also updates the low and high marks that waste is measured from.
    pub(super) fn needs_compacting(&mut self) -> bool {
        let waste = &mut self.waste;
        let entries = &self.entries;
        waste.least_spare = waste.least_spare.min(entries.spare_bytes());
        waste.most_heap = waste.most_heap.max(entries.heap_bytes());
        let has_holes =
            entries.spare_bytes() - waste.least_spare > NEGLIGIBLE_BYTES + entries.bytes() / 8;
        has_holes || waste.pass.is_some() || self.has_scattered_values()
    }

    fn has_scattered_values(&self) -> bool {
        let freed = self
            .waste
            .most_heap
            .saturating_sub(self.entries.heap_bytes());
        freed > NEGLIGIBLE_BYTES + self.entries.bytes() / 4
    }

    /// Returns how many entries it has looked at, and how many of those it has moved.
    fn compact_slice(&mut self, router: &Router, now: Millis) -> (u64, u64) {
        let mut pass = self.waste.pass.take().unwrap_or_else(|| {
            let copies_values = self.has_scattered_values();
            if copies_values {
                self.waste.most_heap = 0;
            }
            Pass {
                page: self.entries.pages(),
                slot: 0,
                purpose: if copies_values {
                    Purpose::MoveAll
                } else {
                    Purpose::MoveEntries
                },
            }
        });
        let mut work = 0;
        let (mut seen, mut moved) = (0, 0);
        while work < SLICE_BYTES {
            work += LOOK_BYTES;
            if pass.slot > 0 {
                pass.slot -= 1;
                let handle = Handle::new(pass.page as u32, pass.slot as u16);
                seen += u64::from(self.entries.try_get(handle).is_some());
                let before = work;
                work += self.compact_value(handle, &pass.purpose);
                if !matches!(pass.purpose, Purpose::Count(_)) {
                    work += self.move_down(handle, router, now);
                }
                moved += u64::from(work > before);
            } else if pass.page > 0 {
                pass.page -= 1;
                pass.slot = self.entries.slots_in(pass.page);
            } else {
                self.waste.least_spare = self.entries.spare_bytes();
                return (seen, moved);
            }
        }
        self.waste.pass = Some(pass);
        (seen, moved)
    }

    /// Counts a value, or moves it to a new allocation. Returns the work done in bytes, as `move_down` does.
    fn compact_value(&mut self, handle: Handle, purpose: &Purpose) -> usize {
        let Some(entry) = self.entries.try_get(handle) else {
            return 0;
        };
        let bytes = entry.value_heap_bytes();
        let moves = match purpose {
            _ if bytes == 0 => false,
            Purpose::MoveEntries => false,
            Purpose::MoveAll => bytes <= LARGEST_COPIED,
            Purpose::Count(census) => {
                allocation_of(entry)
                    .into_iter()
                    .for_each(|it| census.add(it));
                false
            }
            Purpose::MoveSparse(census) => {
                allocation_of(entry).is_some_and(|it| census.take_if_sparse(it))
            }
        };
        if !moves {
            return 0;
        }
        self.entries.copy_frame(handle);
        self.entries.remake_object(handle, |object| match object {
            Object::SharedString(string) => Object::String(string.bytes().to_vec()),
            object => object.clone(),
        });
        if let (Purpose::MoveSparse(census), Some(new)) =
            (purpose, allocation_of(self.entries.get(handle)))
        {
            census.add(new);
        }
        MOVE_BYTES + bytes
    }

    fn move_down(&mut self, handle: Handle, router: &Router, now: Millis) -> usize {
        let Some(moved) = self.entries.move_down(handle) else {
            return 0;
        };
        let entry = self.entries.get(moved);
        self.table.replace(router.hash(entry.key()), handle, moved);
        if let Some(slots) = &mut self.slots {
            slots.change(entry.key(), Some(handle), Some(moved));
        }
        if let Some(wheel) = &mut self.wheel {
            wheel.unfile(entry.filing());
            self.entries.set_filing(moved, Filing::NONE);
            self.schedule(moved, now);
        }
        self.note_write(moved);
        MOVE_BYTES
    }
}

/// Where a value lies, if it is one allocation outside its entry.
fn allocation_of(entry: Entry) -> Option<Allocation> {
    let within = match entry.value() {
        Err(compressed) => compressed.frame,
        Ok(Value::String(string)) => string,
        Ok(Value::Hash(hash)) if hash.is_packed() => hash.iter().next()?.1,
        Ok(value) => flat::packed_strings(value)?.next()?,
    };
    Some(Allocation {
        address: within.as_ptr().addr(),
        bytes: entry.value_heap_bytes(),
    })
}

impl Keyspace {
    /// Begins a pass over every database at once, in place of any that is under way. It holds on to its census
    /// until it ends.
    pub fn begin_compaction(&mut self, purpose: &Purpose) {
        let is_needed = |database: &Database| match purpose {
            Purpose::Count(_) => database.entries.has_owners(),
            _ => !database.is_empty(),
        };
        for db in self.databases.indexes_where(is_needed) {
            let database = self.databases.change(db);
            database.waste.pass = Some(Pass {
                page: database.entries.pages(),
                slot: 0,
                purpose: purpose.clone(),
            });
            self.compacts_from = Some(0);
        }
    }

    /// A snapshot knows entries by their slots, so none moves while one runs.
    pub(super) fn compaction_due(&self) -> Millis {
        match self.sparse.is_none() || !self.captures.is_empty() {
            true => Millis::MAX,
            false => self.compacts_from.unwrap_or(0),
        }
    }

    pub(super) fn compact_slice(&mut self, now: Millis) {
        if self.compaction_due() <= now && *self.compacts_from.get_or_insert(now + DELAY) <= now {
            let (database, router) = self.database_and_router(self.sparse.expect("one is sparse"));
            let mut stopwatch = Stopwatch::start();
            let (seen, moved) = database.compact_slice(router, now);
            let nanos = stopwatch.lap();
            let stats = &self.stats;
            stats.compaction_slices.add(1);
            stats.compaction_nanos.add(nanos);
            (stats.running_compaction_nanos).set(stats.running_compaction_nanos.get() + nanos);
            stats.moved_entries.add(moved);
            stats.unmoved_entries.add(seen - moved);
        }
    }
}
