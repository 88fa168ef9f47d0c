//! The different tags that one shard's part of a database uses. Each is stored as a key with a six-byte value, in a
//! slab and a table of their own, and is known by its handle there.

use ahash::RandomState;

use super::links::Link;
use crate::store::keyspace::entry::{Content, Entries};
use crate::store::keyspace::eviction::Stamp;
use crate::store::keyspace::object::Value;
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::table::{Rehash, Table};

/// A grace period is kept as a tag of another kind, whose name is the period's length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TagKind {
    Named,
    Grace,
}

#[derive(Clone, Copy)]
pub struct TagRecord {
    /// The first entry of the tag's list.
    pub first: Handle,
    /// All keys in the list have at least this many of their first bytes in common.
    pub common_len: u8,
    pub kind: TagKind,
}

impl TagRecord {
    fn to_bytes(self) -> [u8; 6] {
        let [a, b, c, d] = self.first.to_bytes();
        [a, b, c, d, self.common_len, self.kind as u8]
    }
}

#[derive(Default)]
pub struct Names {
    entries: Entries,
    table: Table,
    hasher: RandomState,
}

impl Rehash for (&Entries, &RandomState) {
    fn prefetch(&self, handle: Handle) {
        self.0.prefetch(handle);
    }

    fn hash(&self, handle: Handle) -> u64 {
        self.1.hash_one(self.0.get(handle).key())
    }
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.entries.bytes() == 0
    }

    pub fn bytes(&self) -> usize {
        self.entries.bytes() + self.table.bytes()
    }

    pub fn name(&self, tag: Handle) -> &[u8] {
        self.entries.get(tag).key()
    }

    pub fn record(&self, tag: Handle) -> TagRecord {
        let Some(Value::String(&[a, b, c, d, common_len, kind])) = self.entries.get(tag).plain()
        else {
            unreachable!("a tag's value is its record");
        };
        TagRecord {
            first: Handle::from_bytes([a, b, c, d]),
            common_len,
            kind: [TagKind::Named, TagKind::Grace][usize::from(kind)],
        }
    }

    pub fn set_record(&mut self, tag: Handle, record: TagRecord) {
        (self.entries.string_mut(tag)).copy_from_slice(&record.to_bytes());
    }

    pub fn find(&self, kind: TagKind, name: &[u8]) -> Option<Handle> {
        let is_it = |tag| self.name(tag) == name && self.record(tag).kind == kind;
        self.table.find(self.hasher.hash_one(name), is_it)
    }

    /// Adds a tag that has no entries yet.
    pub fn insert(&mut self, kind: TagKind, name: &[u8]) -> Handle {
        let record = TagRecord {
            first: Link::END,
            common_len: u8::MAX,
            kind,
        };
        let value = record.to_bytes();
        let tag = (self.entries).insert(name, Content::String(&value), None, Stamp::at(0));
        let hash = self.hasher.hash_one(name);
        self.table.insert(hash, tag, &(&self.entries, &self.hasher));
        tag
    }

    /// Keeps [`Self::find`] from finding a tag, so that its name can be given to a new one.
    pub fn unlist(&mut self, tag: Handle) {
        self.table.remove(self.hasher.hash_one(self.name(tag)), tag);
    }

    /// The tag must have been unlisted.
    pub fn free(&mut self, tag: Handle) {
        self.entries.remove(tag);
    }

    /// Frees a little of a database that is being thrown away. Returns false once nothing is left.
    pub fn shed(&mut self) -> bool {
        self.table.shed_segment() || self.entries.shed_page(drop)
    }
}
