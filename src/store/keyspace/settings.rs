//! The directives and the client's options that commands on data obey.

use super::event::EventClass;
use super::eviction::Eviction;
use super::key::DbIndex;
use crate::primitives::DEFAULT_DATABASES;
use crate::resp::Error;
use crate::store::compression::{Compression, Mode};
use crate::store::types::Limits;

/// The directives that commands on data obey.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub limits: Limits,
    /// `proto-max-bulk-len`.
    pub max_string_len: usize,
    /// `notify-keyspace-events`.
    pub events: EventClass,
    pub expiry: Expiry,
    /// Whether the commands come from a file of the AOF that shardine began, and not Redis or Valkey.
    pub replays_own_aof: bool,
    /// `expire-jitter`.
    pub jitter: Vec<JitterRule>,
    pub eviction: Eviction,
    pub compression: Compression,
    pub search: SearchSettings,
    /// How many databases commands may name.
    pub databases: usize,
    /// In cluster mode, only database 0 holds keys.
    pub is_clustered: bool,
    /// `tracking-table-max-keys`.
    pub max_tracked_keys: usize,
    /// Whether keys that no command meets are removed when they expire. Only DEBUG turns it off.
    pub expires_in_background: bool,
    /// `lazyfree-lazy-user-flush`.
    pub flushes_in_background: bool,
    /// A reply of this many items or more is encoded in slices. Only tests change it.
    pub least_sliced: usize,
    /// How much of the removal of invalidated keys is one slice, counted in slots that are looked at. Only tests change it.
    pub invalidation_slice: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            max_string_len: 512 << 20,
            events: EventClass::empty(),
            expiry: Expiry::On,
            replays_own_aof: false,
            jitter: Vec::new(),
            eviction: Eviction::default(),
            compression: Compression::default(),
            search: SearchSettings::default(),
            databases: DEFAULT_DATABASES,
            is_clustered: false,
            max_tracked_keys: 1_000_000,
            expires_in_background: true,
            flushes_in_background: false,
            least_sliced: 16 * 1024,
            invalidation_slice: 8192,
        }
    }
}

impl Settings {
    /// Refuses something that a cluster node cannot do, such as use a second database.
    pub fn check_standalone(&self, what: &str) -> Result<(), Error> {
        match self.is_clustered {
            true => Err(format!("ERR {what} is not allowed in cluster mode").into()),
            false => Ok(()),
        }
    }

    /// Whether a saturated server may evict keys rather than compress values.
    #[inline]
    pub fn may_skip_compression(&self) -> bool {
        self.compression.mode == Mode::Adaptive && self.eviction.evicts()
    }

    pub fn database(&self, index: i64) -> Option<DbIndex> {
        DbIndex::new(index).filter(|db| db.index() < self.databases)
    }
}

/// The directives whose names begin with `search-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SearchSettings {
    /// In milliseconds, or 0 for none.
    pub timeout: usize,
    pub default_dialect: usize,
    pub max_search_results: usize,
    pub max_aggregate_results: usize,
    pub min_prefix: usize,
    pub max_expansions: usize,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self {
            timeout: 500,
            default_dialect: 1,
            max_search_results: 1_000_000,
            max_aggregate_results: 1 << 31,
            min_prefix: 2,
            max_expansions: 10_000,
        }
    }
}

/// Whether using a key refreshes its LRU or LFU state (CLIENT NO-TOUCH).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Touch {
    #[default]
    Yes,
    No,
}

/// Whether deadlines take effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expiry {
    #[default]
    On,
    /// Nothing expires while commands from a log run, since the log has its own records of what expired, and
    /// when.
    Suspended,
}

/// One pair of `expire-jitter`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitterRule {
    pub pattern: Vec<u8>,
    pub percent: u8,
}
