//! Where the memory goes, as INFO, MEMORY and the metrics page report it.

use super::clients::Census;
use crate::stats::Stats;

/// All sizes are in bytes.
pub struct Footprint {
    /// All that the shards and the broker hold.
    pub used: u64,
    pub peak: u64,
    /// The part of `used` that is keys and values.
    pub dataset: u64,
    /// The part that waits to be freed.
    pub unfreed: u64,
    /// Clients' input and output buffers, which `used` leaves out.
    pub clients: u64,
    /// The part of `clients` that is for replicas.
    pub replicas: u64,
    pub resident: u64,
}

impl Footprint {
    /// Uses the sizes that the shards last published.
    pub fn new(stats: &Stats, clients: &Census) -> Self {
        let used = stats.used_memory();
        Self {
            used,
            peak: stats.peak_memory(),
            dataset: stats.of_shards(|shard| shard.entry_bytes.get()),
            unfreed: used.saturating_sub(stats.live_memory()),
            clients: clients.held_bytes,
            replicas: clients.replica_bytes,
            resident: stats.process.resident_bytes.get(),
        }
    }

    pub fn normal_clients(&self) -> u64 {
        self.clients - self.replicas
    }

    pub fn overhead(&self) -> u64 {
        self.used.saturating_sub(self.dataset)
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.dataset, self.used)
    }

    pub fn percent_of_peak(&self) -> f64 {
        100.0 * ratio(self.used, self.peak)
    }

    pub fn fragmentation(&self) -> f64 {
        ratio(self.resident, self.used)
    }

    pub fn fragmentation_bytes(&self) -> i64 {
        self.resident as i64 - self.used as i64
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
