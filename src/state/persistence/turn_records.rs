//! One turn's records, and what the AOF and the replicas each get of them.

use std::borrow::Cow;
use std::ops::Range;

use super::LogNames;
use super::records::without_messages;
use super::seal::{Seal, TIMESTAMP};
use crate::primitives::scratch::Scratch;
use crate::resp::{Encoder, Protocol};
use crate::store::keyspace::{DbIndex, Destinations};

/// Requests in RESP, with a SELECT wherever the database changes.
#[derive(Default)]
pub struct Records {
    pub bytes: Vec<u8>,
    /// Some of the records are published messages, which go to replicas and not to the AOF.
    pub has_messages: bool,
    restricted: Restricted,
    /// The database that the records expect to be selected, and the one that they leave selected.
    pub databases: Option<(DbIndex, DbIndex)>,
    /// The Unix time of the turn, if the AOF is to note it. Otherwise 0.
    pub second: u64,
    is_sealed: bool,
    /// The line with their checksum, and what the AOF gets in place of `bytes` if that differs.
    seal: Vec<u8>,
    changed_for_aof: Option<Vec<u8>>,
}

impl Records {
    /// Records that only select a database.
    #[cold]
    pub fn selecting(db: DbIndex) -> Self {
        let mut records = Self::default();
        write_select(&mut records.bytes, db);
        records
    }

    #[inline]
    pub fn push(&mut self, request: &[u8], destinations: Destinations) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(request);
        if !destinations.is_all() {
            self.restricted
                .0
                .push((start..self.bytes.len(), destinations));
        }
    }

    /// Inserts a request, which goes to both the AOF and the replicas, before the record that begins at `at`.
    pub fn insert(&mut self, at: usize, request: &[u8]) {
        self.bytes.splice(at..at, request.iter().copied());
        self.restricted.shift(at, request.len());
    }

    #[inline]
    pub fn select(&mut self, db: DbIndex) {
        let (_, selected) = self.databases.get_or_insert((db, db));
        if std::mem::replace(selected, db) != db {
            write_select(&mut self.bytes, db);
        }
    }

    pub fn for_replicas(&self) -> Cow<'_, [u8]> {
        self.restricted.select(&self.bytes, Destinations::REPLICAS)
    }

    /// Works out what the AOF gets, unless that has been done. No record may be added afterwards. Published
    /// messages are left out, since they are in the log only for replicas.
    pub(super) fn seal(&mut self, names: &LogNames) {
        if std::mem::replace(&mut self.is_sealed, true) {
            return;
        }
        let mut records = self.restricted.select(&self.bytes, Destinations::AOF);
        if self.has_messages {
            records = without_messages(&records).into();
        }
        if let Cow::Owned(renamed) = names.apply(&records) {
            records = renamed.into();
        }
        if !records.is_empty() {
            Seal::of(&records).write(0, &mut self.seal);
        }
        if let Cow::Owned(changed) = records {
            self.changed_for_aof = Some(changed);
        }
    }

    /// Puts a timestamp before sealed records, unless `noted` is as late already.
    pub(super) fn note_time(&mut self, noted: &mut u64) {
        if self.second > *noted && !self.seal.is_empty() {
            *noted = self.second;
            self.seal
                .splice(..0, format!("{TIMESTAMP}{noted}\r\n").into_bytes());
        }
    }

    /// The line with the checksum, and the records that it covers. They must have been sealed.
    pub(super) fn for_aof(&self) -> [&[u8]; 2] {
        [
            &self.seal,
            self.changed_for_aof.as_ref().unwrap_or(&self.bytes),
        ]
    }

    pub fn clear(&mut self) {
        self.bytes.reuse();
        self.has_messages = false;
        self.restricted.0.reuse();
        self.databases = None;
        self.second = 0;
        self.is_sealed = false;
        self.seal.clear();
        self.changed_for_aof = None;
    }
}

/// Where the records are, in order, that a script has sent to only the AOF or only the replicas.
#[derive(Default)]
struct Restricted(Vec<(Range<usize>, Destinations)>);

impl Restricted {
    /// Makes way for `len` bytes that were inserted at `at`.
    #[inline]
    fn shift(&mut self, at: usize, len: usize) {
        let latest_first = self.0.iter_mut().rev();
        for (range, _) in latest_first.take_while(|(range, _)| range.start >= at) {
            *range = range.start + len..range.end + len;
        }
    }

    /// The part of `records` that goes to one destination.
    #[inline]
    fn select<'a>(&self, records: &'a [u8], destination: Destinations) -> Cow<'a, [u8]> {
        if self.0.is_empty() {
            return records.into();
        }
        let mut kept = Vec::new();
        let mut from = 0;
        for (range, _) in self.0.iter().filter(|(_, to)| !to.contains(destination)) {
            kept.extend_from_slice(&records[from..range.start]);
            from = range.end;
        }
        kept.extend_from_slice(&records[from..]);
        kept.into()
    }
}

#[cold]
fn write_select(out: &mut Vec<u8>, db: DbIndex) {
    let mut request = Encoder::new(out, Protocol::Resp2);
    request.array(2);
    request.bulk(b"SELECT");
    request.bulk_int(db.index());
}
