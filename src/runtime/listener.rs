//! Listening, and deciding whether a new connection is served.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::SocketFlags;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::connection::Connection;
use super::service::Transient;
use super::{StartError, clock};
use crate::clients::{Endpoint, Endpoints};
use crate::commands::Admin;
use crate::config::{BindAddress, Config, Network};
use crate::metrics::WorkerStats;
use crate::session::Session;

/// The most that Linux takes.
const MAX_KEEPALIVE_SECONDS: u64 = 32_767;

const FULL: &str = "-ERR max number of clients reached\r\n";
const PROTECTED: &str = "-DENIED shardine is in protected mode: it has no password, so it serves only \
    clients on the loopback interface. Set a password with --requirepass, or if every host that can \
    reach this port is trusted, use --protected-mode no. CONFIG SET from a loopback client changes \
    either without a restart.\r\n";

pub struct Listener {
    pub socket: Socket,
    kind: Kind,
}

impl Listener {
    pub fn is_tcp(&self) -> bool {
        matches!(self.kind, Kind::Tcp(_))
    }
}

enum Kind {
    /// With the `tcp-keepalive` that its connections inherit.
    Tcp(u64),
    Unix(Arc<Path>),
}

/// Also gives the Unix socket's file, if there is one.
pub fn for_clients(config: &Config) -> Result<(Vec<Listener>, Option<Transient>), StartError> {
    let network = &config.network;
    let mut listeners = for_tcp(config)?;
    let mut file = None;
    if let Some(path) = &network.unixsocket {
        let bound = bind_unix(path, network)
            .map_err(|error| StartError::Listen(format!("{path:?}"), error))?;
        listeners.push(Listener {
            socket: bound.0,
            kind: Kind::Unix(path.as_path().into()),
        });
        file = Some(bound.1);
    }
    Ok((listeners, file))
}

pub fn for_tcp(config: &Config) -> Result<Vec<Listener>, StartError> {
    let tcp = |socket| Listener {
        socket,
        kind: Kind::Tcp(config.network.tcp_keepalive),
    };
    let sockets = bind_all(&config.bind, config.port, &config.network)?;
    match sockets.is_empty() && config.network.unixsocket.is_none() {
        true => Err(StartError::NoListener),
        false => Ok(sockets.into_iter().map(tcp).collect()),
    }
}

/// Where clients are served, for the log.
pub fn places(config: &Config) -> String {
    let has_tcp = config.port != 0 && !config.bind.is_empty();
    let port = has_tcp.then(|| format!("port {}", config.port));
    let socket = config
        .network
        .unixsocket
        .iter()
        .map(|path| format!("{path:?}"));
    port.into_iter()
        .chain(socket)
        .collect::<Vec<_>>()
        .join(" and ")
}

pub fn for_metrics(config: &Config) -> Result<Vec<TcpListener>, StartError> {
    let sockets = bind_all(&config.metrics_bind, config.metrics_port, &config.network)?;
    Ok(sockets.into_iter().map(Into::into).collect())
}

fn bind_all(
    addresses: &[BindAddress],
    port: u16,
    network: &Network,
) -> Result<Vec<Socket>, StartError> {
    let mut listeners = Vec::new();
    if port == 0 || addresses.is_empty() {
        return Ok(listeners);
    }
    for address in addresses {
        let socket_address = SocketAddr::new(address.ip, port);
        match bind(socket_address, network) {
            Ok(listener) => listeners.push(listener),
            Err(error) if address.optional && is_absent(&error) => {
                tracing::debug!("Not listening on {socket_address}: {error}");
            }
            Err(error) => return Err(StartError::Listen(socket_address.to_string(), error)),
        }
    }
    if listeners.is_empty() {
        return Err(StartError::NoAddress);
    }
    Ok(listeners)
}

/// Accepted sockets inherit these options.
fn bind(address: SocketAddr, network: &Network) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    set_keepalive(&socket, network.tcp_keepalive)?;
    socket.bind(&address.into())?;
    socket.listen(network.tcp_backlog)?;
    Ok(socket)
}

/// Takes the place of a socket that a dead server has left, and of nothing else.
fn bind_unix(path: &Path, network: &Network) -> io::Result<(Socket, Transient)> {
    let (address, new_socket) = (SockAddr::unix(path)?, || {
        Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)
    });
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && new_socket()?
            .connect(&address)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket = new_socket()?;
    socket.bind(&address)?;
    let file = Transient(path.into());
    if network.unixsocketperm != 0 {
        fs::set_permissions(path, Permissions::from_mode(network.unixsocketperm))?;
    }
    socket.listen(network.tcp_backlog)?;
    Ok((socket, file))
}

fn set_keepalive(socket: &Socket, seconds: u64) -> io::Result<()> {
    if seconds == 0 {
        return socket.set_keepalive(false);
    }
    let seconds = seconds.min(MAX_KEEPALIVE_SECONDS);
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(seconds))
        .with_interval(Duration::from_secs((seconds / 3).max(1)))
        .with_retries(3);
    socket.set_tcp_keepalive(&keepalive)
}

fn is_absent(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(
        errno,
        Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT)
    )
}

impl Listener {
    /// Gives nothing for a client that is turned away.
    pub fn accept(&self, admin: &Admin, stats: &WorkerStats) -> io::Result<Option<Connection>> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let (stream, remote) = self.socket.accept4(flags.bits() as i32)?;
        let config = admin.config.current();
        let (remote, local) = match &self.kind {
            Kind::Unix(path) => (Endpoint::Unix(path.clone()), Endpoint::Unix(path.clone())),
            &Kind::Tcp(inherited) => {
                if inherited != config.network.tcp_keepalive {
                    set_keepalive(&stream, config.network.tcp_keepalive)?;
                }
                let tcp =
                    |address: SockAddr| Endpoint::Tcp(address.as_socket().expect("it is TCP"));
                (tcp(remote), tcp(stream.local_addr()?))
            }
        };
        tracing::debug!("Accepted {remote}");
        let fd = stream.as_raw_fd();
        Ok(admit(
            stream,
            Endpoints { remote, local, fd },
            &config,
            admin,
            stats,
        ))
    }
}

/// Registers a new client, or tells it why not.
fn admit(
    mut stream: Socket,
    endpoints: Endpoints,
    config: &Config,
    admin: &Admin,
    stats: &WorkerStats,
) -> Option<Connection> {
    let refusal = if is_shut_out(config, &endpoints.remote) {
        PROTECTED
    } else if let Some(client) =
        admin
            .clients
            .admit(endpoints, config.maxclients, clock::now_micros() / 1000)
    {
        client.change_mode(|mode| mode.authenticated = !config.has_password());
        stats.connections_received.add(1);
        return Some(Connection::new(stream, Session::new(client)));
    } else {
        FULL
    };
    stats.connections_rejected.add(1);
    // A new socket has room for one line, and if the client has gone there is nobody to tell.
    _ = stream.write_all(refusal.as_bytes());
    None
}

fn is_shut_out(config: &Config, remote: &Endpoint) -> bool {
    config.protected_mode && !config.has_password() && !remote.is_local()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Machine;

    #[test]
    fn only_loopback_clients_are_served_until_a_password_or_a_choice_is_given() {
        let open = Config::new(Machine {
            cores: 1,
            open_files: 1024,
        });
        let shuts_out = |config: &Config, address: &str| {
            is_shut_out(config, &Endpoint::Tcp(address.parse().unwrap()))
        };
        for local in [
            "127.0.0.1:1",
            "127.9.9.9:1",
            "[::1]:1",
            "[::ffff:127.0.0.1]:1",
        ] {
            assert!(!shuts_out(&open, local));
        }
        let (mut with_password, mut unprotected) = (open.clone(), open.clone());
        with_password.requirepass = b"secret".to_vec();
        unprotected.protected_mode = false;
        for remote in ["192.0.2.1:1", "[2001:db8::1]:1"] {
            assert!(shuts_out(&open, remote));
            assert!(!shuts_out(&with_password, remote) && !shuts_out(&unprotected, remote));
        }
    }
}
