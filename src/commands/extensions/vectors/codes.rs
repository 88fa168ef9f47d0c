//! Vectors as they are stored. A vector's *code* is a header, and then its components in one of three encodings.

use super::kernels::{differing_bits, dot_bytes, sum_floats, sum_pairs};
use super::{NodeId, Pages};
use crate::primitives::prefetch::prefetch;
use crate::primitives::simd::vectorized;

const HEADER_BYTES: usize = 12;
/// The processor follows a longer code by itself.
const PREFETCHED_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Float,
    /// A signed byte each, of which 127 stands for the header's range.
    Byte,
    /// One bit each, which is set for a positive component.
    Bit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// One less the dot product.
    Inner,
    SquaredEuclidean,
}

#[derive(Clone, Copy, Default)]
pub struct Header {
    /// The largest magnitude of a component, if they are bytes.
    pub range: f32,
    /// The squared length of the vector that the components stand for.
    pub squared_length: f32,
    /// How far that vector lies from the one that was encoded.
    pub error: f32,
}

impl Header {
    #[inline(always)]
    fn of(code: &[u8]) -> Self {
        let (floats, _) = code[..HEADER_BYTES].as_chunks();
        Self {
            range: f32::from_le_bytes(floats[0]),
            squared_length: f32::from_le_bytes(floats[1]),
            error: f32::from_le_bytes(floats[2]),
        }
    }
}

#[derive(Clone)]
pub struct Code(Vec<u8>);

impl Code {
    pub fn new(header: Header, components: &[u8]) -> Self {
        let header = [header.range, header.squared_length, header.error].map(f32::to_le_bytes);
        Self([header.as_flattened(), components].concat())
    }

    pub fn header(&self) -> Header {
        Header::of(&self.0)
    }
}

#[derive(Clone)]
pub struct Codes {
    pub encoding: Encoding,
    pub dimensions: usize,
    measure: Measure,
    records: Pages<u8>,
}

impl Codes {
    pub fn new(encoding: Encoding, measure: Measure, dimensions: usize) -> Self {
        Self {
            encoding,
            dimensions,
            measure,
            records: Pages::new(HEADER_BYTES + encoding.bytes_for(dimensions)),
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.records.heap_bytes()
    }

    pub fn push(&mut self, code: &Code) {
        self.records.push().copy_from_slice(&code.0);
    }

    pub fn swap_remove(&mut self, node: NodeId) {
        self.records.swap_remove(node);
    }

    pub fn shed(&mut self, pages: usize) -> bool {
        self.records.shed(pages)
    }

    #[inline]
    pub fn header(&self, node: NodeId) -> Header {
        Header::of(self.records.get(node))
    }

    pub fn components(&self, node: NodeId) -> &[u8] {
        &self.records.get(node)[HEADER_BYTES..]
    }

    pub fn encode(&self, vector: &[f32]) -> Code {
        let mut components = vec![0; self.encoding.bytes_for(vector.len())];
        let mut header = Header::default();
        vectorized(
            #[inline(always)]
            || match self.encoding {
                Encoding::Float => {
                    for (bytes, part) in components.as_chunks_mut().0.iter_mut().zip(vector) {
                        *bytes = part.to_le_bytes();
                    }
                    header.squared_length = sum_pairs(vector, vector, |a, b| a * b);
                }
                Encoding::Byte => header = quantise(vector, &mut components),
                Encoding::Bit => {
                    for (at, &part) in vector.iter().enumerate() {
                        components[at / 8] |= u8::from(part > 0.0) << (at % 8);
                    }
                }
            },
        );
        Code::new(header, &components)
    }

    pub fn decode(&self, node: NodeId) -> Vec<f32> {
        let (components, range) = (self.components(node), self.header(node).range);
        let component = |at: usize| match self.encoding {
            Encoding::Float => f32::from_le_bytes(components.as_chunks().0[at]),
            Encoding::Byte => f32::from(components[at].cast_signed()) * range / 127.0,
            Encoding::Bit if components[at / 8] >> (at % 8) & 1 == 1 => 1.0,
            Encoding::Bit => -1.0,
        };
        (0..self.dimensions).map(component).collect()
    }

    #[inline(always)]
    fn between(&self, a: &[u8], b: &[u8]) -> f32 {
        let (first, second) = (Header::of(a), Header::of(b));
        let (a, b) = (&a[HEADER_BYTES..], &b[HEADER_BYTES..]);
        match (self.encoding, self.measure) {
            (Encoding::Byte, measure) => {
                let dot = dot_bytes(a, b) as f32 * (first.range / 127.0 * (second.range / 127.0));
                match measure {
                    Measure::Inner => 1.0 - dot,
                    Measure::SquaredEuclidean => {
                        first.squared_length + second.squared_length - 2.0 * dot
                    }
                }
            }
            (Encoding::Float, Measure::Inner) => 1.0 - sum_floats(a, b, |a, b| a * b),
            (Encoding::Float, _) => sum_floats(a, b, |a, b| (a - b) * (a - b)),
            (Encoding::Bit, _) => 2.0 * differing_bits(a, b) as f32 / self.dimensions as f32,
        }
    }

    /// Replaces `out` by the distance of each node from a vector. The nodes' cache misses overlap.
    #[inline]
    pub fn distances(&self, from: &Code, nodes: &[NodeId], out: &mut Vec<f32>) {
        self.measure_each(&from.0, nodes, out);
    }

    pub fn distances_from_node(&self, from: NodeId, nodes: &[NodeId], out: &mut Vec<f32>) {
        self.measure_each(self.records.get(from), nodes, out);
    }

    fn measure_each(&self, from: &[u8], nodes: &[NodeId], out: &mut Vec<f32>) {
        const AHEAD: usize = 8;
        let load = |node: NodeId| {
            let code = self.records.get(node);
            for offset in (0..code.len().min(PREFETCHED_BYTES) + 63).step_by(64) {
                prefetch(code.as_ptr().wrapping_add(offset.min(code.len() - 1)));
            }
        };
        nodes.iter().take(AHEAD).for_each(|&node| load(node));
        out.resize(nodes.len(), 0.0);
        vectorized(
            #[inline(always)]
            || {
                for (at, (distance, &node)) in out.iter_mut().zip(nodes).enumerate() {
                    nodes.get(at + AHEAD).into_iter().for_each(|&it| load(it));
                    *distance = self.between(from, self.records.get(node));
                }
            },
        );
    }

    /// Whether any of the other nodes is within a distance of this one.
    pub(super) fn is_any_within(&self, node: NodeId, others: &[NodeId], limit: f32) -> bool {
        let from = self.records.get(node);
        vectorized(
            #[inline(always)]
            || {
                for &other in others {
                    if self.between(from, self.records.get(other)) <= limit {
                        return true;
                    }
                }
                false
            },
        )
    }
}

impl Encoding {
    pub fn bytes_for(self, dimensions: usize) -> usize {
        match self {
            Self::Float => 4 * dimensions,
            Self::Byte => dimensions,
            Self::Bit => dimensions.div_ceil(64) * 8,
        }
    }
}

#[inline(always)]
fn quantise(vector: &[f32], bytes: &mut [u8]) -> Header {
    // The bits of floats that are not negative have the order of their values.
    let range = (vector.iter()).fold(0, |most, part| part.abs().to_bits().max(most));
    let range = f32::from_bits(range);
    let (scale, step) = (127.0 / range, range / 127.0);
    for (byte, part) in bytes.iter_mut().zip(vector) {
        *byte = ((part * scale).round() as i8).cast_unsigned();
    }
    let squared_error = sum_pairs(vector, bytes, |part, byte| {
        let error = part - f32::from(byte.cast_signed()) * step;
        error * error
    });
    Header {
        range,
        squared_length: dot_bytes(bytes, bytes) as f32 * step * step,
        error: squared_error.sqrt(),
    }
}
