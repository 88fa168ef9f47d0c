//! The matrix by which REDUCE gives vectors fewer dimensions.

use std::sync::Arc;

use crate::commands::extensions::vectors::sum_pairs;
use crate::primitives::simd::vectorized;

#[derive(Clone)]
pub struct Projection {
    pub inputs: usize,
    /// Little-endian floats, with a row for each output.
    pub matrix: Arc<[u8]>,
}

impl Projection {
    /// The first rows of a Hadamard matrix. Redis chooses the same, so replicas of either kind agree.
    pub fn new(inputs: usize, outputs: usize) -> Self {
        let size = 1.0 / (inputs as f32).sqrt();
        let entry = |at: usize| match ((at / inputs) & (at % inputs)).count_ones() % 2 {
            0 => size.to_le_bytes(),
            _ => (-size).to_le_bytes(),
        };
        let matrix = (0..inputs * outputs).flat_map(entry).collect();
        Self { inputs, matrix }
    }

    pub fn heap_bytes(&self) -> usize {
        self.matrix.len()
    }

    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        let rows = self.matrix.as_chunks().0.chunks(self.inputs);
        let mut reduced = Vec::with_capacity(rows.len());
        vectorized(
            #[inline(always)]
            || {
                for row in rows {
                    reduced.push(sum_pairs(row, vector, |a, b| f32::from_le_bytes(a) * b));
                }
            },
        );
        reduced
    }
}
