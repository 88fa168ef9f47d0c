//! Drives the core with no sockets or threads, on virtual time. A seed chooses the shape of the
//! server, the commands, how their bytes are split, which worker moves next and what the clock does.
//! What each connection receives must be that of a plain model that takes the turns in the order of their sequence.
//!
//! `SHARDINE_SIM_SEED=N` runs one seed, and `SHARDINE_SIM_SEEDS=N` runs the first N.

mod cluster;
mod database;
mod driver;
mod generator;
mod model;
mod sentinel;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;
use std::{env, panic};

use fastrand::Rng;

use driver::{Driver, Shape};
use generator::LONGEST_LIFE;
use model::Model;

const DEFAULT_SEEDS: u64 = 300;
const MOVES: usize = 2000;

fn seeds() -> Range<u64> {
    let number = |name| Some(env::var(name).ok()?.parse::<u64>().expect(name));
    match number("SHARDINE_SIM_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("SHARDINE_SIM_SEEDS").unwrap_or(DEFAULT_SEEDS),
    }
}

fn simulate(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let shards = rng.choice([1, 2, 3, 5, 64]).unwrap();
    let shape = Shape {
        shards,
        workers: rng.usize(1..=shards.min(4)),
        connections: rng.usize(1..=8),
    };
    let keys = rng.choice([3, 12, 200]).unwrap();
    let mut driver = Driver::new(shape, rng.fork());

    for _ in 0..MOVES {
        if rng.usize(..10) == 0 {
            let connection = rng.usize(..shape.connections);
            let deepest = rng.choice([1, 1, 4, 30]).unwrap();
            for _ in 0..rng.usize(1..=deepest) {
                for command in generator::commands(&mut rng, keys) {
                    driver.send(connection, command);
                }
            }
        }
        driver.make_a_move();
    }
    driver.settle();
    while driver.has_blocked_connection() {
        driver.outwait(1000);
    }
    driver.outwait(2 * LONGEST_LIFE);

    let mut model = Model::new(driver.take_received());
    for turn in driver.history() {
        model.check(turn);
    }
    model.finish();
    let lasting = model.keys_without_deadline();
    assert_eq!(
        driver.stored_keys(),
        lasting,
        "expired keys should go unread"
    );
}

#[test]
fn every_interleaving_gives_the_replies_of_one_order() {
    for seed in seeds() {
        let outcome = panic::catch_unwind(|| simulate(seed));
        assert!(outcome.is_ok(), "repeat with SHARDINE_SIM_SEED={seed}");
    }
}
