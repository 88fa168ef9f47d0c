//! Turns what the container and the machine have free into limits on data and on clients' buffers.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::memory_limits::{MemoryPools, Pool};
use crate::stats::Stats;

/// While the server's memory use is unchanged, the limits are read only once in this many samples.
const IDLE_SAMPLES: u32 = 20;
/// Evicted data stays resident until the allocator gives it back, which may take this many samples.
const LAGGING_SAMPLES: usize = 50;
/// Clients may hold this much however full the machine is.
const MIN_FOR_CLIENTS: u64 = 16 << 20;
/// A refusal is logged if there has been none for this many samples.
const QUIET_SAMPLES: u32 = 600;

/// The server's own use of memory, and its `maxmemory`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Usage {
    data: u64,
    /// The largest size that the data has had in recent samples.
    recent_data: u64,
    clients: u64,
    resident: u64,
    maxmemory: u64,
}

impl Usage {
    /// The size of the data at which the pool would be nearly full. The result is at least the pool's margin,
    /// because a server that small is not what fills a machine.
    fn ceiling_in(&self, pool: &Pool) -> u64 {
        let ceiling = if self.maxmemory == 0 {
            self.data.saturating_add_signed(pool.headroom())
        } else {
            // If `maxmemory` fits in the pool, other processes' memory must not cause evictions here.
            let mut headroom =
                pool.size.min(1 << 62) as i64 - (pool.margin() + self.resident) as i64;
            if self.maxmemory >= pool.size {
                headroom = headroom.min(pool.headroom());
            }
            let data = match headroom {
                ..0 => self.recent_data,
                _ => self.data,
            };
            data.saturating_add_signed(headroom)
        };
        ceiling.max(pool.margin())
    }
}

pub struct Ceilings {
    limits: MemoryPools,
    recent_data: VecDeque<u64>,
    sampled: Usage,
    since_read: u32,
    since_refusal: u32,
}

impl Ceilings {
    pub fn new() -> Self {
        Self {
            limits: MemoryPools::find(Path::new("/")),
            recent_data: VecDeque::new(),
            sampled: Usage::default(),
            since_read: 0,
            since_refusal: QUIET_SAMPLES,
        }
    }

    /// Call this ten times a second.
    pub fn publish(&mut self, stats: &Stats, maxmemory: usize) {
        let process = &stats.process;
        let data = stats.used_memory();
        self.recent_data.truncate(LAGGING_SAMPLES);
        self.recent_data.push_front(data);
        let usage = Usage {
            data,
            recent_data: self.recent_data.iter().copied().fold(0, u64::max),
            clients: stats.client_bytes.load(Relaxed),
            resident: process.resident_bytes.get(),
            maxmemory: maxmemory as u64,
        };
        self.since_read += 1;
        if std::mem::replace(&mut self.sampled, usage) != usage || self.since_read >= IDLE_SAMPLES {
            self.since_read = 0;
            self.read_limits(usage, stats);
        }
        self.since_refusal = self.since_refusal.saturating_add(1);
        if process.has_refused_at_ceiling.swap(false, Relaxed)
            && std::mem::take(&mut self.since_refusal) > QUIET_SAMPLES
        {
            let place = match process.is_ceiling_of_container.load(Relaxed) {
                true => "container",
                false => "machine",
            };
            tracing::warn!(
                "Writes are refused because the {place}'s memory is nearly full. The data takes {} MB, and the whole server {} MB",
                usage.data >> 20,
                usage.resident >> 20
            );
        }
    }

    fn read_limits(&self, usage: Usage, stats: &Stats) {
        let pools = self.limits.pools();
        let process = &stats.process;
        let tightest = pools.iter().min_by_key(|pool| usage.ceiling_in(pool));
        let ceiling = tightest.map_or(0, |pool| usage.ceiling_in(pool));
        process.memory_ceiling.set(ceiling);
        process.ceiling_maxmemory.set(usage.maxmemory);
        let is_container = tightest.is_some_and(|pool| pool.is_container);
        process.is_ceiling_of_container.store(is_container, Relaxed);

        let headroom = pools.iter().map(Pool::headroom).min();
        let free = headroom.map_or(0, |headroom| headroom.max(1) as u64);
        process.free_bytes.set(free);
        // A buffer may take twice the bytes that it holds.
        let for_clients = headroom.map_or(0, |headroom| {
            let more = headroom.min(headroom / 2);
            (usage.clients.saturating_add_signed(more)).max(MIN_FOR_CLIENTS)
        });
        process.client_ceiling.set(for_clients);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    /// In a pool of 1,000 MB, whose margin is 50 MB. All figures are in MB.
    fn ceiling(free: u64, [data, recent_data, resident, maxmemory]: [u64; 4]) -> u64 {
        let pool = Pool {
            size: 1000 * MB,
            free: free * MB,
            is_container: true,
        };
        let usage = Usage {
            data: data * MB,
            recent_data: recent_data * MB,
            clients: 0,
            resident: resident * MB,
            maxmemory: maxmemory * MB,
        };
        usage.ceiling_in(&pool) / MB
    }

    #[test]
    fn a_small_server_has_room_when_others_hold_all_the_memory() {
        assert_eq!(ceiling(1, [0, 0, 10, 0]), 50);
        assert_eq!(ceiling(1, [500, 500, 510, 0]), 451);
    }

    #[test]
    fn a_maxmemory_that_fits_is_not_lowered_by_other_processes() {
        assert_eq!(ceiling(1, [500, 500, 510, 600]), 940);
    }

    #[test]
    fn a_maxmemory_that_does_not_fit_leaves_the_ceiling_on() {
        assert_eq!(ceiling(490, [500, 500, 510, 2000]), 940);
        assert_eq!(ceiling(100, [500, 500, 510, 2000]), 550);
    }

    #[test]
    fn evicting_does_not_lower_the_ceiling_while_the_memory_is_still_resident() {
        assert_eq!(ceiling(30, [900, 900, 970, 2000]), 880);
        assert_eq!(ceiling(30, [880, 900, 970, 2000]), 880);
    }
}
