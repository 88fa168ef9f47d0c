//! What a replica says about itself with REPLCONF, and what that means for its snapshot.

use crate::config::ReplicationSettings;
use crate::store::rdb::Version;

/// A shardine replica names this among its capabilities.
pub const OWN_CAPABILITY: &str = "shardine";
/// The first Valkey release with expiring hash fields and an RDB version of its own.
const VALKEY_WITH_DEADLINES: i64 = 9;

#[derive(Clone, Default)]
pub struct Greeting {
    pub host: Option<String>,
    pub port: u16,
    /// `capa eof`: the replica can take a snapshot whose length is not known beforehand.
    pub takes_stream: bool,
    /// `capa psync2`: the replica can resume a stream whose ID has changed.
    pub takes_new_id: bool,
    pub wants_only_snapshot: bool,
    /// Set by `rdb-filter-only`, which asks for a snapshot without keys. It says whether to include the functions.
    pub wants_no_keys: Option<bool>,
    /// The replica's ID in the cluster. A replica that gives it can be told to take over.
    pub node_id: Option<String>,
    /// The replica sent SYNC rather than PSYNC, and so never acknowledges an offset.
    pub uses_old_sync: bool,
    pub is_shardine: bool,
    /// The replica named the capability that came with Redis 8.0. Redis reveals nothing more of its version.
    pub is_redis_8: bool,
    /// The major version, if the replica is Valkey.
    pub valkey_version: Option<i64>,
}

impl Greeting {
    pub fn can_stream(&self) -> bool {
        self.takes_stream && !self.uses_old_sync && !self.wants_only_snapshot
    }

    pub fn wants_valkeys_format(&self) -> bool {
        !self.is_shardine && self.valkey_version >= Some(VALKEY_WITH_DEADLINES)
    }

    /// Whether the replica is a Redis or Valkey server, which may lack some of shardine's commands and types. A
    /// tool only stores or prints what it gets.
    pub fn is_other_server(&self) -> bool {
        !self.is_shardine && !self.uses_old_sync && !self.wants_only_snapshot
    }

    /// The latest RDB version of Redis that the replica is assumed to load. It is assumed to know that
    /// release's commands too.
    pub fn version(&self, settings: &ReplicationSettings) -> Version {
        match (self.valkey_version, settings.assumed_redis_version) {
            (Some(_), _) => Version::BASE,
            (None, Some(release)) => Version::of_redis(release),
            (None, None) if self.is_redis_8 => Version::of_redis((8, 8)),
            (None, None) => Version::BASE,
        }
    }

    /// Whether the replica is assumed to have a module, by its name in `repl-assume-modules`. Redis 8 always has vector sets.
    pub fn has_module(&self, name: &[u8], settings: &ReplicationSettings) -> bool {
        let is_redis_8 = self.is_redis_8 && self.valkey_version.is_none();
        (is_redis_8 && name == b"vectorset")
            || (settings.assumed_modules.iter()).any(|it| it.eq_ignore_ascii_case(name))
    }

    /// Whether the replica or the operator has stated its version. Otherwise the version is a guess.
    pub fn has_known_version(&self, settings: &ReplicationSettings) -> bool {
        self.valkey_version.is_some() || settings.assumed_redis_version.is_some()
    }

    /// If the handshake suggests that the replica is too old to load shardine's snapshots, describes that for
    /// the log.
    pub fn age_warning(&self, settings: &ReplicationSettings) -> Option<&'static str> {
        match self.takes_new_id {
            _ if !self.is_other_server() => None,
            false => Some("is older than Redis 4.0"),
            true if self.has_known_version(settings) || self.is_redis_8 => None,
            true => Some("seems to be older than Redis 8.0"),
        }
    }
}
