//! What other clients' commands have left for a connection: messages, and the reply that ends a wait.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::primitives::time::{Millis, Position};
use crate::resp::Error;
use crate::store::keyspace::Waiter;

pub struct Push {
    /// The push reaches the client after the replies up to this position, and before later ones.
    pub position: Position,
    /// The first byte, which is all that RESP2 and RESP3 messages differ in.
    pub kind: u8,
    /// The other bytes, shared by all receivers.
    pub rest: Bytes,
    /// This is the reply to the command that the client is blocked in.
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
    /// In the order of their positions, unless they have come from several shards.
    pub pushes: Vec<Push>,
    pub is_unsorted: bool,
    pub bytes: usize,
    /// The command that the client is blocked in.
    pub waiter: Option<Arc<Waiter>>,
    /// The command that the client was blocked in until just now, and when that ended.
    pub ended: Option<(Arc<Waiter>, Millis)>,
    /// A [`super::DeferredReply`] to the client's last command is still to come.
    pub is_deferred: bool,
}

/// Why a wait ends without its command being served.
pub enum WaitEnd {
    Timeout,
    Refused(Error),
}
