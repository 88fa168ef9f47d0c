//! Moves TLS records between rustls and a socket that never blocks. Connections from clients, the cluster
//! bus and Sentinel's links all go through here.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use bytes::BufMut;
use rustls::Connection;

pub struct Decrypted {
    /// 0 means that the input has ended.
    pub ciphertext_len: usize,
    pub peer_has_closed: bool,
}

/// Reads from `ciphertext` once, and appends all the plaintext that is then complete.
pub fn decrypt(
    tls: &mut Connection,
    ciphertext: &mut dyn Read,
    plaintext: &mut impl BufMut,
) -> io::Result<Decrypted> {
    let ciphertext_len = tls.read_tls(ciphertext)?;
    let state = tls.process_new_packets().map_err(io::Error::other)?;
    let mut reader = tls.reader();
    while let Ok(piece @ [_, ..]) = reader.fill_buf() {
        let len = piece.len();
        plaintext.put_slice(piece);
        reader.consume(len);
    }
    Ok(Decrypted {
        ciphertext_len,
        peer_has_closed: state.peer_has_closed(),
    })
}

/// Sends the records that are waiting. Fails with `WouldBlock` if the socket does not take them all.
pub fn flush(tls: &mut Connection, socket: &mut dyn Write) -> io::Result<()> {
    while tls.wants_write() {
        match tls.write_tls(socket) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
