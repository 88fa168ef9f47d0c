//! Registers unpacked to a byte each, which is the form in which sketches are merged and counted.

use super::estimate::{self, Histogram};
use super::{Corrupt, REGISTERS, RegisterUpdate, Sketch, dense, sparse};
use crate::primitives::simd::vectorized;

const GROUPS: usize = REGISTERS / 4;

/// Register `n` is at `[n % 4][n / 4]`. Each of the four registers of a dense group thus has a plane
/// of its own, and vector code need not interleave them.
#[repr(align(64))]
pub struct Registers([[u8; GROUPS]; 4]);

impl Default for Registers {
    #[inline]
    fn default() -> Self {
        Self([[0; GROUPS]; 4])
    }
}

impl Registers {
    #[inline]
    pub(super) fn raise(&mut self, RegisterUpdate { register, rank }: RegisterUpdate) {
        let held = &mut self.0[register % 4][register / 4];
        *held = rank.max(*held);
    }

    /// Raises each register to the sketch's.
    pub fn merge(&mut self, sketch: Sketch) -> Result<(), Corrupt> {
        if !sketch.is_dense() {
            return sparse::for_each_observation(sketch.body(), |seen| self.raise(seen));
        }
        let groups = &sketch.body().as_chunks().0[..GROUPS];
        let planes = &mut self.0;
        vectorized(
            #[inline(always)]
            move || merge_groups(planes, groups),
        );
        Ok(())
    }

    pub(super) fn pack(&self, body: &mut [u8]) {
        let groups = &mut body.as_chunks_mut().0[..GROUPS];
        vectorized(
            #[inline(always)]
            move || pack_groups(&self.0, groups),
        );
    }

    /// Every register, in order.
    pub fn ranks(&self) -> impl ExactSizeIterator<Item = u8> {
        (0..REGISTERS).map(|register| self.0[register % 4][register / 4])
    }

    /// The registers that are higher than another's, in order.
    pub fn above(&self, other: &Self) -> impl Iterator<Item = RegisterUpdate> {
        // Most are equal, so they are passed over eight groups at a time.
        let is_used = |&word: &usize| {
            let group = |plane: &[u8]| plane.as_chunks::<8>().0[word];
            (self.0.iter().zip(&other.0)).any(|(own, other)| group(own) != group(other))
        };
        (0..GROUPS / 8)
            .filter(is_used)
            .flat_map(|word| word * 32..(word + 1) * 32)
            .map(|register| RegisterUpdate {
                register,
                rank: self.0[register % 4][register / 4],
            })
            .filter(|&RegisterUpdate { register, rank }| rank > other.0[register % 4][register / 4])
    }

    pub fn estimate(&self) -> i64 {
        let ranks = self.0.as_flattened();
        let mut histogram: Histogram = [0; 64];
        let mut uncounted = REGISTERS as u32;
        // Few ranks occur, and a vector pass for each beats 16,384 dependent increments.
        for (rank, count) in (0..).zip(&mut histogram) {
            *count = vectorized(
                #[inline(always)]
                || occurrences(ranks, rank),
            );
            uncounted -= *count;
            if uncounted == 0 {
                break;
            }
        }
        estimate::cardinality(&histogram)
    }
}

#[inline(always)]
fn merge_groups([a, b, c, d]: &mut [[u8; GROUPS]; 4], groups: &[[u8; 3]]) {
    for (at, &group) in groups[..GROUPS].iter().enumerate() {
        let ranks = dense::unpack(group);
        a[at] = a[at].max(ranks[0]);
        b[at] = b[at].max(ranks[1]);
        c[at] = c[at].max(ranks[2]);
        d[at] = d[at].max(ranks[3]);
    }
}

#[inline(always)]
fn pack_groups([a, b, c, d]: &[[u8; GROUPS]; 4], groups: &mut [[u8; 3]]) {
    for (at, group) in groups[..GROUPS].iter_mut().enumerate() {
        let bytes = dense::pack([a[at], b[at], c[at], d[at]]);
        // Stored one by one, since the compiler cannot vectorise a store of 24 bits.
        group[0] = bytes[0];
        group[1] = bytes[1];
        group[2] = bytes[2];
    }
}

#[inline(always)]
fn occurrences(ranks: &[u8], wanted: u8) -> u32 {
    // With this many lanes none counts past 128, so a byte each is enough.
    const LANES: usize = REGISTERS / 128;
    let mut lanes = [0u8; LANES];
    for row in ranks.as_chunks::<LANES>().0 {
        for (lane, &rank) in lanes.iter_mut().zip(row) {
            *lane += u8::from(rank == wanted);
        }
    }
    lanes.iter().map(|&lane| u32::from(lane)).sum()
}
