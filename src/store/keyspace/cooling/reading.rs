//! Gives commands the contents of compressed values. A change makes the value plain first. A read leaves it
//! compressed, and if it turns out to be hot it is made plain in the background.

use elsa::FrozenVec;

use super::{Backlog, Cooler};
use crate::stats::{ShardStats, Stopwatch};
use crate::store::keyspace::entry::{Compressed, Content, Entry};
use crate::store::keyspace::exec::ExecContext;
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::{Address, DbIndex, Keyspace, Kind, Object, Value};

/// Making this many values plain takes about as long as a slice may.
const MOST_WARM: usize = 64;

/// The values that have been decompressed for the running command. A command may look at several at once.
#[derive(Default)]
pub(in crate::store::keyspace) struct Decompressed(FrozenVec<Box<Object>>);

impl Decompressed {
    /// Frees the values of earlier lookups, which nothing can be looking at any more.
    pub fn clear(&mut self) {
        self.0.as_mut().clear();
    }

    /// Frees the values of earlier lookups, and decompresses another.
    #[inline(never)]
    pub fn replace(&mut self, compressed: Compressed, stats: &ShardStats) -> Value<'_> {
        self.clear();
        self.add(compressed, stats)
    }

    /// The value that was decompressed last.
    pub fn latest(&self) -> Option<Value<'_>> {
        self.0.last().map(Object::view)
    }

    /// An entry's value as a `T`, or nothing if it is of another type.
    #[inline(always)]
    pub fn view<'a, T: Kind>(
        &'a self,
        entry: Entry<'a>,
        stats: &ShardStats,
    ) -> Option<T::View<'a>> {
        match entry.value() {
            Ok(value) => T::view(value),
            Err(compressed) => {
                T::view_unread(compressed).or_else(|| T::view(self.add(compressed, stats)))
            }
        }
    }

    #[inline(never)]
    fn add(&self, compressed: Compressed, stats: &ShardStats) -> Value<'_> {
        self.0
            .push_get(Box::new(decompress(compressed, stats)))
            .view()
    }
}

fn decompress(compressed: Compressed, stats: &ShardStats) -> Object {
    // Reading the clock would add a tenth to the time, so one call stands for several.
    const TIMED_EVERY: u64 = 16;
    let stats = &stats.compression;
    stats.decompressions.add(1);
    if !stats.decompressions.total().is_multiple_of(TIMED_EVERY) {
        return compressed.decompress();
    }
    let mut stopwatch = Stopwatch::start();
    let object = compressed.decompress();
    stats.decompression_nanos.add(TIMED_EVERY * stopwatch.lap());
    object
}

impl Keyspace {
    /// Makes a compressed value plain, and returns the entry's new handle.
    #[inline(never)]
    pub(in crate::store::keyspace) fn make_plain(
        &mut self,
        db: DbIndex,
        handle: Handle,
        exec: &mut ExecContext,
    ) -> Handle {
        let Err(compressed) = self.database(db).entries.get(handle).value() else {
            return handle;
        };
        match decompress(compressed, &self.stats) {
            Object::String(string) => self.store_again(db, handle, Content::String(&string), exec),
            object => self.store_again(db, handle, Content::Object(object), exec),
        }
    }
}

impl Cooler {
    /// Notes that a compressed value is being read. If it was read a moment ago too, it is to be made plain.
    #[inline(never)]
    pub(in crate::store::keyspace) fn note_read(
        &mut self,
        db: DbIndex,
        key: Address,
        handle: Handle,
    ) {
        if self.repeats.note(key.hash()) && self.warm.len() < MOST_WARM {
            self.warm.push((db, handle));
        }
    }
}

impl Keyspace {
    /// Makes the values plain that have turned out to be hot, as far as `spare` bytes and their budget allow.
    pub(super) fn promote_warm(&mut self, mut spare: i64, exec: &mut ExecContext) {
        let is_short = self.cooler.library.is_wanted();
        while let Some((db, handle)) = self.cooler.warm.pop() {
            let database = self.database(db);
            let Some(Err(compressed)) = database.entries.try_get(handle).map(Entry::value) else {
                continue;
            };
            spare -= compressed.plain_len() as i64;
            let admits = |backlog: &Backlog| !is_short || backlog.admits_hot(database.hot_budget());
            if spare > 0
                && database.backlog.as_deref().is_some_and(admits)
                && !self.is_capture_behind()
            {
                let handle = self.make_plain(db, handle, exec);
                self.databases.touch(db).keep_hot(handle, exec.now);
            }
        }
    }
}
