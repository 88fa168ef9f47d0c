//! Large values and flushed databases wait here to be freed a slice at a time.
//!
//! While anything waits, commands that add data free as much. So the garbage and the data together never
//! take more than the data did at its largest, however fast values are made and deleted.

use super::database::Database;
use super::object::Object;

/// A collection up to this size is freed at once.
const CHEAP_BYTES: usize = 128 * 1024;
const CHUNKS_PER_SLICE: usize = 256;
/// The least that a slice of a database frees: one segment of its table.
const DATABASE_SLICE_BYTES: usize = 16 * 1024;

/// Each value or database is listed with the size that it had when it was deleted.
#[derive(Default)]
pub struct LazyFree {
    objects: Vec<(Object, usize)>,
    /// With the number of keys that each had.
    databases: Vec<(Database, usize, usize)>,
    /// The values that have been freed since this was last taken.
    pub freed: usize,
    bytes: usize,
    /// The size of the shard's data at the last call of `keep_pace`.
    data_bytes: usize,
    /// How much the data has grown without as much garbage being freed.
    debt: isize,
}

impl LazyFree {
    #[inline]
    pub fn is_needed_for(object: &Object) -> bool {
        object.heap_bytes() > CHEAP_BYTES
            && !matches!(object, Object::String(_) | Object::SharedString(_))
    }

    #[inline]
    pub fn free_later(&mut self, object: Object) {
        if Self::is_needed_for(&object) {
            let bytes = object.heap_bytes();
            self.bytes += bytes;
            self.objects.push((object, bytes));
        }
    }

    pub fn free_database_later(&mut self, database: Database) {
        let bytes = database.bytes();
        self.bytes += bytes;
        let keys = database.len();
        self.databases.push((database, bytes, keys));
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.databases.is_empty()
    }

    /// How many values and databases wait to be freed.
    pub fn pending(&self) -> usize {
        self.objects.len() + self.databases.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Frees as much as the shard's data has grown since the last call.
    pub fn keep_pace(&mut self, data_bytes: usize) {
        let before = std::mem::replace(&mut self.data_bytes, data_bytes);
        self.debt += data_bytes.saturating_sub(before) as isize;
        while self.debt > 0 && !self.is_empty() {
            self.debt -= self.free_slice() as isize;
        }
        if self.is_empty() {
            self.debt = 0;
        }
    }

    /// Frees one slice, and returns a low estimate of the bytes freed.
    pub fn free_slice(&mut self) -> usize {
        if let Some((mut object, bytes)) = self.objects.pop() {
            if object.shed(CHUNKS_PER_SLICE) {
                self.bytes -= bytes;
                self.freed += 1;
            } else {
                self.objects.push((object, bytes));
            }
            return CHEAP_BYTES;
        }
        if let Some((mut database, bytes, keys)) = self.databases.pop() {
            let before = self.bytes;
            let objects_before = self.objects.len();
            let more = database.shed(|object| self.free_later(object));
            // Large objects now count on their own.
            let moved = self.bytes - before;
            self.bytes -= if more { moved } else { bytes };
            let keys = keys.saturating_sub(self.objects.len() - objects_before);
            match more {
                true => self.databases.push((database, bytes - moved, keys)),
                false => self.freed += keys,
            }
        }
        DATABASE_SLICE_BYTES
    }
}
