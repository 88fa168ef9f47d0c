//! Commands' figures, the slow log, LATENCY, MONITOR and CLIENT PAUSE, across shards and workers.

use support::{Client, Server, Value, wait_until};

use crate::server::{SHARD_COUNTS, assert_error, fill, info_number, spread_server, words};

fn run_all(client: &mut Client, lines: &[&str]) -> Vec<Value> {
    client.pipeline(&lines.iter().map(|line| words(line)).collect::<Vec<_>>())
}

/// The oldest comes first.
fn slow_commands(client: &mut Client) -> Vec<String> {
    let line = |entry: &Value| {
        let words = entry.as_items().unwrap()[3].as_items().unwrap().iter();
        words
            .map(|word| word.as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    client
        .run("SLOWLOG GET -1")
        .as_items()
        .unwrap()
        .iter()
        .rev()
        .map(line)
        .collect()
}

#[test]
fn each_call_rejection_and_failure_counts_once() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut client = server.client();
        let mut other = server.client();
        fill(&mut client, "key", 0..300, "");
        fill(&mut other, "key", 0..200, "");
        run_all(
            &mut client,
            &[
                "MGET a b c d e",
                "MSET a 1 b",
                "GET",
                "LPUSH key:1 x",
                "SINTER a b c",
                "NOPE",
                "PING",
                "SELECT 99",
            ],
        );
        run_all(
            &mut client,
            &["MULTI", "INCR n", "INCR key:1", "DEL a b c", "EXEC"],
        );
        run_all(
            &mut client,
            &["WATCH n", "INCR n", "MULTI", "DECR n", "EXEC"],
        );
        let info = other.run("INFO all");
        for (name, calls, rejected, failed) in [
            ("set", 500, 0, 0),
            ("mget", 1, 0, 0),
            ("mset", 1, 0, 1),
            ("get", 0, 1, 0),
            ("lpush", 1, 0, 1),
            ("sinter", 1, 0, 0),
            ("ping", 1, 0, 0),
            ("select", 1, 0, 1),
            ("incr", 3, 0, 1),
            ("del", 1, 0, 0),
            ("multi", 2, 0, 0),
            ("exec", 2, 0, 0),
        ] {
            let figures = info.info_field(&format!("cmdstat_{name}")).unwrap();
            let ending = format!("rejected_calls={rejected},failed_calls={failed}");
            assert!(
                figures.starts_with(&format!("calls={calls},")) && figures.ends_with(&ending),
                "{name}: {figures}"
            );
        }
        assert_eq!(info.info_field("cmdstat_decr"), None);
        assert_eq!(info.info_field("errorstat_ERR"), Some("count=5"));
        assert_eq!(info.info_field("errorstat_WRONGTYPE"), Some("count=1"));
        assert!(
            info.info_field("latency_percentiles_usec_set")
                .unwrap()
                .starts_with("p50=")
        );
        let histogram = other.run("LATENCY HISTOGRAM set");
        assert_eq!(
            histogram.field("set").unwrap().field("calls"),
            Some(&Value::Int(500))
        );

        other.run("CONFIG RESETSTAT");
        assert_eq!(other.run("INFO all").info_field("cmdstat_set"), None);
    }
}

#[test]
fn the_slow_log_has_whole_commands_in_order_and_no_password() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut client = server.client();
        client.run("CONFIG SET slowlog-log-slower-than 0 slowlog-entry-max-argc 7");
        let sent = [
            "SLOWLOG RESET",
            "MSET a 1 b 2",
            "PING",
            "GET",
            "MULTI",
            "DEL a b",
            "EXEC",
            "AUTH secret",
            "HELLO 2 AUTH me secret",
            "CONFIG SET masterauth secret",
            "DEL 1 2 3 4 5 6 7",
        ];
        run_all(&mut client, &sent);
        let expected = [
            "SLOWLOG RESET",
            "MSET a 1 b 2",
            "PING",
            "MULTI",
            "DEL a b",
            "AUTH (redacted)",
            "HELLO 2 AUTH (redacted) (redacted)",
            "CONFIG SET masterauth (redacted)",
            "DEL 1 2 3 4 5 ... (2 more arguments)",
        ];
        assert_eq!(slow_commands(&mut client), expected);
    }
}

#[test]
fn a_slow_command_is_found_among_quick_ones() {
    let server = Server::start(&[
        "--enable-debug-command",
        "local",
        "--latency-monitor-threshold",
        "20",
    ]);
    let mut client = server.client();
    run_all(
        &mut client,
        &["SET a 1", "GET a", "DEBUG SLEEP 0.03", "GET a"],
    );
    assert!(slow_commands(&mut client).contains(&"DEBUG SLEEP 0.03".to_owned()));
    let history = client.run("LATENCY HISTORY command");
    assert!(
        history
            .as_items()
            .unwrap()
            .iter()
            .any(|sample| sample.as_items().unwrap()[1].as_int() >= Some(30))
    );
    assert_eq!(client.run("LATENCY RESET command nothing"), Value::Int(1));
}

#[test]
fn a_monitor_sees_every_workers_commands_as_text_on_one_line() {
    let server = spread_server(5);
    let mut monitor = server.client();
    let mut first = server.client();
    let mut second = server.client();
    assert_eq!(monitor.run("MONITOR"), Value::ok());
    first.call(&["SET", "a\r\n+OK", "\"\u{7}\u{e9}"]);
    run_all(
        &mut second,
        &[
            "CONFIG GET port",
            "AUTH secret",
            "SELECT 3",
            "MULTI",
            "MGET a b",
            "EXEC",
        ],
    );
    for (db, command) in [
        (0, r#""SET" "a\r\n+OK" "\"\a\xc3\xa9""#),
        (0, r#""AUTH" "(redacted)""#),
        (0, r#""SELECT" "3""#),
        (3, r#""MULTI""#),
        (3, r#""MGET" "a" "b""#),
        (3, r#""EXEC""#),
    ] {
        let line = monitor.read();
        let (origin, shown) = line.as_str().unwrap().split_once("] ").unwrap();
        assert!(origin.contains(&format!(" [{db} 127.0.0.1:")), "{origin}");
        assert_eq!(shown, command);
    }
}

#[test]
fn a_pause_holds_writes_on_every_worker_until_it_ends() {
    let server = spread_server(5);
    let mut admin = server.client();
    let mut writers = [server.client(), server.client()];
    assert_eq!(admin.run("CLIENT PAUSE 600000 WRITE"), Value::ok());
    writers
        .iter_mut()
        .for_each(|writer| writer.send_raw(b"INCR 'a count'\r\nPING\r\n"));
    wait_until("both are paused", || {
        info_number(&mut admin, "blocked_clients") == 2
    });
    assert!(admin.call(&["GET", "a count"]).is_null());
    admin.run("CLIENT UNPAUSE");
    for writer in &mut writers {
        assert!(writer.read().as_int().is_some());
        assert_eq!(writer.read(), Value::simple("PONG"));
    }

    let replies = run_all(
        &mut admin,
        &["TIME", "CLIENT PAUSE 50", "TIME", "CLIENT PAUSE -1"],
    );
    let micros = |time: &Value| {
        let parts = time.as_items().unwrap().iter();
        parts.fold(0, |sum, part| {
            sum * 1_000_000 + part.as_str().unwrap().parse::<u64>().unwrap()
        })
    };
    assert!(micros(&replies[2]) - micros(&replies[0]) >= 49_000);
    assert_error(replies[3].clone(), "ERR timeout is negative");
}

#[test]
fn a_peak_that_was_reported_never_falls() {
    let server = spread_server(1);
    let mut client = server.client();
    client.run("SETRANGE large 5000000 x");
    let peak = info_number(&mut client, "used_memory_peak");
    client.run("DEL large");
    assert!(peak > 5_000_000);
    assert!(info_number(&mut client, "used_memory_peak") >= peak);
}
