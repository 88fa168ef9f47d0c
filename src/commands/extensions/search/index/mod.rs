//! One shard's part of one index.

mod embeddings;
mod field;
mod numbers;
mod postings;
mod table;
mod terms;

use std::sync::Arc;

use smallvec::SmallVec;

pub use self::embeddings::{Candidates, Embeddings, Target};
pub use self::field::{FieldIndex, Values};
pub use self::numbers::{Column, Numbers};
pub use self::table::DocTable;
pub use self::terms::{GAP, TermId, Terms};
use super::schema::Schema;
use super::source::{Invalid, KEY_FIELD, Source, with_source};
use super::value::{Text, Value};
use crate::commands::extensions::search::DocId;
use crate::primitives::time::Millis;
use crate::stats::Stopwatch;
use crate::store::keyspace::{Entry, IndexedKeys};

/// How far the walk over the keys that are older than the index has come.
#[derive(Default)]
struct Scan {
    /// `None` once the table has given all its keys.
    cursor: Option<u64>,
    waiting: Vec<Text>,
    seen: usize,
}

#[derive(Clone, Default)]
pub struct Failures {
    pub count: usize,
    /// The key, and the reason.
    pub last: Option<(Text, Invalid)>,
}

pub struct Index {
    pub schema: Arc<Schema>,
    pub docs: DocTable,
    pub fields: Vec<FieldIndex>,
    pub failures: Failures,
    scan: Option<Scan>,
}

impl Index {
    /// Starts loading the keys of some documents that are about to be read.
    pub fn prefetch(&self, keys: IndexedKeys, docs: impl Iterator<Item = DocId> + Clone) {
        (docs.clone()).for_each(|doc| self.docs.prefetch(doc));
        keys.prefetch(docs.map(|doc| self.docs.key(doc)));
    }

    pub fn read<T>(
        &self,
        keys: IndexedKeys,
        doc: DocId,
        read: impl FnOnce(Source) -> T,
    ) -> Option<T> {
        with_source(
            keys.entry(self.docs.key(doc))?,
            &self.schema,
            keys.now,
            read,
        )
    }

    pub fn new(schema: Arc<Schema>) -> Self {
        Self {
            fields: schema.fields.iter().map(FieldIndex::new).collect(),
            schema,
            docs: DocTable::default(),
            failures: Failures::default(),
            scan: None,
        }
    }

    /// Takes a schema that has more fields after the present ones.
    pub fn alter(&mut self, schema: Arc<Schema>) {
        let added = &schema.fields[self.fields.len()..];
        self.fields.extend(added.iter().map(FieldIndex::new));
        self.schema = schema;
    }

    pub fn bytes(&self) -> usize {
        let definition: usize = self.schema.words.iter().map(|it| 64 + it.len()).sum();
        definition + self.docs.bytes() + self.fields.iter().map(FieldIndex::bytes).sum::<usize>()
    }

    /// Frees a little of an index that has been dropped, and says whether the rest is cheap to drop.
    pub fn shed(&mut self) -> bool {
        self.fields.pop_if(FieldIndex::shed);
        self.fields.is_empty() && self.docs.shed()
    }

    /// Brings a key's document up to date. A key that cannot be indexed has none.
    pub fn update(&mut self, key: &[u8], entry: Option<Entry>, now: Millis) {
        let schema = Arc::clone(&self.schema);
        let outcome = entry.and_then(|entry| {
            let deadline = entry.deadline().map(|it| it.0);
            with_source(entry, &schema, now, |it| {
                self.put(&schema, key, it, deadline)
            })
        });
        match outcome {
            Some(Ok(true)) => return,
            Some(Err(reason)) => {
                self.failures.count += 1;
                self.failures.last = Some((Text::from_slice(key), reason));
            }
            _ => {}
        }
        if let Some(doc) = self.docs.remove(key) {
            for (index, field) in self.fields.iter_mut().zip(&schema.fields) {
                index.set(doc, None, field, &schema);
            }
            if self.docs.all.is_empty() {
                self.fields = schema.fields.iter().map(FieldIndex::new).collect();
                self.docs = DocTable::default();
            }
        }
    }

    /// Returns false if the key fails the index's filter.
    fn put(
        &mut self,
        schema: &Schema,
        key: &[u8],
        source: Source,
        deadline: Option<Millis>,
    ) -> Result<bool, Invalid> {
        if let Some(filter) = &schema.filter {
            let input = |name: &Text| match &name[..] {
                KEY_FIELD => Value::of_text(key),
                name => source.get(schema.path_of(name), 1),
            };
            let inputs = Vec::from_iter(filter.inputs.iter().map(input));
            if !(filter.expression.evaluate(&inputs)).is_ok_and(|it| it.is_true()) {
                return Ok(false);
            }
        }
        let mut all = SmallVec::<[_; 8]>::new();
        for field in &schema.fields {
            let extracted = source.extract(field)?;
            extracted
                .iter()
                .try_for_each(|it| FieldIndex::check(it, field))?;
            all.push(extracted);
        }
        let score = (schema.score_field.as_ref()).and_then(|path| source.get(path, 1).number());
        let doc = self.docs.find_or_add(key);
        for ((index, field), extracted) in self.fields.iter_mut().zip(&schema.fields).zip(&all) {
            index.set(doc, extracted.as_ref(), field, schema);
        }
        let words = |(id, weight): (usize, f64)| weight * self.fields[id].word_count(doc) as f64;
        let length = schema.text_fields().map(words).sum();
        let due = deadline.into_iter().chain(source.next_deadline()).min();
        (self.docs).describe(doc, length, score.unwrap_or(schema.default_score), due);
        Ok(true)
    }

    /// Takes out the keys and fields that have expired but have not been removed, so that a query does not find them.
    pub fn forget_expired(&mut self, keys: IndexedKeys) {
        while let Some(doc) = self.docs.first_expired(keys.now) {
            let key = Text::from_slice(self.docs.key(doc));
            self.update(&key, keys.entry(&key), keys.now);
        }
    }

    pub fn begin_scan(&mut self) {
        self.scan = Some(Scan {
            cursor: Some(0),
            ..Scan::default()
        });
    }

    /// How many keys the walk has looked at, if one is under way.
    pub fn scanned(&self) -> Option<usize> {
        (self.scan.as_ref()).map(|scan| scan.seen - scan.waiting.len())
    }

    /// Indexes keys that are older than the index, for about this long.
    pub fn scan_for(&mut self, nanos: u64, keys: IndexedKeys) {
        let (mut stopwatch, mut spent) = (Stopwatch::start(), 0);
        while spent < nanos
            && let Some(scan) = &mut self.scan
        {
            match (scan.waiting.pop(), scan.cursor) {
                (Some(key), _) => self.update(&key, keys.entry(&key), keys.now),
                (None, None) => self.scan = None,
                (None, Some(cursor)) => {
                    let next = keys.database.scan(cursor, 32, |entry| {
                        scan.seen += 1;
                        if self.schema.covers(entry.key()) {
                            scan.waiting.push(Text::from_slice(entry.key()));
                        }
                    });
                    scan.cursor = Some(next).filter(|&it| it != 0);
                }
            }
            spent += stopwatch.lap();
        }
    }
}

/// The item for a document in a list that is indexed by documents, which grows to hold it.
#[inline]
fn slot<T: Clone>(list: &mut Vec<T>, doc: super::DocId, blank: T) -> &mut T {
    if list.len() <= doc as usize {
        list.resize(doc as usize + 1, blank);
    }
    &mut list[doc as usize]
}

fn capacity_bytes<T>(list: &Vec<T>) -> usize {
    list.capacity() * size_of::<T>()
}

/// Frees some items of a list that is being thrown away, and says whether none is left.
fn shed_items<T>(list: &mut Vec<T>) -> bool {
    list.truncate(list.len().saturating_sub(2048));
    list.is_empty()
}
