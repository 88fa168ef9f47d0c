//! What commands did, as the commands that would do it again. A command that changed something is
//! recorded as it was sent, unless it gives records of its own.

use std::ops::Range;

use super::key::DbIndex;
use crate::primitives::scratch::Scratch;
use crate::resp::{Encoder, Protocol};

const BATCH_ITEMS: usize = 1024;

/// Why a record is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Command,
    /// The server removed something by itself, and no client waits for the record.
    Maintenance,
    /// A published message, which changes nothing and goes only to replicas.
    Message,
}

bitflags::bitflags! {
    /// Where a record is sent. A script narrows this with `redis.set_repl`, whose flags these are.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Destinations: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

impl Default for Destinations {
    fn default() -> Self {
        Self::all()
    }
}

/// One record, as a request in RESP.
pub struct Effect<'a> {
    pub db: DbIndex,
    pub cause: Cause,
    pub destinations: Destinations,
    pub request: &'a [u8],
}

#[derive(Clone)]
struct Mark {
    step: u32,
    db: DbIndex,
    cause: Cause,
    destinations: Destinations,
    end: usize,
}

/// The records of one lane of a turn, in the order of its steps.
#[derive(Clone, Default)]
pub struct Effects {
    bytes: Vec<u8>,
    marks: Vec<Mark>,
    /// The step that is running.
    step: u32,
    taken: usize,
    /// Where the running command's records go. Records of expiry and eviction always go everywhere, or the AOF
    /// and the replicas would keep keys that are gone here.
    pub destinations: Destinations,
}

impl Effects {
    #[inline]
    pub fn begin_step(&mut self, step: u32) {
        self.step = step;
    }

    #[inline]
    pub(super) fn push(&mut self, db: DbIndex, cause: Cause, write: impl FnOnce(&mut Record)) {
        let destinations = match cause {
            Cause::Maintenance => Destinations::all(),
            Cause::Command | Cause::Message => self.destinations,
        };
        let start = self.bytes.len();
        // Most requests have under ten words, so reserve one digit for the count.
        self.bytes.extend_from_slice(b"*0\r\n");
        let mut record = Record {
            out: &mut self.bytes,
            words: 0,
        };
        write(&mut record);
        // `write` must run even if the record goes nowhere, since it may advance the caller's iterator.
        if destinations.is_empty() {
            return self.bytes.truncate(start);
        }
        match record.words {
            words @ ..10 => self.bytes[start + 1] += words as u8,
            words => {
                let mut digits = itoa::Buffer::new();
                let count = digits.format(words).bytes();
                self.bytes.splice(start + 1..start + 2, count);
            }
        }
        self.marks.push(Mark {
            step: self.step,
            db,
            cause,
            destinations,
            end: self.bytes.len(),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// Whether a command among these steps has changed anything.
    pub fn has_command_in(&self, steps: &Range<usize>) -> bool {
        let is_such =
            |mark: &Mark| mark.cause == Cause::Command && steps.contains(&(mark.step as usize));
        self.marks.iter().any(is_such)
    }

    /// Takes the next record, if it is of this step.
    #[inline]
    pub fn take(&mut self, step: u32) -> Option<Effect<'_>> {
        self.marks
            .get(self.taken)
            .filter(|mark| mark.step == step)?;
        self.taken += 1;
        Some(self.get(self.taken - 1))
    }

    /// A step's records, whether or not they have been taken.
    pub fn of_step(&self, step: u32) -> impl Iterator<Item = Effect<'_>> {
        (0..self.marks.len())
            .filter(move |&at| self.marks[at].step == step)
            .map(|at| self.get(at))
    }

    #[inline]
    fn get(&self, at: usize) -> Effect<'_> {
        let mark = &self.marks[at];
        let start = self.marks[..at].last().map_or(0, |last| last.end);
        Effect {
            db: mark.db,
            cause: mark.cause,
            destinations: mark.destinations,
            request: &self.bytes[start..mark.end],
        }
    }

    pub fn clear(&mut self) {
        self.bytes.reuse();
        self.marks.reuse();
        self.taken = 0;
    }
}

/// Logs records about one key, in place of the running command.
pub struct KeyLog<'a> {
    effects: &'a mut Effects,
    db: DbIndex,
    cause: Cause,
    key: &'a [u8],
}

impl<'a> KeyLog<'a> {
    pub(super) fn new(effects: &'a mut Effects, db: DbIndex, cause: Cause, key: &'a [u8]) -> Self {
        Self {
            effects,
            db,
            cause,
            key,
        }
    }

    /// Logs the words of `command`, the key, and what `write` adds.
    #[inline]
    pub fn record(&mut self, command: &str, write: impl FnOnce(&mut Record)) {
        self.effects.push(self.db, self.cause, |record| {
            write(record.words(command.split(' ')).word(self.key));
        });
    }

    /// Logs a command as often as it takes to list the items, so that no record grows huge.
    pub fn batches<I>(
        &mut self,
        command: &str,
        items: impl IntoIterator<Item = I>,
        mut write: impl FnMut(&mut Record, I),
    ) {
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            self.record(command, |record| {
                let batch = items.by_ref().take(BATCH_ITEMS);
                batch.for_each(|item| write(record, item));
            });
        }
    }
}

/// A command that is being written to the log, a word at a time.
pub struct Record<'a> {
    out: &'a mut Vec<u8>,
    words: usize,
}

impl Record<'_> {
    #[inline]
    pub fn word(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        Encoder::new(self.out, Protocol::Resp2).bulk(word.as_ref());
        self.words += 1;
        self
    }

    #[inline]
    pub fn words(&mut self, words: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        words
            .into_iter()
            .fold(self, |record, word| record.word(word))
    }

    #[inline]
    pub fn int(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.word(itoa::Buffer::new().format(number))
    }

    pub fn double(&mut self, number: f64) -> &mut Self {
        Encoder::new(self.out, Protocol::Resp2).double(number);
        self.words += 1;
        self
    }
}
