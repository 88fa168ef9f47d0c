//! Clients that have the server hold more and more for them.

use std::io::Write;

use support::{Server, Value, encode_command, wait_until};

use super::Capped;
use crate::server::{assert_error, assert_serves, info_number};

/// Sends a command for each number until the server closes the connection, and returns its last reply.
fn last_reply_to(server: &Server, first: &str, command: impl Fn(usize) -> String) -> Value {
    let mut client = server.client();
    client.run(first);
    // A connection that is closed with input unread is reset, which would lose the reply.
    let mut replies = (0..1_000_000).map(|number| {
        _ = client
            .stream()
            .write_all((command(number) + "\r\n").as_bytes());
        client.read()
    });
    replies.find(Value::is_error).expect("it should be refused")
}

#[test]
fn an_endless_transaction_and_endless_watching_count_as_waiting_input() {
    let server = Capped::start(&["--client-query-buffer-limit", "1mb", "--shards", "3"]);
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
        let server = Capped::start(&["--maxmemory", "8mb", "--maxmemory-policy", policy]);
        let mut greedy = server.client();
        let mut other = server.client();
        crate::server::fill(&mut other, "key", 0..10_000, "");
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
fn awaited_keys_names_and_function_source_have_bounds() {
    let server = Capped::start(&[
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
    let mut client = server.client();
    let long = "-".repeat(500_000);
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
    let server = Capped::start(&["--save", "3600 1"]);
    let mut client = server.client();
    client.send_raw(format!("MULTI\r\n{}EXEC\r\nSAVE\r\n", "FLUSHALL\r\n".repeat(5000)).as_bytes());
    assert_eq!((0..5003).map(|_| client.read()).last(), Some(Value::ok()));
    assert!(info_number(&mut client, "rdb_saves") < 2500);
}

#[test]
fn a_declared_length_allocates_nothing() {
    let server = Capped::start(&["--shards", "2"]);
    let mut observer = server.client();
    assert_serves(&mut observer);
    let resident = server.memory("VmRSS");
    let mapped = server.memory("VmSize");
    let declare = |_| {
        let mut client = server.client();
        client.send_raw(b"PING\r\n*2000000000\r\n$536870912\r\nx");
        assert_eq!(client.read(), Value::simple("PONG"));
        client
    };
    let waiting: Vec<_> = (0..40).map(declare).collect();
    assert_eq!(info_number(&mut observer, "connected_clients"), 41);
    assert!(server.memory("VmRSS") < resident + (32 << 20));
    // Memory that is reserved and untouched is not resident. Forty values would take 20 GB.
    assert!(server.memory("VmSize") < mapped + (4 << 30));

    drop(waiting);
    wait_until("the half-sent requests are dropped", || {
        info_number(&mut observer, "connected_clients") == 1
    });
}

#[test]
fn unfinished_requests_take_little_more_than_what_has_arrived() {
    let server = Capped::start(&["--shards", "2"]);
    let mut observer = server.client();
    let mut request = Vec::new();
    encode_command(&mut request, &["SET", "key", &"x".repeat(2_000_000)]);
    let upload = |number| {
        let mut client = server.client();
        // One large request makes the server expect another.
        if number % 10 == 0 {
            client.send_raw(&request);
            assert_eq!(client.read(), Value::ok());
        }
        client.send_raw(&request[..40_000]);
        client
    };
    let _uploaders: Vec<_> = (0..300).map(upload).collect();
    let sum = |list: &Value, field: &str| -> usize {
        let words = list.as_str().unwrap().split_whitespace();
        let figures = words.filter_map(|word| word.strip_prefix(field));
        figures.map(|figure| figure.parse::<usize>().unwrap()).sum()
    };
    wait_until("all that was sent has arrived", || {
        sum(&observer.run("CLIENT LIST"), "qbuf=") >= 300 * 40_000
    });
    assert!(sum(&observer.run("CLIENT LIST"), "qbuf-free=") < 100 << 20);
}
