//! A shard's mailbox holds the parts of turns that wait for the shard, and the shard itself while no thread
//! is running it. A thread takes the shard out to run it, so only one thread ever has it.
//!
//! Parts run in the order of their tickets, whatever order they arrive in. No part is stranded: its poster
//! drains the mailbox after delivering it, and a thread that lets go of the shard while a part is ready wakes
//! the shard's home worker.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::primitives::sync::atomic::AtomicU64;
use crate::primitives::sync::atomic::Ordering::Relaxed;
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::wakeup::Wakeup;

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

    #[inline]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A queue whose items arrive in any order, and leave in the order of their tickets.
pub struct InOrder<T> {
    /// The ticket of the item at the front.
    next: Ticket,
    /// A gap is a ticket that has yet to arrive.
    items: VecDeque<Option<T>>,
}

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self {
            next: Ticket::default(),
            items: VecDeque::new(),
        }
    }
}

impl<T> InOrder<T> {
    #[inline]
    pub fn next(&self) -> Ticket {
        self.next
    }

    #[inline]
    pub fn insert(&mut self, ticket: Ticket, item: T) {
        let place = (ticket.0 - self.next.0) as usize;
        while self.items.len() <= place {
            self.items.push_back(None);
        }
        self.items[place] = Some(item);
    }

    /// Takes the next item, if it has arrived.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let item = self.items.front_mut()?.take()?;
        self.skip();
        Some(item)
    }

    /// Undoes [`Self::pop`].
    pub fn put_back(&mut self, item: T) {
        self.items.push_front(Some(item));
        self.next.0 -= 1;
    }

    /// Passes over the next ticket, whose owner has dealt with its item without queueing it.
    #[inline]
    pub fn skip(&mut self) {
        self.items.pop_front();
        self.next.issue();
    }
}

const NOTHING_READY: u64 = u64::MAX;

struct Contents<S, P> {
    shard: Option<S>,
    parts: InOrder<P>,
}

#[repr(align(128))]
pub struct Mailbox<S, P> {
    contents: Mutex<Contents<S, P>>,
    /// The ticket of the part that a thread could run now, or `NOTHING_READY`. It changes under the lock. Threads
    /// look at it first, because every poster looks at every mailbox, and most find nothing to do.
    ready: AtomicU64,
    home: Arc<Wakeup>,
}

impl<S, P> Mailbox<S, P> {
    pub fn new(shard: S, home: Arc<Wakeup>) -> Self {
        let contents = Contents {
            shard: Some(shard),
            parts: InOrder::default(),
        };
        Self {
            contents: Mutex::new(contents),
            ready: AtomicU64::new(NOTHING_READY),
            home,
        }
    }

    pub fn deliver(&self, ticket: Ticket, part: P) {
        let mut contents = lock(&self.contents);
        contents.parts.insert(ticket, part);
        self.note_ready(&contents);
    }

    /// Runs the parts that are ready, unless another thread has the shard. It stops after the ticket `last`,
    /// or without one after the last part that is here now. It also stops at a part that `accepts` refuses. `run`
    /// returns the shard, unless it has lent it to a thread that will call [`Self::hand_back`] or [`Self::resume`].
    pub fn drain(
        &self,
        last: Option<Ticket>,
        accepts: impl Fn(&P) -> bool,
        mut run: impl FnMut(S, P) -> Option<S>,
    ) {
        let ready = self.ready.load(Relaxed);
        if ready == NOTHING_READY || last.is_some_and(|last| ready > last.0) {
            return;
        }
        let mut contents = lock(&self.contents);
        let last = last.unwrap_or(Ticket(
            contents.parts.next.0 + contents.parts.items.len() as u64,
        ));
        if contents.parts.next > last {
            return;
        }
        let Some(mut shard) = contents.shard.take() else {
            return;
        };
        self.note_ready(&contents);
        while contents.parts.next <= last
            && contents
                .parts
                .items
                .front()
                .is_some_and(|part| part.as_ref().is_some_and(&accepts))
            && let Some(part) = contents.parts.pop()
        {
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

    /// Hands back a shard with the rest of the part that it was lent for. The caller must then drain the mailbox.
    pub fn resume(&self, shard: S, rest: P) {
        let mut contents = lock(&self.contents);
        contents.parts.put_back(rest);
        contents.shard = Some(shard);
        self.note_ready(&contents);
    }

    /// Says whether a part could run now.
    #[inline]
    fn note_ready(&self, contents: &Contents<S, P>) -> bool {
        let is_ready =
            contents.shard.is_some() && matches!(contents.parts.items.front(), Some(Some(_)));
        let ticket = if is_ready {
            contents.parts.next.0
        } else {
            NOTHING_READY
        };
        self.ready.store(ticket, Relaxed);
        is_ready
    }

    fn let_go(&self, mut contents: MutexGuard<Contents<S, P>>, shard: S) {
        contents.shard = Some(shard);
        let has_ready_part = self.note_ready(&contents);
        drop(contents);
        if has_ready_part {
            self.home.wake();
        }
    }
}
