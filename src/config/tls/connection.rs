//! One end of a TLS connection, without its socket. OpenSSL reads and writes records in memory, so the caller
//! decides when a system call is made and how much it moves.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};

use bytes::{BufMut, BytesMut};
use openssl::nid::Nid;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};

use super::UserField;

/// The most plaintext that one record holds.
const RECORD_BYTES: usize = 16 * 1024;
/// About the most ciphertext that waits to be sent.
const MAX_UNSENT: usize = 64 * 1024;
/// More than what encryption adds to that much.
const MAX_OVERHEAD: usize = 512;
/// An idle connection keeps an output buffer of at most this size.
const KEPT_BYTES: usize = 4096;

thread_local! {
    static PLAINTEXT: RefCell<Box<[u8]>> = RefCell::new(vec![0; RECORD_BYTES].into());
}

/// What OpenSSL takes for a socket.
#[derive(Default)]
struct Records {
    /// The caller's buffer, during [`TlsConnection::decrypt`].
    incoming: BytesMut,
    taken: usize,
    outgoing: Vec<u8>,
    sent: usize,
}

impl Read for Records {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match (&self.incoming[self.taken..]).read(out)? {
            0 => Err(ErrorKind::WouldBlock.into()),
            len => {
                self.taken += len;
                Ok(len)
            }
        }
    }
}

impl Write for Records {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        self.outgoing.write(record)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct TlsConnection {
    stream: SslStream<Records>,
    is_handshaking: bool,
    peer_has_closed: bool,
}

impl TlsConnection {
    pub(super) fn accept(mut ssl: Ssl) -> io::Result<Self> {
        ssl.set_accept_state();
        Self::new(ssl)
    }

    /// The first message of the handshake is then waiting to be sent.
    pub(super) fn connect(mut ssl: Ssl) -> io::Result<Self> {
        ssl.set_connect_state();
        let mut connection = Self::new(ssl)?;
        unless_waiting(connection.stream.do_handshake())?;
        Ok(connection)
    }

    fn new(ssl: Ssl) -> io::Result<Self> {
        Ok(Self {
            stream: SslStream::new(ssl, Records::default())?,
            is_handshaking: true,
            peer_has_closed: false,
        })
    }

    pub fn is_handshaking(&self) -> bool {
        self.is_handshaking
    }

    pub fn peer_has_closed(&self) -> bool {
        self.peer_has_closed
    }

    /// Takes in all of `ciphertext`, and appends the plaintext that is then complete. The buffer is only borrowed,
    /// and is left as it was. After an error, an alert may be waiting to be sent.
    pub fn decrypt(
        &mut self,
        ciphertext: &mut BytesMut,
        plaintext: &mut impl BufMut,
    ) -> io::Result<()> {
        let records = self.stream.get_mut();
        records.taken = 0;
        std::mem::swap(&mut records.incoming, ciphertext);
        let outcome = PLAINTEXT.with_borrow_mut(|record| self.take_records(record, plaintext));
        let records = self.stream.get_mut();
        records.taken = 0;
        std::mem::swap(&mut records.incoming, ciphertext);
        unless_waiting(outcome)
    }

    /// OpenSSL does not read ahead and `record` holds a whole one, so it keeps nothing back but a partial record.
    fn take_records(
        &mut self,
        record: &mut [u8],
        plaintext: &mut impl BufMut,
    ) -> Result<(), ssl::Error> {
        if self.is_handshaking {
            self.stream.do_handshake()?;
            self.is_handshaking = false;
        }
        let has_more = |records: &Records| records.taken < records.incoming.len();
        while has_more(self.stream.get_ref()) && !self.peer_has_closed {
            match self.stream.ssl_read(record) {
                Err(error) if error.code() == ErrorCode::ZERO_RETURN => self.peer_has_closed = true,
                read => plaintext.put_slice(&record[..read?]),
            }
        }
        Ok(())
    }

    /// Reads once from `socket`, and decrypts that. Returns the bytes read, which are 0 once the input has ended.
    pub fn receive(
        &mut self,
        socket: &mut impl Read,
        plaintext: &mut impl BufMut,
    ) -> io::Result<usize> {
        if self.peer_has_closed {
            return Ok(0);
        }
        let mut ciphertext = BytesMut::zeroed(RECORD_BYTES + MAX_OVERHEAD);
        let len = socket.read(&mut ciphertext)?;
        ciphertext.truncate(len);
        self.decrypt(&mut ciphertext, plaintext).map(|()| len)
    }

    /// Returns how many bytes it took. It takes none during the handshake, or while much is unsent.
    pub fn encrypt(&mut self, plaintext: &[u8]) -> io::Result<usize> {
        let outgoing = &mut self.stream.get_mut().outgoing;
        let len = (plaintext.len()).min(MAX_UNSENT.saturating_sub(outgoing.len()));
        if len == 0 || self.is_handshaking {
            return Ok(0);
        }
        outgoing.reserve(len + MAX_OVERHEAD);
        (self.stream.ssl_write(&plaintext[..len])).map_err(io::Error::other)
    }

    /// Encrypts the pieces in order, as far as it can, and returns how many bytes it took.
    pub fn encrypt_pieces(&mut self, pieces: &[io::IoSlice]) -> io::Result<usize> {
        let mut total = 0;
        for piece in pieces {
            let taken = self.encrypt(piece)?;
            total += taken;
            if taken < piece.len() {
                break;
            }
        }
        Ok(total)
    }

    pub fn has_unsent(&self) -> bool {
        !self.stream.get_ref().outgoing.is_empty()
    }

    /// Passes the waiting records to `send`, which returns how many bytes it took. If that fails, as with
    /// `WouldBlock`, the rest go on waiting.
    pub fn flush(&mut self, mut send: impl FnMut(&[u8]) -> io::Result<usize>) -> io::Result<()> {
        let Records { outgoing, sent, .. } = self.stream.get_mut();
        while *sent < outgoing.len() {
            match send(&outgoing[*sent..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                taken => *sent += taken?,
            }
        }
        *sent = 0;
        match outgoing.capacity() > KEPT_BYTES {
            true => *outgoing = Vec::new(),
            false => outgoing.clear(),
        }
        Ok(())
    }

    /// Adds TLS's close notification to what is unsent.
    pub fn close(&mut self) {
        if !self.is_handshaking {
            _ = self.stream.shutdown();
        }
    }

    /// The users that the other side's certificate names.
    pub fn peer_names(&self, field: UserField) -> Vec<String> {
        let Some(certificate) = self.stream.ssl().peer_certificate() else {
            return Vec::new();
        };
        match field {
            UserField::CommonName => {
                let mut names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
                Vec::from_iter(names.next().and_then(|name| name.data().to_string().ok()))
            }
            UserField::Uri => {
                let names = certificate.subject_alt_names().into_iter().flatten();
                (names.filter_map(|name| name.uri().map(str::to_owned))).collect()
            }
        }
    }
}

/// That OpenSSL needs more input is no error.
fn unless_waiting(outcome: Result<(), ssl::Error>) -> io::Result<()> {
    match outcome {
        Err(error) if error.code() != ErrorCode::WANT_READ => Err(io::Error::other(error)),
        _ => Ok(()),
    }
}
