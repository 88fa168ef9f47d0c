//! Clients on different workers see one order of commands, at any number of shards.

use std::thread;

use support::{Client, Server, Value};

use crate::server::{SHARD_COUNTS, fill, spread_server, words};

const ROUNDS: usize = 300;
const DEPTH: usize = 8;
const READERS: usize = 3;

/// Runs each writer for its rounds. Meanwhile readers check, and one more client adds load.
pub fn race(
    server: &Server,
    writers: usize,
    write: impl Fn(&mut Client, usize, usize) + Sync,
    check: impl Fn(&mut Client) + Sync,
) {
    thread::scope(|scope| {
        let start_writer = |writer| {
            let mut client = server.client();
            let write = &write;
            scope.spawn(move || (0..ROUNDS).for_each(|round| write(&mut client, writer, round)))
        };
        let writers: Vec<_> = (0..writers).map(start_writer).collect();
        let is_over = || writers.iter().all(|writer| writer.is_finished());
        let repeat = |action: &dyn Fn(&mut Client)| {
            let mut client = server.client();
            while !is_over() {
                action(&mut client);
            }
            action(&mut client);
        };
        thread::scope(|scope| {
            for _ in 0..READERS {
                scope.spawn(|| repeat(&check));
            }
            repeat(&|client| fill(client, "load", 0..32, ""));
        });
    });
}

fn number(reply: &Value) -> usize {
    reply.as_str().map_or(0, |text| text.parse().unwrap())
}

#[test]
fn other_clients_see_a_pipeline_in_its_order() {
    let write = |client: &mut Client, _, round| {
        let publish = |pair| {
            let set = |name| words(&format!("SET {name}:{pair} {}", round + 1));
            [set("data"), set("ready")]
        };
        client.pipeline(&(0..DEPTH).flat_map(publish).collect::<Vec<_>>());
    };
    let check = |client: &mut Client| {
        let look = |pair| ["ready", "data"].map(|name| words(&format!("GET {name}:{pair}")));
        let replies = client.pipeline(&(0..DEPTH).flat_map(look).collect::<Vec<_>>());
        for pair in replies.chunks(2) {
            assert!(
                number(&pair[0]) <= number(&pair[1]),
                "ready first: {pair:?}"
            );
        }
    };
    for shards in SHARD_COUNTS {
        race(&spread_server(shards), 1, write, check);
    }
}

#[test]
fn mset_mget_and_del_are_atomic() {
    const KEYS: &str = "a b c d e f g h";
    let write = |client: &mut Client, writer, round| {
        let pairs = KEYS
            .split(' ')
            .map(|key| format!(" {key} {writer}:{round}"));
        let mset = words(&format!("MSET{}", pairs.collect::<String>()));
        let replies = client.pipeline(&[mset.clone(), words(&format!("DEL {KEYS}")), mset]);
        assert!(matches!(replies[1], Value::Int(0 | 8)), "{replies:?}");
    };
    let check = |client: &mut Client| {
        for reply in client.pipeline(&vec![words(&format!("MGET {KEYS}")); DEPTH]) {
            let values = reply.as_items().unwrap();
            assert!(values.iter().all(|value| *value == values[0]), "{reply:?}");
        }
    };
    for shards in SHARD_COUNTS {
        race(&spread_server(shards), 2, write, check);
    }
}

#[test]
fn a_renamed_key_is_always_in_exactly_one_place() {
    let write = |client: &mut Client, _, _| {
        let pass_on = |place| words(&format!("RENAME {place} {}", (place + 1) % 6));
        client.pipeline(&(0..6).map(pass_on).collect::<Vec<_>>());
    };
    let check = |client: &mut Client| {
        let replies = client.pipeline(&vec![words("EXISTS 0 1 2 3 4 5"); DEPTH]);
        assert_eq!(replies, vec![Value::Int(1); DEPTH]);
    };
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        server.client().run("SET 0 token");
        race(&server, 2, write, check);
    }
}

#[test]
fn no_increment_is_lost() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let write = |client: &mut Client, _, _| {
            let counts = client.pipeline(&vec![["INCR", "count"]; DEPTH]);
            assert!(counts.is_sorted_by(|a, b| a < b), "{counts:?}");
        };
        let check = |client: &mut Client| {
            let counts = client.pipeline(&[["GET", "count"]; DEPTH]);
            assert!(counts.iter().map(number).is_sorted(), "{counts:?}");
        };
        race(&server, 4, write, check);
        let total = server.client().run("GET count");
        assert_eq!(number(&total), 4 * ROUNDS * DEPTH);
    }
}
