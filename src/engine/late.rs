//! Gets what can be got out of a turn while some of its lanes have yet to finish.
//!
//! The shards still share the turn, so nothing can be taken from it. Instead the finished lanes are copied into an
//! *excerpt*, which is a turn like any other that has ended.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Flight, Poster, Turn};
use crate::primitives::time::Sequence;
use crate::state::persistence::Records;

/// A posted turn, as any thread may look at it. It must be dropped before its poster commits the turn.
pub struct PostedTurn(pub(super) Arc<Turn>);

impl PostedTurn {
    /// Keeps other turns from waiting for this one's records and messages, if it will make no more of them.
    pub fn unblock_others(&self, poster: &Poster) {
        let (turn, engine) = (&*self.0, poster.engine());
        let has_events = !turn.config.data.events.published().is_empty();
        // Once a lane has begun, no earlier subscription to events is still to run.
        if turn.plan.lanes.has_begun()
            && !(has_events && engine.server.clients.has_event_listeners())
            && !turn.plan.may_yet_publish()
        {
            engine.end_messages(turn);
        }
        let Some(ticket) = turn.log_ticket else {
            return;
        };
        if !turn.plan.lanes.may_yet_write() && !turn.is_submitted.swap(true, Relaxed) {
            let mut records = Records::default();
            turn.plan.excerpt().merge_records(&mut records);
            engine.log.submit(ticket, turn.sequence, &mut records);
        }
        engine.write_log(ticket.next(), poster.index());
    }

    /// Whether these steps have all run, and the log holds whatever they may have seen.
    pub fn has_finished(&self, steps: Range<usize>, poster: &Poster) -> bool {
        let awaited = self.0.plan.awaited_by(steps);
        awaited.is_some_and(|end| poster.engine().write_log(end, poster.index()))
    }

    /// A copy that has the replies of the lanes which have finished.
    pub fn excerpt(&self, poster: &Poster) -> Flight {
        let engine = poster.engine();
        let mut copy = self.0.excerpt(poster.index(), &engine.server);
        copy.horizon = match self.0.log_end {
            Some(end) => engine.log.horizon(end, copy.sequence),
            None => Sequence(u64::MAX),
        };
        Flight::of(copy, engine.server.config.version())
    }
}
