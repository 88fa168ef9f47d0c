//! The list type: one chunk while it is small, then a spine of shared chunks.
//!
//! Indices out of range are the caller's fault, and panic, unless a method says otherwise.

mod builder;
mod chunk;
mod spine;
#[cfg(test)]
mod tests;

use std::collections::vec_deque;
use std::ops::{ControlFlow, Range};

pub use self::builder::ListBuilder;
use self::chunk::Chunk;
use self::spine::{Spine, SpineSlot};
use super::packed::{Strings, listpack_size};
use super::{Collection, Limits};
use crate::primitives::prefetch::prefetch_start;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Index 0, which commands call the left.
    Front,
    Back,
}

impl End {
    #[inline]
    fn next_of<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Front => items.next(),
            Self::Back => items.next_back(),
        }
    }

    /// The items in order, starting from this end.
    #[inline]
    pub fn walk<I: DoubleEndedIterator>(self, mut items: I) -> impl Iterator<Item = I::Item> {
        std::iter::from_fn(move || self.next_of(&mut items))
    }

    /// The index of the string equal to `element` that is nearest to this end.
    #[inline]
    fn search(self, run: &Strings, element: &[u8]) -> Option<usize> {
        match self {
            Self::Front => run.search::<1>(element).map(|(index, _)| index),
            Self::Back => run.search_back(element),
        }
    }
}

/// What `list-max-listpack-size` allows in one chunk.
#[derive(Clone, Copy)]
struct ChunkLimit {
    len: usize,
    bytes: usize,
}

impl ChunkLimit {
    #[inline]
    fn new(limits: &Limits) -> Self {
        let (len, bytes) = match limits.list_max_listpack_size {
            len @ 0.. => (len.max(1) as usize, 8192),
            level => (usize::MAX, 2048 << level.unsigned_abs().min(5)),
        };
        Self { len, bytes }
    }

    /// The size of a spine's full chunks. The allocator's pages open with a header, so they hold
    /// blocks of this size with less waste than blocks of a power of two.
    #[inline]
    fn chunk_bytes(self) -> usize {
        self.bytes / 8 * 7
    }

    /// Whether a list is small enough to be one chunk again. It must fit twice over, so that one
    /// near the limit does not convert back and forth.
    #[inline]
    fn fits_one_chunk_again(self, spine: &Spine) -> bool {
        let bytes = match self.len {
            usize::MAX => self.bytes / 2,
            _ => self.bytes,
        };
        listpack_size::EMPTY + spine.listpack_bytes() <= bytes && spine.len() <= self.len / 2
    }
}

#[derive(Clone)]
enum ListLayout {
    Small(Chunk),
    Large(Box<Spine>),
}

#[derive(Clone)]
pub struct List(ListLayout);

const _: () = assert!(size_of::<List>() <= 24);

impl Default for List {
    fn default() -> Self {
        Self(ListLayout::Small(Chunk::default()))
    }
}

impl List {
    /// Returns `None` for an index out of range.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        match &self.0 {
            ListLayout::Small(chunk) => chunk.iter().nth(index),
            ListLayout::Large(spine) if index < spine.len() => {
                let (slot, index) = spine.locate(index);
                spine.slots()[slot].chunk.iter().nth(index)
            }
            ListLayout::Large(_) => None,
        }
    }

    /// The element at one end.
    #[inline]
    pub fn peek(&self, end: End) -> Option<&[u8]> {
        let chunk = match &self.0 {
            ListLayout::Small(chunk) => chunk,
            ListLayout::Large(spine) => &end.next_of(&mut spine.slots().iter())?.chunk,
        };
        end.next_of(&mut chunk.iter())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.range(0..self.len())
    }

    /// The elements in a range. Going through them with `for_each` is quickest.
    #[inline]
    pub fn range(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.runs(range).flatten()
    }

    /// Shows `visit` the index of each element equal to `element`, among the `within` nearest to
    /// one end and in order from there, until it breaks.
    pub fn search<B>(
        &self,
        element: &[u8],
        from: End,
        within: usize,
        mut visit: impl FnMut(usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut unseen = match from {
            End::Front => 0..within.min(self.len()),
            End::Back => self.len().saturating_sub(within)..self.len(),
        };
        for mut run in from.walk(self.runs(unseen.clone())) {
            let mut start = match from {
                End::Front => unseen.start,
                End::Back => unseen.end - run.len(),
            };
            match from {
                End::Front => unseen.start += run.len(),
                End::Back => unseen.end -= run.len(),
            }
            while let Some(index) = from.search(&run, element) {
                visit(start + index)?;
                (start, run) = match from {
                    End::Front => (start + index + 1, run.split_at(index + 1).1),
                    End::Back => (start, run.split_at(index).0),
                };
            }
        }
        ControlFlow::Continue(())
    }

    /// The index of the element equal to `element` that is nearest to one end.
    pub fn position(&self, element: &[u8], from: End) -> Option<usize> {
        self.search(element, from, usize::MAX, ControlFlow::Break)
            .break_value()
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8], limits: &Limits) {
        self.push_all(end, std::iter::once(element), limits);
    }

    /// Pushes elements one after another.
    #[inline]
    pub fn push_all<'a>(
        &mut self,
        end: End,
        elements: impl Iterator<Item = &'a [u8]> + Clone,
        limits: &Limits,
    ) {
        let limit = ChunkLimit::new(limits);
        self.expand_for(elements.clone(), limit);
        match &mut self.0 {
            ListLayout::Small(chunk) => {
                for element in elements {
                    if !chunk.try_push(end, element) {
                        // Sliding a few cache lines is cheaper than keeping spare capacity.
                        let spare = chunk.used_bytes().saturating_sub(256) / 8;
                        let capacity = chunk.used_bytes_with(element) + spare;
                        chunk.regrow_and_push(end, element, capacity);
                    }
                }
            }
            ListLayout::Large(spine) => {
                elements.for_each(|element| spine.push(end, element, limit))
            }
        }
    }

    /// Removes up to `count` elements from one end, showing each to `visit`. Returns how many.
    #[inline]
    pub fn pop(
        &mut self,
        end: End,
        count: usize,
        limits: &Limits,
        visit: impl FnMut(&[u8]),
    ) -> usize {
        let count = count.min(self.len());
        match &mut self.0 {
            ListLayout::Small(chunk) => chunk.pop(end, count, visit),
            ListLayout::Large(spine) => spine.pop(end, count, Some(visit)),
        }
        self.contract(ChunkLimit::new(limits));
        count
    }

    /// Keeps only the elements in a range.
    pub fn trim(&mut self, keep: Range<usize>, limits: &Limits) {
        let cuts = [(End::Back, self.len() - keep.end), (End::Front, keep.start)];
        for (end, count) in cuts {
            match &mut self.0 {
                ListLayout::Small(chunk) => chunk.pop(end, count, |_| {}),
                ListLayout::Large(spine) => spine.pop(end, count, None::<fn(&[u8])>),
            }
        }
        self.contract(ChunkLimit::new(limits));
    }

    pub fn set(&mut self, index: usize, element: &[u8], limits: &Limits) {
        let limit = ChunkLimit::new(limits);
        self.expand_for(std::iter::once(element), limit);
        self.edit(index, limit, |chunk, index| chunk.set(index, element));
        self.contract(limit);
    }

    pub fn insert(&mut self, index: usize, element: &[u8], limits: &Limits) {
        if index == self.len() {
            return self.push(End::Back, element, limits);
        }
        let limit = ChunkLimit::new(limits);
        self.expand_for(std::iter::once(element), limit);
        self.edit(index, limit, |chunk, index| chunk.insert(index, element));
    }

    /// Removes up to `most` elements equal to `element`, starting from one end. Returns how many.
    pub fn remove(&mut self, element: &[u8], from: End, most: usize, limits: &Limits) -> usize {
        let old_len = self.len();
        let limit = ChunkLimit::new(limits);
        match &mut self.0 {
            // Removing one is what job queues do, and needs no new chunk.
            _ if most == 1 => {
                if let Some(index) = self.position(element, from) {
                    self.edit(index, limit, Chunk::remove);
                    self.contract(limit);
                }
            }
            ListLayout::Small(chunk) => {
                if let Some(rest) = chunk.without(element, from, most) {
                    *chunk = rest;
                }
            }
            ListLayout::Large(spine) => {
                if spine.remove(element, from, most, limit) > 0 {
                    self.contract(limit);
                }
            }
        }
        old_len - self.len()
    }

    /// The part of each chunk that lies in a range.
    #[inline]
    pub fn runs(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Strings<'_>> {
        let (first, middle, last) = match &self.0 {
            _ if range.is_empty() => Default::default(),
            ListLayout::Small(chunk) => (chunk.iter().slice(range), Default::default(), None),
            ListLayout::Large(spine) => runs_of_spine(spine, range),
        };
        let middle = middle.map(|slot| slot.chunk.iter());
        std::iter::once(first).chain(middle).chain(last)
    }

    fn edit(&mut self, index: usize, limit: ChunkLimit, change: impl FnOnce(&mut Chunk, usize)) {
        match &mut self.0 {
            ListLayout::Small(chunk) => change(chunk, index),
            ListLayout::Large(spine) => spine.edit(index, limit, change),
        }
    }

    /// Converts to the large form if one chunk would not hold these elements too.
    #[inline]
    fn expand_for<'a>(&mut self, elements: impl Iterator<Item = &'a [u8]>, limit: ChunkLimit) {
        let ListLayout::Small(chunk) = &mut self.0 else {
            return;
        };
        let size = (chunk.len(), listpack_size::EMPTY + chunk.listpack_bytes());
        let (len, bytes) = elements.fold(size, |(len, bytes), new| (len + 1, bytes + new.len()));
        // Empty elements add no bytes as Redis counts them, so their number has its own bound.
        if len > limit.len.min(limit.bytes) || bytes > limit.bytes {
            self.0 = ListLayout::Large(Box::new(Spine::new(std::mem::take(chunk), limit)));
        }
    }

    /// Gives back memory after a removal.
    #[inline]
    fn contract(&mut self, limit: ChunkLimit) {
        match &mut self.0 {
            ListLayout::Small(chunk) if chunk.heap_bytes() > 3 * chunk.used_bytes() + 128 => {
                chunk.shrink_to_fit();
            }
            ListLayout::Large(spine) if limit.fits_one_chunk_again(spine) => {
                self.0 = ListLayout::Small(spine.to_chunk());
            }
            _ => {}
        }
    }
}

/// Splits a range that is not empty into part of a chunk, whole chunks, and perhaps part of another.
fn runs_of_spine(
    spine: &Spine,
    range: Range<usize>,
) -> (
    Strings<'_>,
    vec_deque::Iter<'_, SpineSlot>,
    Option<Strings<'_>>,
) {
    let slots = spine.slots();
    let (first, start) = spine.locate(range.start);
    let head = slots[first].chunk.iter().split_at(start).1;
    if range.len() <= head.len() {
        return (head.split_at(range.len()).0, Default::default(), None);
    }
    if range.end == spine.len() {
        return (head, slots.range(first + 1..), None);
    }
    let (last, end) = spine.locate(range.end - 1);
    let tail = slots[last].chunk.iter().split_at(end + 1).0;
    (head, slots.range(first + 1..last), Some(tail))
}

impl Collection for List {
    #[inline]
    fn len(&self) -> usize {
        match &self.0 {
            ListLayout::Small(chunk) => chunk.len(),
            ListLayout::Large(spine) => spine.len(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            ListLayout::Small(chunk) => chunk.heap_bytes(),
            ListLayout::Large(spine) => spine.heap_bytes(),
        }
    }

    fn prefetch(&self) {
        match &self.0 {
            ListLayout::Small(chunk) => chunk.prefetch(),
            ListLayout::Large(spine) => prefetch_start(&**spine),
        }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            ListLayout::Small(_) => "listpack",
            ListLayout::Large(_) => "quicklist",
        }
    }

    fn shed(&mut self, chunks: usize) -> bool {
        match &mut self.0 {
            ListLayout::Small(_) => true,
            ListLayout::Large(spine) => spine.shed(chunks),
        }
    }
}
