//! The array type: values at 64-bit indexes, with holes between them, and a cursor for appending.
//!
//! The elements lie in shared slices of a few kilobytes. Each slice has a *start*, and holds the elements from that
//! index up to the next slice's start. So time and memory follow the number of elements, and never their indexes.
//! No slice is empty, unless the whole array is.

mod float;
mod ring;
mod slice;
mod span;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub use self::float::{as_float, push_float};
use self::slice::Slice;
pub use self::span::Span;
use super::packed::Strings;
use super::{Collection, Limits};
use crate::primitives::prefetch::prefetch_start;

/// The highest index that an element may have.
pub const MAX_INDEX: u64 = u64::MAX - 1;

#[derive(Clone, Default)]
pub struct Array {
    /// The slice that starts at 0. A small array has no other.
    first: Arc<Slice>,
    later: Option<Box<Later>>,
    /// The index that ARINSERT writes to next. It may be one above [`MAX_INDEX`].
    pub cursor: u64,
}

/// The slices after the first by their starts, with their total elements and bytes.
#[derive(Clone, Default)]
struct Later {
    slices: BTreeMap<u64, Arc<Slice>>,
    len: usize,
    bytes: usize,
}

impl Later {
    fn insert(&mut self, start: u64, slice: Arc<Slice>) {
        self.len += slice.len();
        self.bytes += slice.heap_bytes();
        self.slices.insert(start, slice);
    }
}

/// How many slices of one kind an array has, and how many elements they hold.
#[derive(Clone, Copy, Default)]
pub struct SliceTotals {
    pub slices: usize,
    pub elements: usize,
}

impl Array {
    /// The index after the last element.
    #[inline]
    pub fn end(&self) -> u64 {
        let (_, last) = self.slice_for(u64::MAX);
        (last.len().checked_sub(1)).map_or(0, |place| last.index(place) + 1)
    }

    #[inline]
    pub fn get(&self, index: u64) -> Option<&[u8]> {
        self.slice_for(index).1.get(index)
    }

    /// The elements in a span, with their indexes.
    #[inline]
    pub fn elements(&self, span: Span) -> impl Iterator<Item = (u64, &[u8])> {
        let slices = self.slices(span.range());
        span.direct(slices.flat_map(move |slice| slice.elements(span.range())))
    }

    /// Divides a span's elements by their slices. The parts come in the span's direction, and their values upwards.
    #[inline]
    pub fn parts(&self, span: Span) -> impl Iterator<Item = (Span, Strings<'_>)> {
        let parts = (self.slices(span.range())).filter_map(move |it| it.part(span.range()));
        (span.direct(parts)).map(move |(range, values)| (span.narrowed(range), values))
    }

    /// Starts loading some elements, so that their cache misses overlap.
    #[inline]
    pub fn prefetch_elements(&self, indexes: impl Iterator<Item = u64>) {
        if self.later.is_some() {
            let slices = indexes.take(16).map(|it| (it, self.slice_for(it).1));
            let slices = SmallVec::<[_; 16]>::from_iter(slices);
            (slices.iter()).for_each(|(index, slice)| slice.prefetch(*index));
        }
    }

    /// What is at each index of a span, holes included.
    #[inline]
    pub fn positions(&self, span: Span) -> impl Iterator<Item = Option<&[u8]>> {
        let mut elements = self.elements(span).peekable();
        span.direct(span.range()).map(move |index| {
            let element = elements.next_if(|element| element.0 == index);
            element.map(|(_, value)| value)
        })
    }

    /// Counts the elements in a span, but no more than `most`.
    pub fn count(&self, span: Span, most: usize) -> usize {
        let mut count = 0;
        for slice in self.slices(span.range()) {
            count += slice.places(span.range()).len();
            if count >= most {
                return most;
            }
        }
        count
    }

    /// Stores an element, and says whether its index was free.
    #[inline]
    pub fn set(&mut self, index: u64, value: &[u8], limits: &Limits) -> bool {
        loop {
            match self.change(index, |slice| Slice::try_set(slice, index, value, limits)) {
                Some(is_new) => return is_new,
                None => self.split_for(index),
            }
        }
    }

    /// Removes the elements in a span that is not empty, and counts them. The slices that go whole are returned too,
    /// so that they can be freed later.
    pub fn remove(&mut self, span: Span, limits: &Limits) -> (usize, Option<Self>) {
        let (len, range) = (self.len(), span.range());
        let (low, slice) = self.slice_for(range.start);
        slice.prefetch(range.start);
        let high = match span.width() {
            1 => low,
            _ => self.slice_for(range.end - 1).0,
        };
        let mut whole = None;
        if high > low {
            whole = self.take_slices(low + 1..high);
            self.trim(high, range.clone(), limits);
        }
        self.trim(low, range, limits);
        let whole = whole.map(|later| Self {
            later: Some(Box::new(later)),
            ..Self::default()
        });
        (len - self.len(), whole)
    }

    pub fn slice_count(&self) -> usize {
        1 + self.later.as_ref().map_or(0, |later| later.slices.len())
    }

    /// The totals of the slices without holes, and of those with.
    pub fn slice_totals(&self) -> [SliceTotals; 2] {
        let mut totals = [SliceTotals::default(); 2];
        for slice in self.slices(Span::ALL.range()) {
            let total = &mut totals[usize::from(slice.has_holes())];
            total.slices += 1;
            total.elements += slice.len();
        }
        totals
    }

    /// The slice that an index belongs to, with its start.
    #[inline]
    fn slice_for(&self, index: u64) -> (u64, &Slice) {
        let later = (self.later.as_ref()).and_then(|it| it.slices.range(..=index).next_back());
        later.map_or((0, &self.first), |(&start, slice)| (start, slice))
    }

    #[inline]
    fn slices(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = &Slice> {
        let (start, first) = self.slice_for(range.start);
        let starts = start + 1..range.end.max(start + 1);
        let later = self.later.as_ref().map(|later| later.slices.range(starts));
        std::iter::once(first).chain(later.unwrap_or_default().map(|(_, slice)| &**slice))
    }

    /// Changes the slice that an index belongs to, and keeps the totals right.
    #[inline]
    fn change<R>(&mut self, index: u64, change: impl FnOnce(&mut Arc<Slice>) -> R) -> R {
        if let Some(later) = self.later.as_deref_mut()
            && let Some((_, slice)) = later.slices.range_mut(..=index).next_back()
        {
            slice.prefetch(index);
            let (len, bytes) = (slice.len(), slice.heap_bytes());
            let result = change(slice);
            later.len = later.len + slice.len() - len;
            later.bytes = later.bytes + slice.heap_bytes() - bytes;
            return result;
        }
        change(&mut self.first)
    }

    /// Divides a slice that has no room for an index. If the index is beyond either end of its elements, these stay
    /// together, so an array that is filled in order has full slices.
    #[cold]
    fn split_for(&mut self, index: u64) {
        let (start, upper) = self.change(index, |slice| match slice.find(index) {
            Err(0) => (slice.index(0), std::mem::take(slice)),
            Err(place) if place == slice.len() => (slice.index(place - 1) + 1, Arc::default()),
            _ => {
                let half = slice.len() / 2;
                let upper = Arc::make_mut(slice).split_off(half);
                (upper.index(0), Arc::new(upper))
            }
        });
        self.later.get_or_insert_default().insert(start, upper);
    }

    /// Takes out the slices whose starts are in a range, if there are any.
    fn take_slices(&mut self, starts: Range<u64>) -> Option<Later> {
        let later = self.later.as_deref_mut()?;
        let mut taken = Later::default();
        (later.slices.extract_if(starts, |_, _| true))
            .for_each(|(start, slice)| taken.insert(start, slice));
        later.len -= taken.len;
        later.bytes -= taken.bytes;
        self.later.take_if(|later| later.slices.is_empty());
        (!taken.slices.is_empty()).then_some(taken)
    }

    /// Removes a range from one slice, and joins what is left to a neighbour if that is little.
    fn trim(&mut self, start: u64, range: Range<u64>, limits: &Limits) {
        let load = self.change(start, |slice| {
            match slice.places(range) {
                places if places.is_empty() => {}
                places if places.len() == slice.len() => *slice = Arc::default(),
                places => Arc::make_mut(slice).remove(places),
            }
            slice.load()
        });
        let Some(later) = (self.later.as_ref()).filter(|_| load <= limits.array_slice_size / 4)
        else {
            return;
        };
        let next = later
            .slices
            .range(start + 1..)
            .next()
            .map(|(&next, _)| next);
        _ = [Some(start).filter(|&start| start > 0), next]
            .into_iter()
            .flatten()
            .any(|upper| self.join_to_previous(upper, limits));
    }

    /// Joins a slice to the one before it, if either is empty or both together are half full at most.
    fn join_to_previous(&mut self, start: u64, limits: &Limits) -> bool {
        let [(_, lower), (_, upper)] = [start - 1, start].map(|index| self.slice_for(index));
        let are_small = lower.load() + upper.load() <= limits.array_slice_size / 2;
        if !(are_small || lower.is_empty() || upper.is_empty()) {
            return false;
        }
        let taken = self.take_slices(start..start + 1);
        for upper in taken.into_iter().flat_map(|it| it.slices.into_values()) {
            self.change(start, |lower| match lower.is_empty() {
                true => *lower = upper,
                false if upper.is_empty() => {}
                false => *lower = Arc::new(lower.followed_by(&upper)),
            });
        }
        true
    }
}

impl Collection for Array {
    #[inline]
    fn len(&self) -> usize {
        self.first.len() + self.later.as_ref().map_or(0, |later| later.len)
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.first.heap_bytes() + self.later.as_ref().map_or(0, |later| later.bytes)
    }

    fn prefetch(&self) {
        prefetch_start(&*self.first);
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }

    fn shed(&mut self, chunks: usize) -> bool {
        self.later
            .as_mut()
            .is_none_or(|later| (0..chunks).any(|_| later.slices.pop_last().is_none()))
    }
}
