//! The inner loops of distances. Each is written so that the compiler uses vector instructions, and is inlined into a
//! caller that `simd::vectorized` compiles for each processor.

use std::ops::Add;

/// Independent sums, since floats may not be added in another order than the one written.
const LANES: usize = 32;

/// The sum of `term` over the pairs of two lists.
#[inline(always)]
pub fn sum_pairs<A: Copy, B: Copy, S: Add<Output = S> + Copy + Default>(
    a: &[A],
    b: &[B],
    term: impl Fn(A, B) -> S,
) -> S {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut total = S::default();
    if !a.is_empty() {
        let mut sums = [S::default(); LANES];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                sums[lane] = sums[lane] + term(a[lane], b[lane]);
            }
        }
        total = add_up(sums);
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total = total + term(a, b);
    }
    total
}

#[inline(always)]
fn add_up<S: Add<Output = S> + Copy>(mut sums: [S; LANES]) -> S {
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] = sums[lane] + sums[lane + half];
        }
    }
    sums[0]
}

/// As [`sum_pairs`], for little-endian floats.
#[inline(always)]
pub fn sum_floats(a: &[u8], b: &[u8], term: impl Fn(f32, f32) -> f32) -> f32 {
    sum_pairs(
        a.as_chunks().0,
        b.as_chunks().0,
        #[inline(always)]
        |a, b| term(f32::from_le_bytes(a), f32::from_le_bytes(b)),
    )
}

/// The dot product of signed bytes. Up to 2^17 of them cannot overflow.
#[inline(always)]
pub fn dot_bytes(a: &[u8], b: &[u8]) -> i32 {
    let mut sum = 0i32;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum.wrapping_add(i32::from(a.cast_signed()) * i32::from(b.cast_signed()));
    }
    sum
}

#[inline(always)]
pub fn differing_bits(a: &[u8], b: &[u8]) -> u32 {
    let mut sum = 0;
    for (&a, &b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        sum += (u64::from_le_bytes(a) ^ u64::from_le_bytes(b)).count_ones();
    }
    sum
}
