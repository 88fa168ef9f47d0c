//! TLS for a client's non-blocking socket. One system call reads what has arrived, and one sends a turn's
//! replies. Replies are encrypted only as the socket takes them, so that waiting replies stay in the session's
//! backlog, where the output limits count them.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, ErrorKind, IoSlice};

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{SendFlags, send};
use socket2::Socket;

use super::clock;
use super::receive::receive;
use crate::config::tls::{TlsConnection, UserField};
use crate::primitives::time::Millis;
use crate::stats::WorkerStats;

/// The most ciphertext that one read takes.
const BATCH: usize = 64 * 1024;
/// The most that one call encrypts for a connection, so that other connections are not starved.
const MAX_PER_SEND: usize = 1 << 20;

thread_local! {
    /// The socket is read into this buffer, because OpenSSL would read it a record at a time.
    static CIPHERTEXT: RefCell<BytesMut> = RefCell::new(BytesMut::with_capacity(BATCH));
}

/// What to do with the client after the handshake.
#[derive(Clone, Copy)]
pub enum AfterHandshake {
    Serve,
    /// Log in as the user that the client's certificate names.
    LogIn(UserField),
    /// Send this text, and discard the client's input.
    Refuse(&'static str),
}

pub struct Tunnel {
    tls: TlsConnection,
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
    pub fn new(tls: TlsConnection, deadline: Millis, after_handshake: AfterHandshake) -> Self {
        Self {
            tls,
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
        self.tls.has_unsent() && !self.is_broken
    }

    /// The users that the client's certificate names. They are returned only once, after the handshake.
    pub fn take_users(&mut self) -> Option<Vec<String>> {
        match self.after_handshake {
            AfterHandshake::LogIn(field) if !self.tls.is_handshaking() => {
                self.after_handshake = AfterHandshake::Serve;
                Some(self.tls.peer_names(field))
            }
            _ => None,
        }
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

    fn decrypt(&mut self, ciphertext: &mut BytesMut, input: &mut BytesMut) -> io::Result<()> {
        let len_before = input.len();
        let outcome = self.tls.decrypt(ciphertext, input);
        self.input_ended = self.tls.peer_has_closed();
        if self.deadline != Millis::MAX && !self.tls.is_handshaking() {
            self.deadline = Millis::MAX;
            if let AfterHandshake::Refuse(refusal) = self.after_handshake {
                self.input_ended = true;
                input.truncate(len_before);
                return outcome.and_then(|()| self.tls.encrypt(refusal.as_bytes()).map(drop));
            }
        }
        outcome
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
            let taken = self.tls.encrypt_pieces(pieces)?;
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
            match self
                .tls
                .flush(|records| Ok(send(socket, records, SendFlags::NOSIGNAL)?))
            {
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
        if !self.is_broken {
            self.tls.close();
            _ = self.flush(socket);
        }
    }
}
