//! Clients that have sent `CLIENT CAPA redirect` are sent from a replica to its primary.

use rustix::process::Signal;
use support::{Client, Server, Value};

use super::blocked::{READ, block_client};
use super::{assert_dismissed, assert_fails, follow, replica_of, start, until_field};
use crate::server::{assert_serves, words};

fn follower(server: &Server) -> Client {
    let mut client = server.client();
    assert_eq!(client.run("CLIENT CAPA unknown redirect"), Value::ok());
    client
}

fn reader(server: &Server) -> Client {
    let mut client = follower(server);
    assert_eq!(client.run("READONLY"), Value::ok());
    client
}

fn redirect_to(primary: &Server) -> Value {
    Value::error(&format!("REDIRECT 127.0.0.1:{}", primary.port()))
}

#[test]
fn a_replica_redirects_from_the_next_command_of_a_pipeline_on() {
    let (primary, _) = start(&[]);
    assert_eq!(follower(&primary).run("SET key 1"), Value::ok());
    for is_read_only in ["yes", "no"] {
        let (replica, mut plain) = replica_of(&primary, &["--replica-read-only", is_read_only]);
        let (value, redirect) = (Value::bulk("1"), redirect_to(&primary));
        let (lines, expected): (Vec<_>, Vec<_>) = [
            ("GET key", &value),
            ("CLIENT CAPA redirect", &Value::ok()),
            ("GET key", &redirect),
            ("SET key 2", &redirect),
            ("READONLY", &Value::ok()),
            ("GET key", &value),
            ("SET key 2", &redirect),
            ("READWRITE", &Value::ok()),
            ("GET key", &redirect),
        ]
        .map(|(line, reply)| (words(line), reply.clone()))
        .into_iter()
        .unzip();
        assert_eq!(replica.client().pipeline(&lines), expected);
        assert_eq!(plain.run("GET key"), value);
    }
}

#[test]
fn a_demotion_redirects_waiters_and_open_transactions_and_leaves_readers_waiting() {
    let (old, mut operator) = start(&[]);
    let (new, mut writer) = start(&[]);
    let mut redirected = [
        block_client(&old, follower(&old), "BRPOP jobs 0"),
        block_client(&old, follower(&old), READ),
        block_client(&old, reader(&old), "BRPOP jobs 0"),
    ];
    let mut waiting = block_client(&old, reader(&old), READ);
    let awaiting_replicas = block_client(&old, follower(&old), "WAIT 5 0");
    let mut queueing = follower(&old);
    queueing.pipeline(&["MULTI", "SET key 1"].map(words));

    follow(&mut operator, &new);
    for client in &mut redirected {
        assert_eq!(client.read(), redirect_to(&new));
        assert_serves(client);
    }
    assert_dismissed(awaiting_replicas);
    assert_eq!(queueing.run("EXEC"), redirect_to(&new));
    assert_fails(queueing.run("EXEC"), "ERR EXEC without MULTI");
    writer.run("XADD stream * a b");
    assert!(waiting.read().as_items().is_some());
}

#[test]
fn during_failover_commands_wait_until_it_is_known_who_is_the_primary() {
    for is_aborted in [true, false] {
        let (old, mut operator) = start(&[]);
        let (heir, _) = replica_of(&old, &[]);
        until_field(&mut operator, "slave0", "online");
        heir.signal(Signal::STOP);
        let forced = format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 1 FORCE", heir.port());
        assert_eq!(operator.run(&forced), Value::ok());
        until_field(&mut operator, "role", "slave");
        let held = ["GET other", "SET key 1"].map(|line| block_client(&old, follower(&old), line));
        assert_eq!(reader(&old).run("GET other"), Value::NullBulk);

        let expected = if is_aborted {
            assert_eq!(operator.run("FAILOVER ABORT"), Value::ok());
            [Value::NullBulk, Value::ok()]
        } else {
            heir.signal(Signal::CONT);
            [redirect_to(&heir), redirect_to(&heir)]
        };
        assert_eq!(held.map(|mut client| client.read()), expected);
    }
}
