//! `maxmemory-clients` drops the largest clients, whatever it is that they hold.

use std::io::Write;

use support::{Client, Value, encode_command, wait_until};

use super::Capped;
use crate::server::{assert_serves, info_number};

/// Sends commands and reads nothing. The connection may be closed meanwhile.
fn send(client: &Client, commands: &[Vec<&str>]) {
    let mut bytes = Vec::new();
    for command in commands {
        encode_command(&mut bytes, command);
    }
    _ = client.stream().write_all(&bytes);
}

#[test]
fn a_client_is_evicted_for_its_input_output_transaction_watches_subscriptions_or_prefixes() {
    let server = Capped::start(&["--maxmemory-clients", "3mb"]);
    let mut other = server.client();
    let large = "x".repeat(100_000);
    other.call(&["RPUSH", "list", &large]);
    let names: Vec<_> = (0..50).map(|number| format!("{number}:{large}")).collect();
    let for_each_name = |start: &[&'static str]| -> Vec<Vec<&str>> {
        let command = |name| [start, &[name]].concat();
        names.iter().map(String::as_str).map(command).collect()
    };
    let huge = large.repeat(100);
    let hoards = [
        vec![vec!["SET", "key", &huge]],
        vec![vec!["LRANGE", "list", "0", "-1"]; 1000],
        [vec![vec!["MULTI"]], for_each_name(&["SET", "key"])].concat(),
        for_each_name(&["WATCH"]),
        for_each_name(&["SUBSCRIBE"]),
        for_each_name(&["CLIENT", "TRACKING", "on", "BCAST", "PREFIX"]),
    ];
    for (evicted, commands) in (1..).zip(hoards) {
        let greedy = server.client();
        send(&greedy, &commands);
        wait_until(&format!("hoarder {evicted} is evicted"), || {
            info_number(&mut other, "evicted_clients") == evicted
        });
        assert_eq!(info_number(&mut other, "connected_clients"), 1);
    }
    assert!(server.log().contains("maxmemory-clients"));
}

#[test]
fn lowering_the_limit_evicts_the_largest_first_and_spares_no_evict() {
    let server = Capped::start(&["--maxmemory", "100mb"]);
    let mut admin = server.client();
    let mut clients = [1, 3, 2, 4].map(|megabytes| {
        let mut client = server.client();
        if megabytes == 4 {
            client.run("CLIENT NO-EVICT on");
        }
        client.run("MULTI");
        client.call(&["ECHO", &"x".repeat(megabytes << 20)]);
        client
    });
    assert_eq!(admin.run("CONFIG SET maxmemory-clients 8%"), Value::ok());
    let shown = admin.run("CONFIG GET maxmemory-clients");
    assert_eq!(shown, Value::bulks(&["maxmemory-clients", "8%"]));
    wait_until("one is evicted", || {
        info_number(&mut admin, "evicted_clients") == 1
    });
    let are_left = |clients: &mut [Client; 4]| {
        (clients.each_mut()).map(|client| client.try_call(&["PING"]).is_ok())
    };
    assert_eq!(are_left(&mut clients), [true, false, true, true]);

    admin.run("CONFIG SET maxmemory-clients 1");
    wait_until("two more are evicted", || {
        info_number(&mut admin, "evicted_clients") == 3
    });
    assert_eq!(are_left(&mut clients), [false, false, false, true]);
    assert_serves(&mut admin);
}

#[test]
fn ten_clients_that_do_not_read_take_little_by_default() {
    let server = Capped::start(&["--maxmemory", "64mb"]);
    let mut other = server.client();
    other.call(&["RPUSH", "list", &"x".repeat(200_000)]);
    let deaf = [(); 10].map(|()| server.client());
    for client in &deaf {
        send(client, &vec![vec!["LRANGE", "list", "0", "-1"]; 600]);
    }
    wait_until("their replies pile up", || {
        info_number(&mut other, "mem_clients_normal") > 40 << 20
    });
    assert!(server.memory("VmHWM") < 200 << 20);
}
