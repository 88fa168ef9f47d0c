//! A connection whose next command may not run yet.

use crate::primitives::time::Millis;

/// A client that hangs up after waiting this long has given up on its command. One that hangs up sooner
/// has only come to the end of what it had to send, as a bulk load does.
const GIVING_UP: Millis = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HoldCause {
    /// CLIENT PAUSE, FAILOVER or a stop. Redis holds commands for these too.
    Pause,
    /// The command waits for memory, for a snapshot's disk or for MIGRATE.
    Resource,
    /// The command needs a shard that a slow command is holding. In Redis it would be waiting to be read.
    Stall,
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub cause: HoldCause,
    pub since: Millis,
    /// When the command is offered again.
    pub until: Millis,
}

impl Hold {
    /// Whether a client that hangs up now leaves its commands unwanted.
    pub fn is_given_up_at(&self, now: Millis) -> bool {
        match self.cause {
            HoldCause::Pause => true,
            HoldCause::Resource => now >= self.since + GIVING_UP,
            HoldCause::Stall => false,
        }
    }
}
