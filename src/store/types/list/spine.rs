//! A long list: a deque of shared chunks, none of them empty.
//!
//! Each chunk is filed under the position of its first element. Positions are consecutive but start
//! anywhere, so a change at either end renumbers nothing and an index is found by binary search.

use std::collections::{VecDeque, vec_deque};
use std::ops::Range;
use std::sync::Arc;

use super::chunk::Chunk;
use super::{ChunkLimit, End};

/// The allocation behind an `Arc<Chunk>`.
const SHARED_CHUNK_BYTES: usize = 2 * size_of::<usize>() + size_of::<Chunk>();

#[derive(Clone)]
pub struct SpineSlot {
    start: isize,
    pub chunk: Arc<Chunk>,
}

/// Sums over some chunks.
#[derive(Clone, Copy, Default)]
struct Totals {
    len: usize,
    heap_bytes: usize,
    listpack_bytes: usize,
}

impl Totals {
    #[inline]
    fn add(&mut self, chunk: &Chunk) {
        self.len += chunk.len();
        self.heap_bytes += chunk.heap_bytes();
        self.listpack_bytes += chunk.listpack_bytes();
    }

    #[inline]
    fn subtract(&mut self, chunk: &Chunk) {
        self.len -= chunk.len();
        self.heap_bytes -= chunk.heap_bytes();
        self.listpack_bytes -= chunk.listpack_bytes();
    }

    /// Changes a chunk that is counted here, copying it first if it is shared.
    #[inline]
    fn change<R>(&mut self, slot: &mut SpineSlot, change: impl FnOnce(&mut Chunk) -> R) -> R {
        let chunk = Arc::make_mut(&mut slot.chunk);
        self.subtract(chunk);
        let result = change(chunk);
        self.add(chunk);
        result
    }
}

#[derive(Clone, Default)]
pub struct Spine {
    slots: VecDeque<SpineSlot>,
    totals: Totals,
}

impl Spine {
    pub fn new(chunk: Chunk, limit: ChunkLimit) -> Self {
        let mut spine = Self::default();
        spine.totals.add(&chunk);
        let chunk = Arc::new(chunk);
        spine.slots.push_back(SpineSlot { start: 0, chunk });
        spine.maintain(0..1, limit);
        spine
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.totals.len
    }

    #[inline]
    pub fn listpack_bytes(&self) -> usize {
        self.totals.listpack_bytes
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let slots = self.slots.capacity() * size_of::<SpineSlot>();
        size_of::<Self>() + slots + self.slots.len() * SHARED_CHUNK_BYTES + self.totals.heap_bytes
    }

    pub fn slots(&self) -> &VecDeque<SpineSlot> {
        &self.slots
    }

    pub fn to_chunk(&self) -> Chunk {
        Chunk::join(self.slots.iter().map(|slot| &*slot.chunk))
    }

    /// The slot that holds an element, and the element's index within its chunk.
    #[inline]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        let position = self.slots[0].start + index.cast_signed();
        let slot = match self.slots.get(1) {
            Some(second) if second.start <= position => {
                self.slots.partition_point(|slot| slot.start <= position) - 1
            }
            _ => 0,
        };
        (slot, position.abs_diff(self.slots[slot].start))
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8], limit: ChunkLimit) {
        let Some(slot) = end.next_of(&mut self.slots.iter_mut()) else {
            return self.push_chunk(end, element, 0);
        };
        let pushed = self.totals.change(slot, |chunk| {
            chunk.len() < limit.len
                && (chunk.try_push(end, element) || grow_and_push(chunk, end, element, limit))
        });
        if pushed {
            slot.start -= isize::from(end == End::Front);
        } else {
            self.totals.change(slot, Chunk::shrink_to_fit);
            let start = match end {
                End::Front => slot.start - 1,
                End::Back => slot.start + slot.chunk.len().cast_signed(),
            };
            self.push_chunk(end, element, start);
        }
    }

    /// Adds a chunk that is not empty at the back.
    pub fn append(&mut self, chunk: Chunk) {
        let start = self.slots.front().map_or(0, |first| first.start) + self.len().cast_signed();
        self.totals.add(&chunk);
        let chunk = Arc::new(chunk);
        self.slots.push_back(SpineSlot { start, chunk });
    }

    fn push_chunk(&mut self, end: End, element: &[u8], start: isize) {
        let mut chunk = Chunk::default();
        chunk.regrow_and_push(end, element, 128);
        self.totals.add(&chunk);
        let chunk = Arc::new(chunk);
        match end {
            End::Front => self.slots.push_front(SpineSlot { start, chunk }),
            End::Back => self.slots.push_back(SpineSlot { start, chunk }),
        }
    }

    /// Drops `count` elements from one end. `visit`, if given, sees each of them first.
    #[inline]
    pub fn pop(&mut self, end: End, mut count: usize, mut visit: Option<impl FnMut(&[u8])>) {
        while count > 0 {
            let slot = end.next_of(&mut self.slots.iter_mut());
            let slot = slot.expect("the list has that many");
            if count < slot.chunk.len() {
                let visit = |element: &[u8]| visit.iter_mut().for_each(|visit| visit(element));
                self.totals
                    .change(slot, |chunk| chunk.pop(end, count, visit));
                if end == End::Front {
                    slot.start += count.cast_signed();
                }
                return;
            }
            if let Some(visit) = &mut visit {
                end.walk(slot.chunk.iter()).for_each(visit);
            }
            count -= slot.chunk.len();
            self.totals.subtract(&slot.chunk);
            match end {
                End::Front => self.slots.pop_front(),
                End::Back => self.slots.pop_back(),
            };
            self.release_slots();
        }
    }

    /// Changes the chunk that holds an element. `change` gets the element's index within it.
    pub fn edit(
        &mut self,
        index: usize,
        limit: ChunkLimit,
        change: impl FnOnce(&mut Chunk, usize),
    ) {
        let (place, index) = self.locate(index);
        let slot = &mut self.slots[place];
        let size = |slot: &SpineSlot| (slot.chunk.len(), slot.chunk.used_bytes());
        let old_size = size(slot);
        self.totals.change(slot, |chunk| change(chunk, index));
        if size(slot) != old_size {
            self.maintain(place..place + 1, limit);
        }
    }

    /// Removes up to `most` elements equal to `element`, and returns how many there were.
    pub fn remove(&mut self, element: &[u8], from: End, most: usize, limit: ChunkLimit) -> usize {
        let mut removed = 0;
        let mut first = usize::MAX;
        let mut last = 0;
        for (place, slot) in from.walk(self.slots.iter_mut().enumerate()) {
            if removed == most {
                break;
            }
            if let Some(chunk) = slot.chunk.without(element, from, most - removed) {
                removed += slot.chunk.len() - chunk.len();
                self.totals.subtract(&slot.chunk);
                self.totals.add(&chunk);
                slot.chunk = Arc::new(chunk);
                first = first.min(place);
                last = last.max(place);
            }
        }
        if removed > 0 {
            self.maintain(first..last + 1, limit);
        }
        removed
    }

    pub fn shed(&mut self, chunks: usize) -> bool {
        self.slots.truncate(self.slots.len().saturating_sub(chunks));
        self.slots.is_empty()
    }

    /// Repairs the spine after some chunks have changed: splits overfull chunks, merges small ones, drops empty
    /// ones, and renumbers. Beyond those chunks, only the slots on their shorter side are touched.
    fn maintain(&mut self, changed: Range<usize>, limit: ChunkLimit) {
        let before = changed.start.saturating_sub(1);
        let after = self.slots.len().saturating_sub(changed.end + 1);
        let count = self.slots.len() - before - after;

        // Rotating lets the chunks leave at the front and come back at the back.
        self.slots.rotate_left(before);
        for taken in 1..=count {
            let slot = self
                .slots
                .pop_front()
                .expect("the range is within the spine");
            self.refile(slot.chunk, before + after + count - taken, limit);
        }
        self.slots.rotate_left(after);

        let len = self.slots.len();
        if before >= after {
            renumber(self.slots.range_mut(before.saturating_sub(1)..), End::Front);
        } else {
            renumber(self.slots.range_mut(..=len - after), End::Back);
        }
        self.release_slots();
    }

    /// Appends a chunk, split or merged as need be. The first `others` slots are not its neighbours.
    fn refile(&mut self, chunk: Arc<Chunk>, others: usize, limit: ChunkLimit) {
        let len = chunk.len();
        let bytes = chunk.used_bytes();
        if len == 0 {
            return self.totals.subtract(&chunk);
        }
        if len > 1 && (len > limit.len || bytes > limit.chunk_bytes()) {
            self.totals.subtract(&chunk);
            for half in chunk.halves() {
                self.totals.add(&half);
                self.refile(Arc::new(half), others, limit);
            }
            return;
        }
        // Merging only well below the limit keeps a split from being undone by the next removal.
        if let Some(last) = self.slots.range_mut(others..).next_back()
            && last.chunk.len() + len <= limit.len / 4 * 3
            && last.chunk.used_bytes() + bytes <= limit.chunk_bytes() / 4 * 3
        {
            self.totals.subtract(&chunk);
            let join = |last: &mut Chunk| *last = Chunk::join([&*last, &*chunk]);
            return self.totals.change(last, join);
        }
        self.slots.push_back(SpineSlot { start: 0, chunk });
    }

    fn release_slots(&mut self) {
        if self.slots.capacity() > 4 * self.slots.len() + 8 {
            self.slots.shrink_to(2 * self.slots.len());
        }
    }
}

/// Grows a chunk whose gaps are used up and adds an element, unless the chunk is nearly full. Says whether it
/// did.
#[cold]
fn grow_and_push(chunk: &mut Chunk, end: End, element: &[u8], limit: ChunkLimit) -> bool {
    let used = chunk.used_bytes_with(element);
    let has_room = used <= limit.chunk_bytes() - limit.chunk_bytes() / 32;
    if has_room {
        chunk.regrow_and_push(end, element, limit.chunk_bytes().min(4 * used));
    }
    has_room
}

/// Numbers slots consecutively, keeping the position of the one at `anchor`.
fn renumber(slots: vec_deque::IterMut<SpineSlot>, anchor: End) {
    anchor.walk(slots).reduce(|neighbour, slot| {
        slot.start = match anchor {
            End::Front => neighbour.start + neighbour.chunk.len().cast_signed(),
            End::Back => neighbour.start - slot.chunk.len().cast_signed(),
        };
        slot
    });
}
