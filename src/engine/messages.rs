//! Releases published messages in the order of their positions.
//!
//! Lanes leave messages in the subscribers' outboxes as they run, and so out of order. Each turn that may publish
//! has a ticket here. Its messages may be sent once it has ended, and all the turns with earlier tickets too.

use super::mailbox::{InOrder, Ticket};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Sequence;
use crate::state::clients::Clients;

#[derive(Default)]
struct Queue {
    /// The turns that have ended before an earlier one.
    ended: InOrder<Sequence>,
    /// The posters to wake when more has been released.
    waiting: Vec<usize>,
}

#[derive(Default)]
pub struct MessageOrder(Mutex<Queue>);

impl MessageOrder {
    /// Notes that a turn has ended, and releases the messages that no longer wait for any turn.
    pub fn end_turn(
        &self,
        ticket: Ticket,
        turn: Sequence,
        clients: &Clients,
        wake: impl Fn(usize),
    ) {
        let mut queue = lock(&self.0);
        queue.ended.insert(ticket, turn);
        if let Some(last) = std::iter::from_fn(|| queue.ended.pop()).last() {
            clients.release_messages(last);
            queue.waiting.drain(..).for_each(wake);
        }
    }

    /// Says whether the messages up to this ticket's have been released. If not, the poster will be woken later.
    pub fn has_released(&self, ticket: Ticket, poster: usize) -> bool {
        let mut queue = lock(&self.0);
        let has_released = queue.ended.next() > ticket;
        if !has_released && !queue.waiting.contains(&poster) {
            queue.waiting.push(poster);
        }
        has_released
    }
}
