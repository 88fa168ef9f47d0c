//! What a change of role does to blocked clients.

use super::{assert_fails, follow, replica_of, start, until_field};
use crate::support::{Client, Server, Value};
use crate::words;

const READ: &str = "XREAD BLOCK 0 STREAMS stream $";
const WAITS: [&str; 4] = ["BRPOP jobs 0", READ, "WAIT 5 0", "WAITAOF 0 5 0"];

/// Returns once the server has begun the command, which is to block.
pub fn block(server: &Server, line: &str) -> Client {
    let (mut client, mut observer) = (server.client(), server.client());
    client.run("READONLY");
    let id = client.run("CLIENT ID").as_int().unwrap();
    client.send(&words(line));
    crate::support::wait_until("the client blocks", || {
        let listed = observer.run(&format!("CLIENT LIST ID {id}"));
        let name = line.split(' ').next().unwrap().to_lowercase();
        listed.as_str().unwrap().contains(&format!(" cmd={name} "))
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
    let ((old, mut operator), (new, _)) = (start(&[]), start(&[]));
    let clients = WAITS.map(|line| block(&old, line));
    follow(&mut operator, &new);
    clients.into_iter().for_each(assert_dismissed);
}

#[test]
fn failover_closes_the_old_primarys_blocked_clients_and_not_the_heirs() {
    let (old, mut operator) = start(&[]);
    let (heir, mut writer) = replica_of(&old, &[]);
    until_field(&mut operator, "slave0", "online");
    let (clients, mut reader) = (WAITS.map(|line| block(&old, line)), block(&heir, READ));
    assert_eq!(operator.run("FAILOVER"), Value::ok());
    clients.into_iter().for_each(assert_dismissed);
    until_field(&mut operator, "master_link_status", "up");
    writer.run("XADD stream * a b");
    assert!(reader.read().as_items().is_some());
}

#[test]
fn a_replica_that_is_pointed_elsewhere_closes_its_blocked_clients() {
    let ((first, _), (second, _)) = (start(&[]), start(&[]));
    let (replica, mut operator) = replica_of(&first, &[]);
    let reader = block(&replica, READ);
    follow(&mut operator, &second);
    assert_dismissed(reader);
}
