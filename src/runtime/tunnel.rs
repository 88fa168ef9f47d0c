//! TLS for a client's non-blocking socket. One system call reads what has arrived, and one sends a turn's
//! replies. Replies are encrypted only as the socket takes them, so that waiting replies stay in the session's
//! backlog, where the output limits count them.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, ErrorKind, IoSlice, Write};

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{SendFlags, send};
use rustls::{Connection, ServerConnection};
use socket2::Socket;

use super::receive::receive;
use super::{clock, tls_records};
use crate::config::tls::common_name;
use crate::primitives::time::Millis;
use crate::stats::WorkerStats;

/// The most ciphertext that one read takes, and about the most that waits to be sent.
const BATCH: usize = 64 * 1024;
/// The most that one call encrypts for a connection, so that other connections are not starved.
const MAX_PER_SEND: usize = 1 << 20;

thread_local! {
    /// The socket is read into this buffer, because rustls would read it only 4 KB at a time.
    static CIPHERTEXT: RefCell<BytesMut> = RefCell::new(BytesMut::with_capacity(BATCH));
}

/// What to do with the client after the handshake.
#[derive(Clone, Copy)]
pub enum AfterHandshake {
    Serve,
    /// Log in as the user that the client's certificate names.
    LogIn,
    /// Send this text, and discard the client's input.
    Refuse(&'static str),
}

pub struct Tunnel {
    tls: Connection,
    /// When the handshake must be over, or `Millis::MAX` once it is.
    deadline: Millis,
    after_handshake: AfterHandshake,
    has_heard: bool,
    /// The last read filled its buffer.
    was_full: bool,
    input_ended: bool,
    is_broken: bool,
}

impl Tunnel {
    pub fn new(
        mut tls: ServerConnection,
        deadline: Millis,
        after_handshake: AfterHandshake,
    ) -> Self {
        tls.set_buffer_limit(Some(BATCH));
        Self {
            tls: tls.into(),
            deadline,
            after_handshake,
            has_heard: false,
            was_full: false,
            input_ended: false,
            is_broken: false,
        }
    }

    pub fn deadline(&self) -> Millis {
        self.deadline
    }

    /// Whether [`Self::receive`] should be called again even if no more input arrives.
    pub fn has_pending_input(&self) -> bool {
        self.was_full || self.input_ended
    }

    pub fn has_unsent(&self) -> bool {
        self.tls.wants_write() && !self.is_broken
    }

    /// The user that the client's certificate names. It is returned only once, after the handshake.
    pub fn take_user(&mut self) -> Option<String> {
        if !matches!(self.after_handshake, AfterHandshake::LogIn) || self.tls.is_handshaking() {
            return None;
        }
        self.after_handshake = AfterHandshake::Serve;
        common_name(self.tls.peer_certificates()?.first()?)
    }

    /// Ends a handshake that has taken too long, and says whether it did.
    pub fn expire(&mut self, socket: &Socket, stats: &WorkerStats) -> bool {
        let is_late = self.deadline != Millis::MAX && self.deadline <= clock::now_micros() / 1000;
        if is_late {
            self.fail("it took too long", socket, stats);
        }
        is_late
    }

    /// Reads once, and appends all the plaintext that is then complete. The result has the meaning of `recv`'s.
    pub fn receive(
        &mut self,
        socket: &Socket,
        input: &mut BytesMut,
        stats: &WorkerStats,
    ) -> Result<usize, Errno> {
        let before = input.len();
        if !self.input_ended {
            CIPHERTEXT.with_borrow_mut(|ciphertext| {
                ciphertext.clear();
                match receive(socket, ciphertext, BATCH) {
                    Err(error @ (Errno::AGAIN | Errno::INTR)) => return Err(error),
                    Ok(1..) => {
                        self.has_heard = true;
                        self.was_full = ciphertext.len() == BATCH;
                        if let Err(error) = self.decrypt(ciphertext, input) {
                            self.fail(error, socket, stats);
                        }
                    }
                    // Neither a half-close nor a probe of the port is a failure.
                    _ if self.deadline == Millis::MAX || !self.has_heard => self.input_ended = true,
                    _ => self.fail("the client left", socket, stats),
                }
                Ok(())
            })?;
        }
        match input.len() - before {
            // Return INTR and not AGAIN, because only the socket knows whether it is drained.
            0 if !self.input_ended => Err(Errno::INTR),
            received => Ok(received),
        }
    }

    fn decrypt(&mut self, mut ciphertext: &[u8], input: &mut BytesMut) -> io::Result<()> {
        while !ciphertext.is_empty() && !self.input_ended {
            let len_before = input.len();
            let decrypted = tls_records::decrypt(&mut self.tls, &mut ciphertext, input)?;
            self.input_ended = decrypted.peer_has_closed;
            if self.deadline != Millis::MAX && !self.tls.is_handshaking() {
                self.deadline = Millis::MAX;
                if let AfterHandshake::Refuse(refusal) = self.after_handshake {
                    self.input_ended = true;
                    input.truncate(len_before);
                    return self.tls.writer().write_all(refusal.as_bytes());
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, cause: impl Display, socket: &Socket, stats: &WorkerStats) {
        let peer = socket.peer_addr().ok().and_then(|peer| peer.as_socket());
        let peer = peer.map_or("a client".into(), |address| address.to_string());
        if std::mem::replace(&mut self.deadline, Millis::MAX) == Millis::MAX {
            tracing::debug!("TLS with {peer} failed: {cause}");
        } else {
            tracing::debug!("The TLS handshake with {peer} failed: {cause}");
            stats.tls_handshake_failures.add(1);
        }
        // An alert may be waiting, which tells the client why.
        _ = self.flush(socket);
        self.input_ended = true;
        self.is_broken = true;
    }

    /// Returns how many bytes were accepted. Some of them may still need [`Self::flush`].
    pub fn send(&mut self, socket: &Socket, mut pieces: &mut [IoSlice]) -> io::Result<usize> {
        self.flush(socket)?;
        let mut sent = 0;
        while !pieces.is_empty() && sent < MAX_PER_SEND {
            let taken = self.tls.writer().write_vectored(pieces)?;
            IoSlice::advance_slices(&mut pieces, taken);
            sent += taken;
            if taken == 0 || self.flush(socket).is_err() {
                break;
            }
        }
        Ok(sent)
    }

    pub fn flush(&mut self, socket: &Socket) -> io::Result<()> {
        if self.has_unsent() {
            match tls_records::flush(&mut self.tls, &mut RecordWriter(socket)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
                outcome => self.is_broken = outcome.is_err(),
            }
        }
        match self.is_broken {
            true => Err(ErrorKind::BrokenPipe.into()),
            false => Ok(()),
        }
    }

    /// Sends TLS's close notification, if the socket will take it.
    pub fn close(&mut self, socket: &Socket) {
        if !self.tls.is_handshaking() {
            self.tls.send_close_notify();
            _ = self.flush(socket);
        }
    }
}

/// Sends a lone record with `send`, which costs less than `writev`.
struct RecordWriter<'a>(&'a Socket);

impl Write for RecordWriter<'_> {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        Ok(send(self.0, record, SendFlags::NOSIGNAL)?)
    }

    fn write_vectored(&mut self, records: &[IoSlice]) -> io::Result<usize> {
        match records {
            [record] => self.write(record),
            _ => self.0.send_vectored(records),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
