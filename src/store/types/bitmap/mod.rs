//! A string as a row of bits. Bit 0 is the highest of the first byte, and bits past the end are 0.

mod combine;
mod field;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::combine::Operation;
pub use self::field::{Field, Overflow, Sign};

use crate::primitives::simd::vectorized;

#[inline]
pub fn get(bytes: &[u8], bit: usize) -> bool {
    bytes.get(bit / 8).is_some_and(|byte| byte & mask(bit) != 0)
}

#[inline]
pub fn set(bytes: &mut [u8], bit: usize, value: bool) {
    let byte = &mut bytes[bit / 8];
    *byte = *byte & !mask(bit) | if value { mask(bit) } else { 0 };
}

/// How many of these bits, which lie within the string, are set.
pub fn count(bytes: &[u8], bits: Range<usize>) -> usize {
    if bits.is_empty() {
        return 0;
    }
    let bytes = &bytes[bits.start / 8..bits.end.div_ceil(8)];
    let before = bytes[0] & !from_bit(bits.start);
    let after = bytes[bytes.len() - 1] & from_bit(bits.end - 1) >> 1;
    let whole = vectorized(
        #[inline(always)]
        || {
            // Three words add up to a word of ones and a word of twos, which saves a count. They come from
            // different thirds, since three streams load faster than one.
            let words = bytes.as_chunks().0;
            let third = bytes.len() / 24;
            let (words, rest) = words.split_at(3 * third);
            let mut ones = 0;
            for ((&a, &b), &c) in words[..third]
                .iter()
                .zip(&words[third..])
                .zip(&words[2 * third..])
            {
                let [a, b, c] = [a, b, c].map(u64::from_ne_bytes);
                ones +=
                    ((a ^ b ^ c).count_ones() + 2 * (a & b | (a ^ b) & c).count_ones()) as usize;
            }
            for &word in rest {
                ones += u64::from_ne_bytes(word).count_ones() as usize;
            }
            for byte in bytes.as_chunks::<8>().1 {
                ones += byte.count_ones() as usize;
            }
            ones
        },
    );
    whole - (before.count_ones() + after.count_ones()) as usize
}

/// The first of these bits, which lie within the string, that has the wanted value.
pub fn position(bytes: &[u8], bits: Range<usize>, wanted: bool) -> Option<usize> {
    if bits.is_empty() {
        return None;
    }
    let unwanted = if wanted { 0 } else { u8::MAX };
    let mut at = bits.start / 8;
    let mut hits = (bytes[at] ^ unwanted) & from_bit(bits.start);
    if hits == 0 {
        at += 1 + first_other(&bytes[at + 1..bits.end.div_ceil(8)], unwanted)?;
        hits = bytes[at] ^ unwanted;
    }
    Some(at * 8 + hits.leading_zeros() as usize).filter(|&bit| bit < bits.end)
}

/// Where the first byte is that differs from `filler`.
fn first_other(bytes: &[u8], filler: u8) -> Option<usize> {
    const BLOCK: usize = 256;
    let filler_word = u64::from_ne_bytes([filler; 8]);
    let mut at = vectorized(
        #[inline(always)]
        || {
            let mut skipped = 0;
            for block in bytes.as_chunks::<BLOCK>().0 {
                let mut differences = 0;
                for &word in block.as_chunks().0 {
                    differences |= u64::from_ne_bytes(word) ^ filler_word;
                }
                if differences != 0 {
                    break;
                }
                skipped += BLOCK;
            }
            skipped
        },
    );
    let words = bytes[at..].as_chunks().0.iter();
    at += 8 * words.take_while(|&&word| word == [filler; 8]).count();
    Some(at + bytes[at..].iter().position(|&byte| byte != filler)?)
}

#[inline]
fn mask(bit: usize) -> u8 {
    0x80 >> (bit % 8)
}

/// This bit and the later ones of its byte.
#[inline]
fn from_bit(bit: usize) -> u8 {
    u8::MAX >> (bit % 8)
}
