//! What the tests, the benchmarks and the load test share: server processes, a small blocking client, and the
//! core without its I/O.

mod aof;
mod binaries;
mod certificates;
mod client;
mod cluster;
mod confinement;
mod engine;
mod groups;
mod metered;
mod secured;
mod server;
pub mod simulated_cluster;
mod traffic;
mod value;
mod wrapping;

pub use aof::{aof_records, copy_aof};
pub use binaries::{Peer, find_on_path, is_peer, shardine_binary, version_of};
pub use certificates::{Authority, Identity};
pub use client::{Client, Protocol, encode_command};
pub use cluster::{ClusterNode, StoppedNode, form_cluster};
pub use confinement::{
    deny_entering_io_uring, deny_io_uring, kill_on_pinning, limit_file_size, limit_locked_memory,
    make_renaming_busy,
};
pub use engine::{
    exchange, never_waits, new_engine, new_engine_with, new_session, run_maintenance_turn,
    run_session_turn,
};
pub use groups::assert_groups_match_a_scan;
pub use metered::{Metered, Page, http_exchange, http_get, name_of_series};
pub use secured::Secured;
pub use server::{Launch, Server, die_with_this_thread, free_port};
pub use traffic::while_writing;
pub use value::Value;
pub use wrapping::Wrapping;

use std::time::{Duration, Instant};

/// How long anything may take before it counts as hung. Generous, because machines are shared.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(30);

/// Calls `probe` until it gives a value, or until [`HANG_TIMEOUT`] runs out.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < HANG_TIMEOUT {
        if let Some(found) = probe() {
            return Some(found);
        }
        // Probes grow rarer, so that a long wait takes little of the CPU that the server needs.
        let pause = start.elapsed() / 16;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(20)));
    }
    None
}

/// Waits for `condition`, and panics naming `what` if it never holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let outcome = poll(|| condition().then_some(()));
    assert!(outcome.is_some(), "timed out waiting until {what}");
}
