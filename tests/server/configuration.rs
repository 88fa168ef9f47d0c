//! Configuration files, and CONFIG on a running server.

use std::fs::{self, File};

use support::Metered;
use support::{Launch, Server, Value, wait_until};
use tempfile::TempDir;

use crate::server::{assert_error, assert_serves, spread_server, words};

#[test]
fn config_set_changes_everything_or_nothing() {
    let server = spread_server(2);
    let mut client = server.client();
    let mut other = server.client();
    assert_eq!(client.run("CONFIG SET maxclients 100"), Value::ok());
    for mistake in ["spread sometimes", "shards 3", "no-such-directive 1"] {
        let command = format!("CONFIG SET maxclients 50 {mistake}");
        assert_error(client.run(&command), "ERR");
        let setting = other.run("CONFIG GET maxclients");
        assert_eq!(setting, Value::bulks(&["maxclients", "100"]));
    }
}

#[test]
fn options_override_standard_input_which_overrides_the_file() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("file");
    let input = dir.path().join("input");
    fs::write(&file, "timeout 100\ntcp-backlog 100\ntcp-keepalive 100\n").unwrap();
    fs::write(&input, "tcp-backlog 200\ntcp-keepalive 200\n").unwrap();
    let server = Launch::shardine()
        .file(&file)
        .args(&["--tcp-keepalive", "300", "-"])
        .prepare(move |command| _ = command.stdin(File::open(&input).unwrap()))
        .start()
        .unwrap();
    for pair in [
        ["timeout", "100"],
        ["tcp-backlog", "200"],
        ["tcp-keepalive", "300"],
    ] {
        assert_eq!(
            server.client().call(&["CONFIG", "GET", pair[0]]),
            Value::bulks(&pair)
        );
    }
}

#[test]
fn a_rewritten_file_gives_the_next_server_the_change() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("redis.conf");
    fs::write(&file, "# Mine\ntimeout 100\n").unwrap();
    let launch = Launch::shardine().file(&file).dir(dir.path());
    let server = launch.start().unwrap();
    let mut client = server.client();
    assert_eq!(client.run("CONFIG SET timeout 200"), Value::ok());
    assert_eq!(client.run("CONFIG REWRITE"), Value::ok());
    assert!(
        fs::read_to_string(&file)
            .unwrap()
            .starts_with("# Mine\ntimeout 200\n")
    );
    let next = launch.start().unwrap();
    assert_eq!(
        next.client().run("CONFIG GET timeout"),
        Value::bulks(&["timeout", "200"])
    );

    fs::write(&file, "half an edit").unwrap();
    assert_error(client.run("CONFIG REWRITE"), "ERR Rewriting config file");
    assert_eq!(fs::read_to_string(&file).unwrap(), "half an edit");
}

#[test]
fn directives_without_effect_are_named_in_one_line() {
    let server = Server::start(&[
        "--io-threads",
        "4",
        "--hz",
        "10",
        "--locale-collate",
        "hunter2",
    ]);
    let mut client = server.client();
    assert_eq!(client.run("CONFIG SET activedefrag YES"), Value::ok());
    assert_eq!(
        client.run("CONFIG GET activedefrag"),
        Value::bulks(&["activedefrag", "yes"])
    );
    let log = server.log();
    let named: Vec<_> = log
        .lines()
        .filter_map(|line| Some(line.split_once("no effect here: ")?.1))
        .collect();
    assert_eq!(named, ["io-threads, locale-collate", "activedefrag"]);
    assert!(!log.contains("hunter2"), "{log}");
}

#[test]
fn maxclients_is_lowered_at_the_start_and_refused_later() {
    let server = Server::start(&["--maxclients", "4000000000"]);
    assert_error(
        server.client().run("CONFIG SET maxclients 4000000000"),
        "ERR CONFIG SET failed",
    );
    assert!(server.log().contains("maxclients is lowered"));
}

#[test]
fn a_new_password_binds_new_connections_only() {
    let server = spread_server(2);
    let mut client = server.client();
    assert_eq!(client.run("CONFIG SET requirepass secret"), Value::ok());
    assert_serves(&mut client);
    for mut newcomer in [server.client(), server.client()] {
        assert_error(newcomer.run("PING"), "NOAUTH");
    }
}

#[test]
fn changing_spread_moves_connections_without_losing_a_reply() {
    const DEPTH: usize = 16;
    let metered = Metered::start(&["--shards", "2"]);
    let mut admin = metered.server.client();
    let mut clients: Vec<_> = (0..6).map(|_| (metered.server.client(), 0)).collect();
    let workers = metered.scrape().series("shardine_worker_connections").len();

    for (spread, expected) in [("always", workers), ("adaptive", 1), ("always", workers)] {
        assert_eq!(
            admin.call(&["CONFIG", "SET", "spread", spread]),
            Value::ok()
        );
        wait_until("the connections have moved", || {
            // Each connection has replies unread and half a request sent while it may be moved.
            for (index, (client, _)) in clients.iter_mut().enumerate() {
                let increments = vec![words(&format!("INCR {index}")); DEPTH];
                client.try_send_all(&increments).unwrap();
                client.send_raw(b"*2\r\n$4\r\nECHO\r\n$4\r\nha");
            }
            let connections = metered.scrape().series("shardine_worker_connections");
            for (client, count) in &mut clients {
                client.send_raw(b"lf\r\n");
                for _ in 0..DEPTH {
                    *count += 1;
                    assert_eq!(client.read(), Value::Int(*count));
                }
                assert_eq!(client.read(), Value::bulk("half"));
            }
            connections.iter().filter(|&&count| count > 0.0).count() == expected
        });
    }
}

#[test]
fn the_port_moves_with_the_other_changes_or_nothing_does() {
    let server = spread_server(2);
    let mut client = server.client();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let command = format!("CONFIG SET maxclients 50 port {}", address.port());
    assert_error(
        client.run(&command),
        "ERR CONFIG SET failed (possibly related to argument 'port')",
    );
    assert_ne!(crate::server::info_number(&mut client, "maxclients"), 50);
    assert_serves(&mut server.client());

    drop(taken);
    wait_until("the port is free", || client.run(&command) == Value::ok());
    assert_eq!(server.listening_on(), [address]);
    let mut newcomer = support::Client::connect(address).unwrap();
    assert_eq!(crate::server::info_number(&mut newcomer, "maxclients"), 50);
}
