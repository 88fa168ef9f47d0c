//! CONFIG SET on a running server.

use crate::metrics::Metered;
use crate::support::{Value, wait_until};
use crate::{assert_error, assert_serves, spread_server, words};

#[test]
fn config_set_changes_everything_or_nothing() {
    let server = spread_server(2);
    let (mut client, mut other) = (server.client(), server.client());
    assert_eq!(client.run("CONFIG SET maxclients 100"), Value::ok());
    for mistake in ["spread sometimes", "shards 3", "no-such-directive 1"] {
        let command = format!("CONFIG SET maxclients 50 {mistake}");
        assert_error(client.run(&command), "ERR");
        let setting = other.run("CONFIG GET maxclients");
        assert_eq!(setting, Value::bulks(&["maxclients", "100"]));
    }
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
