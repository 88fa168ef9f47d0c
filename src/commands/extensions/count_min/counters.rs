//! A grid of counters. An item adds to one counter in each row, and the least of those is its estimate.

use crate::commands::extensions::sketch::{ChunkedBytes, Grid};

const COUNTER_BYTES: usize = size_of::<u32>();
/// How many counters a merge sums at a time, so that the sums stay in the processor's cache.
const BATCH: usize = 1024;

#[derive(Clone)]
pub struct CountMin {
    pub grid: Grid,
    /// The sum of all increments, which wraps around.
    pub total: u64,
    /// Little-endian counters, row by row. A counter that reaches `u32::MAX` stays there.
    pub counters: ChunkedBytes,
}

impl Default for CountMin {
    fn default() -> Self {
        Self::new(Grid::new(1, 1).expect("one cell is a grid"))
    }
}

impl CountMin {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            total: 0,
            counters: ChunkedBytes::zeroed(Self::array_len(grid)),
        }
    }

    pub fn array_len(grid: Grid) -> usize {
        grid.cells() * COUNTER_BYTES
    }

    pub fn heap_bytes_for(grid: Grid) -> usize {
        size_of::<Self>() + ChunkedBytes::heap_bytes_for(Self::array_len(grid))
    }

    /// Returns the item's new estimate.
    #[inline]
    pub fn add(&mut self, item: &[u8], increment: u64) -> u32 {
        self.total = self.total.wrapping_add(increment);
        let increment = increment.try_into().unwrap_or(u32::MAX);
        let mut least = u32::MAX;
        self.grid.visit(item, |cell| {
            let counter = self.counters.word_mut(cell);
            let count = u32::from_le_bytes(*counter).saturating_add(increment);
            *counter = count.to_le_bytes();
            least = least.min(count);
        });
        least
    }

    #[inline]
    pub fn estimate(&self, item: &[u8]) -> u32 {
        let mut least = u32::MAX;
        self.grid.visit(item, |cell| {
            least = least.min(u32::from_le_bytes(self.counters.word(cell)));
        });
        least
    }

    /// Sums sketches that all have this grid, each times its weight. Fails if a sum is negative or too large.
    pub fn weighted_sum(grid: Grid, sources: &[(&Self, i64)]) -> Option<Self> {
        let total = sources.iter().try_fold(0i64, |sum, &(source, weight)| {
            let term = i128::from(source.total) * i128::from(weight);
            sum.checked_add(term.try_into().ok()?)
        });
        let mut merged = Self::new(grid);
        merged.total = total?.try_into().ok()?;
        let mut at = 0;
        while at < merged.counters.len() {
            let (counters, _) = merged.counters.tail_mut(at).as_chunks_mut();
            for batch in counters.chunks_mut(BATCH) {
                sum_batch(sources, at, batch)?;
                at += batch.len() * COUNTER_BYTES;
            }
        }
        Some(merged)
    }
}

/// Fills `batch` with the sums of the counters from the byte `at` on. Arrays of one length have their chunks at
/// the same places, so those counters lie in one chunk of each source.
fn sum_batch(
    sources: &[(&CountMin, i64)],
    at: usize,
    batch: &mut [[u8; COUNTER_BYTES]],
) -> Option<()> {
    let sums = &mut [0i64; BATCH][..batch.len()];
    // A plain addition needs no check, and so is vectorised. Fewer than 2^31 of them cannot overflow.
    let is_plain = sources.iter().all(|&(_, weight)| weight == 1);
    for &(source, weight) in sources {
        let (counters, _) = source.counters.tail(at).as_chunks();
        let counts = counters.iter().map(|&it| i64::from(u32::from_le_bytes(it)));
        let pairs = sums.iter_mut().zip(counts);
        if is_plain {
            pairs.for_each(|(sum, count)| *sum += count);
        } else {
            for (sum, count) in pairs {
                *sum = sum.checked_add(count.checked_mul(weight)?)?;
            }
        }
    }
    let mut all_bits = 0;
    for (counter, &sum) in batch.iter_mut().zip(&*sums) {
        *counter = (sum as u32).to_le_bytes();
        all_bits |= sum;
    }
    u32::try_from(all_bits).is_ok().then_some(())
}
