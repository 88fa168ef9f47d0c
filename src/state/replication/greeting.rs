//! What a replica says of itself with REPLCONF, and what follows from that for its snapshot.

use crate::config::ReplicationSettings;
use crate::store::rdb::Version;

/// A shardine replica names this among its capabilities.
pub const OWN_CAPABILITY: &str = "shardine";
/// The first Valkey whose hashes have deadlines, and whose files have a version of its own.
const VALKEY_WITH_DEADLINES: i64 = 9;

#[derive(Clone, Default)]
pub struct Greeting {
    pub host: Option<String>,
    pub port: u16,
    /// It can take a snapshot whose length is not known beforehand.
    pub takes_stream: bool,
    /// It understands that a stream may go on under another id.
    pub takes_new_id: bool,
    pub wants_only_snapshot: bool,
    /// It sent SYNC rather than PSYNC, and so never says how far it is.
    pub is_mute: bool,
    pub is_shardine: bool,
    /// It named the capability that came with Redis 8.0. Redis says no more than that of its version.
    pub is_redis_8: bool,
    /// Its major version. Redis gives none.
    pub valkey_version: Option<i64>,
}

impl Greeting {
    pub fn can_stream(&self) -> bool {
        self.takes_stream && !self.is_mute && !self.wants_only_snapshot
    }

    pub fn wants_valkeys_format(&self) -> bool {
        !self.is_shardine && self.valkey_version >= Some(VALKEY_WITH_DEADLINES)
    }

    /// Whether it is a server that may lack some of shardine's commands and types. A tool only stores
    /// or prints what it gets.
    pub fn is_other_server(&self) -> bool {
        !self.is_shardine && !self.is_mute && !self.wants_only_snapshot
    }

    /// The latest of Redis's RDB versions that it is taken to know, with the commands that make such data.
    pub fn version(&self, settings: &ReplicationSettings) -> Version {
        match (self.valkey_version, settings.assumed_redis_version) {
            (Some(_), _) => Version::BASE,
            (None, Some(release)) => Version::of_redis(release),
            (None, None) if self.is_redis_8 => Version::LATEST,
            (None, None) => Version::BASE,
        }
    }

    /// Whether its own word or the operator's gives its version. Otherwise that is a guess.
    pub fn has_known_version(&self, settings: &ReplicationSettings) -> bool {
        self.valkey_version.is_some() || settings.assumed_redis_version.is_some()
    }

    /// If its handshake shows that it may be too old to load any snapshot of ours, says how.
    pub fn sign_of_age(&self, settings: &ReplicationSettings) -> Option<&'static str> {
        match self.takes_new_id {
            _ if !self.is_other_server() => None,
            false => Some("is older than Redis 4.0"),
            true if self.has_known_version(settings) || self.is_redis_8 => None,
            true => Some("seems to be older than Redis 8.0"),
        }
    }
}
