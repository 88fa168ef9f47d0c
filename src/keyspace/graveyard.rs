//! Large values and flushed databases wait here to be freed a slice at a time.

use super::database::Database;
use super::object::Object;

/// A collection up to this size is freed at once.
const CHEAP_BYTES: usize = 128 * 1024;
const CHUNKS_PER_SLICE: usize = 256;

/// Each grave is kept with its size when it was dug.
#[derive(Default)]
pub struct Graveyard {
    objects: Vec<(Object, usize)>,
    databases: Vec<(Database, usize)>,
    bytes: usize,
}

impl Graveyard {
    #[inline]
    pub fn bury(&mut self, object: Object) {
        let bytes = object.heap_bytes();
        if bytes > CHEAP_BYTES && !matches!(object, Object::String(_) | Object::SharedString(_)) {
            self.bytes += bytes;
            self.objects.push((object, bytes));
        }
    }

    pub fn bury_database(&mut self, database: Database) {
        let bytes = database.bytes();
        self.bytes += bytes;
        self.databases.push((database, bytes));
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.databases.is_empty()
    }

    /// A database counts as one.
    pub fn graves(&self) -> usize {
        self.objects.len() + self.databases.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Frees at least this much, if there is so much. A command that makes a large value pays for as
    /// much to be freed, or a run of those could outpace the slices.
    #[inline]
    pub fn free_for(&mut self, bytes: usize) {
        if bytes > CHEAP_BYTES {
            let left = self.bytes.saturating_sub(bytes);
            while !self.objects.is_empty() && self.bytes > left {
                self.free_slice();
            }
        }
    }

    pub fn free_slice(&mut self) {
        if let Some((mut object, bytes)) = self.objects.pop() {
            if object.shed(CHUNKS_PER_SLICE) {
                self.bytes -= bytes;
            } else {
                self.objects.push((object, bytes));
            }
        } else if let Some((mut database, bytes)) = self.databases.pop() {
            let before = self.bytes;
            let more = database.shed(|object| self.bury(object));
            // Large objects now count on their own.
            let moved = self.bytes - before;
            self.bytes -= if more { moved } else { bytes };
            if more {
                self.databases.push((database, bytes - moved));
            }
        }
    }
}
