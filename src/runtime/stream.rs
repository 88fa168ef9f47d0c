//! A client's socket, with or without TLS.

use std::io::{self, IoSlice};
use std::ops::Deref;

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{SendFlags, send};
use socket2::Socket;

use super::receive::receive;
use super::tunnel::Tunnel;
use crate::primitives::time::Millis;
use crate::stats::WorkerStats;

pub struct ClientStream {
    socket: Socket,
    tunnel: Option<Box<Tunnel>>,
}

impl ClientStream {
    pub fn new(socket: Socket, tunnel: Option<Tunnel>) -> Self {
        let tunnel = tunnel.map(Box::new);
        Self { socket, tunnel }
    }

    /// Reads once, and says how many bytes it appended and whether more may be waiting. `buffer`
    /// must have room for `wanted` bytes, and TLS grows it if more are decrypted.
    #[inline]
    pub fn receive(
        &mut self,
        buffer: &mut BytesMut,
        wanted: usize,
        stats: &WorkerStats,
    ) -> Result<(usize, bool), Errno> {
        match &mut self.tunnel {
            None => receive(&self.socket, buffer, wanted).map(|len| (len, len == wanted)),
            Some(tunnel) => {
                let len = tunnel.receive(&self.socket, buffer, stats)?;
                Ok((len, tunnel.has_news()))
            }
        }
    }

    #[inline]
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tunnel {
            None => Ok(send(&self.socket, bytes, SendFlags::NOSIGNAL)?),
            Some(tunnel) => tunnel.send(&self.socket, &mut [IoSlice::new(bytes)]),
        }
    }

    pub fn send_pieces(&mut self, pieces: &mut [IoSlice]) -> io::Result<usize> {
        match &mut self.tunnel {
            None => self.socket.send_vectored(pieces),
            Some(tunnel) => tunnel.send(&self.socket, pieces),
        }
    }

    /// Whether TLS has something for [`Self::flush`]: a part of the handshake, or of replies that
    /// count as sent.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.tunnel.as_deref().is_some_and(Tunnel::has_unsent)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let tunnel = self.tunnel.as_mut();
        tunnel.map_or(Ok(()), |tunnel| tunnel.flush(&self.socket))
    }

    /// See [`Tunnel::take_user`].
    #[inline]
    pub fn take_user(&mut self) -> Option<String> {
        self.tunnel.as_mut()?.take_user()
    }

    /// When its handshake must be over, or `Millis::MAX`.
    #[inline]
    pub fn deadline(&self) -> Millis {
        self.tunnel.as_deref().map_or(Millis::MAX, Tunnel::deadline)
    }

    /// Ends it if that time has passed, and says whether it did.
    #[inline]
    pub fn expire(&mut self, stats: &WorkerStats) -> bool {
        let tunnel = self.tunnel.as_mut();
        tunnel.is_some_and(|tunnel| tunnel.expire(&self.socket, stats))
    }
}

/// For the poller.
impl Deref for ClientStream {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.socket
    }
}

impl Drop for ClientStream {
    fn drop(&mut self) {
        if let Some(tunnel) = &mut self.tunnel {
            tunnel.close(&self.socket);
        }
    }
}
