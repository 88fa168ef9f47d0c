//! The fields of Redis's INFO that count work which this server never does, so that their true value is zero. It
//! does not fork, never makes a write wait for a background sync, and has no I/O threads and no resizing of reply
//! buffers.

/// Each section's title, with its fields.
#[rustfmt::skip]
const FIELDS: &[(&str, &[&str])] = &[
    ("Server", &["io_threads_active"]),
    ("Memory", &[
        "mem_replica_full_sync_buffer", "mem_overhead_db_hashtable_rehashing", "mem_clients_normal_shared",
        "allocator_muzzy",
    ]),
    ("Persistence", &[
        "current_cow_peak", "current_cow_size", "current_cow_size_age", "rdb_last_cow_size", "aof_last_cow_size",
        "module_fork_in_progress", "module_fork_last_cow_size", "aof_pending_bio_fsync", "aof_delayed_fsync",
    ]),
    ("Stats", &[
        "latest_fork_usec", "total_forks", "io_threaded_reads_processed", "io_threaded_writes_processed",
        "io_threaded_total_prefetch_batches", "io_threaded_total_prefetch_entries", "reply_buffer_shrinks",
        "reply_buffer_expands",
    ]),
    ("CPU", &["used_cpu_sys_children", "used_cpu_user_children"]),
];

pub fn of_section(title: &str) -> impl Iterator<Item = &&str> {
    let sections = FIELDS.iter().filter(move |(own, _)| *own == title);
    sections.flat_map(|(_, fields)| *fields)
}
