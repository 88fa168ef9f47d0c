//! Bitwise operations between strings. The result is as long as the longest, and is made a block at
//! a time, so that it stays in the cache while every source is folded into it.

use smallvec::SmallVec;

use crate::simd::vectorized;

const BLOCK: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    And,
    Or,
    Xor,
    /// Of the first source.
    Not,
    /// Set in the first source and in no other.
    Diff,
    /// Set in another source and not in the first.
    Diff1,
    /// Set in the first source and in another.
    AndOr,
    /// Set in exactly one source.
    One,
}

impl Operation {
    pub fn apply<'a>(self, mut sources: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut first = sources.next().unwrap_or_default();
        let mut others: SmallVec<[&[u8]; 8]> = sources.collect();
        let lengths = others.iter().map(|other| other.len());
        let len = lengths.clone().fold(first.len(), usize::max);
        // Past this the result is all zeros.
        let significant = match self {
            Self::And => lengths.fold(first.len(), usize::min),
            Self::Not | Self::Diff | Self::AndOr => first.len(),
            Self::Or | Self::Xor | Self::Diff1 | Self::One => len,
        };
        let mut result = Vec::with_capacity(len);
        let mut repeated = Vec::new();
        while result.len() < significant {
            let start = result.len();
            let size = BLOCK.min(significant - start);
            let head = take(&mut first, size);
            let mut parts = others.iter_mut().map(|other| take(other, size));
            result.extend_from_slice(match self {
                Self::Diff1 | Self::AndOr => parts.next().unwrap_or_default(),
                _ => head,
            });
            result.resize(start + size, 0);
            self.finish_block(&mut result[start..], head, parts, &mut repeated);
            others.retain(|other| !other.is_empty());
        }
        result.resize(len, 0);
        result
    }

    /// Folds the remaining parts into a block that holds one part already.
    fn finish_block<'a>(
        self,
        block: &mut [u8],
        head: &[u8],
        parts: impl Iterator<Item = &'a [u8]>,
        repeated: &mut Vec<u8>,
    ) {
        match self {
            Self::And => fold(block, parts, |a, b| a & b),
            Self::Or => fold(block, parts, |a, b| a | b),
            Self::Xor => fold(block, parts, |a, b| a ^ b),
            Self::Not => fold(block, [head], |_, b| !b),
            Self::Diff => fold(block, parts, |a, b| a & !b),
            Self::Diff1 => {
                fold(block, parts, |a, b| a | b);
                fold(block, [head], |a, b| a & !b);
            }
            Self::AndOr => {
                fold(block, parts, |a, b| a | b);
                fold(block, [head], |a, b| a & b);
            }
            Self::One => {
                repeated.clear();
                repeated.resize(block.len(), 0);
                parts.for_each(|part| tally(block, repeated, part));
                fold(block, [&repeated[..]], |a, b| a & !b);
            }
        }
    }
}

/// Splits off up to `size` bytes.
fn take<'a>(source: &mut &'a [u8], size: usize) -> &'a [u8] {
    let (part, rest) = source.split_at(size.min(source.len()));
    *source = rest;
    part
}

/// Leaves the bytes past a part's end as they are.
fn fold<'a>(
    block: &mut [u8],
    parts: impl IntoIterator<Item = &'a [u8]>,
    combine: impl Fn(u8, u8) -> u8,
) {
    for part in parts {
        vectorized(
            #[inline(always)]
            || {
                for (byte, &other) in block.iter_mut().zip(part) {
                    *byte = combine(*byte, other);
                }
            },
        );
    }
}

/// Notes which bits have been seen, and which more than once.
fn tally(seen: &mut [u8], repeated: &mut [u8], part: &[u8]) {
    vectorized(
        #[inline(always)]
        || {
            for ((seen, repeated), &byte) in seen.iter_mut().zip(repeated).zip(part) {
                *repeated |= *seen & byte;
                *seen |= byte;
            }
        },
    );
}
