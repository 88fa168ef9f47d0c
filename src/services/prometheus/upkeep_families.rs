//! redis_exporter's metrics of the allocator and of background work. Compaction stands for Redis's active
//! defragmentation.

use super::family::Source::{AllShards, Count, Flag, Real};
use super::family::{MetricFamily, counter, gauge};

const RESIDENT: &str = "The resident memory, all of which counts as the allocator's.";
const MOVED: &str = "Keys that compaction has moved.";
const UNMOVED: &str = "Keys that compaction has looked at and left.";

pub const UPKEEP: &[MetricFamily] = &[
    gauge("redis_memory_used_startup_bytes", Count(|of| of.stats.process.startup_bytes.get())).doc("The used memory before any data was loaded."),
    gauge("redis_allocator_allocated_bytes", Count(|of| of.memory.used)).doc("The same as `redis_memory_used_bytes`."),
    gauge("redis_allocator_active_bytes", Count(|of| of.memory.resident)).doc(RESIDENT),
    gauge("redis_allocator_resident_bytes", Count(|of| of.memory.resident)).doc(RESIDENT),
    gauge("redis_allocator_frag_bytes", Real(|of| of.memory.fragmentation_bytes() as f64)).doc("Resident memory less used memory."),
    gauge("redis_allocator_frag_ratio", Real(|of| of.memory.fragmentation())).doc("Resident memory divided by used memory."),
    gauge("redis_allocator_rss_bytes", Count(|_| 0)).doc("Always 0: the allocator's resident memory less its active memory."),
    gauge("redis_allocator_rss_ratio", Count(|_| 1)).doc("Always 1: the allocator's resident memory divided by its active memory."),
    gauge("redis_active_defrag_running", Flag(|of| of.stats.is_compacting())).doc("1 while a shard is being compacted."),
    gauge("redis_defrag_hits", AllShards(|of| of.moved_entries.get())).doc(MOVED),
    gauge("redis_defrag_misses", AllShards(|of| of.unmoved_entries.get())).doc(UNMOVED),
    gauge("redis_defrag_key_hits", AllShards(|of| of.moved_entries.get())).doc(MOVED),
    gauge("redis_defrag_key_misses", AllShards(|of| of.unmoved_entries.get())).doc(UNMOVED),
    gauge("redis_expired_stale_percentage", Real(|of| of.stats.overdue_percent())).doc("An estimate of the keys that have expired and are still to be removed, as a percentage of those with a TTL."),
    gauge("redis_expired_time_cap_reached_total", AllShards(|of| of.unfinished_expiry_slices.get())).doc("Slices of background expiry that ended with keys still due."),
    gauge("redis_slave_expires_tracked_keys", AllShards(|of| of.local_expiring_keys.get())).doc("Keys that a writable replica is to expire itself."),
    counter("redis_dump_payload_sanitizations", AllShards(|of| of.checked_payloads.get())).doc("Payloads that RESTORE has checked."),
    counter("redis_cpu_user_main_thread_seconds_total", Real(|of| of.stats.process.main_user_micros.get() as f64 / 1e6)).doc("User CPU time of the main thread, which runs no commands."),
    counter("redis_cpu_sys_main_thread_seconds_total", Real(|of| of.stats.process.main_system_micros.get() as f64 / 1e6)).doc("System CPU time of the main thread."),
];
