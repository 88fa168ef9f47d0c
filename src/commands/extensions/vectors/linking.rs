//! Adds nodes to a graph and removes them. A link is only dropped where another path joins its ends, so that every
//! node can still be found.

use super::{Code, Codes, Graph, Neighbour, NodeId};

impl Graph {
    /// Adds the last node of `codes`, which has this code. `ef` is how many candidates are weighed for its links.
    pub fn insert(&mut self, codes: &Codes, code: &Code, level: usize, ef: usize) {
        let node = self.push(level);
        if node == 0 {
            self.entry = node;
            return;
        }
        self.connect(codes, code, node, ef);
        self.promote(node);
    }

    /// Whether no search could reach a node.
    pub fn is_isolated(&self, node: NodeId) -> bool {
        node != self.entry && (0..=self.level(node)).all(|it| self.links(node, it).is_empty())
    }

    /// Gives links to an isolated node.
    pub fn connect(&mut self, codes: &Codes, code: &Code, node: NodeId, ef: usize) {
        let top = self.level(node).min(self.top_level());
        let mut start = self.descend(codes, code, top);
        for layer in (0..=top).rev() {
            let mut search = self.search_layer(codes, code, ef.max(self.m), layer, start);
            search.advance(usize::MAX, |_| true);
            let candidates = search.results();
            start = candidates[0].node();
            self.choose_links(codes, node, layer, &candidates);
        }
    }

    /// Links a node to candidates that lie in different directions from it. A candidate that is as near to a chosen
    /// one as to the node is only taken to make up a minimum.
    fn choose_links(&mut self, codes: &Codes, node: NodeId, layer: usize, all: &[Neighbour]) {
        let mut chosen = Vec::with_capacity(self.m);
        for &candidate in all {
            if self.links(node, layer).len() >= self.m {
                return;
            }
            if !codes.is_any_within(candidate.node(), &chosen, candidate.distance())
                && self.join(codes, node, candidate, layer)
            {
                chosen.push(candidate.node());
            }
        }
        for &candidate in all {
            if self.links(node, layer).len() >= self.m.div_ceil(2) {
                return;
            }
            self.join(codes, node, candidate, layer);
        }
    }

    /// Links a node that has room to another, and says whether they are linked.
    fn join(&mut self, codes: &Codes, node: NodeId, other: Neighbour, layer: usize) -> bool {
        let other = other.node();
        if self.links(node, layer).contains(&other) {
            return true;
        }
        if !self.has_room(other, layer) && !self.make_room(codes, other, layer) {
            // The node goes into the middle of one of the other's links.
            let own = self.links(node, layer);
            let Some(&far) = self.links(other, layer).last().filter(|_| own.is_empty()) else {
                return false;
            };
            self.unlink(other, far, layer);
            self.link(node, far, layer);
        }
        self.link(node, other, layer);
        true
    }

    /// Drops a node's longest link to a node that keeps enough others, and that one of its neighbours is linked to.
    fn make_room(&mut self, codes: &Codes, node: NodeId, layer: usize) -> bool {
        let (links, mut distances) = (self.links(node, layer), Vec::new());
        codes.distances_from_node(node, links, &mut distances);
        let pairs = distances.iter().zip(links);
        let mut by_distance = Vec::from_iter(pairs.map(|(&d, &it)| Neighbour::new(d, it)));
        by_distance.sort_unstable();
        let is_spare = |&far: &NodeId| {
            let theirs = self.links(far, layer);
            theirs.len() > self.m / 2 && theirs.iter().any(|it| links.contains(it))
        };
        let spare = by_distance.iter().rev().map(|it| it.node()).find(is_spare);
        spare.map(|far| self.unlink(node, far, layer)).is_some()
    }

    /// Removes a node from the graph and from its codes. The last node takes its number.
    pub fn remove(&mut self, codes: &mut Codes, node: NodeId) {
        let mut heir = None;
        for layer in 0..=self.level(node) {
            let orphans = self.links(node, layer).to_vec();
            heir = orphans.first().copied().or(heir);
            (orphans.iter()).for_each(|&other| self.unlink(node, other, layer));
            self.rejoin(codes, orphans, layer);
        }
        if self.entry == node {
            self.entry = heir.unwrap_or(0);
        }
        self.swap_remove(node);
        codes.swap_remove(node);
        if self.entry as usize >= self.len() {
            self.entry = 0;
        }
    }

    /// Joins the neighbours of a removed node by short links, as Prim's algorithm would.
    fn rejoin(&mut self, codes: &Codes, mut apart: Vec<NodeId>, layer: usize) {
        let Some(mut newest) = apart.pop() else {
            return;
        };
        // For each node that is still apart, the nearest of those that are joined.
        let mut nearest = vec![Neighbour::new(f32::INFINITY, newest); apart.len()];
        let (mut joined, mut distances) = (vec![newest], Vec::new());
        while !apart.is_empty() {
            codes.distances_from_node(newest, &apart, &mut distances);
            for (best, &distance) in nearest.iter_mut().zip(&distances) {
                *best = Neighbour::new(distance, newest).min(*best);
            }
            let place = (0..apart.len()).min_by_key(|&at| nearest[at]).unwrap_or(0);
            newest = apart.swap_remove(place);
            let first = nearest.swap_remove(place);
            let others = joined.iter().rev().map(|&it| Neighbour::new(0.0, it));
            // It has room, since it has lost a link and gained none.
            let mut partners = [first].into_iter().chain(others);
            partners.any(|partner| self.join(codes, newest, partner, layer));
            joined.push(newest);
        }
    }
}
