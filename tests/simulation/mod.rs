//! Seeded simulations, with no sockets or threads, on virtual time. A failure prints its seed.
//!
//! `SHARDINE_SIM_SEED=N` runs one seed, and `SHARDINE_SIM_SEEDS=N` runs so many, from that one or from 0.

mod cluster;
pub mod database;
mod sentinel;
mod servers;

use std::env;
use std::ops::Range;

fn seeds(usual_count: u64) -> Range<u64> {
    let number = |name| Some(env::var(name).ok()?.parse::<u64>().expect(name));
    let first = number("SHARDINE_SIM_SEED");
    let count = number("SHARDINE_SIM_SEEDS")
        .or(first.and(Some(1)))
        .unwrap_or(usual_count);
    first.unwrap_or(0)..first.unwrap_or(0) + count
}
