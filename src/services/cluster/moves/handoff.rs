//! The source's last steps. It holds writes to the slots, ends the stream, and waits for the destination's claim.
//!
//! Once the stream has ended, the destination may take the slots at any moment. So only that claim or the timeout lets
//! writes go on, whatever else happens.

use super::export::{Export, POLL, marker};
use super::{Setback, Step};
use crate::primitives::time::Millis;
use crate::state::StatusFlags;
use crate::state::cluster::{Owner, Phase};

impl Export<'_, '_> {
    pub(super) fn hand_off(&mut self) -> Step {
        self.attempt.enter(Phase::Handoff)?;
        let status = &self.attempt.server.status;
        let paused_at = self.attempt.now();
        status.set(StatusFlags::MOVING_SLOTS, true);
        let outcome = self
            .end_stream(paused_at)
            .and_then(|()| self.await_claim(paused_at));
        status.set(StatusFlags::MOVING_SLOTS, false);
        self.attempt.task.pause = self.attempt.now().saturating_sub(paused_at);
        outcome
    }

    fn timeout(&self) -> Millis {
        self.attempt.server.config.current().slots.pause_timeout
    }

    fn timed_out(&self) -> Setback {
        Setback::Failed(format!(
            "Server paused timeout: the destination did not take the slots over within {} ms",
            self.timeout()
        ))
    }

    fn end_stream(&mut self, paused_at: Millis) -> Step {
        self.attempt.engine.wait_for_turns();
        while self.remove_invalidated() {}
        self.attempt.job_poster.wait_for_log();
        self.forward()?;
        // The destination must have most of the timeout left.
        if 2 * self.attempt.now().saturating_sub(paused_at) >= self.timeout() {
            return Err(self.timed_out());
        }
        self.attempt.enter(Phase::StreamEnded)?;
        self.send_stream(marker("STREAM-EOF")).map(drop)
    }

    /// Halfway through the timeout, it asks all nodes whether they have heard of a claim. The second half counts from
    /// then, so that a node whose process was suspended still reads their answers.
    fn await_claim(&mut self, paused_at: Millis) -> Step {
        let attempt = &*self.attempt;
        let (task, membership) = (&attempt.task, attempt.membership);
        let first = task.first_slot();
        let mut asked_at = None;
        while attempt.server.routes.load().owner(first) == Owner::Myself {
            let now = attempt.now();
            if now.saturating_sub(asked_at.unwrap_or(paused_at)) >= self.timeout() / 2 {
                let mut view = membership.view();
                let is_own = view.myself().slots.contains(first.number());
                match asked_at {
                    None => view.ask_for_claims(),
                    Some(asked_at) if is_own && self.client.is_killed() => {
                        view.outbid(task.destination, asked_at)
                    }
                    Some(_) => {}
                }
                drop(view);
                membership.wake();
                if asked_at.is_some() && is_own {
                    return Err(self.timed_out());
                }
                asked_at.get_or_insert(now);
            }
            attempt.rest(POLL);
        }
        let view = membership.view();
        match view.node(task.destination) {
            Some(node) if task.slots.without(&node.slots).is_empty() => Ok(()),
            _ => Err(Setback::Canceled("slots configuration updated".into())),
        }
    }
}
