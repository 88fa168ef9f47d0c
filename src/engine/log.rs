//! The one log: each turn's records, in the order of the turns.
//!
//! While there is a log, every turn that may write has a ticket for it. No reply leaves before the last records of
//! its shards are written. The worker that finds records waiting writes them all, for the others too, which makes a
//! group commit.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::atomic::AtomicCell;

use super::mailbox::{InOrder, Ticket};
use crate::primitives::scratch::Scratch;
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Sequence;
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
    databases: Option<(DbIndex, DbIndex)>,
}

impl Records {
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

#[derive(Default)]
struct Queue {
    /// The records of turns that have ended before an earlier one.
    early: InOrder<(Sequence, Records)>,
    /// The last turn whose records are next in order or written, and the last whose records are written.
    last_queued: Sequence,
    last_written: Sequence,
    /// The records that are next in order, and that no thread has begun to write.
    unwritten: Vec<u8>,
    has_messages: bool,
    restricted: Restricted,
    spare: Vec<u8>,
    selected: Option<DbIndex>,
    is_being_written: bool,
    /// The posters to wake when more has been written.
    waiting: Vec<usize>,
}

impl Queue {
    fn append(&mut self, records: &mut Records) {
        if records.bytes.is_empty() {
            return;
        }
        if let Some((first, last)) = records.databases.take()
            && self.selected.replace(last) != Some(first)
        {
            write_select(&mut self.unwritten, first);
        }
        self.has_messages |= std::mem::take(&mut records.has_messages);
        records.restricted.shift(0, self.unwritten.len());
        self.restricted.0.append(&mut records.restricted.0);
        if self.unwritten.is_empty() {
            std::mem::swap(&mut self.unwritten, &mut records.bytes);
        } else {
            self.unwritten.append(&mut records.bytes);
            records.bytes.reuse();
        }
    }

    fn wait(&mut self, poster: usize) -> bool {
        if !self.waiting.contains(&poster) {
            self.waiting.push(poster);
        }
        false
    }
}

#[derive(Default)]
pub struct Log {
    /// Changed only under the posting lock.
    is_on: AtomicBool,
    /// The first ticket that is not yet written. Changed only under the queue's lock.
    written: AtomicCell<Ticket>,
    queue: Mutex<Queue>,
}

impl Log {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn switch(&self, is_on: bool) {
        self.is_on.store(is_on, Relaxed);
    }

    /// Takes a turn's records, and leaves them empty.
    pub fn submit(&self, ticket: Ticket, turn: Sequence, records: &mut Records) {
        let mut queue = lock(&self.queue);
        if ticket > queue.early.next() {
            return queue.early.insert(ticket, (turn, std::mem::take(records)));
        }
        queue.early.skip();
        queue.append(records);
        queue.last_queued = turn;
        while let Some((turn, mut later)) = queue.early.pop() {
            queue.last_queued = turn;
            queue.append(&mut later);
        }
    }

    /// Says whether the tickets before `end` have been written, and writes them if no other thread is writing. If the
    /// answer is no, `wake` will be called for the poster later. `write` gets the records for the AOF and
    /// those for the replicas.
    pub fn write_before(
        &self,
        end: Ticket,
        poster: usize,
        write: impl FnOnce(&[u8], &[u8], bool),
        wake: impl Fn(usize),
    ) -> bool {
        if self.written.load() >= end {
            return true;
        }
        let mut queue = lock(&self.queue);
        if self.written.load() >= end {
            return true;
        }
        if queue.is_being_written || queue.early.next() < end {
            return queue.wait(poster);
        }
        let (end, last) = (queue.early.next(), queue.last_queued);
        if !queue.unwritten.is_empty() {
            let spare = std::mem::take(&mut queue.spare);
            let mut bytes = std::mem::replace(&mut queue.unwritten, spare);
            queue.is_being_written = true;
            let has_messages = std::mem::take(&mut queue.has_messages);
            let restricted = std::mem::take(&mut queue.restricted);
            drop(queue);
            write(
                &restricted.select(&bytes, Destinations::AOF),
                &restricted.select(&bytes, Destinations::REPLICAS),
                has_messages,
            );
            bytes.reuse();
            queue = lock(&self.queue);
            queue.spare = bytes;
            queue.is_being_written = false;
        }
        queue.last_written = last;
        self.written.store(end);
        queue.waiting.drain(..).for_each(wake);
        true
    }

    /// The last turn up to which the log is written, as far as a turn needs to know whose tickets end at `end`.
    #[inline]
    pub fn horizon(&self, end: Ticket, turn: Sequence) -> Sequence {
        match self.written.load() >= end {
            true => turn,
            false => lock(&self.queue).last_written.min(turn),
        }
    }

    /// Has the next records select their database again, so that they can begin a new file.
    pub fn select_again(&self) {
        lock(&self.queue).selected = None;
    }
}
