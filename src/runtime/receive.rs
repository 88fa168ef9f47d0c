//! Reads from a socket straight into a buffer's spare capacity.
#![allow(unsafe_code)]

use std::os::fd::AsFd;

use bytes::BytesMut;
use rustix::net::{RecvFlags, recv};

/// Appends up to `at_most` bytes, and returns how many. The buffer must have that much spare capacity.
#[inline(always)]
pub fn receive(
    socket: impl AsFd,
    buffer: &mut BytesMut,
    at_most: usize,
) -> rustix::io::Result<usize> {
    let spare = &mut buffer.spare_capacity_mut()[..at_most];
    let ((filled, _), _) = recv(socket, spare, RecvFlags::empty())?;
    let received = filled.len();
    // SAFETY: `recv` initialised this many bytes at the start of the spare room.
    unsafe { buffer.set_len(buffer.len() + received) };
    Ok(received)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn the_buffer_grows_by_what_has_arrived_and_no_more() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut sender, socket) = UnixStream::pair().unwrap();
        socket.set_nonblocking(true).unwrap();
        let mut buffer = BytesMut::new();
        let mut sent = Vec::new();
        for _ in 0..500 {
            let bytes: Vec<_> = (0..rng.usize(..3) * 9).map(|_| rng.u8(..)).collect();
            sender.write_all(&bytes).unwrap();
            sent.extend(bytes);
            let before = buffer.len();
            let at_most = rng.usize(1..40);
            buffer.reserve(at_most);
            let received = receive(&socket, &mut buffer, at_most).unwrap_or(0);
            assert_eq!(received, at_most.min(sent.len() - before));
            assert_eq!(buffer, sent[..before + received]);
        }
    }
}
