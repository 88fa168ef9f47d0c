//! A vector set. Its vectors are scaled to a length of 1, so the distance between two is from 0 to 2.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

use super::elements::{Element, Elements};
use super::projection::Projection;
use crate::commands::extensions::vectors::{
    Code, Codes, Encoding, Graph, Measure, NodeId, sum_pairs,
};

pub const MAX_DIMENSIONS: usize = 1 << 16;
pub const M_RANGE: std::ops::RangeInclusive<usize> = 4..=4096;
pub const DEFAULT_M: usize = 16;
pub const DEFAULT_BUILD_EF: usize = 200;

/// The three lists of nodes are kept in step.
#[derive(Clone)]
pub struct VectorSet {
    pub codes: Codes,
    pub graph: Graph,
    pub elements: Elements,
    pub projection: Option<Projection>,
    /// These two are only for VINFO.
    pub serial: u64,
    pub insertions: u64,
}

impl Default for VectorSet {
    fn default() -> Self {
        Self::new(Encoding::Byte, 1, DEFAULT_M)
    }
}

/// What VSIM reports for a distance: 1 for the same direction, and 0 for the opposite one.
pub fn similarity(distance: f32) -> f64 {
    1.0 - f64::from(distance.clamp(0.0, 2.0)) / 2.0
}

impl VectorSet {
    pub fn new(encoding: Encoding, dimensions: usize, m: usize) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self {
            codes: Codes::new(encoding, Measure::Inner, dimensions),
            graph: Graph::new(m),
            elements: Elements::new(),
            projection: None,
            serial: SERIAL.fetch_add(1, Relaxed),
            insertions: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// Returns the vector's length too.
    pub fn encode(&self, mut vector: Vec<f32>) -> (Code, f32) {
        let length = match sum_pairs(&vector, &vector, |a, b| a * b).sqrt() {
            0.0 => 1.0,
            length => length,
        };
        vector.iter_mut().for_each(|part| *part /= length);
        (self.codes.encode(&vector), length)
    }

    /// A node's vector, as nearly as it was added. Bits keep only its signs.
    pub fn vector(&self, node: NodeId) -> Vec<f32> {
        let mut vector = self.codes.decode(node);
        if self.codes.encoding != Encoding::Bit {
            let length = self.elements.get(node).length;
            vector.iter_mut().for_each(|part| *part *= length);
        }
        vector
    }

    /// Adds an element or replaces its vector. Returns its node, and whether it is new.
    pub fn add(&mut self, name: &[u8], vector: Vec<f32>, ef: usize) -> (NodeId, bool) {
        let old = self.remove(name);
        let is_new = old.is_none();
        let (code, length) = self.encode(vector);
        self.elements.push(Element {
            name: name.into(),
            attributes: old.and_then(|it| it.attributes),
            length,
        });
        self.codes.push(&code);
        // The level follows from the name, so that a replica builds the same graph.
        let level = self.graph.level_for(xxh3_64(name));
        self.graph.insert(&self.codes, &code, level, ef);
        self.insertions = self.insertions.wrapping_add(1);
        (self.len() as NodeId - 1, is_new)
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Element> {
        let node = self.elements.find(name)?;
        self.graph.remove(&mut self.codes, node);
        Some(self.elements.swap_remove(node))
    }
}
