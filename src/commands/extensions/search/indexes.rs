//! All of one shard's indexes. Every shard has the same ones, in the same order.

use std::sync::Arc;

use super::aggregate::Cursors;
use super::index::Index;
use super::schema::Schema;
use super::value::Text;
use crate::primitives::time::Millis;
use crate::resp::Error;
use crate::store::keyspace::{Entry, IndexedKeys, Indexer};

/// Every write to database 0 is compared with each index's prefixes.
const MAX_INDEXES: usize = 10_000;
const SLICE_NANOS: u64 = 100_000;

#[derive(Default)]
pub struct Indexes {
    pub all: Vec<Index>,
    /// Each alias, and the name of its index.
    pub aliases: Vec<(Text, Text)>,
    /// Only those of the first shard are used.
    pub cursors: Arc<Cursors>,
    /// Indexes that are being freed, each with the size that it had.
    dropped: Vec<(Index, usize)>,
}

impl Indexes {
    pub fn place_of(&self, name: &[u8]) -> Option<usize> {
        self.all.iter().position(|it| *it.schema.name == *name)
    }

    /// Finds an index by its name, or else by an alias.
    pub fn resolve(&self, name: &[u8]) -> Option<usize> {
        self.place_of(name).or_else(|| {
            let (_, index) = self.aliases.iter().find(|(alias, _)| **alias == *name)?;
            self.place_of(index)
        })
    }

    pub fn create(&mut self, schema: &Arc<Schema>) -> Result<&mut Index, Error> {
        if self.place_of(&schema.name).is_some() {
            return Err(Error::new("Index already exists"));
        }
        if self.all.len() == MAX_INDEXES {
            return Err(Error::new("ERR there may be at most 10000 indexes"));
        }
        Ok(self.all.push_mut(Index::new(Arc::clone(schema))))
    }

    pub fn remove(&mut self, place: usize) {
        let index = self.all.remove(place);
        self.aliases.retain(|(_, name)| *name != index.schema.name);
        self.cursors.close_all_of(&index.schema.name);
        self.discard(index);
    }

    fn discard(&mut self, mut index: Index) {
        let bytes = index.bytes();
        if !(0..=index.fields.len()).any(|_| index.shed()) {
            self.dropped.push((index, bytes));
        }
    }
}

impl Indexer for Indexes {
    fn update(&mut self, key: &[u8], entry: Option<Entry>, now: Millis) {
        for index in &mut self.all {
            if index.schema.covers(key) {
                index.update(key, entry, now);
            }
        }
    }

    fn restart(&mut self) {
        for index in std::mem::take(&mut self.all) {
            let new = Index::new(Arc::clone(&index.schema));
            self.all.push_mut(new).begin_scan();
            self.discard(index);
        }
    }

    fn drop_all(&mut self) {
        (0..self.all.len())
            .rev()
            .for_each(|place| self.remove(place));
    }

    fn due(&self) -> Millis {
        let is_scanning = self.all.iter().any(|it| it.scanned().is_some());
        match is_scanning || self.all.is_empty() || !self.dropped.is_empty() {
            true => 0,
            false => self.cursors.next_timeout(),
        }
    }

    fn work(&mut self, keys: IndexedKeys) -> bool {
        self.cursors.close_idle(keys.now);
        if let Some(index) = self.all.iter_mut().find(|it| it.scanned().is_some()) {
            index.scan_for(SLICE_NANOS, keys);
        } else {
            self.dropped.pop_if(|(index, _)| index.shed());
        }
        !(self.all.is_empty() && self.dropped.is_empty())
    }

    fn bytes(&self) -> usize {
        let dropped = self.dropped.iter().map(|&(_, bytes)| bytes);
        self.all.iter().map(Index::bytes).chain(dropped).sum()
    }
}
