//! Blocking connections that the server opens to other servers, with or without TLS.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use rustls::{ClientConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use crate::config::{Config, Primary};
use crate::state::clients::{Endpoint, Endpoints};

pub trait Line: Read + Write + Send {}

impl<T: Read + Write + Send> Line for T {}

/// How a replica reaches its primary.
pub trait Network: Send + Sync {
    /// Connects to the primary. A read on the connection fails with `WouldBlock` if nothing arrives within
    /// `poll`.
    fn call(
        &self,
        config: &Config,
        primary: &Primary,
        poll: Duration,
    ) -> io::Result<(Box<dyn Line>, Endpoints)>;
}

/// The machine's own sockets.
pub struct SystemNetwork;

impl Network for SystemNetwork {
    fn call(
        &self,
        config: &Config,
        primary: &Primary,
        poll: Duration,
    ) -> io::Result<(Box<dyn Line>, Endpoints)> {
        let timeout = Duration::from_secs(config.replication.timeout);
        let dialled = dial(
            config,
            (&primary.host, primary.port),
            config.tls.for_replication,
            timeout,
        )?;
        dialled.socket().set_read_timeout(Some(poll))?;
        let endpoints = dialled.endpoints()?;
        Ok((Box::new(dialled), endpoints))
    }
}

pub enum Dialled {
    Plain(TcpStream),
    Encrypted(Box<StreamOwned<ClientConnection, TcpStream>>),
}

/// Tries each address of the host. `timeout` applies to each attempt, to the TLS handshake, and to every later
/// read or write.
pub fn dial(
    config: &Config,
    (host, port): (&str, u16),
    is_encrypted: bool,
    timeout: Duration,
) -> io::Result<Dialled> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| connect(config, address, timeout));
    }
    let mut socket = outcome?;
    if !is_encrypted {
        return Ok(Dialled::Plain(socket));
    }
    let context = config
        .tls_context
        .as_ref()
        .ok_or(io::Error::other("TLS is not set up"))?;
    let mut tls = context.connect(host)?;
    let start = Instant::now();
    while tls.is_handshaking() {
        if start.elapsed() > timeout {
            return Err(io::ErrorKind::TimedOut.into());
        }
        tls.complete_io(&mut socket)?;
    }
    Ok(Dialled::Encrypted(Box::new(StreamOwned::new(tls, socket))))
}

/// A socket that is ready to connect to `address`, from `bind-source-addr` if that is set.
pub fn outgoing_socket(config: &Config, address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if let Some(source) = config.network.source_address {
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

fn connect(config: &Config, address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    let socket = outgoing_socket(config, address)?;
    socket.connect_timeout(&address.into(), timeout)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket.into())
}

impl Dialled {
    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Encrypted(stream) => &stream.sock,
        }
    }

    pub fn into_parts(self) -> (TcpStream, Option<ClientConnection>) {
        match self {
            Self::Plain(socket) => (socket, None),
            Self::Encrypted(stream) => (stream.sock, Some(stream.conn)),
        }
    }

    pub fn endpoints(&self) -> io::Result<Endpoints> {
        Ok(Endpoints {
            remote: Endpoint::Tcp(self.socket().peer_addr()?),
            local: Endpoint::Tcp(self.socket().local_addr()?),
            fd: self.socket().as_raw_fd(),
        })
    }
}

impl Read for Dialled {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(out),
            Self::Encrypted(stream) => stream.read(out),
        }
    }
}

impl Write for Dialled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Encrypted(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.flush(),
            Self::Encrypted(stream) => stream.flush(),
        }
    }
}
