//! What other clients' commands have left for a connection: messages, and the reply that ends a wait.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::primitives::time::{Millis, Position};
use crate::resp::Error;
use crate::store::keyspace::Waiter;

pub struct Push {
    /// It reaches the client after the replies up to this position, and before later ones.
    pub position: Position,
    /// The first byte, which is all that RESP2 and RESP3 messages differ in.
    pub kind: u8,
    /// The other bytes, shared by all receivers.
    pub rest: Bytes,
    /// To the command that the client is blocked in.
    pub is_reply: bool,
}

impl Push {
    pub fn reply(position: Position, reply: Vec<u8>) -> Self {
        let mut rest = Bytes::from(reply);
        Self {
            position,
            kind: rest.get_u8(),
            rest,
            is_reply: true,
        }
    }
}

#[derive(Default)]
pub struct Outbox {
    /// In the order of their positions, unless it has come from several shards.
    pub pushes: Vec<Push>,
    pub is_unsorted: bool,
    pub bytes: usize,
    /// The command that the client is blocked in.
    pub waiter: Option<Arc<Waiter>>,
    /// The one that it was blocked in, and until when.
    pub ended: Option<(Arc<Waiter>, Millis)>,
    /// Whether the reply to its last command is still to come, though that is not a waiter.
    pub is_deferred: bool,
}

/// Why a wait ends without its command being served.
pub enum WaitEnd {
    Timeout,
    Refused(Error),
}
