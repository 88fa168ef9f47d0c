//! Reads from a socket straight into a buffer's spare room.
#![allow(unsafe_code)]

use std::os::fd::AsFd;

use bytes::BytesMut;
use rustix::net::{RecvFlags, recv};

/// Appends up to `at_most` bytes, for which the buffer must have room, and returns how many.
#[inline]
pub fn receive(
    socket: impl AsFd,
    buffer: &mut BytesMut,
    at_most: usize,
) -> rustix::io::Result<usize> {
    let room = &mut buffer.spare_capacity_mut()[..at_most];
    let ((filled, _), _) = recv(socket, room, RecvFlags::empty())?;
    let received = filled.len();
    // SAFETY: `recv` initialised this many bytes at the start of the spare room.
    unsafe { buffer.set_len(buffer.len() + received) };
    Ok(received)
}
