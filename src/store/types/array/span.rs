//! A range of an array's indexes, with the direction in which a command reads it.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: u64,
    /// The first index above the span. It fits, because no element has the highest `u64` as its index.
    end: u64,
    is_reversed: bool,
}

impl Span {
    pub const ALL: Self = Self::upwards(0..u64::MAX);

    pub const fn upwards(range: Range<u64>) -> Self {
        Self {
            start: range.start,
            end: range.end,
            is_reversed: false,
        }
    }

    /// From one index to another, both included. It runs downwards if `last` is the lower.
    #[inline]
    pub fn between(first: u64, last: u64) -> Self {
        Self {
            start: first.min(last),
            end: first.max(last) + 1,
            is_reversed: first > last,
        }
    }

    pub fn reversed(self) -> Self {
        Self {
            is_reversed: !self.is_reversed,
            ..self
        }
    }

    /// A range in this span's direction.
    #[inline]
    pub(super) fn narrowed(self, Range { start, end }: Range<u64>) -> Self {
        Self { start, end, ..self }
    }

    /// The index that is read last.
    pub fn last(self) -> u64 {
        match self.is_reversed {
            true => self.start,
            false => self.end - 1,
        }
    }

    /// What is left of the span once `index` has been read.
    pub fn after(self, index: u64) -> Self {
        match self.is_reversed {
            true => Self { end: index, ..self },
            false => Self {
                start: index + 1,
                ..self
            },
        }
    }

    #[inline]
    pub fn range(self) -> Range<u64> {
        self.start..self.end
    }

    /// How many indexes it covers.
    pub fn width(self) -> u64 {
        self.end - self.start
    }

    /// Gives ascending items in the span's direction.
    #[inline]
    pub(super) fn direct<I: DoubleEndedIterator>(
        self,
        mut items: I,
    ) -> impl Iterator<Item = I::Item> {
        std::iter::from_fn(
            #[inline(always)]
            move || match self.is_reversed {
                true => items.next_back(),
                false => items.next(),
            },
        )
    }
}
