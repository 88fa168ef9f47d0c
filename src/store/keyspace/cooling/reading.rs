//! Gives commands the contents of compressed values. A read leaves the value compressed unless it has turned
//! out to be hot, and a change makes it plain first.

use elsa::FrozenVec;

use crate::resp::Error;
use crate::stats::{ShardStats, Stopwatch};
use crate::store::compression::Mode;
use crate::store::keyspace::entry::{Compressed, Content, Entry};
use crate::store::keyspace::exec::ExecContext;
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::{Db, DbIndex, Key, Keyspace, Kind, Object, Touch, Value};

/// The values that have been decompressed for the running command. A command may look at several at once.
#[derive(Default)]
pub(in crate::store::keyspace) struct Decompressed(FrozenVec<Box<Object>>);

impl Decompressed {
    /// Frees the values of earlier lookups, which nothing can be looking at any more.
    pub fn clear(&mut self) {
        self.0.as_mut().clear();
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
        exec: &ExecContext,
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

impl Db<'_> {
    /// Ends [`Db::get`] for a compressed value.
    #[inline(never)]
    pub(in crate::store::keyspace) fn get_compressed<T: Kind>(
        &mut self,
        key: Key,
        mut handle: Handle,
        touch: Touch,
    ) -> Result<T::View<'_>, Error> {
        let db = self.index();
        let entry = self
            .shard(key.address.shard())
            .database(db)
            .entries
            .get(handle);
        let is_read = entry.value().is_err_and(|it| T::view_unread(it).is_none());
        if is_read && touch == Touch::Yes {
            handle = self.promote_if_hot(key, handle);
        }
        let (keyspace, exec) = self.shard_and_exec(key);
        keyspace.use_entry(db, handle, touch, exec);
        exec.decompressed.clear();
        let entry = keyspace.database(db).entries.get(handle);
        let view = exec.decompressed.view::<T>(entry, &keyspace.stats);
        view.ok_or(Error::WRONG_TYPE)
    }

    /// Makes a value that is being read plain if it is hot, and if there is memory for that. Returns its handle.
    fn promote_if_hot(&mut self, key: Key, handle: Handle) -> Handle {
        let db = self.index();
        let mode = self.settings().compression.mode;
        let keyspace = self.shard_and_exec(key).0;
        let keys = keyspace.database(db).len();
        let is_hot = match mode {
            Mode::Adaptive => keyspace.cooler.repeats.note(key.address.hash(), keys),
            Mode::Always => false,
            Mode::No => true,
        };
        if !is_hot || keyspace.is_capture_behind() {
            return handle;
        }
        let database = keyspace.databases.touch(db);
        let budget = database.hot_budget();
        let is_within_budget = database.backlog_mut().admits_hot(budget);
        let bytes = (database.entries.get(handle).value().err()).map_or(0, Compressed::plain_len);
        let is_short = keyspace.cooler.library.is_wanted();
        // A hot value may take the place of keys that could be evicted, but never the room of a write.
        let has_room = self.headroom().is_none_or(|room| {
            let spare = if mode == Mode::No {
                room.free
            } else {
                room.most
            };
            spare > bytes as i64 + room.limit as i64 / 32
        });
        if !has_room || (is_short && !is_within_budget) {
            return handle;
        }
        let (keyspace, exec) = self.shard_and_exec(key);
        let handle = keyspace.make_plain(db, handle, exec);
        keyspace.databases.touch(db).keep_hot(handle, exec.now);
        handle
    }
}
