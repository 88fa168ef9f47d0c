//! A client's socket, with or without TLS.

use std::io::{self, IoSlice};

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{SendFlags, send};
use socket2::Socket;

use super::receive::receive;
use super::tunnel::Tunnel;
use super::worker::Stream;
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

    pub fn socket(&self) -> &Socket {
        &self.socket
    }
}

impl Stream for ClientStream {
    #[inline(always)]
    fn receive(
        &mut self,
        buffer: &mut BytesMut,
        wanted: usize,
        stats: &WorkerStats,
    ) -> Result<(usize, bool), Errno> {
        match &mut self.tunnel {
            None => receive(&self.socket, buffer, wanted).map(|len| (len, len == wanted)),
            Some(tunnel) => {
                let len = tunnel.receive(&self.socket, buffer, stats)?;
                Ok((len, tunnel.has_pending_input()))
            }
        }
    }

    #[inline(always)]
    fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tunnel {
            None => Ok(send(&self.socket, bytes, SendFlags::NOSIGNAL)?),
            Some(tunnel) => tunnel.send(&self.socket, &mut [IoSlice::new(bytes)]),
        }
    }

    fn send_pieces(&mut self, pieces: &mut [IoSlice]) -> io::Result<usize> {
        match &mut self.tunnel {
            None => self.socket.send_vectored(pieces),
            Some(tunnel) => tunnel.send(&self.socket, pieces),
        }
    }

    #[inline]
    fn has_unsent(&self) -> bool {
        self.tunnel.as_deref().is_some_and(Tunnel::has_unsent)
    }

    fn flush(&mut self) -> io::Result<()> {
        let tunnel = self.tunnel.as_mut();
        tunnel.map_or(Ok(()), |tunnel| tunnel.flush(&self.socket))
    }

    #[inline]
    fn take_users(&mut self) -> Option<Vec<String>> {
        self.tunnel.as_mut()?.take_users()
    }

    #[inline]
    fn deadline(&self) -> Millis {
        self.tunnel.as_deref().map_or(Millis::MAX, Tunnel::deadline)
    }

    #[inline]
    fn expire(&mut self, stats: &WorkerStats) -> bool {
        let tunnel = self.tunnel.as_mut();
        tunnel.is_some_and(|tunnel| tunnel.expire(&self.socket, stats))
    }
}

impl Drop for ClientStream {
    fn drop(&mut self) {
        if let Some(tunnel) = &mut self.tunnel {
            tunnel.close(&self.socket);
        }
    }
}
