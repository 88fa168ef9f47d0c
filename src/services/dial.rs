//! Blocking connections that the server opens to other servers, with or without TLS.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use socket2::{Domain, Socket, Type};

use crate::config::tls::TlsConnection;
use crate::config::{Config, Primary};
use crate::state::clients::{Endpoint, Endpoints};

const MAX_LINE: usize = 4096;

pub trait Line: Read + Write + Send {}

impl<T: Read + Write + Send> Line for T {}

/// Takes the next line that is not empty from what a server has sent, if all of it has arrived.
pub fn take_line(input: &mut BytesMut) -> io::Result<Option<Vec<u8>>> {
    while let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_LINE)]) {
        let line = input.split_to(end + 1);
        let line = line[..end].strip_suffix(b"\r").unwrap_or(&line[..end]);
        if !line.is_empty() {
            return Ok(Some(line.to_vec()));
        }
    }
    match input.len() {
        ..MAX_LINE => Ok(None),
        _ => Err(io::Error::other("it sent a line with no end")),
    }
}

/// How a replica reaches its primary, and a cluster node the source of the slots that it imports.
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

pub struct Dialled {
    socket: TcpStream,
    tls: Option<TlsConnection>,
    /// What has been decrypted and not yet read.
    plaintext: BytesMut,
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
    let tls = is_encrypted.then(|| shake_hands(config, host, &mut socket, timeout));
    Ok(Dialled {
        tls: tls.transpose()?,
        socket,
        plaintext: BytesMut::new(),
    })
}

fn shake_hands(
    config: &Config,
    host: &str,
    socket: &mut TcpStream,
    timeout: Duration,
) -> io::Result<TlsConnection> {
    let context = config
        .tls_context
        .as_ref()
        .ok_or(io::Error::other("TLS is not set up"))?;
    let mut tls = context.connect(host)?;
    let start = Instant::now();
    loop {
        tls.flush(|records| socket.write(records))?;
        if !tls.is_handshaking() {
            return Ok(tls);
        } else if start.elapsed() > timeout {
            return Err(io::ErrorKind::TimedOut.into());
        }
        // A server says nothing before it is asked, so there is no plaintext to keep.
        if tls.receive(socket, &mut Vec::new())? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

/// A socket that is ready to connect to `address`, from `bind-source-addr` if that is set.
pub fn outgoing_socket(config: &Config, address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if let Some(source) = &config.network.source_address {
        let mut found = (source.to_string(), 0).to_socket_addrs()?;
        let fitting = found.find(|source| source.is_ipv4() == address.is_ipv4());
        socket.bind(&fitting.ok_or(io::ErrorKind::AddrNotAvailable)?.into())?;
    }
    socket.set_tcp_nodelay(true)?;
    config.network.mark(&socket);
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
        &self.socket
    }

    /// Nothing may have been read yet.
    pub fn into_parts(self) -> (TcpStream, Option<TlsConnection>) {
        (self.socket, self.tls)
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
        let Some(tls) = &mut self.tls else {
            return self.socket.read(out);
        };
        while self.plaintext.is_empty() && tls.receive(&mut self.socket, &mut self.plaintext)? > 0 {
        }
        (&mut self.plaintext).reader().read(out)
    }
}

impl Write for Dialled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            return self.socket.write(bytes);
        };
        let taken = tls.encrypt(bytes)?;
        tls.flush(|records| self.socket.write(records))?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
