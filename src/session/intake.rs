//! Where a connection's next bytes are read to. An idle connection owns no buffer, and a request with a
//! large argument ends up in one that fits it, where the keyspace can leave the argument.

use bytes::BytesMut;

use super::Session;
use crate::keyspace::ADOPTED_BYTES;

/// After a large argument this much is read too: its command's options, and the start of the next.
const LOOK_AHEAD: usize = 512;
/// Room grows with what has arrived, and never only with what was declared.
const ROOM_PER_BYTE: usize = 32;
const MAX_READ: usize = 1 << 20;

pub enum Intake {
    /// The input is to be moved to the worker's buffer, and become a piece of that.
    Borrowed,
    /// It has room for this much more.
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
        own.map_or(Intake::Borrowed, Intake::Own)
    }

    #[inline(never)]
    fn make_room(&mut self) -> Option<usize> {
        let len = self.input.len();
        let awaited = self
            .is_starved
            .then(|| self.parser.awaited(&self.input))
            .flatten();
        let Some(argument) = awaited.filter(|argument| argument.len() >= ADOPTED_BYTES) else {
            let more = (len >= ADOPTED_BYTES).then_some(len.min(MAX_READ));
            return more.inspect(|&more| self.input.reserve(more));
        };
        let end = argument.end + LOOK_AHEAD;
        if self.is_borrowed || self.input.capacity() < end.min(len + ADOPTED_BYTES) {
            // A request of many such arguments must not be copied for each.
            let wanted = end + argument.start / 2;
            let mut own =
                BytesMut::with_capacity(wanted.min((len * ROOM_PER_BYTE).max(2 * ADOPTED_BYTES)));
            own.extend_from_slice(&self.input);
            (self.input, self.is_borrowed) = (own, false);
        }
        Some(end.min(self.input.capacity()) - len)
    }

    /// The input may be a piece of the worker's read buffer, or the tail of a huge request. An idle
    /// connection must keep neither alive.
    #[inline]
    pub(super) fn release_buffer(&mut self) {
        if std::mem::take(&mut self.is_borrowed) || self.input.is_empty() {
            self.input = BytesMut::from(&self.input[..]);
        }
    }
}
