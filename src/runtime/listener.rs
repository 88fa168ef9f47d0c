//! Listening, and deciding whether a new connection is served.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::net::TcpStream;
use rustix::io::Errno;
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::connection::Connection;
use super::{StartError, clock};
use crate::clients::Endpoints;
use crate::commands::Admin;
use crate::config::{BindAddress, Config};
use crate::metrics::WorkerStats;
use crate::session::Session;

const BACKLOG: i32 = 4096;
/// Redis's default for `tcp-keepalive`.
const KEEPALIVE: Duration = Duration::from_secs(300);

const FULL: &str = "-ERR max number of clients reached\r\n";
const PROTECTED: &str = "-DENIED shardine is in protected mode: it has no password, so it serves only \
    clients on the loopback interface. Set a password with --requirepass, or if every host that can \
    reach this port is trusted, use --protected-mode no. CONFIG SET from a loopback client changes \
    either without a restart.\r\n";

pub fn bind_all(addresses: &[BindAddress], port: u16) -> Result<Vec<TcpListener>, StartError> {
    let mut listeners = Vec::new();
    for address in addresses {
        let socket_address = SocketAddr::new(address.ip, port);
        match bind(socket_address) {
            Ok(listener) => listeners.push(listener),
            Err(error) if address.optional && is_absent(&error) => {}
            Err(error) => return Err(StartError::Listen(socket_address, error)),
        }
    }
    if listeners.is_empty() {
        return Err(StartError::NoAddress);
    }
    Ok(listeners)
}

/// Accepted sockets inherit these options.
fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    let keepalive = TcpKeepalive::new()
        .with_time(KEEPALIVE)
        .with_interval(KEEPALIVE / 3)
        .with_retries(3);
    socket.set_tcp_keepalive(&keepalive)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn is_absent(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(
        errno,
        Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT)
    )
}

/// Registers a new client, or tells it why not.
pub fn admit(
    mut stream: TcpStream,
    remote: SocketAddr,
    admin: &Admin,
    stats: &WorkerStats,
) -> Option<Connection> {
    let config = admin.config.current();
    let endpoints = Endpoints {
        remote,
        local: stream.local_addr().ok()?,
        fd: stream.as_raw_fd(),
    };
    let refusal = if is_shut_out(&config, remote) {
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

fn is_shut_out(config: &Config, remote: SocketAddr) -> bool {
    config.protected_mode && !config.has_password() && !remote.ip().to_canonical().is_loopback()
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
        let shuts_out =
            |config: &Config, address: &str| is_shut_out(config, address.parse().unwrap());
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
