//! A step is one command, or one key of a split command, bound for the shards that it needs.

use std::ops::Range;

use crate::clients::Mode;
use crate::commands::{DataHandler, ServerHandler};
use crate::keyspace::{Address, DbIndex, Touch};
use crate::resp::Protocol;

#[derive(Clone, Copy)]
pub enum Action {
    Data(DataHandler),
    /// With the client's place among the turn's.
    Server(ServerHandler, u32),
    /// Only has its key prefetched, for a later step that names several.
    Warm,
    /// A slice of the shard's background work.
    Tidy,
}

/// Where a command's arguments are in its turn.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub input: u32,
    pub first_span: u32,
    pub spans: u32,
}

impl Source {
    #[inline]
    pub fn span_range(self) -> Range<usize> {
        self.first_span as usize..(self.first_span + self.spans) as usize
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    pub action: Action,
    pub source: Source,
    /// The key to prefetch, if `key_at` is not [`Step::NO_KEY`], and its place among the arguments.
    pub address: Address,
    pub key_at: u32,
    pub db: DbIndex,
    pub protocol: Protocol,
    pub touch: Touch,
}

impl Step {
    pub const NO_KEY: u32 = u32::MAX;

    #[inline]
    pub fn new(action: Action, source: Source, mode: Mode) -> Self {
        Self {
            action,
            source,
            address: Address::default(),
            key_at: Self::NO_KEY,
            db: mode.db,
            protocol: mode.protocol,
            touch: mode.touch,
        }
    }

    #[inline]
    pub fn on_key(self, at: usize, address: Address) -> Self {
        Self {
            key_at: at as u32,
            address,
            ..self
        }
    }
}
