//! The one log: each turn's records, in the order of the turns.
//!
//! While there is a log every turn has a ticket for it, and no reply leaves before the records up to
//! that ticket are written. The worker that finds records waiting writes them all, for the others
//! too, which makes a group commit.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::mailbox::{InOrder, Ticket};
use crate::primitives::scratch::Scratch;
use crate::primitives::sync::{Mutex, lock};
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
    early: InOrder<Records>,
    /// The records that are next in order, and that no thread has begun to write.
    unwritten: Vec<u8>,
    has_messages: bool,
    restricted: Restricted,
    spare: Vec<u8>,
    selected: Option<DbIndex>,
    /// The first ticket that is not yet written.
    written: Ticket,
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
    pub fn submit(&self, ticket: Ticket, records: &mut Records) {
        let mut queue = lock(&self.queue);
        if ticket > queue.early.next() {
            return queue.early.insert(ticket, std::mem::take(records));
        }
        queue.early.skip();
        queue.append(records);
        while let Some(mut later) = queue.early.pop() {
            queue.append(&mut later);
        }
    }

    /// Says whether a submitted ticket has been written, and writes it if no other thread is writing. If the
    /// answer is no, `wake` will be called for the poster later. `write` gets the records for the AOF and
    /// those for the replicas.
    pub fn write_up_to(
        &self,
        ticket: Ticket,
        poster: usize,
        write: impl FnOnce(&[u8], &[u8], bool),
        wake: impl Fn(usize),
    ) -> bool {
        let mut queue = lock(&self.queue);
        if queue.written > ticket {
            return true;
        }
        if queue.is_being_written || queue.early.next() <= ticket {
            return queue.wait(poster);
        }
        let end = queue.early.next();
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
        queue.written = end;
        queue.waiting.drain(..).for_each(wake);
        true
    }

    /// Says whether everything before a ticket that is not yet submitted has been written. If so, the next
    /// records will select their database again, so that they can begin a new file. If not, the poster will
    /// be woken later.
    pub fn reach(&self, ticket: Ticket, poster: usize) -> bool {
        let mut queue = lock(&self.queue);
        if queue.written < ticket {
            return queue.wait(poster);
        }
        queue.selected = None;
        true
    }
}
