//! Clients in WAIT. Each waits for all that was logged up to its turn, its own writes among it.

use std::sync::atomic::Ordering::Relaxed;

use super::{Replication, State};
use crate::clients::{Clients, Promise};
use crate::keyspace::{Deadline, Millis, Sequence};

pub struct Wait {
    pub promise: Promise,
    pub replicas: usize,
    pub deadline: Option<Deadline>,
    /// It is known once its turn has been logged.
    pub offset: Option<u64>,
}

impl Replication {
    pub fn begin_wait(&self, wait: Wait) {
        let mut state = self.state();
        state.waits.push(wait);
        self.has_new_waits.store(true, Relaxed);
    }

    /// The log has been written up to this turn.
    #[inline]
    pub fn note_logged(&self, turn: Sequence, now: Millis, clients: &Clients) {
        if self.has_new_waits.load(Relaxed) {
            self.place_waits(turn, now, clients);
        }
    }

    #[cold]
    fn place_waits(&self, turn: Sequence, now: Millis, clients: &Clients) {
        let state = &mut *self.state();
        let (offset, mut has_placed) = (state.history.offset(), false);
        for wait in state.waits.iter_mut().filter(|wait| wait.offset.is_none()) {
            wait.offset = (wait.promise.position.sequence <= turn).then_some(offset);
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

impl State {
    pub fn replicas_at(&self, offset: u64) -> usize {
        self.followers
            .online()
            .filter(|follower| follower.has_reached(offset))
            .count()
    }

    pub fn next_deadline(&self) -> Option<Deadline> {
        self.waits.iter().filter_map(|wait| wait.deadline).min()
    }

    /// Answers those that are met, or have run out.
    pub(super) fn end_waits(&mut self, now: Millis, clients: &Clients) {
        for wait in std::mem::take(&mut self.waits) {
            let is_late = wait
                .deadline
                .is_some_and(|deadline| deadline.has_passed(now));
            match wait.offset.map(|offset| self.replicas_at(offset)) {
                Some(count) if count >= wait.replicas || is_late => {
                    wait.promise.keep(clients, |reply| reply.count(count))
                }
                _ if wait.promise.client.is_killed() => {}
                _ => self.waits.push(wait),
            }
        }
    }

    /// The server has become a replica.
    pub fn cancel_waits(&mut self, clients: &Clients) {
        for wait in self.waits.drain(..) {
            wait.promise.dismiss(clients);
        }
    }
}
