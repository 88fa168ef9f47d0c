//! What happened in one life of a server, from its start to its crash, for the model to check afterwards.
//! Its moments are ticks.

use std::collections::VecDeque;

use super::generator::Command;
use crate::support::Value;

/// What a connection added to a turn.
#[derive(Debug, PartialEq)]
pub enum Action {
    Run(Command),
    /// The timer of its blocked command went off.
    Timer,
    Leave,
}

#[derive(Debug, PartialEq)]
pub struct Turn {
    /// Taken under the posting lock.
    pub posted_at: u64,
    pub ended_at: u64,
    /// A turn that needed no place in the order has none.
    pub place: Option<Place>,
    pub actions: Vec<(usize, Action)>,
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

#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub turns: Vec<Turn>,
    pub transcripts: Vec<Transcript>,
}
