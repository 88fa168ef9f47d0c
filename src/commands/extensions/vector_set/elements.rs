//! The names and attributes of a set's nodes, and their order by name.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::commands::extensions::vectors::{NodeId, Pages};

const MOST_IN_RUN: usize = 512;

#[derive(Clone, Default)]
pub struct Element {
    pub name: SmallVec<[u8; 24]>,
    /// JSON text, as a rule, and never empty.
    pub attributes: Option<Arc<[u8]>>,
    /// The length that the vector had before it was scaled to 1.
    pub length: f32,
}

impl Element {
    fn heap_bytes(&self) -> usize {
        let attributes = self.attributes.as_ref().map_or(0, |it| 16 + it.len());
        attributes + usize::from(self.name.len() > self.name.inline_size()) * self.name.len()
    }
}

/// A run's number, and a place in it.
type Place = (usize, usize);

#[derive(Clone)]
pub struct Elements {
    by_node: Pages<Element>,
    /// The nodes in the order of their names. No run is empty.
    runs: Vec<Arc<Vec<NodeId>>>,
    owned_bytes: usize,
    pub with_attributes: usize,
}

impl Elements {
    pub fn new() -> Self {
        Self {
            by_node: Pages::new(1),
            runs: Vec::new(),
            owned_bytes: 0,
            with_attributes: 0,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let runs = 64 * self.runs.len() + 2 * size_of::<NodeId>() * self.by_node.len();
        self.by_node.heap_bytes() + self.owned_bytes + runs
    }

    pub fn shed(&mut self, chunks: usize) -> bool {
        self.runs.truncate(self.runs.len().saturating_sub(chunks));
        self.by_node.shed(chunks.div_ceil(256)) && self.runs.is_empty()
    }

    #[inline]
    pub fn get(&self, node: NodeId) -> &Element {
        &self.by_node.get(node)[0]
    }

    /// The place of the first name that is not before this one. It may be the end of the last run.
    fn seek(&self, name: &[u8]) -> Place {
        let is_before = |&node: &NodeId| *self.get(node).name < *name;
        let earlier = &self.runs[..self.runs.len().saturating_sub(1)];
        let run = earlier.partition_point(|run| run.last().is_some_and(is_before));
        let within = self.runs.get(run).map(|it| it.partition_point(is_before));
        (run, within.unwrap_or(0))
    }

    pub fn find(&self, name: &[u8]) -> Option<NodeId> {
        (self.in_order_from(name).next()).filter(|&node| *self.get(node).name == *name)
    }

    pub fn in_order_from(&self, name: &[u8]) -> impl Iterator<Item = NodeId> + use<'_> {
        let (run, within) = self.seek(name);
        let nodes = self.runs[run..].iter().flat_map(|it| it.iter().copied());
        nodes.skip(within)
    }

    /// The name must be new.
    pub fn push(&mut self, element: Element) {
        let (number, within) = self.seek(&element.name);
        if self.runs.is_empty() {
            self.runs.push(Arc::default());
        }
        let run = Arc::make_mut(&mut self.runs[number]);
        run.insert(within, self.by_node.len() as NodeId);
        if run.len() == MOST_IN_RUN {
            let upper = run.split_off(MOST_IN_RUN / 2);
            self.runs.insert(number + 1, upper.into());
        }
        self.owned_bytes += element.heap_bytes();
        self.with_attributes += usize::from(element.attributes.is_some());
        self.by_node.push()[0] = element;
    }

    /// The last node takes the removed one's number.
    pub fn swap_remove(&mut self, node: NodeId) -> Element {
        let last = self.by_node.len() as NodeId - 1;
        let element = self.get(node).clone();
        let [(number, within), moved] = [node, last].map(|it| self.seek(&self.get(it).name));
        Arc::make_mut(&mut self.runs[moved.0])[moved.1] = node;
        let run = Arc::make_mut(&mut self.runs[number]);
        run.remove(within);
        run.shrink_to(2 * run.len());
        if run.is_empty() {
            self.runs.remove(number);
        }
        self.owned_bytes -= element.heap_bytes();
        self.with_attributes -= usize::from(element.attributes.is_some());
        self.by_node.swap_remove(node);
        element
    }

    /// Empty text removes the attributes.
    pub fn set_attributes(&mut self, node: NodeId, text: &[u8]) {
        let element = &mut self.by_node.get_mut(node)[0];
        self.owned_bytes -= element.heap_bytes();
        self.with_attributes -= usize::from(element.attributes.is_some());
        element.attributes = (!text.is_empty()).then(|| text.into());
        self.owned_bytes += element.heap_bytes();
        self.with_attributes += usize::from(element.attributes.is_some());
    }
}

#[test]
fn elements_keep_the_order_of_their_names() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut elements, mut model) = (Elements::new(), std::collections::BTreeSet::new());
    for step in 0..20_000 {
        let name = rng.u16(..3000).to_string().into_bytes();
        let found = elements.find(&name);
        assert_eq!(found.is_some(), model.contains(&name));
        if let Some(node) = found {
            assert_eq!(*elements.swap_remove(node).name, *name);
            model.remove(&name);
        } else if step < 12_000 {
            elements.push(Element {
                name: name[..].into(),
                ..Element::default()
            });
            model.insert(name);
        }
    }
    let names = elements
        .in_order_from(b"")
        .map(|it| &*elements.get(it).name);
    assert!(names.eq(model.iter().map(Vec::as_slice)));
}
