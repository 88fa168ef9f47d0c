//! The directives of sockets, beyond `port` and `bind`.

use std::path::PathBuf;
use std::sync::Once;

use socket2::Socket;

use super::Host;
use super::directives::{Access, Directive, Flags};
use super::values::{Parsed, parse_host, parse_integer, parse_path, path, text};

#[derive(Clone, Debug)]
pub struct Network {
    pub unixsocket: Option<PathBuf>,
    /// 0 leaves the socket's permissions to the umask.
    pub unixsocketperm: u32,
    /// The name of the group that the socket is given to. Empty leaves it in the process's group.
    pub unixsocketgroup: String,
    /// The mark of TCP sockets, for the kernel's routing rules. 0 means none.
    pub socket_mark: u32,
    pub tcp_backlog: i32,
    /// This and `timeout` are in seconds, and 0 turns them off.
    pub tcp_keepalive: u64,
    pub timeout: u64,
    /// The source address of outgoing connections.
    pub source_address: Option<Host>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            unixsocket: None,
            unixsocketperm: 0,
            unixsocketgroup: String::new(),
            socket_mark: 0,
            tcp_backlog: 511,
            tcp_keepalive: 300,
            timeout: 0,
            source_address: None,
        }
    }
}

impl Network {
    /// As in Redis, a process that may not mark its sockets goes on without.
    pub fn mark(&self, socket: &Socket) {
        static WARNING: Once = Once::new();
        if self.socket_mark != 0
            && let Err(error) = socket.set_mark(self.socket_mark)
        {
            WARNING.call_once(|| tracing::warn!("Cannot apply socket-mark-id: {error}"));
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
        name: "unixsocketgroup",
        alias: None,
        value: "NAME",
        help: "The group that owns the Unix socket.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| text(&config.network.unixsocketgroup),
        set: |config, value| {
            config.network.unixsocketgroup = String::from_utf8_lossy(value).into();
            Ok(())
        },
    },
    Directive {
        name: "socket-mark-id",
        alias: None,
        value: "NUMBER",
        help: "The mark of TCP sockets, for routing and firewall rules. It needs the capability CAP_NET_ADMIN.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| text(config.network.socket_mark),
        set: |config, value| {
            parse_integer(value, 0..=u32::MAX.into())
                .map(|parsed| config.network.socket_mark = parsed)
        },
    },
    Directive {
        name: "bind-source-addr",
        alias: None,
        value: "ADDRESS",
        help: "The address or host name to connect to other servers from.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| {
            config
                .network
                .source_address
                .as_ref()
                .map_or(Vec::new(), text)
        },
        set: |config, value| {
            let parsed = (!value.is_empty()).then(|| parse_host(&String::from_utf8_lossy(value)));
            config.network.source_address = parsed.transpose()?;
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
        Err(_) if value.is_empty() => Ok(0),
        _ => Err("argument must be an octal number between 0 and 777".into()),
    }
}
