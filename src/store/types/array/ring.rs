//! An array as a ring buffer. It does not remember a ring's size, which is taken to be the index after its last
//! element.

use super::{Array, Span};
use crate::store::types::Limits;

impl Array {
    /// The last `count` positions that the cursor has passed, oldest first. They go on from the array's end if they
    /// reach 0. `count` must not be above [`Self::end`].
    pub fn last_positions(&self, count: u64) -> [Span; 2] {
        self.positions_before(self.cursor, count)
    }

    fn positions_before(&self, index: u64, count: u64) -> [Span; 2] {
        let (end, newer) = (self.end(), count.min(index));
        [end - (count - newer)..end, index - newer..index].map(Span::upwards)
    }

    /// The array as a ring of another size, unless it can be used as it is. That is so until it is longer than the
    /// ring, or has wrapped round short of the ring's end.
    ///
    /// The newest elements are kept, back to the first hole, and are numbered from 0 in the order of their age.
    pub fn resized(&self, size: u64, limits: &Limits) -> Option<Self> {
        let end = self.end();
        if size == end || (size > end && !(1..end).contains(&self.cursor)) {
            return None;
        }
        let after_newest = (self.cursor.checked_sub(1)).map_or(0, |newest| newest % end + 1);
        let [older, newer] = self.positions_before(after_newest, size.min(end));
        let newest_first = [newer, older].map(Span::reversed).into_iter();
        let newest_first = newest_first.flat_map(|span| self.positions(span));
        let kept = newest_first.take_while(Option::is_some).count();

        let mut ring = Self::default();
        for span in self.positions_before(after_newest, kept as u64) {
            for (_, value) in self.elements(span) {
                ring.push_to_ring(size, value, limits);
            }
        }
        Some(ring)
    }

    /// Writes at the cursor, wrapped to the ring's size, and returns that index.
    pub fn push_to_ring(&mut self, size: u64, value: &[u8], limits: &Limits) -> u64 {
        let index = self.cursor % size;
        self.set(index, value, limits);
        self.cursor = index + 1;
        index
    }
}
