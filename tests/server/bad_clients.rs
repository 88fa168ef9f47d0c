//! Clients that take too much, too slowly or for too long. Each leaves the others served.

use std::io::Write;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::{Client, Server, Value, encode_command, wait_until};
use crate::{assert_error, assert_serves, info_number, spread_server};

/// Sends a command for each number until the server closes the connection, and returns its last reply.
fn last_reply_to(server: &Server, first: &str, command: impl Fn(usize) -> String + Sync) -> Value {
    let mut client = server.client();
    let mut stream = client.stream().try_clone().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let lines = std::iter::once(first.to_owned()).chain((0..1_000_000).map(&command));
            _ = lines
                .map(|line| line + "\r\n")
                .try_for_each(|line| stream.write_all(line.as_bytes()));
        });
        let mut replies = std::iter::from_fn(|| client.try_read().ok());
        replies.find(Value::is_error).expect("it should be refused")
    })
}

#[test]
fn one_that_never_reads_its_large_replies_costs_no_key() {
    let server = spread_server(3);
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
fn one_that_sends_a_byte_at_a_time_is_answered_in_the_end() {
    let server = spread_server(2);
    let (mut slow, mut other, mut request) = (server.client(), server.client(), Vec::new());
    encode_command(&mut request, &["SET", "key", "slowly"]);
    for byte in request {
        assert!(other.run("GET key").is_null());
        slow.send_raw(&[byte]);
    }
    assert_eq!(slow.read(), Value::ok());
}

#[test]
fn an_endless_transaction_and_endless_watching_count_as_waiting_input() {
    let server = Server::start(&["--client-query-buffer-limit", "1mb", "--shards", "3"]);
    let queued = last_reply_to(&server, "MULTI", |number| format!("SET key:{number} value"));
    let watched = last_reply_to(&server, "PING", |number| format!("WATCH key:{number}"));
    for reply in [queued, watched] {
        assert_error(reply, "ERR Protocol error: pending input exceeds");
    }
    let mut other = server.client();
    assert_eq!(other.run("DBSIZE").as_int(), Some(0));
    wait_until("the watches end", || {
        info_number(&mut other, "total_watched_keys") == 0
    });
}

#[test]
fn endless_subscribing_stops_at_maxmemory_and_costs_no_key() {
    for policy in ["noeviction", "allkeys-lru"] {
        let server = Server::start(&["--maxmemory", "8mb", "--maxmemory-policy", policy]);
        let (mut greedy, mut other) = (server.client(), server.client());
        crate::fill(&mut other, "key", 0..10_000, "");
        let subscribe = |batch| {
            let names = (0..100).map(|number| format!("channel:{batch}:{number}"));
            greedy.send(
                &["SUBSCRIBE".into()]
                    .into_iter()
                    .chain(names)
                    .collect::<Vec<_>>(),
            );
            (0..100).map(|_| greedy.read()).find(Value::is_error)
        };
        assert_error((0..10_000).find_map(subscribe).unwrap(), "OOM");
        let mut tracking = server.client();
        let track = |number| {
            format!(
                "CLIENT TRACKING on BCAST PREFIX {number}:{}",
                "p".repeat(10_000)
            )
        };
        assert_error(
            (0..1000)
                .map(|number| tracking.run(&track(number)))
                .find(Value::is_error)
                .unwrap(),
            "OOM",
        );
        assert_eq!(other.run("DBSIZE").as_int(), Some(10_000));
    }
}

#[test]
fn one_that_monitors_or_tracks_and_never_reads_is_dropped_as_a_subscriber_is() {
    let server = Server::start(&["--client-output-buffer-limit", "pubsub", "1mb", "0", "0"]);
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
fn awaited_keys_names_and_function_source_have_bounds() {
    let server = Server::start(&[
        "--client-query-buffer-limit",
        "1mb",
        "--lua-memory-limit",
        "8mb",
    ]);
    assert_error(
        server
            .client()
            .run(&format!("BLPOP{} 0", " key".repeat(5000))),
        "ERR Protocol error: pending input exceeds",
    );
    let (mut client, long) = (server.client(), "-".repeat(500_000));
    assert_error(
        client.call(&["CLIENT", "SETNAME", &long]),
        "ERR A client's name",
    );
    assert_error(
        client.call(&["CLIENT", "SETINFO", "LIB-NAME", &long]),
        "ERR A client's name",
    );
    let library = |number| {
        format!(
            "#!lua name=l{number}\n{long}\nredis.register_function('f{number}', function() end)"
        )
    };
    let mut loads = (0..20).map(|number| client.call(&["FUNCTION", "LOAD", &library(number)]));
    assert_error(
        loads.find(Value::is_error).unwrap(),
        "ERR not enough memory",
    );
}

#[test]
fn a_transaction_of_many_flushes_does_not_queue_a_save_for_each() {
    let server = Server::start(&["--save", "3600 1"]);
    let mut client = server.client();
    client.send_raw(format!("MULTI\r\n{}EXEC\r\nSAVE\r\n", "FLUSHALL\r\n".repeat(5000)).as_bytes());
    assert_eq!((0..5003).map(|_| client.read()).last(), Some(Value::ok()));
    assert!(info_number(&mut client, "rdb_saves") < 2500);
}

#[test]
fn connections_wait_while_there_are_no_descriptors_and_are_then_served() {
    let server = spread_server(2);
    let mut first = server.client();
    assert_serves(&mut first);
    let open = std::fs::read_dir(format!("/proc/{}/fd", server.pid()))
        .unwrap()
        .count() as u64;
    let limit = Rlimit {
        current: Some(open + 5),
        maximum: Some(open + 5),
    };
    prlimit(Pid::from_raw(server.pid() as i32), Resource::Nofile, limit).unwrap();

    let mut crowd: Vec<Client> = (0..20).map(|_| server.client()).collect();
    wait_until("it runs out", || {
        server.log().contains("Cannot accept a connection")
    });
    assert_serves(&mut first);
    let mut last = crowd.pop().unwrap();
    drop(crowd);
    assert_serves(&mut last);
}

#[test]
fn a_pattern_that_would_backtrack_is_answered() {
    let server = spread_server(2);
    let (mut client, name) = (server.client(), "a".repeat(5000));
    let pattern = "a*".repeat(500) + "b";
    client.call(&["SET", &name, "1"]);
    assert_eq!(client.call(&["KEYS", &pattern]), Value::Array(Vec::new()));
    let mut subscriber = server.client();
    subscriber.call(&["PSUBSCRIBE", &pattern]);
    assert_eq!(
        client.call(&["PUBLISH", &name, "message"]).as_int(),
        Some(0)
    );
}

/// Keys that collide in one process are therefore ordinary in the next.
#[test]
fn each_process_places_keys_differently() {
    let orders = [(); 2].map(|()| {
        let server = spread_server(1);
        let mut client = server.client();
        crate::fill(&mut client, "key", 0..1000, "");
        (0..1000).for_each(|number| _ = client.run(&format!("SADD set member:{number}")));
        ["SCAN 0 COUNT 100", "SSCAN set 0 COUNT 100"].map(|line| client.run(line))
    });
    assert!(
        orders[0]
            .iter()
            .zip(&orders[1])
            .all(|(one, other)| one != other)
    );
}

#[test]
fn an_http_request_runs_no_command() {
    let server = spread_server(2);
    for head in [
        "POST / HTTP/1.1\r\nHost: a",
        "PUT /key HTTP/1.1\r\nhost: a",
        "GET / HTTP/1.1\r\nHost: a",
    ] {
        let mut browser = server.client();
        browser
            .send_raw(format!("{head}\r\nContent-Length: 15\r\n\r\nSET key value\r\n").as_bytes());
        browser.read_until_closed();
    }
    let mut client = server.client();
    assert_eq!(client.run("DBSIZE").as_int(), Some(0));
    assert_eq!(
        client.run("INFO commandstats").info_field("cmdstat_set"),
        None
    );
}

/// A list, a hash, a set, a sorted set, a stream and a string, each of whose contents is a megabyte.
fn server_with_little_room_for_replies() -> (Server, Client) {
    let server = Server::start(&[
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
    let (server, mut client) = server_with_little_room_for_replies();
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
    assert!(info_number(&mut server.client(), "used_memory_rss") < 400 << 20);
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
