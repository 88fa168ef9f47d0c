//! The directives of sockets, beyond `port` and `bind`.

use std::net::IpAddr;
use std::path::PathBuf;

use super::directives::{Access, Directive, Flags};
use super::values::{Parsed, parse_integer, parse_path, path, text};

#[derive(Clone, Debug)]
pub struct Network {
    pub unixsocket: Option<PathBuf>,
    /// 0 leaves the socket's permissions to the umask.
    pub unixsocketperm: u32,
    pub tcp_backlog: i32,
    /// This and `timeout` are in seconds, and 0 turns them off.
    pub tcp_keepalive: u64,
    pub timeout: u64,
    /// The source address of outgoing connections.
    pub source_address: Option<IpAddr>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            unixsocket: None,
            unixsocketperm: 0,
            tcp_backlog: 511,
            tcp_keepalive: 300,
            timeout: 0,
            source_address: None,
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "unixsocket",
        alias: None,
        value: "PATH",
        help: "A Unix socket to listen on as well.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| path(&config.network.unixsocket),
        set: |config, value| parse_path(value).map(|parsed| config.network.unixsocket = parsed),
    },
    Directive {
        name: "unixsocketperm",
        alias: None,
        value: "OCTAL",
        help: "The permissions of the Unix socket. 0 leaves them to the umask.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| text(format_args!("{:o}", config.network.unixsocketperm)),
        set: |config, value| {
            parse_permissions(value).map(|parsed| config.network.unixsocketperm = parsed)
        },
    },
    Directive {
        name: "bind-source-addr",
        alias: None,
        value: "ADDRESS",
        help: "The address to connect to other servers from.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.network.source_address.map_or(Vec::new(), text),
        set: |config, value| {
            let parsed = (!value.is_empty())
                .then(|| String::from_utf8_lossy(value).parse())
                .transpose();
            config.network.source_address = parsed.or(Err("argument must be an IP address"))?;
            Ok(())
        },
    },
    Directive {
        name: "tcp-backlog",
        alias: None,
        value: "COUNT",
        help: "How many connections may wait to be accepted.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| text(config.network.tcp_backlog),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into())
                .map(|parsed| config.network.tcp_backlog = parsed)
        },
    },
    Directive {
        name: "tcp-keepalive",
        alias: None,
        value: "SECONDS",
        help: "Send TCP keepalive probes on a connection that has been silent for this long. 0 turns them off. A change applies to new connections.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.network.tcp_keepalive),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into())
                .map(|parsed| config.network.tcp_keepalive = parsed)
        },
    },
    Directive {
        name: "timeout",
        alias: None,
        value: "SECONDS",
        help: "Disconnect a client that has been idle for this long, unless it is blocked or subscribed. 0 means never.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.network.timeout),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into()).map(|parsed| config.network.timeout = parsed)
        },
    },
];

fn parse_permissions(value: &[u8]) -> Parsed<u32> {
    match u32::from_str_radix(&String::from_utf8_lossy(value), 8) {
        Ok(mode @ ..=0o777) => Ok(mode),
        _ => Err("argument must be an octal number between 0 and 777".into()),
    }
}
