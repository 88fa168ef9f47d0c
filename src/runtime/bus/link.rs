//! One connection of the cluster bus: connecting without blocking, and cutting the input into messages.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mio::net::TcpStream;
use rustix::io::Errno;

use crate::config::Config;
use crate::config::tls::TlsContext;
use crate::runtime::peer_socket::PeerSocket;
use crate::services::dial::outgoing_socket;
use crate::state::cluster::wire::{Message, frame_len};

const MAX_READS_PER_ROUND: usize = 16;

pub struct BusConnection {
    pub peer: PeerSocket,
    pub is_connecting: bool,
}

impl BusConnection {
    pub fn dial(address: SocketAddr, config: &Config) -> io::Result<Self> {
        let socket = outgoing_socket(config, address)?;
        socket.set_nonblocking(true)?;
        match socket.connect(&address.into()) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INPROGRESS) => {}
            outcome => outcome?,
        }
        let tls = tls_of(config).map(|context| context.connect(&address.ip().to_string()));
        let tls = tls.transpose()?;
        Ok(Self {
            peer: PeerSocket::new(TcpStream::from_std(socket.into()), tls),
            is_connecting: true,
        })
    }

    pub fn accepted(socket: TcpStream, config: &Config) -> io::Result<Self> {
        let tls = tls_of(config).map(TlsContext::accept_node).transpose()?;
        Ok(Self {
            peer: PeerSocket::new(socket, tls),
            is_connecting: false,
        })
    }

    /// Call this when the socket is ready. Returns whether the connection is established.
    pub fn finish_connecting(&mut self) -> io::Result<bool> {
        let socket = &self.peer.socket;
        socket.take_error()?.map_or(Ok(()), Err)?;
        match socket.peer_addr() {
            Err(error) if error.kind() == ErrorKind::NotConnected => return Ok(false),
            // A connection to a free local port may get that port as its source, and so connect to itself.
            Ok(peer) if peer == socket.local_addr()? => return Err(ErrorKind::AddrInUse.into()),
            outcome => outcome?,
        };
        self.is_connecting = false;
        Ok(true)
    }

    /// Returns whether more input may be waiting. The messages that were read before an error are valid.
    pub fn receive(
        &mut self,
        max_published_bytes: usize,
        messages: &mut Vec<Message>,
    ) -> io::Result<bool> {
        let malformed = |cause| io::Error::new(ErrorKind::InvalidData, cause);
        self.peer.receive(MAX_READS_PER_ROUND, |input| {
            while let Some(len) = frame_len(input, max_published_bytes).map_err(malformed)?
                && let Some(frame) = input.split_off(..len)
            {
                messages.push(Message::decode(frame).map_err(malformed)?);
            }
            Ok(())
        })
    }
}

fn tls_of(config: &Config) -> Option<&TlsContext> {
    let context = config.tls_context.as_deref();
    context.filter(|_| config.tls.for_cluster)
}
