//! One classic Bloom filter of a fixed size. An item's bits are found by double hashing.

use crate::commands::extensions::sketch::{ChunkedBytes, Modulus, murmur32, murmur64};

/// RedisBloom rounds ln 2 and its square like this, and refuses a layer whose number of probes does not follow.
#[expect(clippy::approx_constant, reason = "the rounding is part of the format")]
const LN_2: f64 = 0.693_147_180_559_945;
const LN_2_SQUARED: f64 = 0.480_453_013_918_201;
/// The least error rate that a double can hold needs this many probes.
const MAX_PROBES: u64 = 1075;
/// Far more than any filter has. It keeps the arithmetic on sizes from overflowing.
const MAX_BITS: u64 = 1 << 48;

/// The position of an item's first bit, and the step to each further one.
#[derive(Clone, Copy)]
pub struct Hashes(u64, u64);

impl Hashes {
    #[inline(always)]
    pub fn wide(item: &[u8]) -> Self {
        let first = murmur64(item, 0xc6a4_a793_5bd1_e995);
        Self(first, murmur64(item, first))
    }

    #[cold]
    pub fn narrow(item: &[u8]) -> Self {
        let first = murmur32(item, [0x9747_b28c]);
        Self(first[0].into(), murmur32(item, first)[0].into())
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub capacity: u64,
    pub error_rate: f64,
    pub bits_per_item: f64,
    pub probes: u64,
    pub bytes: usize,
    /// If it is not 0, only the first 2^`log_bits` bits are used.
    pub log_bits: u64,
}

fn probes_for(bits_per_item: f64) -> u64 {
    (LN_2 * bits_per_item).ceil() as u64
}

impl Shape {
    /// The smallest shape, in whole words, that holds so many items at this rate.
    pub fn exact(capacity: u64, error_rate: f64) -> Option<Self> {
        let bits_per_item = -(error_rate.ln() / LN_2_SQUARED);
        let bits = ((capacity as f64 * bits_per_item) as u64).clamp(1, MAX_BITS);
        let shape = Self {
            capacity,
            error_rate,
            bits_per_item,
            probes: probes_for(bits_per_item),
            bytes: bits.div_ceil(64) as usize * 8,
            log_bits: 0,
        };
        shape.checked(shape.bits())
    }

    /// As [`Self::exact`], but with the next power of two as the number of bits, and the capacity that gives.
    pub fn rounded(capacity: u64, error_rate: f64) -> Option<Self> {
        let exact = Self::exact(capacity, error_rate)?;
        let needed = capacity as f64 * exact.bits_per_item;
        let log_bits = u64::from((needed as u64).max(1).ilog2()) + 1;
        let spare_bits = (((1u64 << log_bits) as f64) - needed).trunc();
        Some(Self {
            capacity: capacity + (spare_bits / exact.bits_per_item) as u64,
            bytes: (1usize << log_bits).div_ceil(64) * 8,
            log_bits,
            ..exact
        })
    }

    /// Accepts a shape that is safe to use, and that has the number of bits which a file or a dump gives for it.
    pub fn checked(self, bits: u64) -> Option<Self> {
        let is_sound = self.capacity > 0
            && self.error_rate > 0.0
            && self.error_rate < 1.0
            && (1..=MAX_PROBES).contains(&self.probes)
            && self.probes == probes_for(self.bits_per_item)
            && (1..MAX_BITS).contains(&bits)
            && (self.bytes as u64).checked_mul(8) == Some(bits)
            && self.log_bits <= bits.ilog2().into();
        is_sound.then_some(self)
    }

    pub fn bits(self) -> u64 {
        self.bytes as u64 * 8
    }

    pub fn heap_bytes(self) -> usize {
        size_of::<Layer>() + ChunkedBytes::heap_bytes_for(self.bytes)
    }
}

#[derive(Clone)]
pub struct Layer {
    pub shape: Shape,
    pub items: u64,
    pub bits: ChunkedBytes,
    used_bits: Modulus,
}

impl Layer {
    pub fn new(shape: Shape, items: u64, bits: ChunkedBytes) -> Self {
        let used_bits = Modulus::new(match shape.log_bits {
            0 => shape.bits(),
            log_bits => 1 << log_bits,
        });
        Self {
            shape,
            items,
            bits,
            used_bits,
        }
    }

    #[inline]
    pub fn free_capacity(&self) -> u64 {
        self.shape.capacity.saturating_sub(self.items)
    }

    /// The item's bits, each as the place of a byte and a mask.
    #[inline(always)]
    fn probes(&self, Hashes(first, step): Hashes) -> impl Iterator<Item = (usize, u8)> + use<> {
        let used_bits = self.used_bits;
        (0..self.shape.probes).map(move |nth| {
            let bit = used_bits.remainder(first.wrapping_add(nth.wrapping_mul(step)));
            ((bit / 8) as usize, 1 << (bit % 8))
        })
    }

    #[inline]
    pub fn contains(&self, hashes: Hashes) -> bool {
        let mut bits =
            (self.probes(hashes)).map(|(byte, mask)| self.bits.tail(byte)[0] & mask != 0);
        // About half of all bits are set, so a branch on each would often be mispredicted. The first three are
        // tested together, which rules out most missing items.
        bits.by_ref().take(3).fold(true, |all, is_set| all & is_set) && bits.all(|is_set| is_set)
    }

    #[inline]
    pub fn insert(&mut self, hashes: Hashes) {
        self.items += 1;
        for (byte, mask) in self.probes(hashes) {
            self.bits.tail_mut(byte)[0] |= mask;
        }
    }
}
