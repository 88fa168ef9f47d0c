//! The real binary, driven over loopback sockets. Each file covers one topic.

mod acl;
mod arrays;
mod bad_clients;
mod bad_input;
mod blessing;
mod blocking;
mod cache;
mod clients;
mod command_line;
mod command_log;
mod compression;
mod configuration;
mod databases;
mod debug;
mod destinations;
mod drop_in;
mod dump;
mod eviction;
mod expiry;
mod fallback;
mod histories;
mod hot_keys;
mod introspection;
pub mod json;
mod layers;
mod log_format;
mod log_records;
mod long_strings;
mod maps;
mod member_deadlines;
pub mod membership;
mod metrics;
mod migrate;
mod observing;
mod odd_arguments;
mod order;
mod parallel;
mod pausing;
pub mod persistence;
mod protocol;
mod pubsub;
mod reconfiguring;
mod redirection;
mod reference;
mod replication;
mod restrictions;
mod scan;
mod scripting;
mod search;
pub mod sentinel;
mod service;
mod shutdown;
mod sizing;
mod sketches;
mod sockets;
mod surroundings;
mod tls;
mod tracking;
mod transactions;
mod transcripts;
mod under_load;
mod vector_sets;

use std::ops::Range;

use support::{Client, Server, Value};

/// One shard, one for each worker, an uneven share, and far more than the workers.
const SHARD_COUNTS: [usize; 4] = [1, 2, 5, 64];

/// A server that deals its connections to all of its workers.
fn spread_server(shards: usize) -> Server {
    Server::start(&["--spread", "always", "--shards", &shards.to_string()])
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

/// Sets `prefix:N` for each number, with SET's `options`.
fn fill(client: &mut Client, prefix: &str, numbers: Range<usize>, options: &str) {
    let set = |number| words(&format!("SET {prefix}:{number} value {options}"));
    let replies = client.pipeline(&numbers.map(set).collect::<Vec<_>>());
    assert!(replies.iter().all(|reply| *reply == Value::ok()));
}

#[track_caller]
fn info_number(client: &mut Client, field: &str) -> u64 {
    let info = client.run("INFO");
    let text = info.info_field(field).expect("INFO should have the field");
    text.parse().expect("the field should be a number")
}

#[track_caller]
fn assert_error(reply: Value, start: &str) {
    let matches = matches!(&reply, Value::Error(text) if text.starts_with(start));
    assert!(matches, "expected -{start}..., got {reply:?}");
}

#[track_caller]
fn assert_serves(client: &mut Client) {
    assert_eq!(client.run("PING"), Value::simple("PONG"));
}
