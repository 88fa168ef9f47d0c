//! The one log: each turn's records, in the order of the turns.
//!
//! While there is a log, every turn that may write has a ticket for it. No reply leaves before the last records of
//! its shards are written. The worker that finds records waiting writes them all, for the others too, which makes a
//! group commit. Only that write is serial: each turn's records stay in the buffer that its poster filled.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::atomic::AtomicCell;

use super::Logging;
use super::mailbox::{InOrder, Ticket};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Sequence;
use crate::state::persistence::Records;
use crate::store::keyspace::DbIndex;

#[derive(Default)]
struct Queue {
    /// The records of turns that have ended before an earlier one.
    early: InOrder<(Sequence, Option<Records>)>,
    /// The last turn whose records are next in order or written, and the last whose records are written.
    last_queued: Sequence,
    last_written: Sequence,
    /// The records that are next in order, and that no thread has begun to write.
    unwritten: Vec<Records>,
    /// An empty list to take the place of `unwritten`, and empty buffers for the posters.
    spare_list: Vec<Records>,
    spare_records: Vec<Records>,
    selected: Option<DbIndex>,
    is_being_written: bool,
    /// The posters to wake when more has been written.
    waiting: Vec<usize>,
}

impl Queue {
    fn append(&mut self, turn: Sequence, records: Option<Records>) {
        self.last_queued = turn;
        let Some(records) = records else { return };
        if let Some((first, last)) = records.databases
            && self.selected.replace(last) != Some(first)
        {
            let mut selecting = Records::selecting(first);
            selecting.second = records.second;
            self.unwritten.push(selecting);
        }
        self.unwritten.push(records);
    }

    fn wait(&mut self, poster: usize) -> bool {
        if !self.waiting.contains(&poster) {
            self.waiting.push(poster);
        }
        false
    }
}

pub struct Log {
    /// One bit for the AOF and the replicas, and one for a slot migration. Changed only under the posting lock.
    readers: AtomicU8,
    /// The first ticket that is not yet written. Changed only under the queue's lock.
    written: AtomicCell<Ticket>,
    queue: Mutex<Queue>,
    posters: usize,
}

impl Log {
    pub fn new(posters: usize) -> Self {
        Self {
            readers: AtomicU8::new(0),
            written: AtomicCell::default(),
            queue: Mutex::default(),
            posters,
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.readers.load(Relaxed) != 0
    }

    pub fn switch(&self, logging: Logging) {
        let reader = 1 << u8::from(matches!(logging, Logging::Tapped(_)));
        match logging.turns_on() {
            true => self.readers.fetch_or(reader, Relaxed),
            false => self.readers.fetch_and(!reader, Relaxed),
        };
    }

    /// Takes a turn's records, and leaves them empty.
    pub fn submit(&self, ticket: Ticket, turn: Sequence, records: &mut Records) {
        let mut queue = lock(&self.queue);
        let records = (!records.bytes.is_empty())
            .then(|| std::mem::replace(records, queue.spare_records.pop().unwrap_or_default()));
        if ticket > queue.early.next() {
            return queue.early.insert(ticket, (turn, records));
        }
        queue.early.skip();
        queue.append(turn, records);
        while let Some((turn, later)) = queue.early.pop() {
            queue.append(turn, later);
        }
    }

    /// Says whether the tickets before `end` have been written, and writes them if no other thread is writing. If the
    /// answer is no, `wake` will be called for the poster later.
    pub fn write_before(
        &self,
        end: Ticket,
        poster: usize,
        write: impl FnOnce(&mut [Records]),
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
            let spare = std::mem::take(&mut queue.spare_list);
            let mut turns = std::mem::replace(&mut queue.unwritten, spare);
            queue.is_being_written = true;
            drop(queue);
            write(&mut turns);
            turns.iter_mut().for_each(Records::clear);
            queue = lock(&self.queue);
            queue.spare_records.append(&mut turns);
            queue.spare_records.truncate(self.posters);
            queue.spare_list = turns;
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
