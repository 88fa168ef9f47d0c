//! What a replica says of itself with REPLCONF, and what follows from that for its snapshot.

use crate::rdb::{Needs, Version};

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

    /// Names the data in a snapshot that it is known not to read. A tool only stores the file.
    pub fn cannot_hold(&self, needs: Needs) -> Option<&'static str> {
        match self.valkey_version {
            _ if self.is_shardine || self.is_mute || self.wants_only_snapshot => None,
            _ if needs.has_filters => Some("Bloom filters"),
            _ if needs.version == Version::BASE => None,
            Some(VALKEY_WITH_DEADLINES..) => {
                Some("what XADD IDMP, XCFGSET or XNACK leave in a stream")
            }
            Some(_) => Some(
                "deadlines of hash fields, or what XADD IDMP, XCFGSET or XNACK leave in a stream",
            ),
            None => None,
        }
    }
}
