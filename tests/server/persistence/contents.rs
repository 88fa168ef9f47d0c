//! Writes data of every type, and reads all that a server holds in a form that can be compared.

use std::collections::BTreeMap;
use std::ops::Range;

use support::{Client, Value};

use super::run_all;

/// Writes a few keys of each type, whose collections have `size` members.
pub fn write_every_type(client: &mut Client, size: usize) {
    let mut lines = Vec::new();
    for n in 1..=size {
        lines.extend([
            format!("SET string:{n} value-{n}"),
            format!("APPEND text {n},"),
            format!("RPUSH list item-{n}"),
            format!("HSET hash field-{n} value-{n}"),
            format!("SADD set member-{n}"),
            format!("SADD integers {n}"),
            format!("ZADD zset {n}.5 member-{n}"),
            format!("XADD stream {n}-1 field value-{n}"),
        ]);
    }
    run_all(client, &lines);
    run_all(
        client,
        &[
            "XGROUP CREATE stream group 0",
            "XREADGROUP GROUP group reader COUNT 2 STREAMS stream >",
            "SET fleeting value EX 100000",
            "EXPIRE set 200000",
        ],
    );
}

/// By database and key: the type, the deadline and the value.
pub struct Contents(BTreeMap<(usize, String), Vec<Value>>);

impl Contents {
    /// Of the first four databases.
    pub fn of(client: &mut Client) -> Self {
        Self::of_databases(client, 0..4)
    }

    /// Leaves the connection in the first of them.
    pub fn of_databases(client: &mut Client, databases: Range<usize>) -> Self {
        let mut contents = BTreeMap::new();
        for database in databases.rev() {
            let listing = run_all(client, &[&format!("SELECT {database}"), "KEYS *"]).remove(1);
            let keys: Vec<&str> = listing
                .as_items()
                .unwrap()
                .iter()
                .map(|key| key.as_str().unwrap())
                .collect();
            let types = client.pipeline(&keys.iter().map(|key| ["TYPE", key]).collect::<Vec<_>>());
            let reads: Vec<_> = keys
                .iter()
                .zip(&types)
                .map(|(key, kind)| reads(key, kind))
                .collect();
            let mut replies = run_all(client, &reads.concat()).into_iter();
            for ((key, kind), reads) in keys.into_iter().zip(types).zip(reads) {
                let replies = replies.by_ref().take(reads.len());
                let mut facts: Vec<_> = replies.map(|reply| in_order(reply, &kind)).collect();
                facts.push(kind);
                contents.insert((database, key.to_owned()), facts);
            }
        }
        Self(contents)
    }

    #[track_caller]
    pub fn assert_same_as(&self, expected: &Self) {
        for key in self.0.keys().chain(expected.0.keys()) {
            let found = self.0.get(key);
            let expected = expected.0.get(key);
            let start = |facts| format!("{facts:?}").chars().take(500).collect::<String>();
            assert!(
                found == expected,
                "{key:?} is {}, not {}",
                start(found),
                start(expected)
            );
        }
    }
}

fn reads(key: &str, kind: &Value) -> Vec<String> {
    let mut lines = vec![format!("PEXPIRETIME {key}")];
    match kind.as_str().unwrap() {
        "list" => lines.push(format!("LRANGE {key} 0 -1")),
        "hash" => lines.push(format!("HGETALL {key}")),
        "set" => lines.push(format!("SMEMBERS {key}")),
        "zset" => lines.push(format!("ZRANGE {key} 0 -1 WITHSCORES")),
        "stream" => lines.extend([format!("XRANGE {key} - +"), format!("XINFO GROUPS {key}")]),
        _ => lines.push(format!("GET {key}")),
    }
    lines
}

/// Sorts the members of a type that has no order.
fn in_order(reply: Value, kind: &Value) -> Value {
    let (width, items) = match (kind.as_str(), reply.as_items()) {
        (Some("set"), Some(items)) => (1, items),
        (Some("hash"), Some(items)) => (2, items),
        _ => return reply,
    };
    let mut members: Vec<_> = items.chunks(width).collect();
    members.sort();
    Value::Array(members.concat())
}
