//! HOTKEYS, over all shards and workers.

use support::{Client, Server, Value, poll};

use crate::server::{SHARD_COUNTS, assert_error, spread_server};

fn result(client: &mut Client, field: &str) -> Value {
    let reply = client.run("HOTKEYS GET");
    reply.as_items().unwrap()[0].field(field).unwrap().clone()
}

#[test]
fn traffic_is_shared_among_the_keys_of_each_command() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let [mut client, mut other] = [(); 2].map(|()| server.client());
        client.run("SET before b");
        client.run("HOTKEYS START METRICS 1 NET COUNT 2");
        // 32 bytes, 27, and 44 between two keys, as Redis counts them.
        other.run("SET a b");
        client.run("GET a");
        other.run("MGET a bb");
        client.run("TTL c");
        client.pipeline(&[&["GET", "bb"][..], &["HOTKEYS", "STOP"], &["GET", "bb"]]);
        let expected = [
            Value::bulk("a"),
            Value::Int(81),
            Value::bulk("bb"),
            Value::Int(22 + 26),
        ];
        assert_eq!(
            result(&mut client, "by-net-bytes"),
            Value::Array(expected.to_vec())
        );
    }
}

#[test]
fn a_slow_command_makes_its_key_the_hottest() {
    let server = spread_server(5);
    let client = &mut server.client();
    client.run("SETRANGE large 20000000 x");
    client.run("HOTKEYS START METRICS 1 CPU");
    client.pipeline(&[["GET", "small"]; 10]);
    client.pipeline(&[["BITCOUNT", "large"]; 50]);
    assert_eq!(
        result(client, "by-cpu-time-us").as_items().unwrap()[0],
        Value::bulk("large")
    );
}

#[test]
fn sampling_ranks_some_commands_and_counts_all() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    client.run("HOTKEYS START METRICS 1 NET SAMPLE 10");
    client.pipeline(&[["GET", "a"]; 4000]);
    let ranked = result(client, "by-net-bytes").as_items().unwrap()[1]
        .as_int()
        .unwrap();
    assert!((200 * 25..800 * 25).contains(&ranked), "{ranked}");
    assert!(result(client, "net-bytes-all-commands-all-slots").as_int() >= Some(4000 * 25));
}

#[test]
fn tracking_ends_after_its_duration_and_only_then_can_be_reset() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let replies = client.pipeline(
        &["HOTKEYS START METRICS 1 CPU DURATION 1", "HOTKEYS RESET"].map(crate::server::words),
    );
    assert_error(
        replies[1].clone(),
        "ERR hotkey tracking session in progress",
    );
    poll(|| (result(client, "tracking-active") == Value::Int(0)).then_some(())).unwrap();
    assert_eq!(result(client, "collection-duration-ms"), Value::Int(1000));
    assert!(client.run("HOTKEYS STOP").is_null());
    assert_eq!(client.run("HOTKEYS RESET"), Value::ok());
    assert!(client.run("HOTKEYS GET").is_null());
}
