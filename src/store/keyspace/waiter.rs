//! A blocked command. It is served by running it again when one of its keys changes.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::key::{DbIndex, OwnedKey};
use super::shard_set::ShardSet;
use crate::primitives::time::{Deadline, Millis, Position};
use crate::resp::{Outcome, Protocol, Reply, StoredRequests};

/// What a handler that found nothing would like to wait for.
pub struct Wait {
    /// The positions of the keys among its arguments.
    pub keys: Range<usize>,
    /// The type that it waits for, as TYPE names it.
    pub type_name: &'static str,
    pub deadline: Option<Deadline>,
    /// Whether to run again even if a key is deleted or changes type, which is an error to this command.
    pub wakes_on_delete: bool,
    /// Run again at this time even if nothing has changed.
    pub retry_at: Option<Millis>,
    pub on_timeout: fn(Reply) -> Outcome,
    /// Arguments to use from then on in place of those that meant "now", by position.
    pub replacements: Vec<(usize, Vec<u8>)>,
}

impl Wait {
    pub fn new(keys: Range<usize>, type_name: &'static str, deadline: Option<Deadline>) -> Self {
        Self {
            keys,
            type_name,
            deadline,
            wakes_on_delete: false,
            retry_at: None,
            on_timeout: |reply| reply.null_array(),
            replacements: Vec::new(),
        }
    }

    /// When to run the command again, or `Millis::MAX`. The time is by a clock that is `setback` ahead of the
    /// date.
    pub fn retry_time(&self, setback: Millis) -> Millis {
        self.retry_at
            .map_or(Millis::MAX, |date| date.saturating_add(setback))
    }
}

pub struct Waiter {
    pub client: u64,
    pub arrival: Position,
    /// The command's id, and a copy of its arguments.
    pub command: u16,
    pub request: StoredRequests,
    pub db: DbIndex,
    pub protocol: Protocol,
    pub keys: Vec<OwnedKey>,
    /// Every shard that running it needs.
    pub shards: ShardSet,
    pub type_name: &'static str,
    pub wakes_on_delete: bool,
    pub deadline: Option<Deadline>,
    pub retry_at: AtomicU64,
    pub on_timeout: fn(Reply) -> Outcome,
}

impl Waiter {
    /// When its client's worker must next post a step for it, or `Millis::MAX`.
    pub fn due(&self) -> Millis {
        let timeout = self.deadline.map_or(Millis::MAX, |deadline| deadline.0 + 1);
        timeout.min(self.retry_at.load(Relaxed))
    }
}
