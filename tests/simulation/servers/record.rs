//! What happened in one life of a server, from its start or promotion to its crash or demotion, for the
//! model to check afterwards. Times are in ticks.

use std::collections::VecDeque;
use std::ops::Range;

use support::Value;

use super::generator::Command;

/// What a connection, or the server itself, added to a turn.
#[derive(Debug, PartialEq)]
pub enum Action {
    Run(usize, Command),
    /// The timer of its blocked command went off.
    Timer(usize),
    Leave(usize),
    /// The log shows that this key of this database was evicted.
    Evict(usize, String),
}

#[derive(Debug, PartialEq)]
pub struct Turn {
    /// Taken under the posting lock.
    pub posted_at: u64,
    pub ended_at: u64,
    /// A turn that needed no place in the order has none.
    pub place: Option<Place>,
    pub actions: Vec<Action>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub sequence: u64,
    /// What the clock said, and what the engine made of that, in microseconds.
    pub reading: u64,
    pub time: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    /// What the client has sent, and no turn has taken.
    pub untaken: VecDeque<Command>,
    /// All that the server has had for it, and how much of that it has let go.
    pub replies: VecDeque<Value>,
    pub released: usize,
    /// When it was taken off the list of clients.
    pub left_at: Option<u64>,
    /// It was served as it left, too late for a reply.
    pub was_served_last: bool,
}

/// What the server was put through, which decides what it may and may not do.
#[derive(Debug, Default, PartialEq)]
pub struct Conditions {
    /// Or it was promoted before its AOF was whole. Any write may have been refused for that.
    pub has_disk_failed: bool,
    /// `maxmemory-policy`, if it had a `maxmemory`.
    pub policy: Option<&'static str>,
    /// Each is from the reply to CLIENT PAUSE until CLIENT UNPAUSE was sent.
    pub pauses: Vec<Range<u64>>,
    /// When it was first asked to become a replica, and when it was known to be one.
    pub demotion_asked_at: Option<u64>,
    pub demoted_at: Option<u64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub conditions: Conditions,
    pub turns: Vec<Turn>,
    pub transcripts: Vec<Transcript>,
}
