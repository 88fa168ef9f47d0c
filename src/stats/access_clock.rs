//! The clock that dates each key's last use, for LRU and LFU. It follows the time, and runs ahead of it when
//! keys come and go within milliseconds, so that their order is still known.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::primitives::time::Millis;

/// The clock ticks this often, so 32 bits last 198 days.
pub const TICK_MS: u64 = 4;
/// The clock also ticks at least this many times while `maxmemory`'s worth of keys is evicted.
const TICKS_PER_TURNOVER: u64 = 256;

/// All shards share one clock, so that the ages of their keys can be compared.
#[derive(Default)]
pub struct AccessClock {
    gained: AtomicU64,
    /// The bytes evicted since the clock was last advanced for them. `paced_at` is the time then, in ticks.
    evicted: AtomicU64,
    paced_at: AtomicU64,
}

impl AccessClock {
    #[inline]
    pub fn read(&self, now: Millis) -> u32 {
        (now / TICK_MS + self.gained.load(Relaxed)) as u32
    }

    pub fn pace(&self, evicted: usize, maxmemory: usize, now: Millis) {
        let tick_bytes = maxmemory as u64 / TICKS_PER_TURNOVER + 1;
        if self.evicted.fetch_add(evicted as u64, Relaxed) + evicted as u64 >= tick_bytes {
            let due = (self.evicted.swap(0, Relaxed) / tick_bytes).min(TICKS_PER_TURNOVER);
            let passed = (now / TICK_MS).saturating_sub(self.paced_at.swap(now / TICK_MS, Relaxed));
            self.gained.fetch_add(due.saturating_sub(passed), Relaxed);
        }
    }
}
