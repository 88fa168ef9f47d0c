//! The HeavyKeeper algorithm. Each bucket of a grid counts one item. Other items that fall in the bucket wear
//! its count down, which is less likely the higher the count is, and take the bucket when that reaches 0.

use std::sync::Arc;

use super::decay::Decay;
use super::leaders::{Item, Leader, Leaders};
use crate::commands::extensions::sketch::{ChunkedBytes, Grid, murmur32};

pub const BUCKET_BYTES: usize = 8;
const FINGERPRINT_SEED: u32 = 1919;

#[derive(Clone)]
pub struct TopK {
    pub grid: Grid,
    pub decay: Decay,
    /// Row by row. A bucket is a little-endian word, with the fingerprint in its low half and the count in its high.
    pub buckets: ChunkedBytes,
    /// These are not in chunks, since an item may have to be compared with all of them anyway.
    pub leaders: Arc<Leaders>,
}

impl Default for TopK {
    fn default() -> Self {
        Self::new(1, Grid::new(1, 1).expect("one cell is a grid"), 1.0)
    }
}

#[inline(always)]
fn fingerprint(item: &[u8]) -> u32 {
    murmur32(item, [FINGERPRINT_SEED])[0]
}

/// The fingerprint of the item that holds a bucket, and its count.
#[inline(always)]
fn unpack(bucket: [u8; BUCKET_BYTES]) -> (u32, u32) {
    let word = u64::from_le_bytes(bucket);
    (word as u32, (word >> 32) as u32)
}

impl TopK {
    pub fn new(k: usize, grid: Grid, base: f64) -> Self {
        Self {
            grid,
            decay: Decay { base, draws: 0 },
            buckets: ChunkedBytes::zeroed(grid.cells() * BUCKET_BYTES),
            leaders: Arc::new(Leaders::vacant(k)),
        }
    }

    /// The size of a sketch that has no long items.
    pub fn heap_bytes_for(k: usize, grid: Grid) -> usize {
        let buckets = ChunkedBytes::heap_bytes_for(grid.cells() * BUCKET_BYTES);
        size_of::<Self>() + size_of::<Leaders>() + buckets + k * Leaders::BYTES_EACH
    }

    /// Returns the item that this one has expelled from the leaders, if any.
    #[inline]
    pub fn add(&mut self, item: &[u8], increment: u32) -> Option<Item> {
        let fingerprint = fingerprint(item);
        let count = self.count_in_buckets(item, fingerprint, increment);
        if count < self.leaders.lowest_count() {
            return None;
        }
        let leaders = Arc::make_mut(&mut self.leaders);
        if let Some(at) = leaders.find(fingerprint, item) {
            leaders.recount(at, count);
            return None;
        }
        let newcomer = Leader {
            fingerprint,
            count,
            item: Item::from_slice(item),
        };
        let expelled = leaders.replace(0, newcomer);
        leaders.recount(0, count);
        (!expelled.is_vacant()).then_some(expelled.item)
    }

    /// Returns the highest count among the buckets that the item holds afterwards.
    #[inline]
    fn count_in_buckets(&mut self, item: &[u8], fingerprint: u32, increment: u32) -> u32 {
        let mut highest = 0;
        self.grid.visit(item, |cell| {
            let before = self.buckets.word(cell);
            let (mut holder, mut count) = unpack(before);
            let own_count = match count == 0 || holder == fingerprint {
                true => Some(count.saturating_add(increment)),
                false => self.decay.wear_down(&mut count, increment),
            };
            if let Some(own_count) = own_count {
                (holder, count) = (fingerprint, own_count);
                highest = highest.max(count);
            }
            let after = (u64::from(count) << 32 | u64::from(holder)).to_le_bytes();
            if after != before {
                *self.buckets.word_mut(cell) = after;
            }
        });
        highest
    }

    #[inline]
    pub fn is_leader(&self, item: &[u8]) -> bool {
        self.leaders.find(fingerprint(item), item).is_some()
    }

    /// A leader whose buckets have all fallen below the lowest leader's count has the estimate 0.
    #[inline]
    pub fn estimate(&self, item: &[u8]) -> u32 {
        let fingerprint = fingerprint(item);
        let mut highest = 0;
        self.grid.visit(item, |cell| {
            let (holder, count) = unpack(self.buckets.word(cell));
            highest = highest.max(if holder == fingerprint { count } else { 0 });
        });
        let is_low = (1..self.leaders.lowest_count()).contains(&highest);
        if is_low && self.is_leader(item) {
            0
        } else {
            highest
        }
    }
}
