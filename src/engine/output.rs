//! The replies of one lane, back to back in the order of its steps.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::primitives::scratch::Scratch;
use crate::resp::{Error, Outcome, Protocol, Reply, SlicedBody, write_reply};
use crate::store::keyspace::{Borrowed, BorrowedValue, Effects};

/// A run of steps that were timed together. It begins where the one before it ended.
#[derive(Clone)]
pub struct Lap {
    /// The index in the lane after the run's last step.
    pub end: u32,
    /// The steps of an aborted transaction have no time.
    pub nanos: Option<u64>,
}

/// The parts of one reply.
#[derive(Clone, Default)]
pub struct ReplySize {
    pub written: usize,
    /// The bytes that lie outside its lane, such as the long strings that it borrows.
    pub borrowed: usize,
    /// A body that has yet to be encoded, and whose size is unknown.
    pub body: Option<Arc<SlicedBody>>,
}

#[derive(Clone, Default)]
pub struct LaneOutput {
    /// Each run of the lane's steps that was timed, and the nanoseconds of them all.
    pub laps: Vec<Lap>,
    pub nanos: u64,
    pub effects: Effects,
    /// The long strings that the replies borrow, in order. They are missing from `bytes`.
    pub borrowed: VecDeque<BorrowedValue>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How many replies have been taken, and where the next begins.
    taken: usize,
    next_start: usize,
}

impl LaneOutput {
    /// Adds the reply that `handler` gives. If that is an error, it is also returned.
    #[inline(always)]
    pub fn record(
        &mut self,
        protocol: Protocol,
        handler: impl FnOnce(Reply) -> Outcome,
    ) -> Option<Error> {
        let error = write_reply(&mut self.bytes, protocol, handler);
        self.ends.push(self.bytes.len());
        error
    }

    /// All the replies, whether or not they have been taken.
    pub fn replies(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        starts
            .zip(&self.ends)
            .map(|(start, &end)| &self.bytes[start..end])
    }

    /// The size of each reply. None may have been taken yet.
    pub fn reply_sizes(&self) -> impl Iterator<Item = ReplySize> {
        let mut borrowed = self.borrowed.iter().peekable();
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let mut size = ReplySize {
                written: end - std::mem::replace(&mut start, end),
                ..ReplySize::default()
            };
            while let Some(part) = borrowed.next_if(|part| part.at < end) {
                match &part.value {
                    Borrowed::String(string) => size.borrowed += string.len(),
                    Borrowed::Body(body) => size.body = Some(Arc::clone(body)),
                }
            }
            size
        })
    }

    /// The size of all the replies with the strings that they borrow, or `None` if one has a body of unknown size.
    #[inline]
    pub fn full_bytes(&self) -> Option<usize> {
        let sizes = self.borrowed.iter().map(|part| match &part.value {
            Borrowed::String(string) => Some(string.len()),
            Borrowed::Body(_) => None,
        });
        Some(self.bytes.len() + sizes.sum::<Option<usize>>()?)
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The number of replies.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The next `count` replies, of which there must be at least one.
    #[inline]
    pub fn take(&mut self, count: usize) -> &[u8] {
        self.taken += count;
        let end = self.ends[self.taken - 1];
        &self.bytes[std::mem::replace(&mut self.next_start, end)..end]
    }

    /// Appends the next `count` replies to `out`, and the strings that they borrow to `borrowed`.
    #[inline]
    pub fn take_into(
        &mut self,
        count: usize,
        out: &mut Vec<u8>,
        borrowed: &mut Vec<BorrowedValue>,
    ) {
        let start = self.next_start;
        let new_start = out.len();
        out.extend_from_slice(self.take(count));
        while let Some(BorrowedValue { at, value }) = self
            .borrowed
            .pop_front_if(|value| value.at < self.next_start)
        {
            borrowed.extend(at.checked_sub(start).map(|at| BorrowedValue {
                at: new_start + at,
                value,
            }));
        }
    }

    pub fn clear(&mut self) {
        self.borrowed.clear();
        self.effects.clear();
        self.laps.reuse();
        self.nanos = 0;
        self.bytes.reuse();
        self.ends.reuse();
        self.taken = 0;
        self.next_start = 0;
    }
}
