//! Compression of cold values, and the other ways in which data takes less memory.

mod copies;
mod footprint;
mod limits;
mod privacy;

use std::ops::Range;

use fastrand::Rng;
use support::{Client, Server, Value, wait_until};

use crate::server::info_number;

const MB: u64 = 1 << 20;
const BATCH: usize = 200;

/// About 500 bytes, of which a tenth differs between records of one kind.
fn record(kind: u64, number: usize) -> String {
    let (mut shared, mut own) = (Rng::with_seed(kind), Rng::with_seed(number as u64));
    let mut field = |_| {
        let name: String = (0..40).map(|_| shared.alphanumeric()).collect();
        format!("\"{name}\":{}", own.u16(..))
    };
    format!(
        "{{{}}}",
        (0..10).map(&mut field).collect::<Vec<_>>().join(",")
    )
}

/// Sets `prefix:N` to record N of a kind, and returns how many writes were accepted.
fn write_records(client: &mut Client, prefix: &str, kind: u64, numbers: Range<usize>) -> usize {
    let set = |number| {
        [
            "SET".into(),
            format!("{prefix}:{number}"),
            record(kind, number),
        ]
    };
    let sets: Vec<[String; 3]> = numbers.map(set).collect();
    let replies = sets.chunks(BATCH).flat_map(|batch| client.pipeline(batch));
    replies.filter(|reply| *reply == Value::ok()).count()
}

#[track_caller]
fn assert_has_records(client: &mut Client, prefix: &str, kind: u64, numbers: Range<usize>) {
    for batch in numbers.collect::<Vec<_>>().chunks(BATCH) {
        let gets: Vec<_> = batch
            .iter()
            .map(|number| ["GET".into(), format!("{prefix}:{number}")])
            .collect();
        for (&number, reply) in batch.iter().zip(client.pipeline::<String>(&gets)) {
            assert_eq!(
                reply,
                Value::bulk(record(kind, number)),
                "{prefix}:{number}"
            );
        }
    }
}

fn memory_usage(client: &mut Client, key: &str) -> i64 {
    client
        .call(&["MEMORY", "USAGE", key])
        .as_int()
        .expect("the key should exist")
}

fn await_compressed(client: &mut Client, count: u64) {
    wait_until("the values are compressed", || {
        info_number(client, "compressed_values") == count
    });
}

#[test]
fn commands_that_need_no_contents_decompress_nothing() {
    let server = Server::start(&["--compression", "always"]);
    let client = &mut server.client();
    write_records(client, "key", 1, 0..500);
    await_compressed(client, 500);
    for (line, expected) in [
        ("STRLEN key:1", Value::Int(record(1, 1).len() as i64)),
        ("TYPE key:1", Value::simple("string")),
        ("TTL key:1", Value::Int(-1)),
        ("EXISTS key:1", Value::Int(1)),
        ("TOUCH key:1", Value::Int(1)),
        ("EXPIRE key:1 1000", Value::Int(1)),
        ("PERSIST key:1", Value::Int(1)),
        ("SET key:2 short", Value::ok()),
        ("DEL key:3", Value::Int(1)),
    ] {
        assert_eq!(client.run(line), expected, "{line}");
    }
    assert_eq!(info_number(client, "total_decompressions"), 0);
    assert_has_records(client, "key", 1, 0..2);
    assert_eq!(info_number(client, "total_decompressions"), 2);
}

#[test]
fn compressing_a_value_is_no_change_that_clients_or_the_log_see() {
    let server = Server::start(&["--appendonly", "yes", "--notify-keyspace-events", "KEA"]);
    let (client, mut listener) = (&mut server.client(), server.client());
    client.call_once_loaded(&["DBSIZE"]).unwrap();
    write_records(client, "key", 1, 0..500);
    listener.run("PSUBSCRIBE *");
    client.run("WATCH key:1");
    let figures = ["rdb_changes_since_last_save", "aof_current_size"];
    let before = figures.map(|name| info_number(client, name));
    client.run("CONFIG SET compression always");
    await_compressed(client, 500);
    assert_eq!(figures.map(|name| info_number(client, name)), before);
    client.run("MULTI");
    client.run("PUBLISH end 1");
    assert_eq!(client.run("EXEC"), Value::Array(vec![Value::Int(1)]));
    assert_eq!(
        listener.read(),
        Value::bulks(&["pmessage", "*", "end", "1"])
    );
}

#[test]
fn long_strings_and_packed_collections_are_read_and_changed_as_plain_ones_are() {
    let servers = ["always", "no"].map(|mode| Server::start(&["--compression", mode]));
    let [ours, plain] = &mut servers.each_ref().map(Server::client);
    let members = (0..40).map(|number| format!("{number} the-member-numbered-{number}"));
    let members = members.collect::<Vec<_>>().join(" ");
    let page: String = (0..200).map(|number| record(1, number)).collect();
    let writes = [
        format!("SET page {page}"),
        format!("RPUSH list {members}"),
        format!("SADD set {members}"),
        format!("ZADD zset {members}"),
        format!("HSET hash {members}"),
    ];
    let commands = [
        "GET page",
        "GETRANGE page 5 -9",
        "MGET page page",
        "APPEND page end",
        "SET page other GET",
        "LRANGE list 0 -1",
        "LINSERT list BEFORE 7 new",
        "SORT list ALPHA GET page",
        "SMEMBERS set",
        "SINTER set set",
        "SREM set 3",
        "ZRANGE zset 0 -1 WITHSCORES",
        "ZUNION 2 zset set",
        "ZINCRBY zset 0.5 the-member-numbered-4",
        "HGETALL hash",
        "HSET hash 5 five",
        "OBJECT ENCODING hash",
        "DUMP hash",
        "LPUSH hash wrong",
    ];
    for command in commands {
        for client in [&mut *ours, &mut *plain] {
            client.run("FLUSHALL");
            writes.iter().for_each(|write| _ = client.run(write));
        }
        await_compressed(ours, 5);
        let key = command
            .split(' ')
            .find(|word| ["page", "list", "set", "zset", "hash"].contains(word));
        for line in [command, &format!("DUMP {}", key.unwrap())] {
            assert!(ours.run(line) == plain.run(line), "{line}, after {command}");
        }
    }
}

#[test]
fn short_values_that_only_a_dictionary_can_shrink_are_all_compressed_in_the_end() {
    let server = Server::start(&["--compression", "always"]);
    let client = &mut server.client();
    for number in 0..300 {
        client.call(&["SET", &format!("key:{number}"), &record(1, number)[..80]]);
    }
    await_compressed(client, 300);
}
