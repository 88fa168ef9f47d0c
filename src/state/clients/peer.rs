//! A connection's part in replication: whether it is a replica or a primary, and whether it is in WAIT.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Greeting, WaitEnd};
use crate::primitives::sync::{Mutex, lock};

/// What CLIENT LIST and CLIENT UNBLOCK know of a client's WAIT or WAITAOF.
#[derive(Default)]
pub(in crate::state) enum Waiting {
    #[default]
    No,
    Yes,
    /// CLIENT UNBLOCK has ended the wait, and the reply has not been sent yet.
    Released(WaitEnd),
}

/// A client's part in replication.
#[derive(Default)]
pub struct Peer {
    pub(in crate::state) is_replica: AtomicBool,
    is_primary: AtomicBool,
    pub(in crate::state) has_feed: AtomicBool,
    greeting: Mutex<Option<Box<Greeting>>>,
    pub(in crate::state) waiting: Mutex<Waiting>,
}

impl Peer {
    #[inline]
    pub fn is_replica(&self) -> bool {
        self.is_replica.load(Relaxed)
    }

    pub fn is_primary(&self) -> bool {
        self.is_primary.load(Relaxed)
    }

    pub(crate) fn mark_primary(&self) {
        self.is_primary.store(true, Relaxed);
    }

    #[inline]
    pub fn has_feed(&self) -> bool {
        self.has_feed.load(Acquire)
    }

    pub fn greet<T>(&self, change: impl FnOnce(&mut Greeting) -> T) -> T {
        change(lock(&self.greeting).get_or_insert_default())
    }

    pub fn is_waiting(&self) -> bool {
        matches!(*lock(&self.waiting), Waiting::Yes)
    }

    /// Ends a WAIT or WAITAOF, and returns whether there was one. The control thread then sends the reply.
    pub fn release(&self, why: WaitEnd) -> bool {
        let mut waiting = lock(&self.waiting);
        let is_waiting = matches!(*waiting, Waiting::Yes);
        if is_waiting {
            *waiting = Waiting::Released(why);
        }
        is_waiting
    }
}
