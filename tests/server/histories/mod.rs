//! Whatever concurrent clients of the real binary see, one thread running a plain model could have shown them.

mod made_up;
mod model;
mod recording;
mod search;

use std::time::Duration;

use support::{Metered, Value, Wrapping};

use crate::server::SHARD_COUNTS;

/// `SHARDINE_HISTORY_SEEDS` chooses how many histories are recorded at each number of shards.
fn seeds() -> u64 {
    std::env::var("SHARDINE_HISTORY_SEEDS").map_or(3, |text| text.parse().unwrap())
}

/// What must take effect at one instant: a command, a transaction or a script.
#[derive(Debug)]
struct Operation {
    wrapping: Wrapping,
    lines: Vec<String>,
    /// `None` for a transaction that WATCH stopped.
    replies: Option<Vec<Value>>,
    /// Read before its first byte was written.
    sent: Duration,
    /// Read after its last reply had come.
    answered: Duration,
}

/// Each connection's operations, in program order.
type History = Vec<Vec<Operation>>;

/// How many of the first connection's operations were in flight together with another's.
fn overlaps(history: &History) -> usize {
    let is_overlapped = |own: &&Operation| {
        let mut others = history[1..].iter().flatten();
        others.any(|other| other.sent < own.answered && own.sent < other.answered)
    };
    history[0].iter().filter(is_overlapped).count()
}

fn check_histories(args: &[&str]) {
    let mut overlapping = 0;
    let (mut parallel_scripts, mut parked_turns) = (0.0, 0.0);
    for shards in SHARD_COUNTS {
        let shape = ["--spread", "always", "--shards", &shards.to_string()];
        let metered = Metered::start(&[&shape, args].concat());
        recording::prepare(&mut metered.server.client());
        for seed in 0..seeds() {
            let history = recording::record(&metered.server, seed);
            if let Err(impasse) = search::linearize(&history) {
                panic!("with {shards} shards and seed {seed}, {impasse}");
            }
            overlapping += overlaps(&history);
        }
        let page = metered.scrape();
        parallel_scripts += page.sum("shardine_parallel_scripts_total");
        parked_turns += page.sum("shardine_worker_parked_turns_total");
    }
    assert!(overlapping > 0, "the clients never raced");
    assert!(parallel_scripts > 0.0 && parked_turns > 0.0);
}

#[test]
fn concurrent_histories_are_linearizable() {
    check_histories(&[]);
}

#[test]
fn concurrent_histories_are_linearizable_with_the_aof() {
    check_histories(&["--appendonly", "yes"]);
}
