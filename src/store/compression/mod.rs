//! Compresses single values with zstd dictionaries that are trained on others like them. The keyspace decides
//! which values to compress, and when.

mod audiences;
mod codec;
mod dictionary;
mod library;
mod samples;
#[cfg(test)]
mod tests;
mod training;

pub use self::audiences::Audiences;
pub use self::codec::{looks_compressible, plain_len};
pub use self::dictionary::{Dictionary, Form};
pub use self::library::{Library, MOST_DICTIONARIES};
use crate::primitives::time::Millis;

/// A shorter value saves too little to be worth compressing.
pub const SHORTEST_VALUE: usize = 64;
/// A longer value would hold its shard for too long while it is compressed.
pub const LONGEST_VALUE: usize = 256 * 1024;

/// When values are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Cold values, and only near the memory limit.
    Adaptive,
    Always,
    No,
}

/// The directives of compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    pub mode: Mode,
    /// `compression-dictionary-lifetime`, in seconds.
    pub dictionary_lifetime: u64,
    /// [`SHORTEST_VALUE`], unless a test has lowered it. Values then need not shrink either.
    pub shortest_value: usize,
}

impl Default for Compression {
    fn default() -> Self {
        Self {
            mode: Mode::Adaptive,
            dictionary_lifetime: 24 * 60 * 60,
            shortest_value: SHORTEST_VALUE,
        }
    }
}

impl Compression {
    /// The bytes in use above which values are compressed, under this memory limit.
    #[inline]
    pub fn threshold(&self, limit: u64) -> u64 {
        match self.mode {
            Mode::Adaptive => limit - limit / 8,
            Mode::Always => 0,
            Mode::No => u64::MAX,
        }
    }

    /// A dictionary is retired halfway through its lifetime. That leaves the other half for moving its values to
    /// a newer one.
    fn retirement_age(&self) -> Millis {
        self.dictionary_lifetime * 1000 / 2
    }
}
