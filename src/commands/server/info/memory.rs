//! INFO's section on memory.

use super::{Report, ShardReport};
use crate::commands::Context;
use crate::lua::Scripting;
use crate::state::Footprint;

pub fn section(report: &mut Report, context: &Context, shards: &[ShardReport]) {
    let memory = context.server.footprint();
    let process = &context.server.stats.process;
    let eviction = &context.config.data.eviction;
    report.bytes("used_memory", memory.used);
    report.bytes("used_memory_rss", memory.resident);
    report.bytes("used_memory_peak", memory.peak);
    report.field(
        "used_memory_peak_perc",
        format_args!("{:.2}%", memory.percent_of_peak()),
    );
    report.field("used_memory_peak_time", process.peak_second.get());
    report.field("used_memory_startup", process.startup_bytes.get());
    report.field("used_memory_overhead", memory.overhead());
    report.field("used_memory_dataset", memory.dataset);
    report.field(
        "used_memory_dataset_perc",
        format_args!("{:.2}%", memory.dataset_percent()),
    );
    report.bytes("total_system_memory", context.server.identity.system_memory);
    scripting(report, &context.server.scripting);
    report.bytes("maxmemory", eviction.maxmemory as u64);
    report.field("maxmemory_policy", eviction.policy.name());
    report.field("shardine_memory_ceiling", process.memory_ceiling.get());
    report.decimal("mem_fragmentation_ratio", memory.fragmentation());
    report.field("mem_fragmentation_bytes", memory.fragmentation_bytes());
    let backlog = context.server.replication.state().history.memory();
    report.field("mem_replication_backlog", backlog);
    report.field("mem_total_replication_buffers", backlog);
    // All that is exempt from eviction is outside `used_memory`.
    report.field("mem_not_counted_for_evict", 0);
    report.field("mem_clients_slaves", memory.replicas);
    report.field("mem_clients_normal", memory.normal_clients());
    report.field("mem_clients_normal_unshared", memory.normal_clients());
    report.field("mem_cluster_links", context.server.cluster_unsent_bytes());
    let moves = &context.server.slot_moves;
    for (name, bytes) in [
        ("output_buffer", moves.output_bytes() as u64),
        ("input_buffer", moves.input_bytes.get()),
        ("input_buffer_peak", moves.peak_input_bytes.get()),
    ] {
        report.field(format_args!("mem_cluster_slot_migration_{name}"), bytes);
    }
    report.field("mem_aof_buffer", context.server.aof.unwritten_bytes());
    report.field("mem_allocator", "mimalloc");
    allocator(report, &memory);
    let stats = &context.server.stats;
    report.field("active_defrag_running", u8::from(stats.is_compacting()));
    report.field(
        "lazyfreed_objects",
        stats.of_shards(|shard| shard.lazily_freed_values.get()),
    );
    let unfreed: usize = shards.iter().map(|shard| shard.unfreed_values).sum();
    report.field("lazyfree_pending_objects", unfreed);
}

/// Asking mimalloc for its own figures would slow every allocation. So, as in a Redis that is built without jemalloc,
/// all resident memory counts as the allocator's.
fn allocator(report: &mut Report, memory: &Footprint) {
    report.field("allocator_allocated", memory.used);
    report.field("allocator_active", memory.resident);
    report.field("allocator_resident", memory.resident);
    report.decimal("allocator_frag_ratio", memory.fragmentation());
    report.field("allocator_frag_bytes", memory.fragmentation_bytes());
    for name in ["allocator_rss", "rss_overhead"] {
        report.field(format_args!("{name}_ratio"), "1.00");
        report.field(format_args!("{name}_bytes"), 0);
    }
}

fn scripting(report: &mut Report, scripting: &Scripting) {
    let stats = &scripting.stats;
    let script_vm = scripting.script_vm_bytes();
    let function_vm = scripting.function_vm_bytes();
    let scripts = stats.script_bytes.get();
    let functions = stats.function_bytes.get();
    report.bytes("used_memory_lua", script_vm);
    report.field("used_memory_vm_eval", script_vm);
    report.field("used_memory_scripts_eval", scripts);
    report.field("number_of_cached_scripts", stats.scripts.get());
    report.field("number_of_functions", stats.functions.get());
    report.field("number_of_libraries", stats.libraries.get());
    report.field("used_memory_vm_functions", function_vm);
    report.bytes("used_memory_vm_total", script_vm + function_vm);
    report.field("used_memory_functions", functions);
    report.bytes("used_memory_scripts", scripts + functions);
}
