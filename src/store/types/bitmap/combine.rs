//! Bitwise operations between strings. The result is as long as the longest, and is made a block at
//! a time, so that it stays in the cache while every source is folded into it.

use smallvec::SmallVec;

use crate::primitives::simd::vectorized;

const BLOCK: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    And,
    Or,
    Xor,
    /// Inverts the first source.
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
            let size = BLOCK.min(significant - result.len());
            let head = take(&mut first, size);
            let parts = others.iter_mut().map(|other| take(other, size));
            self.add_block(&mut result, size, head, parts, &mut repeated);
            others.retain(|other| !other.is_empty());
        }
        result.resize(len, 0);
        result
    }

    /// Appends one block of the result. No part may be longer than `size`.
    fn add_block<'a>(
        self,
        result: &mut Vec<u8>,
        size: usize,
        head: &[u8],
        mut parts: impl Iterator<Item = &'a [u8]>,
        repeated: &mut Vec<u8>,
    ) {
        match self {
            Self::And => _ = begin(result, size, head, parts, |a, b| a & b),
            Self::Or => _ = begin(result, size, head, parts, |a, b| a | b),
            Self::Xor => _ = begin(result, size, head, parts, |a, b| a ^ b),
            Self::Not => _ = begin(result, size, head, [head].into_iter(), |_, b| !b),
            Self::Diff => _ = begin(result, size, head, parts, |a, b| a & !b),
            Self::Diff1 | Self::AndOr => {
                let block = begin(
                    result,
                    size,
                    parts.next().unwrap_or_default(),
                    parts,
                    |a, b| a | b,
                );
                match self {
                    Self::Diff1 => fold(block, [head], |a, b| a & !b),
                    _ => fold(block, [head], |a, b| a & b),
                }
            }
            Self::One => {
                let block = begin(result, size, head, [].into_iter(), |a, _| a);
                repeated.clear();
                repeated.resize(size, 0);
                parts.for_each(|part| tally(block, repeated, part));
                fold(block, [&repeated[..]], |a, b| a & !b);
            }
        }
    }
}

/// Appends a block that is all the parts folded into the first, and returns it. Up to three are read
/// side by side, which loads them faster.
#[inline(always)]
fn begin<'a, 'r>(
    result: &'r mut Vec<u8>,
    size: usize,
    head: &[u8],
    parts: impl Iterator<Item = &'a [u8]>,
    combine: impl Fn(u8, u8) -> u8,
) -> &'r mut [u8] {
    let start = result.len();
    let mut parts = parts.peekable();
    let whole = [(); 2].map(|()| parts.next_if(|part| part.len() == head.len()));
    vectorized(
        #[inline(always)]
        || match whole {
            [Some(second), Some(third)] => {
                let all = head.iter().zip(second).zip(third);
                result.extend(all.map(|((&a, &b), &c)| combine(combine(a, b), c)));
            }
            [Some(second), _] => {
                result.extend(head.iter().zip(second).map(|(&a, &b)| combine(a, b)))
            }
            _ => result.extend_from_slice(head),
        },
    );
    result.resize(start + size, 0);
    fold(&mut result[start..], parts, combine);
    &mut result[start..]
}

/// Splits off up to `size` bytes.
fn take<'a>(source: &mut &'a [u8], size: usize) -> &'a [u8] {
    let (part, rest) = source.split_at(size.min(source.len()));
    *source = rest;
    part
}

/// Folds parts into a block. The bytes past a part's end are left as they are.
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
