//! A shard's mailbox: the parts of turns that wait for it, and the shard itself while nobody holds
//! it. To run the shard a thread takes it out, so only one thread ever has it.
//!
//! Parts run in the order of their tickets, whatever order they arrive in. No part is stranded:
//! its poster drains the mailbox after delivering it, and whoever lets go of the shard with a part
//! ready rings the shard's home.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::bell::Bell;
use crate::sync::{Mutex, MutexGuard, lock};

/// A part's place in its shard's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

impl Ticket {
    /// Returns this ticket, and moves on to the next.
    #[inline]
    pub fn issue(&mut self) -> Self {
        self.0 += 1;
        Self(self.0 - 1)
    }

    /// How many tickets later this one is.
    #[inline]
    pub fn after(self, earlier: Self) -> usize {
        (self.0 - earlier.0) as usize
    }
}

struct Contents<S, P> {
    shard: Option<S>,
    /// The ticket of the front of `parts`.
    next: Ticket,
    /// A gap is a ticket whose part has yet to arrive.
    parts: VecDeque<Option<P>>,
}

impl<S, P> Contents<S, P> {
    fn take_part(&mut self, last: Ticket) -> Option<P> {
        let part = self
            .parts
            .front_mut()
            .filter(|_| self.next <= last)?
            .take()?;
        self.parts.pop_front();
        self.next.issue();
        Some(part)
    }
}

#[repr(align(128))]
pub struct Mailbox<S, P> {
    contents: Mutex<Contents<S, P>>,
    home: Arc<Bell>,
}

impl<S, P> Mailbox<S, P> {
    pub fn new(shard: S, home: Arc<Bell>) -> Self {
        let contents = Contents {
            shard: Some(shard),
            next: Ticket::default(),
            parts: VecDeque::new(),
        };
        Self {
            contents: Mutex::new(contents),
            home,
        }
    }

    pub fn deliver(&self, ticket: Ticket, part: P) {
        let mut contents = lock(&self.contents);
        let place = ticket.after(contents.next);
        while contents.parts.len() <= place {
            contents.parts.push_back(None);
        }
        contents.parts[place] = Some(part);
    }

    /// Unless the shard is held, runs the parts that are ready, up to ticket `last`, or with none
    /// up to the last that is here now. `run` gives the shard back, or else has lent it to someone
    /// who will call [`Self::hand_back`].
    pub fn drain(&self, last: Option<Ticket>, mut run: impl FnMut(S, P) -> Option<S>) {
        let mut contents = lock(&self.contents);
        let last = last.unwrap_or(Ticket(contents.next.0 + contents.parts.len() as u64));
        if contents.next > last {
            return;
        }
        let Some(mut shard) = contents.shard.take() else {
            return;
        };
        while let Some(part) = contents.take_part(last) {
            drop(contents);
            match run(shard, part) {
                Some(kept) => shard = kept,
                None => return,
            }
            contents = lock(&self.contents);
        }
        self.let_go(contents, shard);
    }

    pub fn hand_back(&self, shard: S) {
        self.let_go(lock(&self.contents), shard);
    }

    fn let_go(&self, mut contents: MutexGuard<Contents<S, P>>, shard: S) {
        contents.shard = Some(shard);
        let has_ready_part = matches!(contents.parts.front(), Some(Some(_)));
        drop(contents);
        if has_ready_part {
            self.home.ring();
        }
    }
}
