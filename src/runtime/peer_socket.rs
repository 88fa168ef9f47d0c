//! A buffered connection between two servers, with or without TLS. It never blocks. The cluster bus and
//! Sentinel each put their own framing on top.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};

use bytes::{Buf, Bytes};
use mio::net::TcpStream;

use crate::config::tls::TlsConnection;

const BYTES_PER_READ: usize = 16 << 10;
const MAX_PIECES_PER_WRITE: usize = 64;

pub struct PeerSocket {
    pub socket: TcpStream,
    tls: Option<TlsConnection>,
    input: Vec<u8>,
    output: VecDeque<Bytes>,
    unsent_bytes: usize,
}

impl PeerSocket {
    pub fn new(socket: TcpStream, tls: Option<TlsConnection>) -> Self {
        Self {
            socket,
            tls,
            input: Vec::new(),
            output: VecDeque::new(),
            unsent_bytes: 0,
        }
    }

    /// Reads up to `max_reads` times, so that a flood on one connection starves no other. After each read,
    /// `parse` takes the complete messages from the front of the input. Returns whether more may be waiting.
    pub fn receive(
        &mut self,
        max_reads: usize,
        mut parse: impl FnMut(&mut &[u8]) -> io::Result<()>,
    ) -> io::Result<bool> {
        for _ in 0..max_reads {
            match self.read_once() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                outcome => _ = outcome?,
            }
            let mut rest = &self.input[..];
            parse(&mut rest)?;
            let used = self.input.len() - rest.len();
            if used > 0 {
                self.input.drain(..used);
                self.input.shrink_to(2 * BYTES_PER_READ);
            }
        }
        Ok(true)
    }

    fn read_once(&mut self) -> io::Result<usize> {
        if let Some(tls) = &mut self.tls {
            return tls.receive(&mut self.socket, &mut self.input);
        }
        let mut chunk = [0; BYTES_PER_READ];
        let len = self.socket.read(&mut chunk)?;
        self.input.extend_from_slice(&chunk[..len]);
        Ok(len)
    }

    pub fn queue(&mut self, message: Bytes) {
        self.unsent_bytes += message.len();
        self.output.push_back(message);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    /// Sends as much as the socket will take.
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
        if let Some(tls) = &mut self.tls {
            tls.flush(|records| self.socket.write(records))?;
        }
        let pieces = self.output.iter().take(MAX_PIECES_PER_WRITE);
        let pieces: Vec<_> = pieces.map(|message| IoSlice::new(message)).collect();
        let taken = match &mut self.tls {
            _ if pieces.is_empty() => 0,
            Some(tls) => tls.encrypt_pieces(&pieces)?,
            None => self.socket.write_vectored(&pieces)?,
        };
        self.unsent_bytes -= taken;
        let mut left = taken;
        while let Some(message) = self.output.pop_front_if(|message| message.len() <= left) {
            left -= message.len();
        }
        if let Some(message) = self.output.front_mut() {
            message.advance(left);
        }
        Ok(taken)
    }
}
