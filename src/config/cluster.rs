//! The directives of Cluster.

use std::net::IpAddr;
use std::path::PathBuf;

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, choice, parse_choice, parse_integer, parse_memory, parse_path, parse_yes_or_no, path,
    text, yes_or_no,
};

const INT: i64 = i32::MAX as i64;
/// About thirty years, which is small enough that multiples of it can be added to a time.
const MAX_TIMEOUT: u64 = 1_000_000_000_000;

/// How redirections name a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointKind {
    Ip,
    Hostname,
    /// No host is named, so clients use the one that they are connected to.
    Unknown,
}

const ENDPOINTS: &[(&str, EndpointKind)] = &[
    ("ip", EndpointKind::Ip),
    ("hostname", EndpointKind::Hostname),
    ("unknown-endpoint", EndpointKind::Unknown),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSettings {
    pub is_enabled: bool,
    pub file: PathBuf,
    pub port: u16,
    /// In milliseconds.
    pub node_timeout: u64,
    /// In milliseconds, or 0 for half the node timeout.
    pub ping_interval: u64,
    pub validity_factor: u64,
    pub never_fails_over: bool,
    pub allows_replica_migration: bool,
    pub migration_barrier: usize,
    pub needs_full_coverage: bool,
    pub reads_when_down: bool,
    pub shard_channels_when_down: bool,
    pub link_buffer_limit: usize,
    pub endpoint: EndpointKind,
    pub announced_ip: String,
    pub announced_port: u16,
    pub announced_tls_port: u16,
    pub announced_bus_port: u16,
    pub hostname: String,
    pub human_name: String,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            is_enabled: false,
            file: "nodes.conf".into(),
            port: 0,
            node_timeout: 15_000,
            ping_interval: 0,
            validity_factor: 10,
            never_fails_over: false,
            allows_replica_migration: true,
            migration_barrier: 1,
            needs_full_coverage: true,
            reads_when_down: false,
            shard_channels_when_down: true,
            link_buffer_limit: 0,
            endpoint: EndpointKind::Ip,
            announced_ip: String::new(),
            announced_port: 0,
            announced_tls_port: 0,
            announced_bus_port: 0,
            hostname: String::new(),
            human_name: String::new(),
        }
    }
}

impl ClusterSettings {
    /// By default, the bus's port is the client port plus this.
    pub const PORT_OFFSET: u16 = 10_000;
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "cluster-enabled",
        alias: None,
        value: "yes|no",
        help: "Whether the server is a node of a cluster.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.cluster.is_enabled),
        set: |config, value| {
            config.cluster.is_enabled = parse_yes_or_no(value)?;
            config.data.is_clustered = config.cluster.is_enabled;
            Ok(())
        },
    },
    Directive {
        name: "cluster-config-file",
        alias: None,
        value: "PATH",
        help: "The file in which the node saves its view of the cluster.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| path(&Some(config.cluster.file.clone())),
        set: |config, value| parse_file(value).map(|parsed| config.cluster.file = parsed),
    },
    Directive {
        name: "cluster-port",
        alias: None,
        value: "PORT",
        help: "The port of the cluster bus. 0 means the client port plus 10,000.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| text(config.cluster.port),
        set: |config, value| {
            parse_integer(value, 0..=65535).map(|parsed| config.cluster.port = parsed)
        },
    },
    Directive {
        name: "cluster-node-timeout",
        alias: None,
        value: "MILLISECONDS",
        help: "How long a node may be silent before it is considered to be failing.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.node_timeout),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.cluster.node_timeout = MAX_TIMEOUT.min(parsed))
        },
    },
    Directive {
        name: "cluster-replica-validity-factor",
        alias: Some("cluster-slave-validity-factor"),
        value: "COUNT",
        help: "A replica does not fail over if it has been disconnected from its primary for this many node timeouts. 0 means no limit.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.validity_factor),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.cluster.validity_factor = parsed)
        },
    },
    Directive {
        name: "cluster-replica-no-failover",
        alias: Some("cluster-slave-no-failover"),
        value: "yes|no",
        help: "Turn off automatic failover by this replica. CLUSTER FAILOVER still works.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.cluster.never_fails_over),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.cluster.never_fails_over = parsed)
        },
    },
    Directive {
        name: "cluster-ping-interval",
        alias: None,
        value: "MILLISECONDS",
        help: "How long a node goes without news of another before it pings that one. 0 means half of `cluster-node-timeout`.",
        access: Access::Live,
        flags: Flags::HIDDEN,
        get: |config| text(config.cluster.ping_interval),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX).map(|parsed| config.cluster.ping_interval = parsed)
        },
    },
    Directive {
        name: "cluster-allow-replica-migration",
        alias: None,
        value: "yes|no",
        help: "Whether a spare replica moves to a primary that has lost all its replicas, and whether a primary that gives away its last slot becomes a replica.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.cluster.allows_replica_migration),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.cluster.allows_replica_migration = parsed)
        },
    },
    Directive {
        name: "cluster-migration-barrier",
        alias: None,
        value: "COUNT",
        help: "A replica migrates only if its primary keeps at least this many other working replicas.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.migration_barrier),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.cluster.migration_barrier = parsed)
        },
    },
    Directive {
        name: "cluster-require-full-coverage",
        alias: None,
        value: "yes|no",
        help: "Whether the node stops serving while any slot has no working owner.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.cluster.needs_full_coverage),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.cluster.needs_full_coverage = parsed)
        },
    },
    Directive {
        name: "cluster-allow-reads-when-down",
        alias: None,
        value: "yes|no",
        help: "Whether the node serves reads of its own slots while the cluster is down.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.cluster.reads_when_down),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.cluster.reads_when_down = parsed)
        },
    },
    Directive {
        name: "cluster-allow-pubsubshard-when-down",
        alias: None,
        value: "yes|no",
        help: "Whether the node serves the shard channels of its own slots while the cluster is down.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.cluster.shard_channels_when_down),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.cluster.shard_channels_when_down = parsed)
        },
    },
    Directive {
        name: "cluster-link-sendbuf-limit",
        alias: None,
        value: "BYTES",
        help: "Close a link of the cluster bus that has more than this waiting to be sent. 0 means 1 GB.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.link_buffer_limit),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX)
                .map(|parsed| config.cluster.link_buffer_limit = parsed)
        },
    },
    Directive {
        name: "cluster-preferred-endpoint-type",
        alias: None,
        value: "ip|hostname|unknown-endpoint",
        help: "How redirections and CLUSTER SLOTS name a node.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| choice(ENDPOINTS, config.cluster.endpoint),
        set: |config, value| {
            parse_choice(ENDPOINTS, value).map(|parsed| config.cluster.endpoint = parsed)
        },
    },
    Directive {
        name: "cluster-announce-ip",
        alias: None,
        value: "ADDRESS",
        help: "The address that the node announces. Empty means the address that other nodes see it at.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(&config.cluster.announced_ip),
        set: |config, value| parse_ip(value).map(|parsed| config.cluster.announced_ip = parsed),
    },
    Directive {
        name: "cluster-announce-port",
        alias: None,
        value: "PORT",
        help: "The client port that the node announces. 0 means `port`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.announced_port),
        set: |config, value| {
            parse_integer(value, 0..=65535).map(|parsed| config.cluster.announced_port = parsed)
        },
    },
    Directive {
        name: "cluster-announce-tls-port",
        alias: None,
        value: "PORT",
        help: "The TLS port that the node announces. 0 means `tls-port`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.announced_tls_port),
        set: |config, value| {
            parse_integer(value, 0..=65535).map(|parsed| config.cluster.announced_tls_port = parsed)
        },
    },
    Directive {
        name: "cluster-announce-bus-port",
        alias: None,
        value: "PORT",
        help: "The cluster bus port that the node announces. 0 means the port that the bus listens on.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.cluster.announced_bus_port),
        set: |config, value| {
            parse_integer(value, 0..=65535).map(|parsed| config.cluster.announced_bus_port = parsed)
        },
    },
    Directive {
        name: "cluster-announce-hostname",
        alias: None,
        value: "NAME",
        help: "The host name that the node announces to clients.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(&config.cluster.hostname),
        set: |config, value| parse_hostname(value).map(|parsed| config.cluster.hostname = parsed),
    },
    Directive {
        name: "cluster-announce-human-nodename",
        alias: None,
        value: "NAME",
        help: "The name of this node in other nodes' logs.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(&config.cluster.human_name),
        set: |config, value| {
            parse_human_name(value).map(|parsed| config.cluster.human_name = parsed)
        },
    },
];

fn parse_file(value: &[u8]) -> Parsed<PathBuf> {
    parse_path(value)?.ok_or("cluster-config-file can't be empty".into())
}

/// A host name is accepted too, if it fits the bus's address field.
fn parse_ip(value: &[u8]) -> Parsed<String> {
    let text = String::from_utf8_lossy(value);
    match text.parse::<IpAddr>() {
        Ok(_) => Ok(text.into()),
        Err(_) if value.len() >= 46 => {
            Err("Hostnames for cluster-announce-ip must be less than 46 characters".into())
        }
        Err(_) => parse_hostname(value),
    }
}

fn parse_hostname(value: &[u8]) -> Parsed<String> {
    let is_valid = |byte: &u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
    if value.len() >= 256 {
        Err("Hostnames must be less than 256 characters".into())
    } else if !value.iter().all(is_valid) {
        Err("Hostnames may only contain alphanumeric characters, hyphens or dots".into())
    } else {
        Ok(String::from_utf8_lossy(value).into())
    }
}

fn parse_human_name(value: &[u8]) -> Parsed<String> {
    // Redis refuses a file in which a name has any of these.
    let is_valid = is_plain_name(value)
        && !value
            .iter()
            .any(|byte| b"!#$%&()*+:;<>?@[]^{|}~".contains(byte));
    match is_valid && value.len() < 256 {
        true => Ok(String::from_utf8_lossy(value).into()),
        false => Err("Announced human node name contained invalid character".into()),
    }
}

/// Whether an untrusted name is safe to put in a line of `nodes.conf` and in a redirection.
pub fn is_plain_name(name: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b",=\"'\\".contains(byte);
    name.iter().all(is_plain)
}
