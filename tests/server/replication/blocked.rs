//! What a change of role, and CLIENT UNBLOCK, do to blocked clients.

use support::{Client, Server, Value, wait_until};

use super::{assert_fails, follow, replica_of, start, until_field};
use crate::server::words;

pub(super) const READ: &str = "XREAD BLOCK 0 STREAMS stream $";
const WAITS: [&str; 4] = ["BRPOP jobs 0", READ, "WAIT 5 0", "WAITAOF 0 5 0"];

/// Returns once the client is blocked in the command. In a cluster it may read from a replica.
pub fn block(server: &Server, line: &str) -> Client {
    let mut client = server.client();
    client.run("READONLY");
    block_client(server, client, line)
}

pub(super) fn block_client(server: &Server, mut client: Client, line: &str) -> Client {
    let mut observer = server.client();
    let id = client.run("CLIENT ID").as_int().unwrap();
    client.send(&words(line));
    wait_until("the client blocks", || {
        let listed = observer.run(&format!("CLIENT LIST ID {id}"));
        let mut fields = listed.as_str().unwrap().split(' ');
        fields.any(|field| field.starts_with("flags=") && field.contains('b'))
    });
    client
}

#[track_caller]
pub fn assert_dismissed(mut client: Client) {
    assert_fails(
        client.read(),
        "UNBLOCKED force unblock from blocking operation",
    );
    assert_eq!(client.read_until_closed(), b"");
}

#[test]
fn a_demotion_answers_and_closes_every_blocked_client() {
    let (old, mut operator) = start(&[]);
    let (new, _) = start(&[]);
    let clients = WAITS.map(|line| block(&old, line));
    follow(&mut operator, &new);
    clients.into_iter().for_each(assert_dismissed);
}

#[test]
fn failover_closes_the_old_primarys_blocked_clients_and_not_the_heirs() {
    let (old, mut operator) = start(&[]);
    let (heir, mut writer) = replica_of(&old, &[]);
    until_field(&mut operator, "slave0", "online");
    let clients = WAITS.map(|line| block(&old, line));
    let mut reader = block(&heir, READ);
    assert_eq!(operator.run("FAILOVER"), Value::ok());
    clients.into_iter().for_each(assert_dismissed);
    until_field(&mut operator, "master_link_status", "up");
    writer.run("XADD stream * a b");
    assert!(reader.read().as_items().is_some());
}

#[test]
fn a_replica_that_is_pointed_elsewhere_closes_its_blocked_clients() {
    let (first, _) = start(&[]);
    let (second, _) = start(&[]);
    let (replica, mut operator) = replica_of(&first, &[]);
    let reader = block(&replica, READ);
    follow(&mut operator, &second);
    assert_dismissed(reader);
}

#[test]
fn a_client_that_waits_for_replicas_counts_as_blocked_and_can_be_unblocked() {
    let (server, mut operator) = start(&[]);
    let unblocked = Value::error("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    for (line, reason, expected) in [
        ("WAIT 1 0", "", Value::Int(0)),
        ("WAIT 1 0", "ERROR", unblocked.clone()),
        (
            "WAITAOF 0 1 0",
            "TIMEOUT",
            Value::Array(vec![Value::Int(0); 2]),
        ),
        ("WAITAOF 0 1 0", "ERROR", unblocked),
    ] {
        let mut client = server.client();
        let id = client.run("CLIENT ID").as_int().unwrap();
        client.send(&words(line));
        until_field(&mut operator, "blocked_clients", "1");
        let unblock = format!("CLIENT UNBLOCK {id} {reason}");
        assert_eq!(operator.run(&unblock), Value::Int(1));
        assert_eq!(client.read(), expected);
        assert_eq!(operator.run(&unblock), Value::Int(0));
        crate::server::assert_serves(&mut client);
    }
}
