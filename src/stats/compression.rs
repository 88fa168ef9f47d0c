//! The statistics of compression: each shard's values, and the dictionaries that all shards share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Counter, Gauge, Stats};

#[derive(Default)]
pub struct CompressionStats {
    pub values: Gauge,
    /// The bytes of the compressed values, and what they decompress to.
    pub stored_bytes: Gauge,
    pub plain_bytes: Gauge,
    /// About how many values are still to be looked at.
    pub waiting_values: Gauge,
    /// The values that are kept plain because they are in use.
    pub hot_values: Gauge,
    pub compressions: Counter,
    /// The values that were left plain because they would not shrink enough.
    pub rejections: Counter,
    /// The times that a command needed the contents of a compressed value.
    pub decompressions: Counter,
    pub compression_nanos: Counter,
    pub decompression_nanos: Counter,
}

#[derive(Default)]
pub struct DictionaryStats {
    /// The memory of the dictionaries, and of the samples for the next ones.
    pub bytes: ClaimedBytes,
    pub count: Gauge,
    pub trainings: Counter,
    pub training_nanos: Counter,
}

/// All shards' values by their state.
pub struct CompressionSummary {
    pub compressed_values: u64,
    pub hot_values: u64,
    /// The other plain values.
    pub other_values: u64,
    pub stored_bytes: u64,
    plain_bytes: u64,
}

impl CompressionSummary {
    pub fn saved_bytes(&self) -> u64 {
        self.plain_bytes.saturating_sub(self.stored_bytes)
    }

    /// How many times smaller the compressed values are. It is 1 if there are none.
    pub fn ratio(&self) -> f64 {
        self.plain_bytes.max(1) as f64 / self.stored_bytes.max(1) as f64
    }
}

impl Stats {
    pub fn compression_summary(&self) -> CompressionSummary {
        let sum = |gauge: fn(&CompressionStats) -> &Gauge| {
            self.of_shards(|shard| gauge(&shard.compression).get())
        };
        let keys = self.of_shards(|shard| shard.databases.sum(|db| &db.keys));
        let compressed_values = sum(|it| &it.values);
        let plain_values = keys.saturating_sub(compressed_values);
        // A hot value that has been deleted is counted until its turn comes.
        let hot_values = sum(|it| &it.hot_values).min(plain_values);
        CompressionSummary {
            compressed_values,
            hot_values,
            other_values: plain_values - hot_values,
            stored_bytes: sum(|it| &it.stored_bytes),
            plain_bytes: sum(|it| &it.plain_bytes),
        }
    }
}

/// The sum of some [`Claim`]s, which any thread may make or drop.
#[derive(Default)]
pub struct ClaimedBytes(Arc<AtomicU64>);

impl ClaimedBytes {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn claim(&self, bytes: usize) -> Claim {
        self.0.fetch_add(bytes as u64, Relaxed);
        Claim {
            total: Arc::clone(&self.0),
            bytes: bytes as u64,
        }
    }
}

/// Bytes that count towards a total until this is dropped.
pub struct Claim {
    total: Arc<AtomicU64>,
    bytes: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}
