//! Output that the socket has not yet taken. It is empty for a client that keeps up.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use crate::resp::{Slice, SlicedReply};

/// A sliced reply is encoded only this far ahead of the socket.
const ENCODED_AHEAD: usize = 128 * 1024;

/// A reply that is still being encoded, and the output that follows it.
struct Sliced {
    reply: SlicedReply,
    /// What it counts as in the backlog's length.
    counted: usize,
    then: Vec<Bytes>,
}

#[derive(Default)]
pub struct OutputBacklog {
    /// What can be sent now, which comes before all of `sliced`.
    pieces: VecDeque<Bytes>,
    ready: usize,
    sliced: VecDeque<Sliced>,
    len: usize,
    is_paused: bool,
}

impl OutputBacklog {
    /// The bytes to be sent, including an estimate of those that are not yet encoded.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// After [`Self::encode_ahead`], whether nothing can be sent until other threads have done their part.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.ready == 0 && self.len > 0
    }

    /// After [`Self::encode_ahead`], whether calling it again at once would get further.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn push(&mut self, piece: Bytes) {
        self.len += piece.len();
        match self.sliced.back_mut() {
            Some(last) => last.then.extend((!piece.is_empty()).then_some(piece)),
            None => self.make_ready(piece),
        }
    }

    pub fn push_sliced(&mut self, reply: SlicedReply) {
        let counted = 1 + reply.bytes_left();
        self.len += counted;
        let then = Vec::new();
        self.sliced.push_back(Sliced {
            reply,
            counted,
            then,
        });
    }

    /// Encodes the next slices, if little is ready to be sent.
    pub fn encode_ahead(&mut self) {
        self.is_paused = false;
        while self.ready < ENCODED_AHEAD
            && let Some(first) = self.sliced.front_mut()
        {
            let slice = first.reply.next_slice();
            self.len -= std::mem::replace(&mut first.counted, 1 + first.reply.bytes_left());
            self.len += first.counted;
            match slice {
                Slice::Later => return,
                Slice::Paused => return self.is_paused = true,
                Slice::Bytes(bytes) => {
                    self.len += bytes.len();
                    self.make_ready(bytes);
                }
                Slice::End => {
                    let ended = self.sliced.pop_front().expect("it was just looked at");
                    self.len -= ended.counted;
                    ended
                        .then
                        .into_iter()
                        .for_each(|piece| self.make_ready(piece));
                }
            }
        }
    }

    /// What can be sent now.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &piece[..])
    }

    /// Drops bytes that have been sent.
    pub fn advance(&mut self, mut sent: usize) {
        self.len -= sent;
        self.ready -= sent;
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= sent) {
            sent -= piece.len();
        }
        match self.pieces.front_mut() {
            Some(piece) => piece.advance(sent),
            None => self.pieces = VecDeque::new(),
        }
    }

    fn make_ready(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.ready += piece.len();
            self.pieces.push_back(piece);
        }
    }
}
