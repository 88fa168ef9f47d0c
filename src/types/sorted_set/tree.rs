//! A counted B+tree of scored handles. It keeps the order that its callers' predicates give it.
//!
//! No node but the root is empty, and a branch knows the first entry of each child and how many
//! entries lie below it. Nodes are shared: a write copies only the path to its leaf.

use std::iter::repeat_n;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::prefetch::prefetch;
use crate::types::member_table::{ARC_HEADER, usable_size};

const LEAF_MAX: usize = 96;
const BRANCH_MAX: usize = 32;
const BRANCH_BYTES: usize = ARC_HEADER + size_of::<Branch>();

/// A score and the handle of its member. It is unpadded because a set has one for every member.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub(super) struct Entry {
    pub(super) score: f64,
    pub(super) hash: u32,
    /// Tells apart members with the same hash.
    pub(super) serial: u8,
}

impl Entry {
    pub(super) fn is_same_member(self, other: Self) -> bool {
        self.hash == other.hash && self.serial == other.serial
    }
}

#[derive(Clone, Default)]
pub(super) struct Tree {
    root: Node,
    len: usize,
    heap_bytes: usize,
}

impl Tree {
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub(super) fn first(&self) -> Option<Entry> {
        (self.len > 0).then(|| self.root.first())
    }

    /// How many entries `precedes` holds for. It must hold for a prefix of the tree.
    pub(super) fn partition_point(&self, precedes: impl Fn(Entry) -> bool) -> usize {
        let (before, leaf) = self.leaf_where(&precedes);
        before + leaf.partition_point(&precedes)
    }

    /// The rank of an entry of the tree, given which of the others come before it.
    pub(super) fn rank(&self, entry: Entry, precedes: impl Fn(Entry) -> bool) -> usize {
        let up_to_entry = |other| entry.is_same_member(other) || precedes(other);
        let (before, leaf) = self.leaf_where(&up_to_entry);
        let mut entries = leaf.entries().iter();
        let index = entries.position(|&other| entry.is_same_member(other));
        before + index.expect("every member is in the tree")
    }

    /// The leaf that holds a rank, and the rank's index in it.
    pub(super) fn leaf_at(&self, mut rank: usize) -> (&[Entry], usize) {
        let mut node = &self.root;
        loop {
            match node {
                Node::Leaf(leaf) => return (leaf.entries(), rank),
                Node::Branch(branch) => {
                    let child;
                    (child, rank) = branch.child_at(rank);
                    node = &branch.children[child];
                }
            }
        }
    }

    /// Adds an entry after all those that `precedes` holds for.
    pub(super) fn insert(&mut self, entry: Entry, precedes: impl Fn(Entry) -> bool) {
        if self.root.is_full() {
            let mut branch = Branch::default();
            branch.adopt(0, std::mem::take(&mut self.root));
            self.root = Node::Branch(Arc::new(branch));
            self.heap_bytes += BRANCH_BYTES;
        }
        self.root.insert(entry, &precedes, &mut self.heap_bytes);
        self.len += 1;
    }

    pub(super) fn remove(&mut self, ranks: Range<usize>) {
        let mut left = ranks.len();
        self.len -= left;
        while left > 0 {
            left -= self.root.remove(ranks.start, left, &mut self.heap_bytes);
            while let Node::Branch(branch) = &self.root
                && let [only] = &branch.children[..]
            {
                self.root = only.clone();
                self.heap_bytes -= BRANCH_BYTES;
            }
        }
    }

    /// Frees about this many leaves of a tree that is being thrown away, and says if that was all.
    pub(super) fn shed(&mut self, mut leaves: usize) -> bool {
        self.root.shed(&mut leaves)
    }

    /// The last leaf whose first entry `holds` is true of, or else the first leaf, with the number
    /// of entries before it.
    fn leaf_where(&self, holds: &impl Fn(Entry) -> bool) -> (usize, &Leaf) {
        let (mut node, mut before) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(leaf) => return (before, leaf),
                Node::Branch(branch) => {
                    let child = branch.child_where(holds);
                    before += branch.counts[..child].iter().sum::<usize>();
                    node = &branch.children[child];
                }
            }
        }
    }
}

/// Loading every cache line of a node at once beats missing on each step of a search.
fn prefetch_all<T>(items: &[T]) {
    for offset in (0..size_of_val(items)).step_by(64) {
        prefetch(items.as_ptr().wrapping_byte_add(offset));
    }
}

#[derive(Clone)]
enum Node {
    Leaf(Leaf),
    Branch(Arc<Branch>),
}

impl Default for Node {
    fn default() -> Self {
        Self::Leaf(Leaf::default())
    }
}

impl Node {
    fn first(&self) -> Entry {
        match self {
            Self::Leaf(leaf) => leaf.room[0],
            Self::Branch(branch) => branch.firsts[0],
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len,
            Self::Branch(branch) => branch.counts.iter().sum(),
        }
    }

    /// How many entries or children the node has, and how many it may have.
    fn fill(&self) -> (usize, usize) {
        match self {
            Self::Leaf(leaf) => (leaf.len, LEAF_MAX),
            Self::Branch(branch) => (branch.children.len(), BRANCH_MAX),
        }
    }

    fn is_full(&self) -> bool {
        let (width, max) = self.fill();
        width == max
    }

    /// The node's own allocation, without its children's.
    fn own_bytes(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.heap_bytes(),
            Self::Branch(_) => BRANCH_BYTES,
        }
    }

    /// Inserts below a node that is not full, splitting full nodes on the way down.
    fn insert(&mut self, entry: Entry, precedes: &impl Fn(Entry) -> bool, heap_bytes: &mut usize) {
        let branch = match self {
            Self::Leaf(leaf) => return leaf.insert(entry, precedes, heap_bytes),
            Self::Branch(branch) => Arc::make_mut(branch),
        };
        let mut child = branch.child_where(precedes);
        if branch.children[child].is_full() {
            branch.split_child(child, heap_bytes);
            child += usize::from(precedes(branch.firsts[child + 1]));
        }
        branch.children[child].insert(entry, precedes, heap_bytes);
        branch.counts[child] += 1;
        if child == 0 {
            branch.firsts[0] = branch.children[0].first();
        }
    }

    /// Removes up to `count` entries from `rank` on, all from one leaf, and returns how many.
    fn remove(&mut self, rank: usize, count: usize, heap_bytes: &mut usize) -> usize {
        let branch = match self {
            Self::Leaf(leaf) => return leaf.remove(rank, count, heap_bytes),
            Self::Branch(branch) => Arc::make_mut(branch),
        };
        let (child, rank) = branch.child_at(rank);
        let removed = branch.children[child].remove(rank, count, heap_bytes);
        branch.counts[child] -= removed;
        if branch.counts[child] == 0 {
            *heap_bytes -= branch.disown(child).own_bytes();
            return removed;
        }
        if rank == 0 {
            branch.firsts[child] = branch.children[child].first();
        }
        branch.merge_if_sparse(child, heap_bytes);
        if child > 0 {
            branch.merge_if_sparse(child - 1, heap_bytes);
        }
        removed
    }

    fn split(&mut self) -> Self {
        match self {
            Self::Leaf(leaf) => {
                // Even halves would keep all leaves growing in step, which strands memory in the
                // allocator's smaller size classes.
                let third = leaf.len / 3;
                let at = third + leaf.room[third].hash as usize % third;
                let (left, right) = leaf.entries().split_at(at);
                let right = Leaf::of(&[right]);
                *leaf = Leaf::of(&[left]);
                Self::Leaf(right)
            }
            Self::Branch(branch) => {
                let mut right = Branch::default();
                right.take_from(Arc::make_mut(branch), BRANCH_MAX / 2);
                Self::Branch(Arc::new(right))
            }
        }
    }

    fn append(&mut self, right: Self) {
        match (self, right) {
            (Self::Leaf(left), Self::Leaf(right)) => {
                *left = Leaf::of(&[left.entries(), right.entries()]);
            }
            (Self::Branch(left), Self::Branch(mut right)) => {
                Arc::make_mut(left).take_from(Arc::make_mut(&mut right), 0);
            }
            _ => unreachable!("all leaves are at one depth"),
        }
    }

    fn shed(&mut self, leaves: &mut usize) -> bool {
        // Dropping a node that a clone shares frees nothing.
        if let Self::Branch(branch) = self
            && let Some(branch) = Arc::get_mut(branch)
        {
            while let Some(last) = branch.children.last_mut() {
                if *leaves == 0 || !last.shed(leaves) {
                    return false;
                }
                branch.children.pop();
                *leaves = leaves.saturating_sub(1);
            }
        }
        true
    }
}

#[derive(Clone, Default)]
struct Branch {
    firsts: SmallVec<[Entry; BRANCH_MAX]>,
    counts: SmallVec<[usize; BRANCH_MAX]>,
    children: SmallVec<[Node; BRANCH_MAX]>,
}

impl Branch {
    fn child_where(&self, holds: &impl Fn(Entry) -> bool) -> usize {
        prefetch_all(slice::from_ref(self));
        self.firsts[1..].partition_point(|&first| holds(first))
    }

    /// The child that holds a rank, and the rank within that child.
    fn child_at(&self, mut rank: usize) -> (usize, usize) {
        for (child, &count) in self.counts.iter().enumerate() {
            if rank < count {
                return (child, rank);
            }
            rank -= count;
        }
        unreachable!("a rank lies within its tree")
    }

    fn adopt(&mut self, at: usize, node: Node) {
        self.firsts.insert(at, node.first());
        self.counts.insert(at, node.count());
        self.children.insert(at, node);
    }

    fn disown(&mut self, child: usize) -> Node {
        self.firsts.remove(child);
        self.counts.remove(child);
        self.children.remove(child)
    }

    /// Appends the children of `other` from `start` on.
    fn take_from(&mut self, other: &mut Self, start: usize) {
        self.firsts.extend(other.firsts.drain(start..));
        self.counts.extend(other.counts.drain(start..));
        self.children.extend(other.children.drain(start..));
    }

    #[cold]
    fn split_child(&mut self, child: usize, heap_bytes: &mut usize) {
        let left = &mut self.children[child];
        *heap_bytes -= left.own_bytes();
        let right = left.split();
        *heap_bytes += left.own_bytes() + right.own_bytes();
        self.counts[child] -= right.count();
        self.adopt(child + 1, right);
    }

    /// Merges a child with the next if that leaves room to spare.
    fn merge_if_sparse(&mut self, child: usize, heap_bytes: &mut usize) {
        let (width, max) = self.children[child].fill();
        let Some(next) = self.children.get(child + 1) else {
            return;
        };
        if width + next.fill().0 > max * 2 / 3 {
            return;
        }
        self.counts[child] += self.counts[child + 1];
        let right = self.disown(child + 1);
        let left = &mut self.children[child];
        *heap_bytes -= left.own_bytes() + right.own_bytes();
        left.append(right);
        *heap_bytes += left.own_bytes();
    }
}

/// Its allocation follows its length, so a half-full leaf wastes nothing.
#[derive(Clone, Default)]
struct Leaf {
    room: Arc<[Entry]>,
    len: usize,
}

impl Leaf {
    fn of(parts: &[&[Entry]]) -> Self {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if len == 0 {
            return Self::default();
        }
        let capacity = usable_size(len * size_of::<Entry>()) / size_of::<Entry>();
        let mut room: Arc<[Entry]> = repeat_n(Entry::default(), capacity).collect();
        let mut rest = Arc::make_mut(&mut room);
        for part in parts {
            let filled;
            (filled, rest) = rest.split_at_mut(part.len());
            filled.copy_from_slice(part);
        }
        Self { room, len }
    }

    fn entries(&self) -> &[Entry] {
        &self.room[..self.len]
    }

    fn heap_bytes(&self) -> usize {
        match size_of_val(&*self.room) {
            0 => 0,
            bytes => ARC_HEADER + bytes,
        }
    }

    fn partition_point(&self, precedes: &impl Fn(Entry) -> bool) -> usize {
        prefetch_all(self.entries());
        self.entries().partition_point(|&entry| precedes(entry))
    }

    fn insert(&mut self, entry: Entry, precedes: &impl Fn(Entry) -> bool, heap_bytes: &mut usize) {
        let at = self.partition_point(precedes);
        if self.len == self.room.len() {
            let (left, right) = self.entries().split_at(at);
            return self.replace(Self::of(&[left, &[entry], right]), heap_bytes);
        }
        let room = Arc::make_mut(&mut self.room);
        room.copy_within(at..self.len, at + 1);
        room[at] = entry;
        self.len += 1;
    }

    fn remove(&mut self, at: usize, count: usize, heap_bytes: &mut usize) -> usize {
        let count = count.min(self.len - at);
        if at + count < self.len {
            Arc::make_mut(&mut self.room).copy_within(at + count..self.len, at);
        }
        self.len -= count;
        if self.len * 3 + 8 < self.room.len() {
            self.replace(Self::of(&[self.entries()]), heap_bytes);
        }
        count
    }

    fn replace(&mut self, new: Self, heap_bytes: &mut usize) {
        *heap_bytes = *heap_bytes + new.heap_bytes() - self.heap_bytes();
        *self = new;
    }
}
