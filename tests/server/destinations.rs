//! What every command that stores a result does to the key that it stores in.

use support::{Client, Value};

use crate::server::{assert_error, spread_server};

/// Each reads `source`, made by the command beside it, and writes `target`.
const STORES: &[(&str, &str)] = &[
    ("SADD source a", "SUNIONSTORE target source"),
    ("SADD source a", "SINTERSTORE target source"),
    ("SADD source a", "SDIFFSTORE target source"),
    ("ZADD source 1 a", "ZUNIONSTORE target 1 source"),
    ("ZADD source 1 a", "ZINTERSTORE target 1 source"),
    ("ZADD source 1 a", "ZDIFFSTORE target 1 source"),
    ("ZADD source 1 a", "ZRANGESTORE target source 0 -1"),
    ("RPUSH source 1", "SORT source STORE target"),
    ("SET source a", "BITOP NOT target source"),
    (PLACE, "GEORADIUS source 13 38 1 km STORE target"),
    (PLACE, "GEORADIUSBYMEMBER source a 1 km STOREDIST target"),
    (
        PLACE,
        "GEOSEARCHSTORE target source FROMLONLAT 13 38 BYRADIUS 1 km",
    ),
];
const PLACE: &str = "GEOADD source 13 38 a";
const DEADLINE: i64 = 4_102_444_800_000;

/// Runs `check` on each command, with no source yet and a target that has a deadline.
fn for_each_store(check: impl Fn(&mut Client, &str, &str)) {
    for shards in [1, 7] {
        let server = spread_server(shards);
        let mut client = server.client();
        for (make_source, store) in STORES {
            client.run("FLUSHALL");
            client.run(&format!("SET target old PXAT {DEADLINE}"));
            check(&mut client, make_source, store);
        }
    }
}

#[test]
fn a_store_clears_the_old_deadline() {
    for_each_store(|client, make_source, store| {
        client.run(make_source);
        assert_eq!(client.run(store), Value::Int(1), "{store}");
        assert_eq!(client.run("PEXPIRETIME target"), Value::Int(-1), "{store}");
    });
}

#[test]
fn a_failed_store_keeps_the_target() {
    for_each_store(|client, _, store| {
        client.run("HSET source field value");
        assert_error(client.run(store), "WRONGTYPE");
        assert_eq!(client.run("GET target"), Value::bulk("old"), "{store}");
        assert_eq!(client.run("PEXPIRETIME target"), Value::Int(DEADLINE));
    });
}

#[test]
fn an_empty_result_deletes_the_target() {
    for_each_store(|client, _, store| {
        assert_eq!(client.run(store), Value::Int(0), "{store}");
        assert_eq!(client.run("DBSIZE"), Value::Int(0), "{store}");
    });
}

#[test]
fn a_source_may_be_its_own_target() {
    for_each_store(|client, make_source, store| {
        client.run(make_source);
        let store = store.replace("target", "source");
        assert_eq!(client.run(&store), Value::Int(1), "{store}");
        assert_eq!(client.run("EXISTS source"), Value::Int(1), "{store}");
    });
}
