//! FAILOVER: a primary holds back writes until a replica has all of them, and then the two trade places.

use super::{Follower, ReplicationState};
use crate::config::Primary;
use crate::primitives::time::{Deadline, Millis};

#[derive(Clone, PartialEq, Eq)]
pub struct FailoverRequest {
    /// The replica that is to take over. With `None`, it is the first replica to catch up.
    pub successor: Option<Primary>,
    pub deadline: Option<Deadline>,
    /// Whether the failover goes ahead at the deadline, rather than being aborted.
    pub is_forced: bool,
    /// The offset that the successor must reach. It is known once the last write has ended.
    pub offset: Option<u64>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Failover {
    None,
    Waiting(FailoverRequest),
    /// This server has become a replica, and is asking its successor to take over.
    InProgress,
    /// The failover was refused or aborted, and this server must become a primary again.
    Reverting,
}

impl Failover {
    /// Whether the offset that the successor must reach has been fixed.
    pub(super) fn has_ended_stream(&self) -> bool {
        !matches!(
            self,
            Self::None | Self::Waiting(FailoverRequest { offset: None, .. })
        )
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "no-failover",
            Self::Waiting(_) => "waiting-for-sync",
            Self::InProgress | Self::Reverting => "failover-in-progress",
        }
    }
}

impl Follower {
    pub fn is_at(&self, Primary { host, port }: &Primary) -> bool {
        let (own_host, own_port) = self.address();
        own_host.eq_ignore_ascii_case(host) && own_port == *port
    }
}

impl ReplicationState {
    /// Ends the wait if a replica has caught up or the deadline has passed. Returns the new primary if the
    /// failover goes ahead.
    pub fn choose_successor(&mut self, now: Millis) -> Option<Primary> {
        let Failover::Waiting(
            handover @ FailoverRequest {
                offset: Some(offset),
                ..
            },
        ) = self.failover.clone()
        else {
            return None;
        };
        let ready = self.followers.online().find(|follower| {
            follower.has_reached(offset)
                && handover
                    .successor
                    .as_ref()
                    .is_none_or(|successor| follower.is_at(successor))
        });
        let successor = match ready.map(Follower::address) {
            Some((host, port)) => Some(Primary { host, port }),
            None if handover.deadline?.has_passed(now) => {
                handover.successor.filter(|_| handover.is_forced)
            }
            None => return None,
        };
        if successor.is_none() {
            tracing::warn!("FAILOVER is given up, since no replica caught up in time");
        }
        self.failover = if successor.is_some() {
            Failover::InProgress
        } else {
            Failover::None
        };
        successor
    }
}
