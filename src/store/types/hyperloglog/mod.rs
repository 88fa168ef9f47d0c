//! HyperLogLog, kept in a string with the same bytes as Redis's. A client can write any bytes into
//! such a string, so nothing here trusts them.
//!
//! The header is `HYLL`, the encoding, three spare bytes and the cached estimate: 64 bits, lowest
//! first, of which the highest marks it as stale. The registers follow, sparse or dense.

mod dense;
mod estimate;
mod registers;
mod sparse;
#[cfg(test)]
mod tests;

pub use self::registers::Registers;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left for its run of zeros.
const RANK_BITS: u32 = 64 - INDEX_BITS;

const ENCODING_AT: usize = 4;
const CACHE_AT: usize = 8;
const HEADER_LEN: usize = 16;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;

/// A sketch that has seen nothing.
pub const EMPTY: Sketch = Sketch(b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff");

/// The runs of a sparse sketch do not add up to its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

/// What an element contributes: its register is to hold at least `rank`.
#[derive(Clone, Copy, Debug)]
pub struct RegisterUpdate {
    register: usize,
    rank: u8,
}

impl RegisterUpdate {
    #[inline]
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur_64a(element);
        Self {
            register: hash as usize % REGISTERS,
            rank: (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() as u8 + 1,
        }
    }
}

/// MurmurHash64A, with the seed that the format fixes.
#[inline]
fn murmur_64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let scramble = |word: u64| word.wrapping_mul(MULTIPLIER);
    let fold = |word: u64| word ^ word >> 47;

    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ scramble(bytes.len() as u64);
    for &word in words {
        hash = scramble(hash ^ scramble(fold(scramble(u64::from_le_bytes(word)))));
    }
    if !tail.is_empty() {
        let word = tail
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = scramble(hash ^ word);
    }
    fold(scramble(fold(hash)))
}

/// A string with a valid header and, if it is dense, the right length.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    #[inline]
    pub fn new(string: &'a [u8]) -> Option<Self> {
        let body = string.get(HEADER_LEN..)?;
        let fits = match string[ENCODING_AT] {
            DENSE => body.len() == dense::LEN,
            encoding => encoding == SPARSE,
        };
        (fits && string.starts_with(b"HYLL")).then_some(Self(string))
    }

    #[inline]
    pub fn is_dense(self) -> bool {
        self.0[ENCODING_AT] == DENSE
    }

    #[inline]
    fn body(self) -> &'a [u8] {
        &self.0[HEADER_LEN..]
    }

    #[inline]
    pub fn cached_estimate(self) -> Option<i64> {
        let cached = i64::from_le_bytes(*self.0[CACHE_AT..].first_chunk()?);
        (cached >= 0).then_some(cached)
    }

    pub fn estimate(self) -> Result<i64, Corrupt> {
        if !self.is_dense() {
            return Ok(estimate::cardinality(&sparse::histogram(self.body())?));
        }
        let mut registers = Registers::default();
        registers.merge(self)?;
        Ok(registers.estimate())
    }

    /// Whether an update would change nothing.
    #[inline]
    pub fn covers(self, observation: RegisterUpdate) -> bool {
        let held = if self.is_dense() {
            Ok(dense::get(self.body(), observation.register))
        } else {
            sparse::get(self.body(), observation.register)
        };
        held.is_ok_and(|rank| rank >= observation.rank)
    }

    /// A copy with these updates applied. It turns dense rather than grow past `sparse_limit`.
    pub fn with(
        self,
        mut observations: impl Iterator<Item = RegisterUpdate>,
        sparse_limit: usize,
    ) -> Result<Vec<u8>, Corrupt> {
        let mut string = Vec::with_capacity(self.0.len() + 16);
        string.extend_from_slice(self.0);
        while string[ENCODING_AT] == SPARSE
            && let Some(observation) = observations.next()
        {
            if sparse::raise(&mut string, observation, sparse_limit)?
                == sparse::SparseLimit::Outgrown
            {
                let mut registers = Registers::default();
                registers.merge(Sketch(&string))?;
                registers.raise(observation);
                string = self.dense_with(&registers);
            }
        }
        observe_in_place(&mut string, observations);
        Ok(string)
    }

    /// A dense sketch with other registers and this one's header, cached estimate included.
    pub fn dense_with(self, registers: &Registers) -> Vec<u8> {
        let mut string = vec![0; HEADER_LEN + dense::LEN];
        string[..HEADER_LEN].copy_from_slice(&self.0[..HEADER_LEN]);
        string[ENCODING_AT] = DENSE;
        registers.pack(&mut string[HEADER_LEN..]);
        string
    }
}

/// Applies updates to a sketch, which must be dense if there are any.
#[inline]
pub fn observe_in_place(string: &mut [u8], observations: impl Iterator<Item = RegisterUpdate>) {
    for observation in observations {
        dense::raise(&mut string[HEADER_LEN..], observation);
    }
    mark_stale(string);
}

/// Replaces the registers of a dense sketch.
pub fn overwrite_in_place(string: &mut [u8], registers: &Registers) {
    registers.pack(&mut string[HEADER_LEN..]);
    mark_stale(string);
}

pub fn cache_estimate(string: &mut [u8], estimate: i64) {
    string[CACHE_AT..HEADER_LEN].copy_from_slice(&estimate.to_le_bytes());
}

/// Invalidates the cached estimate, so that the next count computes it again.
#[inline]
pub fn mark_stale(string: &mut [u8]) {
    string[HEADER_LEN - 1] |= 0x80;
}
