//! A leaf of the sorted set's tree: a run of entries in order, shared until it is written.

use std::iter::repeat_n;
use std::sync::Arc;

use super::item::{Entry, Place};
use crate::primitives::prefetch::prefetch;
use crate::store::types::member_table::{ARC_HEADER, usable_size};

/// A leaf's allocation follows its length, so a half-full leaf wastes nothing.
#[derive(Clone, Default)]
pub(super) struct Leaf {
    pub slots: Arc<[Entry]>,
    pub len: usize,
}

impl Leaf {
    pub fn of(parts: &[&[Entry]]) -> Self {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if len == 0 {
            return Self::default();
        }
        let capacity = usable_size(len * size_of::<Entry>()) / size_of::<Entry>();
        let mut slots: Arc<[Entry]> = repeat_n(Entry::default(), capacity).collect();
        let mut rest = Arc::make_mut(&mut slots);
        for part in parts {
            let filled;
            (filled, rest) = rest.split_at_mut(part.len());
            filled.copy_from_slice(part);
        }
        Self { slots, len }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.slots[..self.len]
    }

    pub fn heap_bytes(&self) -> usize {
        match size_of_val(&*self.slots) {
            0 => 0,
            bytes => ARC_HEADER + bytes,
        }
    }

    pub fn split_point(&self, incoming: Entry) -> usize {
        let last = self.len - 1;
        // Scores that only rise, such as times, never come back to fill a leaf.
        if incoming.score > self.slots[last].score {
            return last;
        }
        // Even halves would keep all leaves growing in step, which strands memory in the
        // allocator's smaller size classes.
        let third = self.len / 3;
        third + self.slots[third].hash as usize % third
    }

    pub fn index_of(&self, place: &impl Place) -> usize {
        prefetch_all(self.entries());
        place.index_in(self.entries())
    }

    pub fn insert(&mut self, entry: Entry, place: &impl Place, heap_bytes: &mut usize) {
        let at = self.index_of(place);
        if self.len == self.slots.len() {
            let (left, right) = self.entries().split_at(at);
            return self.replace(Self::of(&[left, &[entry], right]), heap_bytes);
        }
        let slots = Arc::make_mut(&mut self.slots);
        slots.copy_within(at..self.len, at + 1);
        slots[at] = entry;
        self.len += 1;
    }

    pub fn remove(&mut self, at: usize, count: usize, heap_bytes: &mut usize) -> usize {
        let count = count.min(self.len - at);
        if at + count < self.len {
            Arc::make_mut(&mut self.slots).copy_within(at + count..self.len, at);
        }
        self.len -= count;
        if self.len * 3 + 8 < self.slots.len() {
            self.replace(Self::of(&[self.entries()]), heap_bytes);
        }
        count
    }

    fn replace(&mut self, new: Self, heap_bytes: &mut usize) {
        *heap_bytes = *heap_bytes + new.heap_bytes() - self.heap_bytes();
        *self = new;
    }
}

/// Loading every cache line of a node at once beats missing on each step of a search.
pub(super) fn prefetch_all<T>(items: &[T]) {
    for offset in (0..size_of_val(items)).step_by(64) {
        prefetch(items.as_ptr().wrapping_byte_add(offset));
    }
}
