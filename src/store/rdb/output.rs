//! Where written bytes go, and the format's lengths and strings.

use super::layout::marker;
use super::lzf::{Compressor, MAX_PIECE};
use crate::primitives::number::parse_int;

/// Shorter strings are not worth compressing.
const COMPRESSED_FROM: usize = 21;
/// What compression must save, to pay for its marker and second length.
const LEAST_SAVING: usize = 4;

/// Once this many short strings in a row have not compressed, only one in [`SAMPLED`] is tried, until one does.
const FRUITLESS_RUN: usize = 256;
const SAMPLED: usize = 17;
const SHORT: usize = 128;

pub trait Output {
    fn buffer(&mut self) -> &mut Vec<u8>;

    /// A chance to empty the buffer in the middle of a value. It comes after every few hundred
    /// kilobytes at most, and perhaps after every element, so it must be cheap to decline.
    #[inline(always)]
    fn spill(&mut self) {}
}

impl Output for Vec<u8> {
    #[inline(always)]
    fn buffer(&mut self) -> &mut Vec<u8> {
        self
    }
}

#[inline(always)]
pub fn push_number(out: &mut Vec<u8>, number: u64) {
    if number < 1 << 6 {
        out.push(number as u8);
    } else if number < 1 << 14 {
        out.extend_from_slice(&[marker::LENGTH_14 | (number >> 8) as u8, number as u8]);
    } else if let Ok(number) = u32::try_from(number) {
        out.push(marker::LENGTH_32);
        out.extend_from_slice(&number.to_be_bytes());
    } else {
        out.push(marker::LENGTH_64);
        out.extend_from_slice(&number.to_be_bytes());
    }
}

#[inline(always)]
pub fn push_count(out: &mut Vec<u8>, count: usize) {
    push_number(out, count as u64);
}

#[inline(always)]
pub fn push_time(out: &mut Vec<u8>, time: u64) {
    out.extend_from_slice(&time.to_le_bytes());
}

#[inline]
fn push_int(out: &mut Vec<u8>, value: i32) {
    let [a, b, c, d] = value.to_le_bytes();
    if i8::try_from(value).is_ok() {
        out.extend_from_slice(&[marker::INT_8, a]);
    } else if i16::try_from(value).is_ok() {
        out.extend_from_slice(&[marker::INT_16, a, b]);
    } else {
        out.extend_from_slice(&[marker::INT_32, a, b, c, d]);
    }
}

/// Writes each string in its shortest form, unless short ones have long been incompressible.
pub struct StringWriter {
    compresses: bool,
    compressor: Compressor,
    /// How many short strings in a row have not compressed.
    fruitless: usize,
}

impl StringWriter {
    pub fn new(compresses: bool) -> Self {
        Self {
            compresses,
            compressor: Compressor::default(),
            fruitless: 0,
        }
    }

    pub fn reset_sampling(&mut self) {
        self.fruitless = 0;
    }

    #[inline(always)]
    pub fn write(&mut self, out: &mut impl Output, string: &[u8]) {
        if string.len() > MAX_PIECE {
            return self.write_in_pieces(out, string.len(), |len, visit| {
                string.chunks(len).for_each(visit)
            });
        }
        let out = out.buffer();
        if string.len() <= "-2147483648".len() {
            if let Some(Ok(value)) = parse_int(string).map(i32::try_from) {
                return push_int(out, value);
            }
        } else if string.len() >= COMPRESSED_FROM
            && self.compresses
            && self.is_worth_trying(string)
            && self.compress(out, string)
        {
            return;
        }
        push_count(out, string.len());
        out.extend_from_slice(string);
    }

    #[inline(always)]
    fn is_worth_trying(&mut self, string: &[u8]) -> bool {
        self.fruitless += usize::from(string.len() < SHORT);
        string.len() >= SHORT
            || self.fruitless <= FRUITLESS_RUN
            || self.fruitless.is_multiple_of(SAMPLED)
    }

    /// Writes nothing unless compression pays.
    fn compress(&mut self, out: &mut Vec<u8>, string: &[u8]) -> bool {
        let compressed = self.compressor.compress(string);
        let pays = begin_compressed(out, compressed.len(), string.len());
        if pays {
            out.extend_from_slice(compressed);
            if string.len() < SHORT {
                self.fruitless = 0;
            }
        }
        pays
    }

    /// The compressed length comes first, so a long string is compressed once to learn that and
    /// again to write it, rather than held in memory.
    /// `read` gives the whole string to a function, in pieces of the length that it is asked for.
    #[cold]
    pub fn write_in_pieces(
        &mut self,
        out: &mut impl Output,
        len: usize,
        read: impl Fn(usize, &mut dyn FnMut(&[u8])),
    ) {
        let is_compressed = self.compresses && {
            let mut compressed_len = 0;
            read(MAX_PIECE, &mut |piece| {
                compressed_len += self.compressor.compress(piece).len()
            });
            begin_compressed(out.buffer(), compressed_len, len)
        };
        if !is_compressed {
            push_count(out.buffer(), len);
        }
        read(MAX_PIECE, &mut |piece| {
            out.buffer().extend_from_slice(if is_compressed {
                self.compressor.compress(piece)
            } else {
                piece
            });
            out.spill();
        });
    }
}

/// Writes what precedes a compressed string, if it is enough shorter.
#[inline]
fn begin_compressed(out: &mut Vec<u8>, compressed_len: usize, len: usize) -> bool {
    let pays = compressed_len + LEAST_SAVING <= len;
    if pays {
        out.push(marker::COMPRESSED);
        push_count(out, compressed_len);
        push_count(out, len);
    }
    pays
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_strings_are_compressed_again_soon_after_a_run_that_cannot_be() {
        let mut writer = StringWriter::new(true);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut is_compressed = |string: &[u8]| {
            let mut out = Vec::new();
            writer.write(&mut out, string);
            out[0] == marker::COMPRESSED
        };
        for _ in 0..2 * FRUITLESS_RUN {
            assert!(!is_compressed(&[(); 32].map(|()| rng.u8(..))));
        }
        assert!(is_compressed(&[0; SHORT]));
        let outcomes = [(); 2 * SAMPLED].map(|()| is_compressed(&[0; 32]));
        assert!(!outcomes[0] && outcomes[SAMPLED..].iter().all(|&is_so| is_so));
    }
}
