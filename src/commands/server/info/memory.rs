//! INFO's section on memory.

use super::Report;
use crate::commands::Context;
use crate::keyspace::{Db, Keyspace};
use crate::metrics::Footprint;
use crate::sync::lock;

pub fn section(report: &mut Report, context: &Context, db: &Db) {
    let (memory, process) = (Footprint::of(context.admin), &context.admin.stats.process);
    let eviction = &context.config.data.eviction;
    report.bytes("used_memory", memory.used);
    report.bytes("used_memory_rss", memory.resident);
    report.bytes("used_memory_peak", memory.peak);
    report.field(
        "used_memory_peak_perc",
        format_args!("{:.2}%", memory.percent_of_peak()),
    );
    report.field("used_memory_overhead", memory.overhead());
    report.field("used_memory_dataset", memory.dataset);
    report.field(
        "used_memory_dataset_perc",
        format_args!("{:.2}%", memory.dataset_percent()),
    );
    report.bytes("total_system_memory", context.admin.identity.system_memory);
    report.field(
        "number_of_libraries",
        lock(&context.admin.libraries).sources().len(),
    );
    report.bytes("maxmemory", eviction.maxmemory as u64);
    report.field("maxmemory_policy", eviction.policy.name());
    report.field("shardine_memory_ceiling", process.memory_ceiling.get());
    report.field(
        "mem_fragmentation_ratio",
        format_args!("{:.2}", memory.fragmentation()),
    );
    report.field("mem_fragmentation_bytes", memory.fragmentation_bytes());
    report.field("mem_clients_normal", memory.clients);
    report.field("mem_allocator", "mimalloc");
    let unfreed: usize = db.all_shards().map(Keyspace::unfreed_values).sum();
    report.field("lazyfree_pending_objects", unfreed);
}
