//! How large a layer must be. Only exact arithmetic is used, so that a log is replayed into the same
//! shapes on every machine.

use std::sync::LazyLock;

/// A block takes one bit in each of its words for a probe.
pub const WORDS: usize = 8;
pub const BLOCK_BYTES: usize = 8 * WORDS;
/// No block is planned to take more probes than this.
const MAX_LOAD: usize = 128;
/// Under this load, another probe for each item saves more memory than it costs in time.
const MIN_LOAD: usize = 28;
/// Above this rate, so many new items are taken for old that a layer would outlast its plan.
const MAX_ERROR_RATE: f64 = 0.1;

/// For each mean load, the chance that a probe finds all its bits set by others.
static FALSE_MATCH: LazyLock<[f64; MAX_LOAD + 1]> =
    LazyLock::new(|| std::array::from_fn(|load| false_match(load as f64)));

/// The loads of blocks follow Poisson's distribution.
fn false_match(mean_load: f64) -> f64 {
    let mut weight = 1.0;
    let mut clear = 1.0;
    let mut weights = 0.0;
    let mut matches = 0.0;
    for load in 1..4 * MAX_LOAD {
        weights += weight;
        matches += weight * power(1.0 - clear, WORDS);
        weight *= mean_load / load as f64;
        clear *= 63.0 / 64.0;
    }
    matches / weights
}

/// `powi` may round differently on each platform.
fn power(base: f64, exponent: usize) -> f64 {
    (0..exponent).fold(1.0, |product, _| product * base)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub capacity: u64,
    /// How many blocks each item has bits in, and so how many cache lines it costs.
    pub probes: u8,
    pub blocks: usize,
}

impl Shape {
    pub fn new(capacity: u64, error_rate: f64) -> Self {
        let error_rate = error_rate.min(MAX_ERROR_RATE);
        let suffices = |chance, probes: u8| power(chance, probes.into()) <= error_rate;
        let probes = (1..u8::MAX).find(|&probes| suffices(FALSE_MATCH[MIN_LOAD], probes));
        let probes = probes.unwrap_or(u8::MAX);
        let load = FALSE_MATCH.partition_point(|&chance| suffices(chance, probes)) - 1;
        // A small layer's rate varies with the luck of its items.
        let planned = capacity.saturating_add(2 * capacity.isqrt());
        let blocks = planned.saturating_mul(probes.into()).div_ceil(load as u64);
        Self {
            capacity,
            probes,
            blocks: blocks.try_into().unwrap_or(usize::MAX),
        }
    }

    /// Whether a shape that was read from a file is safe to use.
    pub fn is_possible(self) -> bool {
        let most = (self.blocks as u64).saturating_mul(MAX_LOAD as u64);
        self.probes > 0 && (1..=most).contains(&self.capacity)
    }

    pub fn bytes(self) -> usize {
        self.blocks.saturating_mul(BLOCK_BYTES)
    }
}
