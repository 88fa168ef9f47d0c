//! Finds the nodes that are nearest to a vector, by following the links of the nearest that are known so far.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Code, Codes, Graph, NodeId};

/// A node and its distance in one number, which sorts the nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour(u64);

impl Neighbour {
    #[inline(always)]
    pub fn new(distance: f32, node: NodeId) -> Self {
        let bits = distance.to_bits();
        let ordered = bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | 1 << 31);
        Self(u64::from(ordered) << 32 | u64::from(node))
    }

    #[inline(always)]
    pub fn node(self) -> NodeId {
        self.0 as NodeId
    }

    #[inline(always)]
    pub fn distance(self) -> f32 {
        let ordered = (self.0 >> 32) as u32;
        f32::from_bits(ordered ^ ((!ordered.cast_signed() >> 31).cast_unsigned() | 1 << 31))
    }
}

/// The nearest few of the nodes that it is offered.
#[derive(Default)]
pub struct Nearest {
    kept: BinaryHeap<Neighbour>,
    most: usize,
}

impl Nearest {
    pub fn new(most: usize) -> Self {
        let kept = BinaryHeap::with_capacity(most.min(1024));
        Self { kept, most }
    }

    #[inline(always)]
    pub fn would_keep(&self, neighbour: Neighbour) -> bool {
        self.kept.len() < self.most || self.kept.peek().is_some_and(|&worst| neighbour <= worst)
    }

    /// [`Self::would_keep`] must hold.
    #[inline(always)]
    pub fn keep(&mut self, neighbour: Neighbour) {
        if self.kept.len() < self.most {
            self.kept.push(neighbour);
        } else if let Some(mut worst) = self.kept.peek_mut() {
            *worst = neighbour;
        }
    }

    /// The nearest first.
    pub fn take(&mut self) -> Vec<Neighbour> {
        let mut all = std::mem::take(&mut self.kept).into_vec();
        all.sort_unstable();
        all
    }
}

/// Memory that a thread keeps from one search to the next.
#[derive(Default)]
struct Workspace {
    /// A bit for each node. All are clear between searches.
    seen_bits: Vec<u64>,
    seen: Vec<NodeId>,
    /// Nodes whose links have yet to be followed.
    frontier: BinaryHeap<Reverse<Neighbour>>,
    distances: Vec<f32>,
}

thread_local! {
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

impl Workspace {
    /// Marks nodes as seen, and returns where the new ones begin in `seen`.
    #[inline(always)]
    fn see(&mut self, nodes: &[NodeId]) -> usize {
        let start = self.seen.len();
        let mut end = start;
        self.seen.resize(start + nodes.len(), 0);
        // Whether a node is new cannot be predicted, so there is no branch on it.
        for &node in nodes {
            let (word, bit) = (&mut self.seen_bits[node as usize / 64], 1 << (node % 64));
            self.seen[end] = node;
            end += usize::from(*word & bit == 0);
            *word |= bit;
        }
        self.seen.truncate(end);
        start
    }
}

/// A search of one layer. It can stop and go on later, as long as the graph stays the same.
pub struct Search<'a> {
    graph: &'a Graph,
    codes: &'a Codes,
    target: &'a Code,
    layer: usize,
    nearest: Nearest,
    space: Workspace,
    /// Where the nodes begin in `space.seen` that have not been measured.
    unmeasured: usize,
}

impl Graph {
    /// Begins a search of the bottom layer, which keeps up to `ef` nodes. The graph must have a node.
    pub fn search<'a>(&'a self, codes: &'a Codes, target: &'a Code, ef: usize) -> Search<'a> {
        self.search_layer(codes, target, ef, 0, self.descend(codes, target, 0))
    }

    /// A node of a layer that is near the target, which is found greedily in the layers above.
    pub(super) fn descend(&self, codes: &Codes, target: &Code, to_layer: usize) -> NodeId {
        let mut distances = Vec::with_capacity(self.m);
        codes.distances(target, &[self.entry], &mut distances);
        let mut best = Neighbour::new(distances[0], self.entry);
        let mut layer = self.top_level();
        while layer > to_layer {
            let links = self.links(best.node(), layer);
            codes.distances(target, links, &mut distances);
            let neighbours = (distances.iter().zip(links)).map(|(&d, &it)| Neighbour::new(d, it));
            match neighbours.min().filter(|&nearest| nearest < best) {
                Some(nearer) => best = nearer,
                None => layer -= 1,
            }
        }
        best.node()
    }

    pub(super) fn search_layer<'a>(
        &'a self,
        codes: &'a Codes,
        target: &'a Code,
        ef: usize,
        layer: usize,
        start: NodeId,
    ) -> Search<'a> {
        let mut space = WORKSPACE.take();
        let words = self.len().div_ceil(64).max(space.seen_bits.len());
        space.seen_bits.resize(words, 0);
        Search {
            graph: self,
            codes,
            target,
            layer,
            nearest: Nearest::new(ef),
            unmeasured: space.see(&[start]),
            space,
        }
    }
}

impl Search<'_> {
    /// Follows the links of up to `steps` nodes, and says whether the search has ended. A node that `accepts` refuses
    /// is passed through, but is not a result.
    #[inline]
    pub fn advance(&mut self, steps: usize, mut accepts: impl FnMut(NodeId) -> bool) -> bool {
        let (space, nearest) = (&mut self.space, &mut self.nearest);
        for _ in 0..steps {
            let fresh = &space.seen[self.unmeasured..];
            (self.codes).distances(self.target, fresh, &mut space.distances);
            for (&distance, &node) in space.distances.iter().zip(fresh) {
                let neighbour = Neighbour::new(distance, node);
                if nearest.would_keep(neighbour) {
                    self.graph.prefetch(node);
                    space.frontier.push(Reverse(neighbour));
                    if accepts(node) {
                        nearest.keep(neighbour);
                    }
                }
            }
            match space.frontier.pop() {
                Some(Reverse(next)) if nearest.would_keep(next) => {
                    self.unmeasured = space.see(self.graph.links(next.node(), self.layer));
                }
                _ => return true,
            }
        }
        false
    }

    /// What has been found so far, with the nearest first.
    pub fn results(mut self) -> Vec<Neighbour> {
        self.nearest.take()
    }
}

impl Drop for Search<'_> {
    fn drop(&mut self) {
        const MOST_KEPT: usize = 1 << 16;
        let mut space = std::mem::take(&mut self.space);
        if space.seen.len() <= MOST_KEPT {
            for node in space.seen.drain(..) {
                space.seen_bits[node as usize / 64] = 0;
            }
            space.frontier.clear();
            WORKSPACE.set(space);
        }
    }
}
