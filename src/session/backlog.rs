//! Output that the socket has not yet taken. It is empty for a client that keeps up.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

#[derive(Default)]
pub struct OutputBacklog {
    pieces: VecDeque<Bytes>,
    len: usize,
}

impl OutputBacklog {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.len += piece.len();
            self.pieces.push_back(piece);
        }
    }

    pub fn pieces(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &piece[..])
    }

    /// Drops bytes that have been sent.
    pub fn advance(&mut self, mut sent: usize) {
        self.len -= sent;
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= sent) {
            sent -= piece.len();
        }
        match self.pieces.front_mut() {
            Some(piece) => piece.advance(sent),
            None => self.pieces = VecDeque::new(),
        }
    }
}
