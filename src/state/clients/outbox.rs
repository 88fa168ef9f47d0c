//! What other clients' commands have left for a connection: messages, and the reply that ends a wait.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::primitives::time::{Millis, Position, Sequence};
use crate::resp::Error;
use crate::store::keyspace::Waiter;

pub struct Push {
    /// The push reaches the client after the replies up to this position, and before later ones.
    pub position: Position,
    /// The first byte, which is all that RESP2 and RESP3 messages differ in.
    pub kind: u8,
    /// The other bytes, shared by all receivers.
    pub rest: Bytes,
    pub cause: PushCause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PushCause {
    /// The reply to the command that the client is blocked in.
    Reply,
    /// A published message or a keyspace event. It is not sent until it has been released.
    Message,
    Invalidation,
    /// A line for MONITOR. These are sent in the order in which they are made.
    Monitor,
}

impl Push {
    pub fn reply(position: Position, reply: Vec<u8>) -> Self {
        let mut rest = Bytes::from(reply);
        Self {
            position,
            kind: rest.get_u8(),
            rest,
            cause: PushCause::Reply,
        }
    }

    #[inline]
    pub fn is_reply(&self) -> bool {
        self.cause == PushCause::Reply
    }
}

#[derive(Default)]
pub struct Outbox {
    /// In the order of their positions, unless `is_unsorted` is set. Shards do not keep in step with one another.
    pub pushes: Vec<Push>,
    pub is_unsorted: bool,
    pub bytes: usize,
    /// The messages of the turns up to this one have been released.
    pub released: Sequence,
    /// The latest turn that has left a message which is not yet released.
    pub unreleased: Option<Sequence>,
    /// The earliest message that came after the client was killed. It must not be sent a later one that came before.
    pub first_missed: Option<Position>,
    /// The command that the client is blocked in.
    pub waiter: Option<Arc<Waiter>>,
    /// The command that the client was blocked in until just now.
    pub ended: Option<EndedWait>,
    /// A [`super::DeferredReply`] to the client's last command is still to come.
    pub is_deferred: bool,
}

impl Outbox {
    /// Returns the bytes that are now in the outbox.
    #[inline]
    pub(super) fn add(&mut self, push: Push) -> usize {
        self.is_unsorted |= push.cause != PushCause::Monitor
            && (self.pushes.last()).is_some_and(|last| last.position > push.position);
        self.bytes += 1 + push.rest.len();
        self.pushes.push(push);
        self.bytes
    }
}

pub struct EndedWait {
    pub waiter: Arc<Waiter>,
    pub at: Millis,
    pub reply_bytes: usize,
}

/// Why a wait ends without its command being served.
pub enum WaitEnd {
    Timeout,
    Refused(Error),
}
