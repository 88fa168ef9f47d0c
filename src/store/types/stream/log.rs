//! A stream's entries in order of ID, in shared nodes that are never empty, and the counters from
//! which consumer groups work out how far behind they are.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::StreamId;
use super::node::{Node, StreamEntry};
use crate::store::types::Limits;

/// Which of the oldest entries a trim removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    /// Stops at a node that would be left in part, or would take the count past `limit`.
    WholeNodes {
        limit: usize,
    },
}

/// What a trim does with one entry.
pub(super) enum Verdict {
    Delete,
    Keep,
    KeepAllLater,
}

/// The history that a stream keeps beyond its entries. XSETID replaces it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub last_id: StreamId,
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

#[derive(Clone, Default)]
pub struct EntryLog {
    nodes: VecDeque<Arc<Node>>,
    len: usize,
    node_bytes: usize,
    history: History,
}

impl EntryLog {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(Arc::as_ref)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.nodes.capacity() * size_of::<Arc<Node>>() + self.node_bytes
    }

    #[inline]
    pub fn first(&self) -> Option<StreamEntry<'_>> {
        Some(self.nodes.front()?.entry(0))
    }

    #[inline]
    pub fn last(&self) -> Option<StreamEntry<'_>> {
        self.nodes.back().map(|node| node.entry(node.len() - 1))
    }

    /// The first entry's ID, or 0-0 if there is none.
    #[inline]
    pub fn first_id(&self) -> StreamId {
        self.nodes.front().map_or(StreamId::MIN, |node| node.id(0))
    }

    pub fn get(&self, id: StreamId) -> Option<StreamEntry<'_>> {
        let (node, index) = self.find(id)?;
        Some(self.nodes[node].entry(index))
    }

    #[inline]
    pub fn range(&self, ids: RangeInclusive<StreamId>) -> Entries<'_> {
        let start = self.seek(*ids.start());
        let end = match ids.end().next() {
            Some(beyond) => self.seek(beyond),
            None => (self.nodes.len(), 0),
        };
        Entries {
            nodes: &self.nodes,
            start,
            end: end.max(start),
        }
    }

    /// The entries with an ID above `id`.
    #[inline]
    pub fn after(&self, id: StreamId) -> Entries<'_> {
        match id.next() {
            Some(next) => self.range(next..=StreamId::MAX),
            None => self.range(StreamId::MAX..=StreamId::MIN),
        }
    }

    /// Whether an entry from `id` on is known to have been deleted.
    pub(super) fn has_deletions_from(&self, id: StreamId) -> bool {
        let deleted = self.history.max_deleted_id;
        !self.is_empty() && deleted != StreamId::MIN && id <= deleted
    }

    /// How many entries were ever added up to and including `id`, if that can be told.
    pub fn added_through(&self, id: StreamId) -> Option<u64> {
        let History {
            last_id,
            max_deleted_id,
            entries_added,
        } = self.history;
        if entries_added == 0 || (self.is_empty() && id <= last_id) {
            return Some(entries_added);
        }
        if id != StreamId::MIN && id < max_deleted_id {
            return None;
        }
        if id >= last_id {
            return (id == last_id).then_some(entries_added);
        }
        let first_id = self.first_id();
        let trimmed = entries_added.saturating_sub(self.len as u64);
        (max_deleted_id < first_id && id <= first_id).then(|| trimmed + u64::from(id == first_id))
    }

    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        id: StreamId,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
        limits: &Limits,
    ) {
        assert!(id > self.history.last_id, "stream IDs only grow");
        let sizes = fields.clone().map(|(name, value)| name.len() + value.len());
        let bytes = sizes.sum();
        let has_room = |node: &Arc<Node>| node.has_room_for(bytes, limits);
        if !self.nodes.back().is_some_and(has_room) {
            let names = fields.clone().map(|(name, _)| name);
            self.open_node(Node::new(id, names, self.nodes.back().map(Arc::as_ref)));
        }
        self.change(self.nodes.len() - 1, |node| node.push(id, fields));
        self.history.last_id = id;
        self.history.entries_added += 1;
    }

    pub(super) fn push_node(&mut self, node: Node) {
        assert!(node.id(0) > self.history.last_id, "stream IDs only grow");
        self.len += node.len();
        self.history.last_id = node.last_id();
        self.history.entries_added += node.len() as u64;
        self.open_node(node);
    }

    fn open_node(&mut self, node: Node) {
        if let Some(last) = self.nodes.len().checked_sub(1) {
            self.change(last, Node::shrink_to_fit);
        }
        self.node_bytes += node.heap_bytes();
        self.nodes.push_back(Arc::new(node));
    }

    pub(super) fn set_history(&mut self, history: History) {
        self.history = history;
        if let Some(last) = self.nodes.len().checked_sub(1) {
            self.change(last, |node| node.end_by(history.last_id));
        }
    }

    pub(super) fn delete(&mut self, id: StreamId) -> bool {
        let Some((node, index)) = self.find(id) else {
            return false;
        };
        self.remove(node, index..index + 1);
        self.history.max_deleted_id = self.history.max_deleted_id.max(id);
        true
    }

    /// Removes the oldest entries, or those of them that `judge` allows. Returns how many.
    pub(super) fn trim(
        &mut self,
        threshold: Threshold,
        precision: Precision,
        mut judge: Option<&mut dyn FnMut(StreamId) -> Verdict>,
    ) -> usize {
        let old_len = self.len;
        let mut place = 0;
        while let Some(node) = self.nodes.get(place) {
            let (excess, whole) = match threshold {
                Threshold::MaxLen(max) => {
                    let excess = self.len.saturating_sub(max);
                    (excess, excess >= node.len())
                }
                Threshold::MinId(min) => (node.count_below(min), node.last_id() < min),
            };
            let held_back = match precision {
                Precision::Exact => false,
                Precision::WholeNodes { limit } => {
                    old_len - self.len + node.len() > limit || (!whole && judge.is_none())
                }
            };
            if excess == 0 || held_back {
                break;
            }
            let node_count = self.nodes.len();
            let go_on = match &mut judge {
                Some(judge) => self.sift(place, threshold, judge),
                None => {
                    self.remove(place, 0..excess.min(node.len()));
                    true
                }
            };
            if !(whole && go_on) {
                break;
            }
            place += usize::from(self.nodes.len() == node_count);
        }
        old_len - self.len
    }

    /// Trims one node entry by entry, and says whether later nodes are worth a look.
    fn sift(
        &mut self,
        place: usize,
        threshold: Threshold,
        judge: &mut dyn FnMut(StreamId) -> Verdict,
    ) -> bool {
        let mut index = 0;
        for _ in 0..self.nodes[place].len() {
            let id = self.nodes[place].id(index);
            let verdict = match threshold {
                Threshold::MaxLen(max) if self.len <= max => Verdict::KeepAllLater,
                Threshold::MinId(min) if id >= min => Verdict::KeepAllLater,
                _ => judge(id),
            };
            match verdict {
                Verdict::Delete => self.remove(place, index..index + 1),
                Verdict::Keep => index += 1,
                Verdict::KeepAllLater => return false,
            }
        }
        true
    }

    pub(super) fn shed(&mut self, nodes: usize) -> bool {
        self.nodes.truncate(self.nodes.len().saturating_sub(nodes));
        self.nodes.is_empty()
    }

    fn remove(&mut self, place: usize, range: Range<usize>) {
        let node = &self.nodes[place];
        if range.len() < node.len() {
            return self.change(place, |node| node.remove(range));
        }
        self.len -= node.len();
        self.node_bytes -= node.heap_bytes();
        self.nodes.remove(place);
        if self.nodes.capacity() > 4 * self.nodes.len() + 8 {
            self.nodes.shrink_to(2 * self.nodes.len());
        }
    }

    #[inline]
    fn change(&mut self, place: usize, change: impl FnOnce(&mut Node)) {
        let node = Arc::make_mut(&mut self.nodes[place]);
        self.len -= node.len();
        self.node_bytes -= node.heap_bytes();
        change(node);
        self.len += node.len();
        self.node_bytes += node.heap_bytes();
    }

    fn find(&self, id: StreamId) -> Option<Place> {
        let (node, index) = self.seek(id);
        (self.nodes.get(node)?.id(index) == id).then_some((node, index))
    }

    /// The place of the first entry whose ID is at least `id`, or the end.
    #[inline]
    fn seek(&self, id: StreamId) -> Place {
        let is_before = |node: &Arc<Node>| node.last_id() < id;
        let count = self.nodes.len();
        // Readers mostly start at the oldest entry or follow the newest.
        let place = if !self.nodes.front().is_some_and(is_before) {
            0
        } else if count > 1 && is_before(&self.nodes[count - 2]) {
            count - 1
        } else {
            self.nodes.partition_point(is_before)
        };
        match self
            .nodes
            .get(place)
            .map(|node| (node.count_below(id), node.len()))
        {
            Some((index, len)) if index < len => (place, index),
            _ => (count.min(place + 1), 0),
        }
    }
}

/// A node's index and an entry's index within it.
type Place = (usize, usize);

/// Consecutive entries, read from either end.
#[derive(Clone)]
pub struct Entries<'a> {
    nodes: &'a VecDeque<Arc<Node>>,
    start: Place,
    end: Place,
}

impl Entries<'_> {
    /// The number of entries, or `most` if that is smaller. It costs one step for each node.
    #[inline]
    pub fn count_up_to(&self, most: usize) -> usize {
        let mut count = self.end.1;
        for node in self.nodes.range(self.start.0..self.end.0) {
            count += node.len();
            if count - self.start.1 >= most {
                break;
            }
        }
        most.min(count - self.start.1)
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = StreamEntry<'a>;

    #[inline]
    fn next(&mut self) -> Option<StreamEntry<'a>> {
        if self.start == self.end {
            return None;
        }
        let (place, index) = self.start;
        let node = &self.nodes[place];
        self.start = if index + 1 < node.len() {
            (place, index + 1)
        } else {
            (place + 1, 0)
        };
        Some(node.entry(index))
    }
}

impl<'a> DoubleEndedIterator for Entries<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<StreamEntry<'a>> {
        if self.start == self.end {
            return None;
        }
        self.end = match self.end {
            (place, 0) => (place - 1, self.nodes[place - 1].len() - 1),
            (place, index) => (place, index - 1),
        };
        Some(self.nodes[self.end.0].entry(self.end.1))
    }
}
