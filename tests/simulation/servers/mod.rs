//! A primary and its replicas: the real workers, engine, sessions, log, snapshots and links, on a virtual clock,
//! disk and network. A seed chooses their shapes, the commands, how bytes are split, who runs next, and
//! the disconnects, clock jumps, disk faults, crashes, partitions, pauses and promotions. All that
//! anyone sees must fit a plain model that takes the primary's turns in their order.
//!
//! `SHARDINE_SIM_TRACE=1` prints the servers' logs, what befalls them, and each step of the model.

mod audit;
mod contents;
mod coverage;
mod crew;
mod fibers;
mod generator;
mod model;
mod network;
mod node;
mod platform;
mod record;
mod recorder;
mod scenario;
mod slots;

use std::{env, fmt, panic};

use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

use self::scenario::Scenario;
use crate::simulation::seeds;

const USUAL_SEEDS: u64 = 100;

/// Runs each seed, and fails with a list of those that panic.
fn try_seeds(usual_count: u64, run: fn(u64)) {
    if env::var_os("SHARDINE_SIM_TRACE").is_some() {
        _ = tracing_subscriber::fmt()
            .with_timer(fibers::stamp as fn(&mut Writer) -> fmt::Result)
            .with_max_level(Level::DEBUG)
            .with_target(false)
            .with_ansi(false)
            .try_init();
    }
    let fails = |&seed: &u64| {
        let outcome = panic::catch_unwind(|| run(seed));
        outcome
            .inspect_err(|_| eprintln!("repeat with SHARDINE_SIM_SEED={seed}"))
            .is_err()
    };
    let failed: Vec<_> = seeds(usual_count).filter(fails).take(10).collect();
    assert_eq!(failed, [0; 0], "these seeds fail");
}

#[test]
fn whatever_happens_all_fits_one_order() {
    try_seeds(USUAL_SEEDS, |seed| {
        fibers::run(seed, Scenario::play).audit()
    });
    let counts = coverage::counts();
    println!("{counts:?}");
    if seeds(USUAL_SEEDS).count() >= USUAL_SEEDS as usize {
        let missing = counts.iter().find(|(_, count)| *count == 0);
        assert_eq!(missing, None, "no seed led to this");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert!(
            fibers::run(seed, Scenario::play) == fibers::run(seed, Scenario::play),
            "seed {seed}"
        );
    }
}
