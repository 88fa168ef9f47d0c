//! Whatever concurrent clients of the real binary see, one thread running a plain model could have shown them.

mod made_up;
mod model;
mod recording;
mod search;

use std::time::Duration;

use support::{Server, Value, Wrapping};

use crate::server::SHARD_COUNTS;

const SEEDS: u64 = 3;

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
    for shards in SHARD_COUNTS {
        let shape = ["--spread", "always", "--shards", &shards.to_string()];
        let server = Server::start(&[&shape, args].concat());
        for seed in 0..SEEDS {
            assert_eq!(server.client().run("FLUSHALL"), Value::ok());
            let history = recording::record(&server, seed);
            if let Err(impasse) = search::linearize(&history) {
                panic!("with {shards} shards and seed {seed}, {impasse}");
            }
            overlapping += overlaps(&history);
        }
    }
    assert!(overlapping > 0, "the clients never raced");
}

#[test]
fn concurrent_histories_are_linearizable() {
    check_histories(&[]);
}

#[test]
fn concurrent_histories_are_linearizable_with_the_aof() {
    check_histories(&["--appendonly", "yes"]);
}
