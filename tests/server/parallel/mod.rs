//! Commands hold only the shards that they need, for only as long as they need them. None of these tests times
//! anything.

mod functions;
mod large_reads;
mod log;
mod messages;
mod mixes;
mod scripts;
mod slow_commands;

use support::{Client, Metered, Value};

/// Sets a key on each shard, and returns the keys in the order of their shards.
fn key_on_each_shard(metered: &Metered, client: &mut Client) -> Vec<String> {
    let counts = || metered.scrape().series("shardine_shard_keys");
    let mut keys = vec![String::new(); counts().len()];
    for number in 0.. {
        let (key, before) = (format!("key:{number}"), counts());
        assert_eq!(client.call(&["SET", &key, "1"]), Value::ok());
        let shard = counts()
            .iter()
            .zip(before)
            .position(|(now, before)| *now > before);
        keys[shard.unwrap()] = key;
        if keys.iter().all(|key| !key.is_empty()) {
            break;
        }
    }
    keys
}
