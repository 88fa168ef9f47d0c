//! Chooses the buffer that a connection's next bytes are read into. An idle connection owns no buffer. A
//! request with a large argument ends up in a buffer that fits it, so that the keyspace can keep the argument
//! without a copy.

use std::ops::Range;

use bytes::BytesMut;

use super::Session;
use crate::store::keyspace::ADOPTED_BYTES;

/// After a large argument this much is read too: its command's options, and the start of the next.
const LOOK_AHEAD: usize = 512;
/// A buffer grows to at most this many times what has arrived, and never only by what was declared. Even its
/// unused part can be resident, so the smaller factor applies while clients hold much memory.
const ROOM_PER_BYTE: usize = 32;
const FRUGAL_ROOM_PER_BYTE: usize = 2;
const MAX_READ: usize = 1 << 20;

pub enum Intake {
    /// Move the input to the worker's shared buffer, and read up to this much more behind it.
    Borrowed(usize),
    /// Read up to this much more into the connection's own buffer.
    Own(usize),
}

impl Session {
    /// The buffer to append newly arrived bytes to.
    #[inline]
    pub fn input(&mut self) -> &mut BytesMut {
        self.is_starved = false;
        &mut self.input
    }

    #[inline]
    pub fn prepare_intake(&mut self) -> Intake {
        let own = (!self.input.is_empty()).then(|| self.make_room()).flatten();
        self.is_borrowed |= own.is_none();
        // One large request is likely to be followed by another. Read little, since these bytes would be
        // copied.
        let most = if self.last_large > 0 {
            4 * LOOK_AHEAD
        } else {
            usize::MAX
        };
        own.map_or(Intake::Borrowed(most), Intake::Own)
    }

    #[inline(never)]
    fn make_room(&mut self) -> Option<usize> {
        let len = self.input.len();
        let Some(argument) = self.awaited_argument() else {
            let more = (len >= ADOPTED_BYTES).then_some(len.min(MAX_READ));
            return more.inspect(|&more| self.input.reserve(more));
        };
        let end = argument.end + LOOK_AHEAD;
        if self.is_borrowed || self.input.capacity() < end.min(len + ADOPTED_BYTES) {
            // Leave space to spare, or a request with many large arguments would be copied for each of them.
            let wanted = end + argument.start / 2;
            let most = match self.is_frugal {
                true => len * FRUGAL_ROOM_PER_BYTE,
                false => (len * ROOM_PER_BYTE).max(2 * self.last_large),
            };
            let mut own = BytesMut::with_capacity(wanted.min(most.max(len + 2 * ADOPTED_BYTES)));
            own.extend_from_slice(&self.input);
            self.input = own;
            self.is_borrowed = false;
        }
        Some(end.min(self.input.capacity()) - len)
    }

    /// Where in the input a large argument lies that has begun to arrive.
    fn awaited_argument(&self) -> Option<Range<usize>> {
        let awaited = self.is_starved.then(|| self.parser.awaited(&self.input))?;
        awaited.filter(|argument| argument.len() >= ADOPTED_BYTES)
    }

    /// The input may be a piece of the worker's read buffer, or the tail of a huge request. An idle
    /// connection must keep neither alive.
    #[inline]
    pub(super) fn release_buffer(&mut self) {
        if !self.input.is_empty() && self.awaited_argument().is_some() {
            self.make_room();
        } else if std::mem::take(&mut self.is_borrowed) || self.input.is_empty() {
            self.input = BytesMut::from(&self.input[..]);
        }
    }
}
