//! The vectors of a field. Long ones are kept with a byte for each component, which is enough to find candidates.
//! The candidates' true distances then come from their keys, so the index needs no exact copy.

use smallvec::SmallVec;

use super::{capacity_bytes, slot};
use crate::commands::extensions::search::schema::{Metric, NumberType, VectorField};
use crate::commands::extensions::search::{DocId, Docs};
use crate::commands::extensions::vectors::{
    Code, Codes, Encoding, Graph, Measure, Neighbour, NodeId, sum_pairs,
};
use crate::primitives::simd::vectorized;

/// Shorter vectors are kept as floats, since a byte would tell too few of them apart.
const LEAST_QUANTISED: usize = 64;
/// The relative error that is allowed for in sums of 32-bit floats, and its square root.
const ROUNDING: f32 = 4e-6;
const ROUNDING_OF_LENGTH: f32 = 2e-3;
/// A graph search has lost its way if its furthest result is within this many errors of the target.
const LEAST_CONTRAST: f32 = 4.0;

pub struct Embeddings {
    field: VectorField,
    codes: Codes,
    graph: Option<Graph>,
    /// The first vector. Where the metric allows, it is taken off all others, so that whatever they have in common does
    /// not use up the range of a byte.
    origin: Vec<f32>,
    docs: Vec<DocId>,
    nodes: Vec<SmallVec<[NodeId; 2]>>,
    pub doc_count: usize,
}

/// The vector of a query.
pub struct Target {
    field: VectorField,
    exact: Vec<f64>,
    length: f64,
    code: Code,
}

/// Nodes that may be near a target, each with a distance that its true one is not below.
pub type Candidates = Vec<Neighbour>;

fn length_of(vector: &[f64]) -> f64 {
    sum_pairs(vector, vector, |a, b| a * b).sqrt()
}

impl Target {
    /// The distance to the nearest of some vectors, which follow each other.
    pub fn distance(&self, vectors: &[f64]) -> f64 {
        let mut least = f64::INFINITY;
        vectorized(
            #[inline(always)]
            || {
                for vector in vectors.chunks(self.exact.len()) {
                    least = least.min(self.distance_to(vector));
                }
            },
        );
        match self.field.number_type {
            NumberType::F64 => least,
            _ => f64::from(least as f32),
        }
    }

    #[inline(always)]
    fn distance_to(&self, vector: &[f64]) -> f64 {
        let own = &self.exact[..];
        match self.field.metric {
            Metric::L2 => sum_pairs(own, vector, |a, b| (a - b) * (a - b)),
            Metric::InnerProduct => 1.0 - sum_pairs(own, vector, |a, b| a * b),
            Metric::Cosine => match self.length * sum_pairs(vector, vector, |a, b| a * b).sqrt() {
                0.0 => 1.0,
                lengths => (1.0 - sum_pairs(own, vector, |a, b| a * b) / lengths).max(0.0),
            },
        }
    }
}

impl Embeddings {
    pub(super) fn new(field: VectorField) -> Self {
        let encoding = match field.dimensions {
            ..LEAST_QUANTISED => Encoding::Float,
            _ => Encoding::Byte,
        };
        let measure = match field.metric {
            Metric::InnerProduct => Measure::Inner,
            Metric::L2 | Metric::Cosine => Measure::SquaredEuclidean,
        };
        Self {
            field,
            codes: Codes::new(encoding, measure, field.dimensions),
            graph: field.hnsw.map(|hnsw| Graph::new(hnsw.m)),
            origin: Vec::new(),
            docs: Vec::new(),
            nodes: Vec::new(),
            doc_count: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.docs.len()
    }

    #[inline]
    pub fn doc(&self, node: NodeId) -> DocId {
        self.docs[node as usize]
    }

    pub fn bytes(&self) -> usize {
        let lists = capacity_bytes(&self.docs) + capacity_bytes(&self.nodes);
        lists + self.codes.heap_bytes() + self.graph.as_ref().map_or(0, Graph::heap_bytes)
    }

    pub(super) fn shed(&mut self) -> bool {
        self.codes.shed(64) && self.graph.as_mut().is_none_or(|it| it.shed(64))
    }

    /// For the cosine, vectors are scaled to a length of 1. The squared distance between two is then twice the metric.
    fn scaled(&self, vector: &[f64]) -> Vec<f32> {
        let scale = match self.field.metric {
            Metric::Cosine => 1.0 / length_of(vector).max(f64::MIN_POSITIVE),
            _ => 1.0,
        };
        vector.iter().map(|part| (part * scale) as f32).collect()
    }

    fn encode(&self, vector: &[f64]) -> Code {
        let mut parts = self.scaled(vector);
        (parts.iter_mut().zip(&self.origin)).for_each(|(part, origin)| *part -= origin);
        self.codes.encode(&parts)
    }

    /// Replaces a document's vectors. `random` decides the layers of the graph that they are in.
    pub(super) fn set(&mut self, doc: DocId, vectors: &[f64], random: u64) {
        self.doc_count -= usize::from(!slot(&mut self.nodes, doc, SmallVec::new()).is_empty());
        while let Some(node) = self.nodes[doc as usize].pop() {
            self.remove(node);
        }
        self.doc_count += usize::from(!vectors.is_empty());
        let mut rng = fastrand::Rng::with_seed(random ^ u64::from(doc));
        for vector in vectors.chunks(self.field.dimensions) {
            let is_movable = self.field.metric != Metric::InnerProduct;
            if self.docs.is_empty() && is_movable && self.codes.encoding == Encoding::Byte {
                self.origin = self.scaled(vector);
            }
            let code = self.encode(vector);
            self.nodes[doc as usize].push(self.docs.len() as NodeId);
            self.docs.push(doc);
            self.codes.push(&code);
            if let Some((graph, hnsw)) = self.graph.as_mut().zip(self.field.hnsw) {
                let level = graph.level_for(rng.u64(..));
                graph.insert(&self.codes, &code, level, hnsw.ef_construction);
            }
        }
    }

    fn remove(&mut self, node: NodeId) {
        match &mut self.graph {
            Some(graph) => graph.remove(&mut self.codes, node),
            None => self.codes.swap_remove(node),
        }
        self.docs.swap_remove(node as usize);
        let last = self.docs.len() as NodeId;
        if let Some(&doc) = self.docs.get(node as usize) {
            let nodes = self.nodes[doc as usize].iter_mut();
            nodes.filter(|it| **it == last).for_each(|it| *it = node);
        }
    }

    pub fn target(&self, exact: &[f64]) -> Target {
        Target {
            field: self.field,
            length: length_of(exact),
            code: self.encode(exact),
            exact: exact.into(),
        }
    }

    /// Turns the distance between two codes into one that the true distance is not below. With a `share` under 1, only
    /// that much of the error of quantisation is allowed for.
    #[inline]
    fn lower_bound(&self, target: &Target, node: NodeId, distance: f32, share: f32) -> Neighbour {
        let (own, other) = (target.code.header(), self.codes.header(node));
        let (own_length, other_length) = (own.squared_length.sqrt(), other.squared_length.sqrt());
        let bound = if self.field.metric == Metric::InnerProduct {
            let error = own_length * other.error + own.error * (other_length + other.error);
            distance - share * error - ROUNDING * (1.0 + own_length * other_length)
        } else {
            let rounding = match self.codes.encoding {
                Encoding::Byte => ROUNDING_OF_LENGTH,
                _ => ROUNDING,
            };
            let error = share * (own.error + other.error + rounding * (own_length + other_length));
            let apart = (distance.max(0.0).sqrt() - error).max(0.0);
            apart * apart
                / if self.field.metric == Metric::Cosine {
                    2.0
                } else {
                    1.0
                }
        };
        Neighbour::new(bound, node)
    }

    /// Every node of these documents, or of all.
    pub fn scan(&self, target: &Target, docs: Option<&Docs>) -> Candidates {
        let nodes: Vec<NodeId> = match docs {
            None => (0..self.len() as NodeId).collect(),
            Some(docs) => {
                let lists = docs.iter().filter_map(|doc| self.nodes.get(doc as usize));
                lists.flatten().copied().collect()
            }
        };
        let (mut candidates, mut distances) = (Vec::with_capacity(nodes.len()), Vec::new());
        for batch in nodes.chunks(256) {
            self.codes.distances(&target.code, batch, &mut distances);
            let pairs = batch.iter().zip(&distances);
            candidates.extend(pairs.map(|(&node, &it)| self.lower_bound(target, node, it, 1.0)));
        }
        candidates
    }

    /// The nearest `ef` nodes of these documents that the graph leads to. Returns `None` if there is no graph, if the
    /// search would take over `steps`, or if the codes are too coarse to tell the nodes apart.
    pub fn search(
        &self,
        target: &Target,
        docs: Option<&Docs>,
        ef: usize,
        steps: usize,
    ) -> Option<Candidates> {
        let graph = self.graph.as_ref().filter(|it| it.len() > ef)?;
        let mut search = graph.search(&self.codes, &target.code, ef);
        let accepts = |node| docs.is_none_or(|docs| docs.contains(self.doc(node)));
        let found = search.advance(steps, accepts).then(|| search.results())?;
        let furthest = found.last().filter(|_| found.len() == ef)?;
        let error = target.code.header().error + self.codes.header(furthest.node()).error;
        let is_euclidean = self.field.metric != Metric::InnerProduct;
        if is_euclidean && furthest.distance() < (LEAST_CONTRAST * error).powi(2) {
            return None;
        }
        // The errors of many components mostly cancel out, so the worst case need not be allowed for.
        let share = (4.0 / (self.field.dimensions as f32).sqrt()).min(1.0);
        let bound = |it: &Neighbour| self.lower_bound(target, it.node(), it.distance(), share);
        Some(found.iter().map(bound).collect())
    }
}
