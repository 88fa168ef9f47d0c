//! Listening, and deciding whether a new connection is served.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::SocketFlags;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::service::RemoveOnDrop;
use super::stream::ClientStream;
use super::tunnel::{AfterHandshake, Tunnel};
use super::worker::{Accept, Connection, Poller};
use super::{StartError, clock};
use crate::config::users::User;
use crate::config::values::addresses;
use crate::config::{BindAddress, Config, Host, Network};
use crate::session::Session;
use crate::state::ServerState;
use crate::state::clients::{Endpoint, Endpoints};
use crate::stats::WorkerStats;

const ACCEPTS_PER_STEP: usize = 64;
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

enum Kind {
    /// The current configuration says whether a port speaks TLS, so that a port can switch between
    /// plain and TLS without being closed.
    Tcp {
        address: BindAddress,
        port: u16,
        /// The `tcp-keepalive` that its connections inherit.
        keepalive: u64,
    },
    Unix(Arc<Path>),
}

/// Listens on every address for clients. Also returns the guard that removes the Unix socket's file, if there is one.
pub fn for_clients(config: &Config) -> Result<(Vec<Listener>, Option<RemoveOnDrop>), StartError> {
    let network = &config.network;
    let mut listeners = for_tcp(config, None)?;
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

/// Listens on the addresses and ports for clients, except where the configuration `open` does so already.
pub fn for_tcp(config: &Config, open: Option<&Config>) -> Result<Vec<Listener>, StartError> {
    let network = &config.network;
    let ports = config.client_ports();
    if (ports.is_empty() || config.bind.is_empty()) && network.unixsocket.is_none() {
        return Err(StartError::NoListener);
    }
    if config.port != 0 && config.port == config.tls.port {
        return Err(StartError::SamePort);
    }
    let mut listeners = Vec::new();
    for port in ports {
        let is_open = |address| open.is_some_and(|open| listens_on(open, address, port));
        let mut is_served = config.bind.is_empty() || config.bind.iter().any(is_open);
        for address in config.bind.iter().filter(|address| !is_open(address)) {
            if let Some(socket) = bind_if_present(address, port, network)? {
                let kind = Kind::Tcp {
                    address: address.clone(),
                    port,
                    keepalive: network.tcp_keepalive,
                };
                listeners.push(Listener { socket, kind });
                is_served = true;
            }
        }
        if !is_served {
            return Err(StartError::NoAddress);
        }
    }
    Ok(listeners)
}

fn listens_on(config: &Config, address: &BindAddress, port: u16) -> bool {
    config.client_ports().contains(&port) && config.bind.contains(address)
}

/// Describes where clients are served, for the log.
pub fn places(config: &Config) -> String {
    let ports = [("port", config.port), ("TLS port", config.tls.port)]
        .into_iter()
        .filter(|&(_, port)| port != 0 && !config.bind.is_empty())
        .map(|(kind, port)| {
            format!(
                "{kind} {port} of {}",
                addresses(&config.bind).escape_ascii()
            )
        });
    let socket = config
        .network
        .unixsocket
        .iter()
        .map(|path| format!("{path:?}"));
    ports.chain(socket).collect::<Vec<_>>().join(" and ")
}

pub fn for_metrics(config: &Config) -> Result<Vec<TcpListener>, StartError> {
    let sockets = bind_all(&config.metrics_bind, config.metrics_port, &config.network)?;
    Ok(sockets.into_iter().map(Into::into).collect())
}

pub fn bind_all(
    addresses: &[BindAddress],
    port: u16,
    network: &Network,
) -> Result<Vec<Socket>, StartError> {
    let mut listeners = Vec::new();
    if port == 0 || addresses.is_empty() {
        return Ok(listeners);
    }
    for address in addresses {
        listeners.extend(bind_if_present(address, port, network)?);
    }
    if listeners.is_empty() {
        return Err(StartError::NoAddress);
    }
    Ok(listeners)
}

/// Returns `None` for an optional address that the machine does not have.
fn bind_if_present(
    address: &BindAddress,
    port: u16,
    network: &Network,
) -> Result<Option<Socket>, StartError> {
    let socket_address = match look_up(&address.host, port) {
        Ok(found) => found,
        Err(_) if address.optional => return Ok(None),
        Err(error) => return Err(StartError::Listen(address.to_string(), error)),
    };
    match bind(socket_address, network) {
        Ok(listener) => Ok(Some(listener)),
        Err(error) if address.optional && is_absent(&error) => {
            tracing::debug!("Not listening on {socket_address}: {error}");
            Ok(None)
        }
        Err(error) => Err(StartError::Listen(socket_address.to_string(), error)),
    }
}

/// A name stands for its first IPv4 address, as in Redis, or else for its first address.
fn look_up(host: &Host, port: u16) -> io::Result<SocketAddr> {
    match host {
        Host::Ip(ip) => Ok(SocketAddr::new(*ip, port)),
        Host::Name(name) => {
            let found = (name.as_str(), port).to_socket_addrs()?;
            let first = found.min_by_key(SocketAddr::is_ipv6);
            first.ok_or(ErrorKind::AddrNotAvailable.into())
        }
    }
}

/// Accepted sockets inherit these options.
fn bind(address: SocketAddr, network: &Network) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    network.mark(&socket);
    socket.set_tcp_nodelay(true)?;
    set_keepalive(&socket, network.tcp_keepalive)?;
    socket.bind(&address.into())?;
    socket.listen(network.tcp_backlog)?;
    Ok(socket)
}

/// Replaces a socket file that a dead server has left, but never any other file.
fn bind_unix(path: &Path, network: &Network) -> io::Result<(Socket, RemoveOnDrop)> {
    let address = SockAddr::unix(path)?;
    let new_socket = || Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None);
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && new_socket()?
            .connect(&address)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket = new_socket()?;
    socket.bind(&address)?;
    let file = RemoveOnDrop::new(path);
    if !network.unixsocketgroup.is_empty() {
        let group = uzers::get_group_by_name(&network.unixsocketgroup);
        let group = group.ok_or(io::Error::other("unixsocketgroup names no group"))?;
        std::os::unix::fs::chown(path, None, Some(group.gid()))?;
    }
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

impl Accept<Poller> for Listener {
    fn is_wanted(&self, config: &Config) -> bool {
        match &self.kind {
            Kind::Tcp { address, port, .. } => listens_on(config, address, *port),
            Kind::Unix(_) => true,
        }
    }

    fn accepts_per_step(&self, config: &Config) -> usize {
        match self.speaks_tls(config) {
            true => config.tls.accepts_per_step,
            false => ACCEPTS_PER_STEP,
        }
    }

    fn accept(&self, server: &ServerState, stats: &WorkerStats) -> io::Result<Option<Connection>> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let (stream, remote) = self.socket.accept4(flags.bits() as i32)?;
        let config = server.config.current();
        if !self.is_wanted(&config) {
            return Ok(None);
        }
        let (remote, local) = match &self.kind {
            Kind::Unix(path) => (Endpoint::Unix(path.clone()), Endpoint::Unix(path.clone())),
            &Kind::Tcp { keepalive, .. } => {
                if keepalive != config.network.tcp_keepalive {
                    set_keepalive(&stream, config.network.tcp_keepalive)?;
                }
                let tcp =
                    |address: SockAddr| Endpoint::Tcp(address.as_socket().expect("it is TCP"));
                (tcp(remote), tcp(stream.local_addr()?))
            }
        };
        tracing::debug!("Accepted {remote}");
        let fd = stream.as_raw_fd();
        let endpoints = Endpoints { remote, local, fd };
        Ok(self.admit(stream, endpoints, &config, server, stats))
    }
}

impl Listener {
    fn speaks_tls(&self, config: &Config) -> bool {
        matches!(self.kind, Kind::Tcp { port, .. } if port == config.tls.port)
    }

    /// Registers a new client, or tells it why it is refused. Over TLS a refusal needs a handshake, and a handshake
    /// needs a registered client, so a full server closes the connection without a message.
    fn admit(
        &self,
        mut socket: Socket,
        endpoints: Endpoints,
        config: &Config,
        server: &ServerState,
        stats: &WorkerStats,
    ) -> Option<Connection> {
        let now = clock::now_micros() / 1000;
        let is_tls = self.speaks_tls(config);
        let tls = is_tls.then(|| {
            config
                .tls_context
                .as_ref()
                .expect("a TLS port has one")
                .accept()
        });
        let tls = tls
            .transpose()
            .inspect_err(|error| tracing::warn!("Cannot begin TLS: {error}"))
            .ok()?;
        let refusal =
            is_shut_out(config, &server.acl.default_user(), &endpoints.remote).then_some(PROTECTED);
        let client = (is_tls || refusal.is_none())
            .then(|| server.clients.admit(endpoints, config.maxclients, now))
            .flatten();
        match client.is_some() && refusal.is_none() {
            true => stats.connections_received.add(1),
            false => stats.connections_rejected.add(1),
        }
        let Some(client) = client else {
            if !is_tls {
                // A new socket's buffer takes one line, and if the client has gone there is nobody to tell.
                _ = socket.write_all(refusal.unwrap_or(FULL).as_bytes());
            }
            return None;
        };
        server.acl.greet(&server.clients, &client);
        let tunnel = tls.map(|tls| {
            let deadline = now + config.tls.handshake_timeout * 1000;
            let after_handshake = match (refusal, config.tls.user_field) {
                (Some(refusal), _) => AfterHandshake::Refuse(refusal),
                (None, Some(field)) => AfterHandshake::LogIn(field),
                (None, None) => AfterHandshake::Serve,
            };
            Tunnel::new(tls, deadline, after_handshake)
        });
        let stream = ClientStream::new(socket, tunnel);
        Some(Connection::new(stream, Session::new(client)))
    }
}

pub fn is_shut_out(config: &Config, default: &User, remote: &Endpoint) -> bool {
    config.protected_mode && default.takes_any_password() && !remote.is_local()
}

#[cfg(test)]
mod tests;
