//! Clients that ask for more than they read, or than can be built.

use support::{Client, Value, wait_until};

use super::Capped;
use crate::server::{assert_error, assert_serves, info_number, words};

#[test]
fn one_that_never_reads_its_large_replies_costs_no_key() {
    let server = Capped::start(&["--shards", "3"]);
    let mut deaf = server.client();
    let mut other = server.client();
    crate::server::fill(&mut other, "key", 0..20_000, "");
    let element = "e".repeat(1000);
    let mut push = vec!["RPUSH", "list"];
    push.extend([&element[..]; 100]);
    other.call(&push);
    other.call(&["SET", "string", &"s".repeat(100_000)]);
    let maxmemory = info_number(&mut other, "used_memory") + 100_000;
    other.run(&format!(
        "CONFIG SET maxmemory-policy allkeys-lru maxmemory {maxmemory}"
    ));

    deaf.send_raw("LRANGE list 0 -1\r\nGET string\r\n".repeat(2000).as_bytes());
    wait_until("its replies pile up", || {
        info_number(&mut other, "mem_clients_normal") > 2 * maxmemory
    });
    crate::server::fill(&mut other, "key", 0..1000, "");
    assert_eq!(info_number(&mut other, "evicted_keys"), 0);
}

#[test]
fn one_that_monitors_or_tracks_and_never_reads_is_dropped_as_a_subscriber_is() {
    let server = Capped::start(&["--client-output-buffer-limit", "pubsub", "1mb", "0", "0"]);
    let mut monitor = server.client();
    let mut tracking = server.client();
    let mut writer = server.client();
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
    let mut deaf = server.client();
    let mut other = server.client();
    deaf.call(&["SET", "key", &"v".repeat(10_000)]);
    let before = server.memory("VmRSS");
    deaf.send_raw("GET key\r\n".repeat(50_000).as_bytes());
    (0..200).for_each(|_| assert_serves(&mut other));
    // The replies come to 500 MB.
    assert!(server.memory("VmRSS") < before + (128 << 20));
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
fn no_reply_is_refused_in_a_transaction_or_a_pipeline_that_may_then_delete_it() {
    let (_server, mut client) = server_with_little_room_for_replies();
    let whole = Value::bulks(&["x".repeat(1 << 20)]);
    let lines = ["MULTI", "LRANGE list 0 -1", "DEL list", "EXEC"].map(words);
    let exec = client.pipeline(&lines).pop().unwrap();
    assert!(exec.as_items().unwrap() == [whole.clone(), Value::Int(1)]);

    store_megabytes(&mut client);
    let exec = lines.iter().map(|line| client.call(line)).last().unwrap();
    assert!(exec.as_items().unwrap() == [whole.clone(), Value::Int(1)]);

    store_megabytes(&mut client);
    assert!(client.pipeline(&lines[1..3]) == [whole, Value::Int(1)]);
}

#[test]
fn a_pipeline_of_large_replies_is_answered_in_full_and_built_a_few_at_a_time() {
    let (server, mut client) = server_with_little_room_for_replies();
    // Small replies before it must not make the server expect small ones.
    client.pipeline(&vec![words("HGET hash none"); 5000]);
    let before = server.memory("VmHWM");
    client.send_raw("LRANGE list 0 -1\r\n".repeat(500).as_bytes());
    assert!((0..500).all(|_| client.read().as_items().is_some()));
    assert!(server.memory("VmHWM") < before + (128 << 20));
}

#[test]
fn a_hard_limit_on_output_bounds_a_pipeline_before_its_replies_are_built() {
    let server = Capped::start(&["--client-output-buffer-limit", "normal 8mb 0 0"]);
    let mut deaf = server.client();
    let mut other = server.client();
    other.call(&["HSET", "hash", "large", &"x".repeat(1 << 20)]);
    // These open the connection's window to its full size.
    deaf.pipeline(&vec![words("HGET hash none"); 5000]);
    let before = server.memory("VmHWM");
    deaf.send_raw("HGET hash large\r\n".repeat(500).as_bytes());
    wait_until("it is dropped", || {
        info_number(&mut other, "client_output_buffer_limit_disconnections") == 1
    });
    assert!(server.memory("VmHWM") < before + (64 << 20));
}

#[test]
fn a_limit_on_output_drops_a_client_that_would_otherwise_only_be_held_back() {
    for limit in ["normal 20mb 0 0", "normal 0 20mb 1"] {
        let server = Capped::start(&["--client-output-buffer-limit", limit]);
        let mut deaf = server.client();
        let mut other = server.client();
        other.call(&["HSET", "hash", "large", &"x".repeat(1 << 20)]);
        deaf.send_raw("HGET hash large\r\n".repeat(500).as_bytes());
        wait_until("it is dropped", || {
            info_number(&mut other, "client_output_buffer_limit_disconnections") == 1
        });
    }
}

#[test]
fn a_soft_limit_on_output_drops_a_client_that_is_sent_nothing_more_and_the_log_names_it() {
    let server = Capped::start(&["--client-output-buffer-limit", "normal 0 1mb 1"]);
    let mut deaf = server.client();
    let mut other = server.client();
    other.run("ACL SETUSER reports on nopass ~* +@all");
    other.run("SETRANGE large 30000000 x");
    deaf.run("HELLO 2 AUTH reports any SETNAME nightly");
    deaf.send(&["GET", "large"]);
    let address = deaf.stream().local_addr().unwrap();
    wait_until("it is dropped", || {
        (server.log()).contains(&format!("addr={address} name=nightly user=reports"))
    });
    assert_eq!(info_number(&mut other, "connected_clients"), 1);
}

#[test]
fn a_tracking_client_s_own_replies_do_not_count_as_a_subscriber_s() {
    let server = Capped::start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let mut client = server.client();
    client.run("SETRANGE large 30000000 x");
    client.run("HELLO 3");
    client.run("CLIENT TRACKING on");
    assert_eq!(
        client.run("GET large").as_bytes().unwrap().len(),
        30_000_001
    );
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
