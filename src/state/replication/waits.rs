//! Clients in WAIT. Each waits for everything that was logged up to its turn, which includes its own writes.

use std::sync::atomic::Ordering::Relaxed;

use super::{Replication, ReplicationState};
use crate::primitives::sync::lock;
use crate::primitives::time::{Deadline, Millis, Sequence};
use crate::resp::{Outcome, Reply};
use crate::state::clients::{Clients, DeferredReply, WaitEnd, Waiting};

/// The reply that a client in WAIT or WAITAOF is owed, and when it stops waiting for replicas.
pub struct Awaited {
    deferred: DeferredReply,
    pub deadline: Option<Deadline>,
}

impl Awaited {
    pub fn new(deferred: DeferredReply, deadline: Option<Deadline>) -> Self {
        *lock(&deferred.client.peer.waiting) = Waiting::Yes;
        Self { deferred, deadline }
    }

    /// Whether the wait has timed out, or has been ended by CLIENT UNBLOCK.
    pub fn is_over(&self, now: Millis) -> bool {
        let is_late = self.deadline.is_some_and(|at| at.has_passed(now));
        is_late || !self.deferred.client.peer.is_waiting()
    }

    pub fn has_left(&self) -> bool {
        self.deferred.client.is_killed()
    }

    pub fn answer(self, clients: &Clients, handler: impl FnOnce(Reply) -> Outcome) {
        match self.end() {
            Waiting::Released(WaitEnd::Refused(error)) => {
                self.deferred.reply(clients, |_| Err(error))
            }
            _ => self.deferred.reply(clients, handler),
        }
    }

    /// Ends the wait with an error, because the server has become a replica.
    pub fn dismiss(self, clients: &Clients) {
        self.end();
        self.deferred.dismiss(clients);
    }

    fn end(&self) -> Waiting {
        std::mem::take(&mut *lock(&self.deferred.client.peer.waiting))
    }
}

pub struct ReplicaWait {
    pub awaited: Awaited,
    pub replicas: usize,
    /// The offset to wait for. It is known once the command's turn has been logged.
    pub offset: Option<u64>,
}

impl Replication {
    pub fn begin_wait(&self, wait: ReplicaWait) {
        let mut state = self.state();
        state.waits.push(wait);
        self.has_new_waits.store(true, Relaxed);
    }

    /// Call this when the log has been written up to `turn`.
    #[inline]
    pub fn note_logged(&self, turn: Sequence, now: Millis, clients: &Clients) {
        if self.has_new_waits.load(Relaxed) {
            self.place_waits(turn, now, clients);
        }
    }

    #[cold]
    fn place_waits(&self, turn: Sequence, now: Millis, clients: &Clients) {
        let state = &mut *self.state();
        let offset = state.history.offset();
        let mut has_placed = false;
        for wait in state.waits.iter_mut().filter(|wait| wait.offset.is_none()) {
            wait.offset = (wait.awaited.deferred.position.sequence <= turn).then_some(offset);
            has_placed |= wait.offset.is_some();
        }
        let has_new_waits = state.waits.iter().any(|wait| wait.offset.is_none());
        self.has_new_waits.store(has_new_waits, Relaxed);
        state.end_waits(now, clients);
        if has_placed && state.waits.iter().any(|wait| wait.offset == Some(offset)) {
            self.ask_for_acks(state, clients);
        }
    }
}

impl ReplicationState {
    pub fn replicas_at(&self, offset: u64) -> usize {
        self.followers
            .online()
            .filter(|follower| follower.has_reached(offset))
            .count()
    }

    pub fn next_deadline(&self) -> Option<Deadline> {
        self.waits
            .iter()
            .filter_map(|wait| wait.awaited.deadline)
            .min()
    }

    /// Replies to the clients whose waits are satisfied or have timed out.
    pub(super) fn end_waits(&mut self, now: Millis, clients: &Clients) {
        for wait in std::mem::take(&mut self.waits) {
            match wait.offset.map(|offset| self.replicas_at(offset)) {
                Some(count) if count >= wait.replicas || wait.awaited.is_over(now) => {
                    wait.awaited.answer(clients, |reply| reply.count(count))
                }
                _ if wait.awaited.has_left() => {}
                _ => self.waits.push(wait),
            }
        }
    }

    /// Ends all waits with an error, because the server has become a replica.
    pub fn cancel_waits(&mut self, clients: &Clients) {
        for wait in self.waits.drain(..) {
            wait.awaited.dismiss(clients);
        }
    }
}
