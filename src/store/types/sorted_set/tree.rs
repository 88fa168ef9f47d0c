//! A counted B+tree of scored handles. It keeps the order that its callers give it.
//!
//! No node but the root is empty. A branch knows how many entries lie below each child, and has a
//! separator between each two. Nodes are shared: a write copies only the path to its leaf.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use smallvec::SmallVec;

use super::item::{Entry, Members, Place, Separator};
use super::leaf::{Leaf, prefetch_all};
use crate::store::types::member_table::ARC_HEADER;

const LEAF_MAX: usize = 96;
/// The most children that fit in 2 KB, which is one of the allocator's size classes.
const BRANCH_MAX: usize = 31;
const BRANCH_BYTES: usize = ARC_HEADER + size_of::<Branch>();
const _: () = assert!(BRANCH_BYTES <= 2048);

#[derive(Clone, Default)]
pub(super) struct Tree {
    root: Node,
    lowest_score: Option<f64>,
    heap_bytes: usize,
}

impl Tree {
    /// Builds a tree from the leaves up, of nodes that have room for a quarter more.
    pub(super) fn from_sorted(entries: &[Entry], members: &impl Members) -> Self {
        let mut heap_bytes = 0;
        // Each node stands beside the separator on its left, which the first lacks.
        let mut level: Vec<(Option<Separator>, Node)> = Vec::new();
        let mut last = None;
        for part in entries.chunks(even_share(entries.len(), LEAF_MAX)) {
            let separator = last.map(|last| Separator::between(last, part[0], members));
            let leaf = Leaf::of(&[part]);
            heap_bytes += leaf.heap_bytes() + separator.as_ref().map_or(0, Separator::heap_bytes);
            level.push((separator, Node::Leaf(leaf)));
            last = part.last().copied();
        }
        while level.len() > 1 {
            let share = even_share(level.len(), BRANCH_MAX);
            let mut nodes = std::mem::take(&mut level).into_iter();
            while let Some((separator, first)) = nodes.next() {
                let mut branch = Branch::above(first);
                for (separator, node) in nodes.by_ref().take(share - 1) {
                    branch.separators.extend(separator);
                    branch.counts.push(node.count());
                    branch.children.push(node);
                }
                heap_bytes += BRANCH_BYTES;
                level.push((separator, Node::Branch(Arc::new(branch))));
            }
        }
        Self {
            root: level.pop().map(|(_, root)| root).unwrap_or_default(),
            lowest_score: entries.first().map(|entry| entry.score),
            heap_bytes,
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub(super) fn lowest_score(&self) -> Option<f64> {
        self.lowest_score
    }

    pub(super) fn count_before(&self, place: &impl Place) -> usize {
        let (before, leaf) = self.leaf_of(place);
        before + leaf.index_of(place)
    }

    /// The rank of an entry of the tree, given the place just after it.
    pub(super) fn rank(&self, entry: Entry, place: &impl Place) -> usize {
        let (before, leaf) = self.leaf_of(place);
        prefetch_all(leaf.entries());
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

    pub(super) fn insert(&mut self, entry: Entry, members: &impl Members, place: &impl Place) {
        if self.root.is_full() {
            let branch = Branch::above(std::mem::take(&mut self.root));
            self.root = Node::Branch(Arc::new(branch));
            self.heap_bytes += BRANCH_BYTES;
        }
        self.root
            .insert(entry, members, place, &mut self.heap_bytes);
        if self.lowest_score.is_none_or(|lowest| entry.score < lowest) {
            self.lowest_score = Some(entry.score);
        }
    }

    pub(super) fn remove(&mut self, ranks: Range<usize>) {
        let mut left = ranks.len();
        while left > 0 {
            left -= self.root.remove(ranks.start, left, &mut self.heap_bytes);
            while let Node::Branch(branch) = &self.root
                && let [only] = &branch.children[..]
            {
                self.root = only.clone();
                self.heap_bytes -= BRANCH_BYTES;
            }
        }
        if ranks.start == 0 {
            self.lowest_score = self.leaf_at(0).0.first().map(|entry| entry.score);
        }
    }

    /// Frees about this many leaves of a tree that is being thrown away, and says if that was all.
    pub(super) fn shed(&mut self, mut leaves: usize) -> bool {
        self.root.shed(&mut leaves)
    }

    /// The leaf in which a place lies, with the number of entries before it.
    fn leaf_of(&self, place: &impl Place) -> (usize, &Leaf) {
        let mut node = &self.root;
        let mut before = 0;
        loop {
            match node {
                Node::Leaf(leaf) => return (before, leaf),
                Node::Branch(branch) => {
                    let child = branch.child_of(place);
                    before += branch.counts[..child].iter().sum::<usize>();
                    node = &branch.children[child];
                }
            }
        }
    }
}

/// How many of `total` items go in each node, if nodes of up to `max` are to be alike and not full.
fn even_share(total: usize, max: usize) -> usize {
    let total = total.max(1);
    total.div_ceil(total.div_ceil(max * 4 / 5))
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
    fn insert(
        &mut self,
        entry: Entry,
        members: &impl Members,
        place: &impl Place,
        heap_bytes: &mut usize,
    ) {
        let branch = match self {
            Self::Leaf(leaf) => return leaf.insert(entry, place, heap_bytes),
            Self::Branch(branch) => Arc::make_mut(branch),
        };
        let mut child = branch.child_of(place);
        if branch.children[child].is_full() {
            branch.split_child(child, entry, members, heap_bytes);
            child += usize::from(place.is_after(&branch.separators[child]));
        }
        branch.children[child].insert(entry, members, place, heap_bytes);
        branch.counts[child] += 1;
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
            let (separator, empty) = branch.remove_child(child);
            *heap_bytes -= separator.map_or(0, |it| it.heap_bytes()) + empty.own_bytes();
            return removed;
        }
        branch.merge_if_sparse(child, heap_bytes);
        if child > 0 {
            branch.merge_if_sparse(child - 1, heap_bytes);
        }
        removed
    }

    fn split(
        &mut self,
        incoming: Entry,
        members: &impl Members,
        heap_bytes: &mut usize,
    ) -> (Separator, Self) {
        match self {
            Self::Leaf(leaf) => {
                let at = leaf.split_point(incoming);
                let (left, right) = leaf.entries().split_at(at);
                let separator = Separator::between(left[at - 1], right[0], members);
                *heap_bytes += separator.heap_bytes();
                let right = Leaf::of(&[right]);
                *leaf = Leaf::of(&[left]);
                (separator, Self::Leaf(right))
            }
            Self::Branch(branch) => {
                let mut right = Branch::default();
                let left = Arc::make_mut(branch);
                right.take_from(left, BRANCH_MAX / 2);
                let separator = left.separators.pop().expect("a full branch has separators");
                (separator, Self::Branch(Arc::new(right)))
            }
        }
    }

    fn append(&mut self, separator: Separator, right: Self, heap_bytes: &mut usize) {
        match (self, right) {
            (Self::Leaf(left), Self::Leaf(right)) => {
                *left = Leaf::of(&[left.entries(), right.entries()]);
                *heap_bytes -= separator.heap_bytes();
            }
            (Self::Branch(left), Self::Branch(mut right)) => {
                let left = Arc::make_mut(left);
                left.separators.push(separator);
                left.take_from(Arc::make_mut(&mut right), 0);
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
    separators: SmallVec<[Separator; BRANCH_MAX - 1]>,
    counts: SmallVec<[usize; BRANCH_MAX]>,
    children: SmallVec<[Node; BRANCH_MAX]>,
}

impl Branch {
    fn above(child: Node) -> Self {
        let mut branch = Self::default();
        branch.counts.push(child.count());
        branch.children.push(child);
        branch
    }

    fn child_of(&self, place: &impl Place) -> usize {
        prefetch_all(slice::from_ref(self));
        self.separators
            .partition_point(|separator| place.is_after(separator))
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

    /// Takes out a child and the separator before it, or after it if it is the first.
    fn remove_child(&mut self, child: usize) -> (Option<Separator>, Node) {
        let has_sibling = self.children.len() > 1;
        let separator = has_sibling.then(|| self.separators.remove(child.saturating_sub(1)));
        self.counts.remove(child);
        (separator, self.children.remove(child))
    }

    /// Appends the children of `other` from `start` on.
    fn take_from(&mut self, other: &mut Self, start: usize) {
        self.separators.extend(other.separators.drain(start..));
        self.counts.extend(other.counts.drain(start..));
        self.children.extend(other.children.drain(start..));
    }

    #[cold]
    fn split_child(
        &mut self,
        child: usize,
        incoming: Entry,
        members: &impl Members,
        heap_bytes: &mut usize,
    ) {
        let left = &mut self.children[child];
        *heap_bytes -= left.own_bytes();
        let (separator, right) = left.split(incoming, members, heap_bytes);
        *heap_bytes += left.own_bytes() + right.own_bytes();
        self.counts[child] -= right.count();
        self.separators.insert(child, separator);
        self.counts.insert(child + 1, right.count());
        self.children.insert(child + 1, right);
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
        let (separator, right) = self.remove_child(child + 1);
        let separator = separator.expect("siblings are separated");
        let left = &mut self.children[child];
        *heap_bytes -= left.own_bytes() + right.own_bytes();
        left.append(separator, right, heap_bytes);
        *heap_bytes += left.own_bytes();
    }
}
