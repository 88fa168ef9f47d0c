//! DEBUG DIGEST and DEBUG DIGEST-VALUE. For Redis's own types the digests are the same as Redis's, so a test can
//! compare the two servers.

use sha1::{Digest as _, Sha1};

use crate::config::users::hex;
use crate::primitives::number::push_double;
use crate::resp::{Outcome, Reply};
use crate::store::keyspace::{Database, Db, Entry, Key, Value};
use crate::store::rdb::{DumpPayload, Writer};
use crate::store::types::array::{Array, Span};
use crate::store::types::stream::StreamId;

/// Redis digests each hole of an array, which may take for ever. A longer run of holes than this counts only by its
/// length, so such an array's digest differs from Redis's.
const LONGEST_DIGESTED_GAP: u64 = 4096;

#[derive(Clone, Copy, Default)]
struct Digest([u8; 20]);

impl Digest {
    /// Adds an item whose place among the others does not matter.
    fn add(&mut self, item: &[u8]) {
        let bytes = self.0.iter_mut().zip(Sha1::digest(item));
        bytes.for_each(|(own, new)| *own ^= new);
    }

    /// Adds an item that follows all earlier ones.
    fn append(&mut self, item: &[u8]) {
        self.add(item);
        self.0 = Sha1::digest(self.0).into();
    }

    fn of(items: &[&[u8]]) -> Self {
        let mut digest = Self::default();
        items.iter().for_each(|item| digest.append(item));
        digest
    }

    /// A deadline counts only by being there, since two servers never agree on it exactly.
    fn with_value_of(self, entry: Entry) -> Self {
        entry.with_value(|value| self.with_value(entry, value))
    }

    fn with_value(mut self, entry: Entry, value: Value) -> Self {
        self.append(&type_number(value).to_be_bytes());
        match value {
            Value::String(string) => self.append(string),
            Value::List(list) => list.iter().for_each(|element| self.append(element)),
            Value::Set(set) => {
                for member in set.iter() {
                    member.with_bytes(|bytes| match set.deadline(bytes) {
                        Some(_) => self.add(&Self::of(&[bytes, b"!!sexpire!!"]).0),
                        None => self.add(bytes),
                    });
                }
            }
            Value::SortedSet(set) => {
                for (member, score) in set.iter() {
                    let mut text = Vec::new();
                    push_double(&mut text, score);
                    self.add(&Self::of(&[member, &text]).0);
                }
            }
            Value::Hash(hash) => {
                for (field, value, deadline) in hash.iter_with_deadlines() {
                    let mut pair = Self::of(&[field, value]);
                    if deadline.is_some() {
                        pair.add(b"!!hexpire!!");
                    }
                    self.add(&pair.0);
                }
            }
            Value::Stream(stream) => {
                for entry in stream.log().range(StreamId::MIN..=StreamId::MAX) {
                    let StreamId { millis, sequence } = entry.id;
                    self.append(format!("{millis}.{sequence}").as_bytes());
                    for (name, value) in entry.fields() {
                        self.append(name);
                        self.append(value);
                    }
                }
            }
            Value::Array(array) => self.append_array(array),
            Value::Added(_) => self.append(&DumpPayload::write(&mut Writer::new(false), value)),
        }
        if entry.deadline().is_some() {
            self.add(b"!!expire!!");
        }
        self
    }

    fn append_array(&mut self, array: &Array) {
        let mut next = 0;
        for (index, value) in array.elements(Span::ALL) {
            match index - next {
                gap @ ..=LONGEST_DIGESTED_GAP => (0..gap).for_each(|_| self.append(b"(null)")),
                gap => self.append(format!("({gap} nulls)").as_bytes()),
            }
            self.append(value);
            next = index + 1;
        }
    }
}

fn type_number(value: Value) -> u32 {
    match value {
        Value::String(_) => 0,
        Value::List(_) => 1,
        Value::Set(_) => 2,
        Value::SortedSet(_) => 3,
        Value::Hash(_) => 4,
        Value::Added(_) => 5,
        Value::Stream(_) => 6,
        Value::Array(_) => 7,
    }
}

pub fn of_all(db: &Db, reply: Reply) -> Outcome {
    let mut all = Digest::default();
    for index in db.filled() {
        all.append(&(index.index() as u32).to_be_bytes());
        for entry in db.parts(index).flat_map(Database::iter) {
            all.add(&Digest::of(&[entry.key()]).with_value_of(entry).0);
        }
    }
    reply.status(&hex(&all.0))
}

/// A key that has expired counts until it is removed, as it does in the digest of all keys.
pub fn of_values<'k>(
    db: &Db,
    keys: impl ExactSizeIterator<Item = Key<'k>>,
    reply: Reply,
) -> Outcome {
    let mut out = reply.array(keys.len());
    for key in keys {
        let entry = db
            .shard(key.address.shard())
            .database(db.index())
            .entry(key);
        let digest = entry.map(|entry| Digest::default().with_value_of(entry));
        out.status(&hex(&digest.unwrap_or_default().0));
    }
    out.done()
}
