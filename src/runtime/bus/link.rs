//! One connection of the bus, with or without TLS. It never blocks.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;

use bytes::{Buf, Bytes};
use mio::net::TcpStream;
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use crate::config::Config;
use crate::state::cluster::wire::{Message, frame_len};

const CHUNK_BYTES: usize = 16 << 10;
/// One link is read no more often in one go, so that the others get on.
const MOST_READS: usize = 16;
const MOST_PIECES: usize = 64;

pub struct BusConnection {
    pub socket: TcpStream,
    tls: Option<rustls::Connection>,
    pub is_connecting: bool,
    input: Vec<u8>,
    output: VecDeque<Bytes>,
    pub unsent_bytes: usize,
}

impl BusConnection {
    pub fn dial(address: SocketAddr, config: &Config) -> io::Result<Self> {
        let socket = Socket::new(
            Domain::for_address(address),
            Type::STREAM.nonblocking(),
            None,
        )?;
        if let Some(source) = config.network.source_address {
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        socket.set_tcp_nodelay(true)?;
        match socket.connect(&address.into()) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INPROGRESS) => {}
            outcome => outcome?,
        }
        let tls = tls_of(config).map(|context| context.connect(&address.ip().to_string()));
        Ok(Self {
            is_connecting: true,
            ..Self::new(
                TcpStream::from_std(socket.into()),
                tls.transpose()?.map(Into::into),
            )
        })
    }

    pub fn accepted(socket: TcpStream, config: &Config) -> Self {
        Self::new(
            socket,
            tls_of(config).map(|context| context.accept_node().into()),
        )
    }

    fn new(socket: TcpStream, tls: Option<rustls::Connection>) -> Self {
        Self {
            socket,
            tls,
            is_connecting: false,
            input: Vec::new(),
            output: VecDeque::new(),
            unsent_bytes: 0,
        }
    }

    /// Says whether it has got through, now that the socket is ready.
    pub fn finish_connecting(&mut self) -> io::Result<bool> {
        self.socket.take_error()?.map_or(Ok(()), Err)?;
        match self.socket.peer_addr() {
            Err(error) if error.kind() == ErrorKind::NotConnected => return Ok(false),
            // A dial to a free port on this machine may be given that very port, and would keep it.
            Ok(peer) if peer == self.socket.local_addr()? => {
                return Err(ErrorKind::AddrInUse.into());
            }
            outcome => outcome?,
        };
        self.is_connecting = false;
        Ok(true)
    }

    /// Says whether more may be waiting. The messages before an error are good.
    pub fn receive(
        &mut self,
        most_published: usize,
        messages: &mut Vec<Message>,
    ) -> io::Result<bool> {
        for _ in 0..MOST_READS {
            match self.read_once() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                outcome => _ = outcome?,
            }
            let malformed = |cause| io::Error::new(ErrorKind::InvalidData, cause);
            let mut rest = &self.input[..];
            while let Some(len) = frame_len(rest, most_published).map_err(malformed)?
                && let Some(frame) = rest.split_off(..len)
            {
                messages.push(Message::decode(frame).map_err(malformed)?);
            }
            let used = self.input.len() - rest.len();
            if used > 0 {
                self.input.drain(..used);
                self.input.shrink_to(2 * CHUNK_BYTES);
            }
        }
        Ok(true)
    }

    fn read_once(&mut self) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            let mut chunk = [0; CHUNK_BYTES];
            let len = self.socket.read(&mut chunk)?;
            self.input.extend_from_slice(&chunk[..len]);
            return Ok(len);
        };
        let len = tls.read_tls(&mut self.socket)?;
        tls.process_new_packets().map_err(io::Error::other)?;
        match tls.reader().read_to_end(&mut self.input) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(len),
        }
    }

    pub fn queue(&mut self, frame: Bytes) {
        self.unsent_bytes += frame.len();
        self.output.push_back(frame);
    }

    /// Sends what the socket will take.
    pub fn flush(&mut self) -> io::Result<()> {
        loop {
            match self.write_once() {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }

    fn write_once(&mut self) -> io::Result<usize> {
        let pieces = self.output.iter().take(MOST_PIECES);
        let pieces: Vec<_> = pieces.map(|frame| IoSlice::new(frame)).collect();
        let taken = match &mut self.tls {
            Some(tls) if tls.wants_write() => return tls.write_tls(&mut self.socket),
            _ if pieces.is_empty() => 0,
            Some(tls) => tls.writer().write_vectored(&pieces)?,
            None => self.socket.write_vectored(&pieces)?,
        };
        self.unsent_bytes -= taken;
        let mut left = taken;
        while let Some(frame) = self.output.pop_front_if(|frame| frame.len() <= left) {
            left -= frame.len();
        }
        if let Some(frame) = self.output.front_mut() {
            frame.advance(left);
        }
        Ok(taken)
    }
}

fn tls_of(config: &Config) -> Option<&crate::config::tls::TlsContext> {
    config
        .tls_context
        .as_deref()
        .filter(|_| config.tls.for_cluster)
}
