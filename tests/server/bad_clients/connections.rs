//! Clients that are too slow, too many, or out to waste the server's time.

use rustix::process::Resource;
use support::{Client, Value, encode_command, wait_until};

use super::Capped;
use crate::server::{assert_serves, info_number};

#[test]
fn one_that_sends_a_byte_at_a_time_is_answered_in_the_end() {
    let server = Capped::start(&["--shards", "2"]);
    let mut slow = server.client();
    let mut other = server.client();
    let mut request = Vec::new();
    encode_command(&mut request, &["SET", "key", "slowly"]);
    for byte in request {
        assert!(other.run("GET key").is_null());
        slow.send_raw(&[byte]);
    }
    assert_eq!(slow.read(), Value::ok());
}

#[test]
fn connections_wait_while_there_are_no_descriptors_and_are_then_served() {
    let server = Capped::start(&["--shards", "2"]);
    let mut first = server.client();
    assert_serves(&mut first);
    let open = std::fs::read_dir(format!("/proc/{}/fd", server.pid()))
        .unwrap()
        .count() as u64;
    server.limit(Resource::Nofile, open + 5);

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
    let server = Capped::start(&["--shards", "2"]);
    let mut client = server.client();
    let name = "a".repeat(5000);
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
        let server = Capped::start(&["--shards", "1"]);
        let mut client = server.client();
        crate::server::fill(&mut client, "key", 0..1000, "");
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
    let server = Capped::start(&["--shards", "2"]);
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

#[test]
fn a_client_past_maxclients_is_told_why_and_may_return_later() {
    let server = Capped::start(&["--maxclients", "2"]);
    let mut first = server.client();
    let mut second = server.client();
    assert_serves(&mut first);
    assert_serves(&mut second);
    let refusal = server.client().read_until_closed();
    assert_eq!(refusal, b"-ERR max number of clients reached\r\n");
    assert_eq!(info_number(&mut first, "rejected_connections"), 1);

    drop(second);
    wait_until("a place is free", || {
        info_number(&mut first, "connected_clients") == 1
    });
}
