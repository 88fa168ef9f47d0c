//! The directives of replication.

use std::fmt;

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, choice, parse_choice, parse_integer, parse_memory, parse_yes_or_no, text, words,
    yes_or_no,
};

const INT: i64 = i32::MAX as i64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Primary {
    pub host: String,
    pub port: u16,
}

impl Primary {
    /// The host appears in INFO and in the configuration file, so it must be one plain word.
    pub fn new(host: &[u8], port: u16) -> Option<Self> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".:-_%".contains(byte);
        let is_valid = (1..256).contains(&host.len()) && host.iter().all(is_plain);
        is_valid.then(|| Self {
            host: String::from_utf8_lossy(host).into_owned(),
            port,
        })
    }
}

impl fmt::Display for Primary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncLoad {
    ByFreeMemory,
    /// Acts as `ByFreeMemory`, since both copies always fit on an empty server.
    ByFreeMemoryOrEmpty,
    Beside,
    AfterFlush,
}

const SYNC_LOADS: &[(&str, SyncLoad)] = &[
    ("disabled", SyncLoad::ByFreeMemory),
    ("on-empty-db", SyncLoad::ByFreeMemoryOrEmpty),
    ("swapdb", SyncLoad::Beside),
    ("flushdb", SyncLoad::AfterFlush),
    ("flush-before-load", SyncLoad::AfterFlush),
];

const REDIS_VERSIONS: &[(&str, Option<(u8, u8)>)] = &[
    ("auto", None),
    ("7.2", Some((7, 2))),
    ("7.4", Some((7, 4))),
    ("8.0", Some((8, 0))),
    ("8.2", Some((8, 2))),
    ("8.4", Some((8, 4))),
    ("8.6", Some((8, 6))),
    ("8.8", Some((8, 8))),
];

/// Times are in seconds.
#[derive(Clone, Debug)]
pub struct ReplicationSettings {
    pub primary: Option<Primary>,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub is_read_only: bool,
    pub serves_stale_data: bool,
    pub ignores_maxmemory: bool,
    pub ignores_disk_errors: bool,
    /// In lower case.
    pub assumed_modules: Vec<Vec<u8>>,
    /// The major and minor version.
    pub assumed_redis_version: Option<(u8, u8)>,
    pub priority: u32,
    pub is_announced: bool,
    pub availability_zone: Vec<u8>,
    pub announced_host: Vec<u8>,
    pub announced_port: u16,
    pub sync_load: SyncLoad,
    pub is_diskless: bool,
    pub sync_delay: u64,
    pub sync_quorum: usize,
    pub backlog_size: usize,
    pub backlog_ttl: u64,
    pub ping_period: u64,
    pub timeout: u64,
    pub min_replicas: usize,
    pub max_lag: u64,
    pub shutdown_timeout: u64,
}

impl Default for ReplicationSettings {
    fn default() -> Self {
        Self {
            primary: None,
            user: Vec::new(),
            password: Vec::new(),
            is_read_only: true,
            serves_stale_data: true,
            ignores_maxmemory: true,
            ignores_disk_errors: false,
            assumed_modules: Vec::new(),
            assumed_redis_version: None,
            priority: 100,
            is_announced: true,
            availability_zone: Vec::new(),
            announced_host: Vec::new(),
            announced_port: 0,
            sync_load: SyncLoad::ByFreeMemory,
            is_diskless: true,
            sync_delay: 5,
            sync_quorum: 0,
            backlog_size: 1 << 20,
            backlog_ttl: 3600,
            ping_period: 10,
            timeout: 60,
            min_replicas: 0,
            max_lag: 10,
            shutdown_timeout: 10,
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "replicaof",
        alias: Some("slaveof"),
        value: "HOST PORT",
        help: "The primary to follow. REPLICAOF changes it.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| show_primary(&config.replication.primary),
        set: |config, value| parse_primary(value).map(|parsed| config.replication.primary = parsed),
    },
    Directive {
        name: "masterauth",
        alias: Some("primaryauth"),
        value: "PASSWORD",
        help: "The password that a replica uses to log in to its primary.",
        access: Access::Live,
        flags: Flags::SECRET,
        get: |config| config.replication.password.clone(),
        set: |config, value| {
            config.replication.password = value.into();
            Ok(())
        },
    },
    Directive {
        name: "masteruser",
        alias: Some("primaryuser"),
        value: "USER",
        help: "The user that a replica logs in to its primary as. Empty means the default user.",
        access: Access::Live,
        flags: Flags::SECRET,
        get: |config| config.replication.user.clone(),
        set: |config, value| {
            config.replication.user = value.into();
            Ok(())
        },
    },
    Directive {
        name: "replica-read-only",
        alias: Some("slave-read-only"),
        value: "yes|no",
        help: "Whether a replica refuses its clients' writes.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.replication.is_read_only),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.replication.is_read_only = parsed)
        },
    },
    Directive {
        name: "replica-serve-stale-data",
        alias: Some("slave-serve-stale-data"),
        value: "yes|no",
        help: "Whether a replica serves data while its link to the primary is down.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.replication.serves_stale_data),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.replication.serves_stale_data = parsed)
        },
    },
    Directive {
        name: "replica-ignore-maxmemory",
        alias: Some("slave-ignore-maxmemory"),
        value: "yes|no",
        help: "Whether a replica ignores `maxmemory`, and leaves eviction to its primary.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.replication.ignores_maxmemory),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.replication.ignores_maxmemory = parsed)
        },
    },
    Directive {
        name: "replica-ignore-disk-write-errors",
        alias: None,
        value: "yes|no",
        help: "Whether a replica keeps applying its primary's writes while its AOF cannot be written.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.replication.ignores_disk_errors),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.replication.ignores_disk_errors = parsed)
        },
    },
    Directive {
        name: "repl-assume-modules",
        alias: None,
        value: "NAMES",
        help: "The modules that this server's Redis and Valkey replicas have, named by the prefix of their commands, such as `bf`. Such a replica is disconnected before it would get a command of any other module.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| config.replication.assumed_modules.join(&b' '),
        set: |config, value| {
            let names = words(value).map(<[u8]>::to_ascii_lowercase);
            config.replication.assumed_modules = names.collect();
            Ok(())
        },
    },
    Directive {
        name: "repl-assume-redis-version",
        alias: None,
        value: "VERSION",
        help: "The version of the oldest Redis among this server's replicas: `7.2`, `7.4`, `8.0`, `8.2`, `8.4`, `8.6` or `8.8`. With `auto`, any Redis 8 is treated as 8.8, and any older Redis as 7.2.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| choice(REDIS_VERSIONS, config.replication.assumed_redis_version),
        set: |config, value| {
            parse_choice(REDIS_VERSIONS, value)
                .map(|parsed| config.replication.assumed_redis_version = parsed)
        },
    },
    Directive {
        name: "replica-priority",
        alias: Some("slave-priority"),
        value: "NUMBER",
        help: "Sentinel promotes the replica with the lowest priority, and never one with 0.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.priority),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.replication.priority = parsed)
        },
    },
    Directive {
        name: "replica-announced",
        alias: None,
        value: "yes|no",
        help: "Whether Sentinel lists this replica to its clients.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.replication.is_announced),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.replication.is_announced = parsed)
        },
    },
    Directive {
        name: "availability-zone",
        alias: None,
        value: "NAME",
        help: "The zone that HELLO and INFO report, by which Valkey's clients choose a replica near them to read from.",
        access: Access::Live,
        flags: Flags::OF_VALKEY,
        get: |config| config.replication.availability_zone.clone(),
        set: |config, value| {
            config.replication.availability_zone = value.into();
            Ok(())
        },
    },
    Directive {
        name: "replica-announce-ip",
        alias: Some("slave-announce-ip"),
        value: "HOST",
        help: "The address that the primary reports for this replica. Empty means the address that the replica connects from.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.replication.announced_host.clone(),
        set: |config, value| {
            config.replication.announced_host = value.into();
            Ok(())
        },
    },
    Directive {
        name: "replica-announce-port",
        alias: Some("slave-announce-port"),
        value: "PORT",
        help: "The port that the primary reports for this replica. 0 means the port that the replica listens on.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.announced_port),
        set: |config, value| {
            parse_integer(value, 0..=u16::MAX.into())
                .map(|parsed| config.replication.announced_port = parsed)
        },
    },
    Directive {
        name: "repl-diskless-load",
        alias: None,
        value: "MODE",
        help: "How a replica loads a full sync. `swapdb` keeps the old data until the new data is loaded. `flushdb`, or Valkey's `flush-before-load`, drops the old data first. `disabled` and `on-empty-db` act as `swapdb` if both fit in memory, and otherwise load through a file.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| choice(SYNC_LOADS, config.replication.sync_load),
        set: |config, value| {
            parse_choice(SYNC_LOADS, value).map(|parsed| config.replication.sync_load = parsed)
        },
    },
    Directive {
        name: "repl-diskless-sync",
        alias: None,
        value: "yes|no",
        help: "Whether a primary streams a snapshot straight to its replicas, rather than writing a file first.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.replication.is_diskless),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.replication.is_diskless = parsed)
        },
    },
    Directive {
        name: "repl-diskless-sync-delay",
        alias: None,
        value: "SECONDS",
        help: "How long a primary waits before a diskless sync, so that more replicas can share the snapshot.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.sync_delay),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.replication.sync_delay = parsed)
        },
    },
    Directive {
        name: "repl-diskless-sync-max-replicas",
        alias: None,
        value: "COUNT",
        help: "Start a diskless sync without further delay once this many replicas are waiting. 0 means always wait for the whole delay.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.sync_quorum),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.replication.sync_quorum = parsed)
        },
    },
    Directive {
        name: "repl-backlog-size",
        alias: None,
        value: "BYTES",
        help: "The size of the replication backlog, from which a replica resumes after a disconnection.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.backlog_size),
        set: |config, value| {
            parse_memory(value, 1..=i64::MAX).map(|parsed| config.replication.backlog_size = parsed)
        },
    },
    Directive {
        name: "repl-backlog-ttl",
        alias: None,
        value: "SECONDS",
        help: "How long a primary keeps its backlog while it has no replica. 0 means forever.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.backlog_ttl),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX).map(|parsed| config.replication.backlog_ttl = parsed)
        },
    },
    Directive {
        name: "repl-ping-replica-period",
        alias: Some("repl-ping-slave-period"),
        value: "SECONDS",
        help: "How often a primary pings its replicas.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.ping_period),
        set: |config, value| {
            parse_integer(value, 1..=INT).map(|parsed| config.replication.ping_period = parsed)
        },
    },
    Directive {
        name: "repl-timeout",
        alias: None,
        value: "SECONDS",
        help: "A primary or a replica closes a replication link that has been silent for this long.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.timeout),
        set: |config, value| {
            parse_integer(value, 1..=INT).map(|parsed| config.replication.timeout = parsed)
        },
    },
    Directive {
        name: "min-replicas-to-write",
        alias: Some("min-slaves-to-write"),
        value: "COUNT",
        help: "A primary refuses writes unless this many replicas have answered within `min-replicas-max-lag`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.min_replicas),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.replication.min_replicas = parsed)
        },
    },
    Directive {
        name: "min-replicas-max-lag",
        alias: Some("min-slaves-max-lag"),
        value: "SECONDS",
        help: "How recently a replica must have answered to count for `min-replicas-to-write`. 0 turns that check off.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.max_lag),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.replication.max_lag = parsed)
        },
    },
    Directive {
        name: "shutdown-timeout",
        alias: None,
        value: "SECONDS",
        help: "How long a shutdown waits for replicas to catch up.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.replication.shutdown_timeout),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.replication.shutdown_timeout = parsed)
        },
    },
];

fn show_primary(primary: &Option<Primary>) -> Vec<u8> {
    primary
        .as_ref()
        .map_or(Vec::new(), |Primary { host, port }| {
            text(format_args!("{host} {port}"))
        })
}

fn parse_primary(value: &[u8]) -> Parsed<Option<Primary>> {
    match words(value).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [no, one] if no.eq_ignore_ascii_case(b"no") && one.eq_ignore_ascii_case(b"one") => Ok(None),
        [host, port] => {
            let primary = Primary::new(host, parse_integer(port, 0..=u16::MAX.into())?);
            primary
                .map(Some)
                .ok_or("the host must be a name or an address".into())
        }
        _ => Err("argument must be a host and a port, or 'no one'".into()),
    }
}
