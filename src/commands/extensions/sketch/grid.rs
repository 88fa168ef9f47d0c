//! The rows and columns of a count-min or top-k sketch. An item has one cell in each row.

use super::{Modulus, murmur32};

/// How many rows are hashed together.
const LANES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    width: Modulus,
    depth: usize,
}

impl Grid {
    /// Every item visits every row, so this limit bounds the time for an item.
    pub const MAX_DEPTH: u64 = 4096;

    pub fn new(width: u64, depth: u64) -> Option<Self> {
        let is_sound = (1..=1 << 40).contains(&width) && (1..=Self::MAX_DEPTH).contains(&depth);
        is_sound.then(|| Self {
            width: Modulus::new(width),
            depth: depth as usize,
        })
    }

    pub fn width(self) -> usize {
        self.width.divisor() as usize
    }

    pub fn depth(self) -> usize {
        self.depth
    }

    pub fn cells(self) -> usize {
        self.width() * self.depth
    }

    /// Gives `visit` the index of the item's cell in each row. A row's number is the seed of its hash.
    #[inline(always)]
    pub fn visit(self, item: &[u8], mut visit: impl FnMut(usize)) {
        for first in (0..self.depth).step_by(LANES) {
            let seeds: [u32; LANES] = std::array::from_fn(|lane| (first + lane) as u32);
            for (row, hash) in (first..self.depth).zip(murmur32(item, seeds)) {
                visit(row * self.width() + self.width.remainder(hash.into()) as usize);
            }
        }
    }
}
