//! The documents of one shard's part of an index: their keys, and what ranking needs to know of each.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashTable;

use super::{capacity_bytes, shed_items, slot};
use crate::commands::extensions::search::value::Text;
use crate::commands::extensions::search::{DocId, Docs};
use crate::primitives::prefetch::prefetch;
use crate::primitives::time::Millis;

/// About what an item of a `BTreeSet` of pairs takes.
pub(super) const TREE_ITEM_BYTES: usize = 28;
const NEVER: Millis = Millis::MAX;

#[derive(Default)]
pub struct DocTable {
    pub all: Docs,
    /// The order in which the documents of all shards were first indexed, which settles ties.
    pub sequences: Vec<u64>,
    /// The number of words, each counted by its field's weight.
    pub lengths: Vec<f32>,
    pub total_length: f64,
    pub scores: Vec<f32>,
    keys: Vec<Text>,
    long_key_bytes: usize,
    by_key: HashTable<DocId>,
    hasher: ahash::RandomState,
    free: Vec<DocId>,
    /// The first deadline of each key and its fields.
    deadlines: Vec<Millis>,
    by_deadline: BTreeSet<(Millis, DocId)>,
}

fn heap_bytes(key: &Text) -> usize {
    usize::from(key.spilled()) * key.len()
}

impl DocTable {
    #[inline]
    pub fn key(&self, doc: DocId) -> &[u8] {
        &self.keys[doc as usize]
    }

    pub(super) fn prefetch(&self, doc: DocId) {
        prefetch(&self.keys[doc as usize]);
        prefetch(&self.sequences[doc as usize]);
    }

    /// Every document's number is below this.
    pub fn slots(&self) -> usize {
        self.keys.len()
    }

    pub fn bytes(&self) -> usize {
        let each = size_of::<(Text, u64, f32, f32, Millis)>();
        each * self.keys.capacity()
            + self.long_key_bytes
            + self.by_key.allocation_size()
            + capacity_bytes(&self.free)
            + TREE_ITEM_BYTES * self.by_deadline.len()
    }

    pub(super) fn shed(&mut self) -> bool {
        shed_items(&mut self.keys) && (0..2048).any(|_| self.by_deadline.pop_last().is_none())
    }

    pub fn find(&self, key: &[u8]) -> Option<DocId> {
        let found = (self.by_key).find(self.hasher.hash_one(key), |&doc| self.key(doc) == key);
        found.copied()
    }

    pub(super) fn find_or_add(&mut self, key: &[u8]) -> DocId {
        static SEQUENCE: AtomicU64 = AtomicU64::new(0);
        if let Some(doc) = self.find(key) {
            return doc;
        }
        let doc = self.free.pop().unwrap_or(self.keys.len() as DocId);
        *slot(&mut self.keys, doc, Text::new()) = Text::from_slice(key);
        *slot(&mut self.sequences, doc, 0) = SEQUENCE.fetch_add(1, Relaxed);
        self.long_key_bytes += heap_bytes(&self.keys[doc as usize]);
        let hash = |&doc: &DocId| self.hasher.hash_one(&self.keys[doc as usize][..]);
        self.by_key.insert_unique(hash(&doc), doc, hash);
        self.all.insert(doc);
        doc
    }

    pub(super) fn describe(&mut self, doc: DocId, length: f64, score: f64, due: Option<Millis>) {
        let old_length = std::mem::replace(slot(&mut self.lengths, doc, 0.0), length as f32);
        self.total_length += f64::from(length as f32) - f64::from(old_length);
        *slot(&mut self.scores, doc, 0.0) = score as f32;
        let due = due.unwrap_or(NEVER);
        let old = std::mem::replace(slot(&mut self.deadlines, doc, NEVER), due);
        if old != due {
            self.by_deadline.remove(&(old, doc));
            self.by_deadline
                .extend((due != NEVER).then_some((due, doc)));
        }
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Option<DocId> {
        let is_it = |&doc: &DocId| *self.keys[doc as usize] == *key;
        let found = self.by_key.find_entry(self.hasher.hash_one(key), is_it);
        let (doc, _) = found.ok()?.remove();
        self.describe(doc, 0.0, 0.0, None);
        self.long_key_bytes -= heap_bytes(&std::mem::take(&mut self.keys[doc as usize]));
        self.all.remove(doc);
        self.free.push(doc);
        Some(doc)
    }

    pub(super) fn first_expired(&self, now: Millis) -> Option<DocId> {
        let &(due, doc) = self.by_deadline.first()?;
        (due < now).then_some(doc)
    }
}
