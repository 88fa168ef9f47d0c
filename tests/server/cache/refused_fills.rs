//! A caller whose CACHE.SET would be refused gets no lease, which would only hold up the other callers.

use support::{Client, Server, Value, wait_until};

use super::{Answer, get, lease};
use crate::server::blocking::{blocked_in, wait_for_blocked};
use crate::server::{info_number, words};

#[track_caller]
fn assert_no_lease(answer: Answer, status: &str) {
    assert_eq!((&*answer.status, answer.token), (status, None));
}

fn client_with_rules(server: &Server, rules: &str) -> Client {
    let mut client = server.client();
    assert_eq!(
        client.run(&format!("ACL SETUSER reader reset on nopass {rules}")),
        Value::ok()
    );
    assert_eq!(client.run("AUTH reader any"), Value::ok());
    client
}

#[test]
fn a_user_who_may_not_fill_the_key_gets_no_lease() {
    let server = Server::start(&[]);
    let mut loader = server.client();
    loader.run("SET ageing old EX 100");
    for rules in [
        "~* +@read +@transaction",
        "%R~* ~other +@all",
        "~* +@all -cache.set",
    ] {
        let mut reader = client_with_rules(&server, rules);
        assert_no_lease(get(&mut reader, "k"), "miss");
        assert_no_lease(get(&mut reader, "k WAIT 600000"), "miss");
        assert_no_lease(get(&mut reader, "ageing REFRESH 600000"), "hit");
        let replies = reader.pipeline(&["MULTI", "CACHE.GET k", "EXEC"].map(words));
        assert_no_lease(
            Answer::of(replies[2].as_items().unwrap()[0].clone()),
            "miss",
        );
    }
    assert_eq!(info_number(&mut loader, "leases_granted"), 0);
    lease(&mut client_with_rules(&server, "%R~* ~k +@all"), "k");
}

#[test]
fn a_lease_that_ends_passes_over_a_waiter_that_may_not_fill() {
    let server = Server::start(&[]);
    let mut first = server.client();
    let mut reader = client_with_rules(&server, "~* +@read");
    let token = lease(&mut first, "k LEASE 600000");
    assert_no_lease(get(&mut reader, "k"), "busy");
    reader.send(&words("CACHE.GET k WAIT 600000"));
    wait_for_blocked(&mut first, 1);
    let mut second = blocked_in(&server, &mut first, "CACHE.GET k WAIT 600000");
    first.run(&format!("CACHE.RELEASE k {token}"));
    assert_no_lease(Answer::of(reader.read()), "miss");
    Answer::of(second.read()).token_for("miss");
}

#[test]
fn a_server_that_refuses_fills_gives_no_lease() {
    let primary = Server::start(&[]);
    let port = primary.port().to_string();
    for args in [
        &["--replicaof", "127.0.0.1", &port][..],
        &["--min-replicas-to-write", "1"],
        &["--maxmemory", "1"],
        &["--rename-command", "CACHE.SET", ""],
    ] {
        let server = Server::start(args);
        let mut client = server.client();
        wait_until("fills are refused", || {
            client.run("CACHE.SET k 0 v").is_error()
        });
        for _ in 0..2 {
            let reply = client.call_once_loaded(&["CACHE.GET", "k"]).unwrap();
            assert_no_lease(Answer::of(reply), "miss");
        }
    }
}
