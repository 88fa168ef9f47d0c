//! Counters and gauges that one thread writes and any thread reads. With a single writer an update is a load
//! and a store, and a reader never waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;

use super::databases::EachDatabase;
use super::forecast::Forecast;
use super::{
    AccessClock, CallStats, CompressionStats, DeclaredGroups, DictionaryStats, Histogram,
    MissCause, MissCauses,
};
use crate::primitives::time::Millis;

#[derive(Default)]
pub struct Counter {
    total: AtomicU64,
    /// The total when it was last reset. Resetting is not the writer's job, so it stores here.
    baseline: AtomicU64,
}

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.total.store(self.total() + amount, Relaxed);
    }

    /// The count since CONFIG RESETSTAT.
    pub fn get(&self) -> u64 {
        self.total().saturating_sub(self.baseline.load(Relaxed))
    }

    /// The count since the start.
    #[inline]
    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub fn reset(&self) {
        self.baseline.store(self.total(), Relaxed);
    }
}

#[derive(Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct LeaseStats {
    pub granted: Counter,
    /// Leases that a write ended, or that were dropped to keep within their limit.
    pub voided: Counter,
    /// Calls that waited for another's lease.
    pub waits: Counter,
    pub active: Gauge,
    /// Keys that are marked as absent.
    pub marks: Gauge,
    /// Keys that are not to be loaded yet, because a load has failed.
    pub backoffs: Gauge,
    /// Expired values that are kept for their grace period, and the times that one has been served.
    pub stale_values: Gauge,
    pub stale_reads: Counter,
}

#[derive(Default)]
pub struct TrackingStats {
    pub keys: Gauge,
    /// Pairs of a key and a client that has read it.
    pub items: Gauge,
    pub prefixes: Gauge,
    /// All the memory that tracking takes. `content_bytes` is the part that counts towards its limit.
    pub bytes: Gauge,
    pub content_bytes: Gauge,
}

/// The sums of all shards' tracked keys and their bytes. Each shard adds its own changes.
#[derive(Default)]
pub struct TrackedTotal {
    pub keys: AtomicU64,
    pub bytes: AtomicU64,
}

/// One shard's statistics, written by whichever thread holds the shard.
#[derive(Default)]
#[repr(C, align(128))]
pub struct ShardStats {
    pub hits: Counter,
    pub misses: Counter,
    pub changes: Counter,
    /// Commands, and pieces of split commands, that ran on this shard alone.
    pub steps: Counter,
    pub expired_keys: Counter,
    pub expired_fields: Counter,
    /// The expired keys and fields that were removed in the background, before any command met them.
    pub keys_expired_unread: Counter,
    pub fields_expired_unread: Counter,
    pub evicted_keys: Counter,
    /// Keys that have been removed after CACHE.INVALIDATE, and the prefixes and tags that may have more.
    pub invalidated_keys: Counter,
    pub pending_invalidations: Gauge,
    /// The memory of tags and grace periods.
    pub tag_bytes: Gauge,
    /// The time spent on expiry in the background, and the slices that ended with keys still due.
    pub expiry_nanos: Counter,
    pub unfinished_expiry_slices: Counter,
    /// An estimate of the expired keys that the last slice left.
    pub overdue_keys: Gauge,
    /// The keys that a writable replica is to expire itself.
    pub local_expiring_keys: Gauge,
    pub compaction_slices: Counter,
    pub compaction_nanos: Counter,
    /// The entries that compaction has moved, and those that it has looked at and left.
    pub moved_entries: Counter,
    pub unmoved_entries: Counter,
    /// The time spent on the compaction that is under way, or 0 if none is.
    pub running_compaction_nanos: Gauge,
    pub lazily_freed_values: Counter,
    pub checked_payloads: Counter,
    pub memory_bytes: Gauge,
    /// The shard's memory without what waits to be freed. `entry_bytes` is the part of that in keys and
    /// values, and `volatile_bytes` the part of those that has a deadline and is not blessed.
    pub live_bytes: Gauge,
    pub entry_bytes: Gauge,
    pub volatile_bytes: Gauge,
    /// The entries' bytes without those of the keys that are blessed or that `allkeys-adaptive` spares.
    pub unspared_bytes: Gauge,
    pub blessed_keys: Gauge,
    pub blessed_bytes: Gauge,
    /// Set when eviction has found only keys of slots that are not served. Any thread may clear it.
    pub lacks_victims: AtomicBool,
    /// The times that a database has been emptied or replaced. CONFIG RESETSTAT leaves it alone.
    pub flushes: Counter,
    pub unfreed_values: Gauge,
    /// The bits of an `f32`: how cold the last victims were, or 0 if none have been chosen.
    pub coldness: Gauge,
    pub databases: EachDatabase,
    pub leases: LeaseStats,
    pub tracking: TrackingStats,
    pub compression: CompressionStats,
    pub forecast: Forecast,
    /// For each evicted key, the milliseconds since it was last used.
    pub evicted_idle: Histogram,
}

/// One worker's statistics, written only by that worker.
#[derive(Default)]
#[repr(align(128))]
pub struct WorkerStats {
    pub commands: Counter,
    pub turns: Counter,
    /// Parts of turns that this worker ran on another's shard.
    pub helped_parts: Counter,
    /// The steps that ran while several shards were held.
    pub rendezvous_steps: Counter,
    /// The turns that were put aside because they were late.
    pub parked_turns: Counter,
    /// Runs of scripts and functions that needed only the shards of their keys, and runs that needed all.
    pub parallel_scripts: Counter,
    pub serial_scripts: Counter,
    pub rendezvous: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    /// The system calls that read and wrote those bytes.
    pub reads: Counter,
    pub writes: Counter,
    pub connections_received: Counter,
    pub connections_rejected: Counter,
    /// Clients dropped for too much unsent output.
    pub output_overflows: Counter,
    pub input_overflows: Counter,
    /// Clients dropped because all clients together held too much memory.
    pub evicted_clients: Counter,
    pub accept_failures: Counter,
    pub tls_handshake_failures: Counter,
    pub busy_nanos: Counter,
    /// The commands that this worker ran, whichever worker posted them.
    pub calls: CallStats,
    /// The steps in each of its turns.
    pub turn_steps: Histogram,
    /// For each command, the nanoseconds from when its connection was found readable to its reply.
    pub request_nanos: Histogram,
    pub connections: Gauge,
}

/// Sampled ten times a second by the supervisor.
#[derive(Default)]
pub struct ProcessStats {
    pub resident_bytes: Gauge,
    peak_memory_bytes: Gauge,
    /// The peak that the supervisor saw last, and when it first saw it, in Unix time.
    pub dated_peak_bytes: Gauge,
    pub peak_second: Gauge,
    /// `used_memory` before any data was loaded.
    pub startup_bytes: Gauge,
    /// How long `used_memory` has been above `maxmemory`: in all, and without a break until now.
    pub over_limit_millis: Counter,
    pub over_limit_now_millis: Gauge,
    /// The `used_memory` at which the container or the machine would be nearly full. 0 is unknown.
    pub memory_ceiling: Gauge,
    /// Whether that ceiling is the container's. `ceiling_maxmemory` is the `maxmemory` that it was worked out
    /// for.
    pub is_ceiling_of_container: AtomicBool,
    pub ceiling_maxmemory: Gauge,
    /// Raised when a write is refused at the ceiling, and lowered by the supervisor.
    pub has_refused_at_ceiling: AtomicBool,
    /// What all clients may hold before the container or the machine is nearly full. 0 is unknown.
    pub client_ceiling: Gauge,
    /// How much more memory the container and the machine have to give. 0 is unknown.
    pub free_bytes: Gauge,
    /// How many milliseconds the server's clock is ahead of the date, because the system's has been set back.
    pub clock_setback: Gauge,
    pub user_micros: Gauge,
    pub system_micros: Gauge,
    pub main_user_micros: Gauge,
    pub main_system_micros: Gauge,
    pub ops_per_second: Gauge,
    pub turns_per_second: Gauge,
    pub busy_nanos_per_second: Gauge,
    pub replication_input_per_second: Gauge,
    pub replication_output_per_second: Gauge,
    pub input_per_second: Gauge,
    pub output_per_second: Gauge,
    /// Raised by MEMORY PURGE, and lowered by the supervisor.
    pub is_purge_wanted: AtomicBool,
    /// Connections are dealt to this many workers.
    pub active_workers: Gauge,
    /// How often a slow command has held shards for long enough that the watchdog stepped in.
    pub stalls: Counter,
}

pub struct Stats {
    pub shards: Vec<Arc<ShardStats>>,
    pub workers: Vec<WorkerStats>,
    /// The statistics of the service threads, which post turns too.
    services: Vec<WorkerStats>,
    pub process: ProcessStats,
    pub access_clock: CachePadded<AccessClock>,
    pub tracked: CachePadded<TrackedTotal>,
    /// Written by whichever thread holds the broker.
    pub subscription_bytes: Arc<Gauge>,
    pub dictionaries: Arc<DictionaryStats>,
    pub groups: Arc<DeclaredGroups>,
    pub miss_causes: CachePadded<MissCauses>,
    /// What all clients but replicas hold. Each worker adds its own clients' changes.
    pub client_bytes: CachePadded<AtomicU64>,
}

impl Stats {
    pub fn new(shards: usize, workers: usize, services: usize) -> Self {
        Self {
            shards: (0..shards).map(|_| Arc::default()).collect(),
            workers: (0..workers).map(|_| WorkerStats::default()).collect(),
            services: (0..services).map(|_| WorkerStats::default()).collect(),
            process: ProcessStats::default(),
            access_clock: CachePadded::default(),
            tracked: CachePadded::default(),
            subscription_bytes: Arc::default(),
            dictionaries: Arc::default(),
            groups: Arc::new(DeclaredGroups::new(shards)),
            miss_causes: CachePadded::default(),
            client_bytes: CachePadded::default(),
        }
    }

    #[inline]
    pub fn poster(&self, index: usize) -> &WorkerStats {
        self.workers
            .get(index)
            .unwrap_or_else(|| &self.services[index - self.workers.len()])
    }

    /// The workers and the service threads. Those run others' commands too, when they help a shard.
    pub fn posters(&self) -> impl Iterator<Item = &WorkerStats> {
        self.workers.iter().chain(&self.services)
    }

    pub fn of_shards(&self, figure: impl Fn(&ShardStats) -> u64) -> u64 {
        self.shards.iter().map(|shard| figure(shard)).sum()
    }

    pub fn of_workers(&self, figure: impl Fn(&WorkerStats) -> u64) -> u64 {
        self.posters().map(figure).sum()
    }

    /// How many changes have been made to the data since the server started.
    pub fn changes(&self) -> u64 {
        self.of_shards(|shard| shard.changes.total())
    }

    pub fn used_memory(&self) -> u64 {
        self.of_shards(|shard| shard.memory_bytes.get()) + self.shared_bytes()
    }

    /// The memory in use, less the deleted values that are still being freed.
    pub fn live_memory(&self) -> u64 {
        self.of_shards(|shard| shard.live_bytes.get()) + self.shared_bytes()
    }

    /// The used memory that belongs to no shard.
    fn shared_bytes(&self) -> u64 {
        self.subscription_bytes.get() + self.dictionaries.bytes.get()
    }

    /// Raises the peak to the present use, so that a peak that has been reported never falls.
    pub fn peak_memory(&self) -> u64 {
        let used = self.used_memory();
        let peak = &self.process.peak_memory_bytes.0;
        peak.fetch_max(used, Relaxed).max(used)
    }

    /// A time by the server's clock, as a date that clients can compare with their own clocks.
    #[inline]
    pub fn date_of(&self, time: Millis) -> Millis {
        time.saturating_sub(self.process.clock_setback.get())
    }

    /// Converts a time on the server's clock to a date, both in microseconds.
    pub fn date_of_micros(&self, micros: u64) -> u64 {
        self.date_of(micros / 1000) * 1000 + micros % 1000
    }

    /// Converts a time on the server's clock to a date, both in seconds.
    pub fn date_of_second(&self, second: u64) -> u64 {
        self.date_of(second * 1000) / 1000
    }

    /// The mean time left to a database's keys that have a deadline.
    pub fn average_ttl(&self, db: usize, now: Millis) -> Millis {
        let mut keys = 0;
        let mut sum = 0;
        for databases in self.shards.iter().map(|shard| &shard.databases) {
            let expiring = u128::from(databases.read(db, |it| &it.expiring));
            keys += expiring;
            sum += expiring * u128::from(databases.read(db, |it| &it.mean_deadline));
        }
        ((sum / keys.max(1)) as Millis).saturating_sub(self.date_of(now))
    }

    pub fn is_compacting(&self) -> bool {
        self.of_shards(|shard| shard.running_compaction_nanos.get()) > 0
    }

    /// The estimated share of the keys with a deadline that have expired and are still to be removed.
    pub fn overdue_percent(&self) -> f64 {
        let expiring = self.of_shards(|shard| shard.databases.sum(|it| &it.expiring));
        100.0 * self.of_shards(|shard| shard.overdue_keys.get()) as f64 / expiring.max(1) as f64
    }

    /// Resets what Redis's CONFIG RESETSTAT does.
    pub fn reset(&self) {
        self.process.over_limit_millis.reset();
        self.dictionaries.trainings.reset();
        self.dictionaries.training_nanos.reset();
        self.groups.reset();
        for cause in MissCause::ALL {
            self.miss_causes[cause].reset();
        }
        for shard in &self.shards {
            shard.evicted_idle.reset();
            let counters = [
                &shard.hits,
                &shard.misses,
                &shard.expired_keys,
                &shard.expired_fields,
                &shard.evicted_keys,
                &shard.keys_expired_unread,
                &shard.fields_expired_unread,
                &shard.expiry_nanos,
                &shard.unfinished_expiry_slices,
                &shard.compaction_nanos,
                &shard.moved_entries,
                &shard.unmoved_entries,
                &shard.lazily_freed_values,
                &shard.checked_payloads,
                &shard.leases.granted,
                &shard.leases.voided,
                &shard.leases.waits,
                &shard.leases.stale_reads,
                &shard.invalidated_keys,
                &shard.compression.compressions,
                &shard.compression.rejections,
                &shard.compression.decompressions,
                &shard.compression.compression_nanos,
                &shard.compression.decompression_nanos,
            ];
            counters.into_iter().for_each(Counter::reset);
        }
        for worker in self.posters() {
            worker.calls.reset();
            worker.commands.reset();
            worker.output_overflows.reset();
            worker.input_overflows.reset();
            worker.evicted_clients.reset();
            worker.tls_handshake_failures.reset();
            worker.parallel_scripts.reset();
            worker.serial_scripts.reset();
            worker.input_bytes.reset();
            worker.output_bytes.reset();
            worker.reads.reset();
            worker.writes.reset();
            worker.connections_received.reset();
            worker.connections_rejected.reset();
        }
    }
}
