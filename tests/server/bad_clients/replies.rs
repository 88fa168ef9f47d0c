//! Clients that ask for more than they read, or than can be built.

use super::{Capped, memory};
use crate::support::{Client, wait_until};
use crate::{assert_error, assert_serves, info_number};

#[test]
fn one_that_never_reads_its_large_replies_costs_no_key() {
    let server = Capped::start(&["--shards", "3"]);
    let (mut deaf, mut other) = (server.client(), server.client());
    crate::fill(&mut other, "key", 0..20_000, "");
    let (element, mut push) = ("e".repeat(1000), vec!["RPUSH", "list"]);
    push.extend([&element[..]; 100]);
    other.call(&push);
    other.call(&["SET", "string", &"s".repeat(100_000)]);
    let maxmemory = info_number(&mut other, "used_memory") + 100_000;
    other.run(&format!(
        "CONFIG SET maxmemory-policy allkeys-lru maxmemory {maxmemory}"
    ));

    deaf.send_raw("LRANGE list 0 -1\r\nGET string\r\n".repeat(2000).as_bytes());
    wait_until("its replies pile up", || {
        info_number(&mut other, "mem_clients_normal") > 10 * maxmemory
    });
    crate::fill(&mut other, "key", 0..1000, "");
    assert_eq!(info_number(&mut other, "evicted_keys"), 0);
}

#[test]
fn one_that_monitors_or_tracks_and_never_reads_is_dropped_as_a_subscriber_is() {
    let server = Capped::start(&["--client-output-buffer-limit", "pubsub", "1mb", "0", "0"]);
    let (mut monitor, mut tracking, mut writer) =
        (server.client(), server.client(), server.client());
    monitor.run("MONITOR");
    tracking.run("HELLO 3");
    tracking.run("CLIENT TRACKING on BCAST");
    let key = "k".repeat(100_000);
    wait_until("both are dropped", || {
        writer.call(&["SET", &key, "1"]);
        info_number(&mut writer, "connected_clients") == 1
    });
}

#[test]
fn a_client_that_never_reads_holds_up_nobody_and_little_memory() {
    let server = Capped::start(&["--shards", "2"]);
    let (mut deaf, mut other) = (server.client(), server.client());
    deaf.call(&["SET", "key", &"v".repeat(10_000)]);
    let before = memory(&server, "VmRSS:");
    deaf.send_raw("GET key\r\n".repeat(50_000).as_bytes());
    (0..200).for_each(|_| assert_serves(&mut other));
    // The replies come to 500 MB.
    assert!(memory(&server, "VmRSS:") < before + (128 << 20));
}

/// A list, a hash, a set, a sorted set, a stream and a string, each of whose contents is a megabyte.
fn server_with_little_room_for_replies() -> (Capped, Client) {
    let server = Capped::start(&[
        "--reply-memory",
        "1mb",
        "--maxmemory",
        "100mb",
        "--shards",
        "3",
    ]);
    let mut client = server.client();
    store_megabytes(&mut client);
    (server, client)
}

fn store_megabytes(client: &mut Client) {
    let large = "x".repeat(1 << 20);
    for start in [
        "RPUSH list",
        "HSET hash field",
        "SADD set",
        "ZADD zset 0",
        "XADD stream * field",
        "SET string",
    ] {
        client.call(&start.split(' ').chain([&large[..]]).collect::<Vec<_>>());
    }
    client.run("XGROUP CREATE stream group 0");
}

#[test]
fn a_reply_too_large_to_build_is_an_error() {
    let (_server, mut client) = server_with_little_room_for_replies();
    client.run(&format!("RPUSH numbers{}", " 1".repeat(10_000)));
    for line in [
        format!("HMGET hash{}", " field".repeat(10_000)),
        format!("HGETEX hash FIELDS 10000{}", " field".repeat(10_000)),
        format!("SORT numbers BY nosort GET *:none{}", " GET #".repeat(100)),
        "LRANGE list 0 -1".to_owned(),
    ] {
        assert_error(client.run(&line), "OOM the command has run");
    }
    client.run("RENAME string 1");
    assert_error(
        client.run("SORT numbers GET * STORE result"),
        "OOM command not allowed",
    );
}

#[test]
fn a_pipeline_of_large_replies_leaves_room_for_small_ones() {
    let (_server, mut client) = server_with_little_room_for_replies();
    client.call(&[
        "HSET",
        "hash",
        "large",
        &"x".repeat(100_000),
        "small",
        &"x".repeat(10_000),
    ]);
    client.send_raw(
        ("MULTI\r\n".to_owned()
            + &"HGET hash large\r\n".repeat(1000)
            + "HGET hash small\r\nEXEC\r\n")
            .as_bytes(),
    );
    let exec = (0..1003).map(|_| client.read()).last().unwrap();
    let replies = exec.as_items().unwrap();
    assert!(
        (5..10).contains(
            &replies[..1000]
                .iter()
                .filter(|reply| !reply.is_error())
                .count()
        )
    );
    assert_eq!(replies[1000].as_bytes().map(<[u8]>::len), Some(10_000));
}

#[test]
fn a_reply_that_hands_over_what_is_removed_is_never_refused() {
    let (_server, mut client) = server_with_little_room_for_replies();
    for line in [
        "LPOP list",
        "RPOP list 5",
        "LMPOP 1 list LEFT",
        "BLPOP list 0",
        "BLMPOP 0 1 list LEFT",
        "HGETDEL hash FIELDS 1 field",
        "SPOP set",
        "SPOP set 5",
        "ZPOPMIN zset",
        "ZPOPMAX zset 5",
        "ZMPOP 1 zset MIN",
        "BZPOPMIN zset 0",
        "BZMPOP 0 1 zset MIN",
        "XREADGROUP GROUP group reader NOACK STREAMS stream >",
        "GETDEL string",
        "GETSET string new",
        "SET string new GET",
    ] {
        assert!(!client.run(line).is_error(), "{line}");
        store_megabytes(&mut client);
    }
}
