//! The links of an HNSW graph, which is a stack of layers with fewer nodes in each.
//!
//! Every link goes both ways. So a node can be removed at once, leaving nothing behind, and Redis can load the graph.

use std::sync::Arc;

use super::{NodeId, Pages};
use crate::primitives::prefetch::prefetch;

pub const MAX_LEVEL: usize = 16;

/// A list of links is stored as its length, and then room for as many as its layer allows.
#[derive(Clone)]
pub struct Graph {
    /// The most links that a node has in an upper layer. In the bottom one it may have twice as many.
    pub m: usize,
    bottom: Pages<NodeId>,
    /// The lists of a node's upper layers, one after another.
    upper: Pages<Option<Arc<[NodeId]>>>,
    upper_bytes: usize,
    /// A node of the highest layer, where searches begin.
    pub(super) entry: NodeId,
}

impl Graph {
    pub fn new(m: usize) -> Self {
        Self {
            m,
            bottom: Pages::new(1 + 2 * m),
            upper: Pages::new(1),
            upper_bytes: 0,
            entry: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.bottom.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bottom.heap_bytes() + self.upper.heap_bytes() + self.upper_bytes
    }

    pub fn shed(&mut self, pages: usize) -> bool {
        self.bottom.shed(pages) && self.upper.shed(pages.div_ceil(16))
    }

    /// The highest layer for a new node. Each layer has one in `m` of the nodes of the layer below.
    pub fn level_for(&self, random: u64) -> usize {
        let rarity = u64::MAX / random.max(1);
        (rarity.ilog(self.m as u64) as usize).min(MAX_LEVEL)
    }

    pub fn level(&self, node: NodeId) -> usize {
        let lists = self.upper.get(node)[0].as_ref();
        lists.map_or(0, |lists| lists.len() / (1 + self.m))
    }

    pub fn top_level(&self) -> usize {
        match self.len() {
            0 => 0,
            _ => self.level(self.entry),
        }
    }

    pub fn most_links(&self, layer: usize) -> usize {
        self.m << usize::from(layer == 0)
    }

    #[inline(always)]
    pub fn links(&self, node: NodeId, layer: usize) -> &[NodeId] {
        let list = match (layer, &self.upper) {
            (0, _) => self.bottom.get(node),
            (_, upper) => {
                let lists = upper.get(node)[0].as_ref();
                &lists.expect("the node is in the layer")[(layer - 1) * (1 + self.m)..]
            }
        };
        &list[1..=list[0] as usize]
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, node: NodeId) {
        let list = self.bottom.get(node).as_ptr();
        prefetch(list);
        prefetch(list.wrapping_add(16));
    }

    pub fn has_room(&self, node: NodeId, layer: usize) -> bool {
        self.links(node, layer).len() < self.most_links(layer)
    }

    fn list_mut(&mut self, node: NodeId, layer: usize) -> &mut [NodeId] {
        if layer == 0 {
            return self.bottom.get_mut(node);
        }
        let lists = self.upper.get_mut(node)[0].as_mut();
        let lists = Arc::make_mut(lists.expect("the node is in the layer"));
        &mut lists[(layer - 1) * (1 + self.m)..][..1 + self.m]
    }

    /// Adds a node with no links. It becomes the entry only through [`Self::promote`].
    pub fn push(&mut self, level: usize) -> NodeId {
        self.bottom.push();
        self.upper.push()[0] = (level > 0).then(|| vec![0; level * (1 + self.m)].into());
        self.upper_bytes += self.bytes_above(level);
        self.len() as NodeId - 1
    }

    /// Makes a node the entry if it is the highest.
    pub fn promote(&mut self, node: NodeId) {
        if self.level(node) > self.top_level() {
            self.entry = node;
        }
    }

    fn bytes_above(&self, level: usize) -> usize {
        level * (size_of::<Arc<[NodeId]>>() + (1 + self.m) * size_of::<NodeId>())
    }

    /// Both nodes must have room, and must not be linked yet.
    pub fn link(&mut self, a: NodeId, b: NodeId, layer: usize) {
        for (from, to) in [(a, b), (b, a)] {
            let list = self.list_mut(from, layer);
            list[0] += 1;
            list[list[0] as usize] = to;
        }
    }

    pub(super) fn unlink(&mut self, a: NodeId, b: NodeId, layer: usize) {
        for (from, to) in [(a, b), (b, a)] {
            let place = self.place_of(from, to, layer);
            let list = self.list_mut(from, layer);
            list[place] = list[list[0] as usize];
            list[0] -= 1;
        }
    }

    fn place_of(&self, from: NodeId, to: NodeId, layer: usize) -> usize {
        let found = self.links(from, layer).iter().position(|&it| it == to);
        1 + found.expect("every link goes both ways")
    }

    /// Removes a node that has no links, and gives the last node its number.
    pub(super) fn swap_remove(&mut self, node: NodeId) {
        let last = self.len() as NodeId - 1;
        for layer in 0..=self.level(last) {
            for other in self.links(last, layer).to_vec() {
                let place = self.place_of(other, last, layer);
                self.list_mut(other, layer)[place] = node;
            }
        }
        self.upper_bytes -= self.bytes_above(self.level(node));
        self.bottom.swap_remove(node);
        self.upper.swap_remove(node);
        if self.entry == last {
            self.entry = node;
        }
    }
}
