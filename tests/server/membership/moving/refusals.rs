//! What may not be done with, or during, a migration. The destination is sometimes the test itself.

use support::{Client, ClusterNode, Value, wait_until};

use super::super::cluster;
use super::{STALL, Task};
use crate::server::assert_error;

#[test]
fn bad_requests_change_nothing() {
    let [mut source, mut destination, mut replica] = cluster(2, &[]);
    for (arguments, error) in [
        ("IMPORT 1 2 3", "ERR wrong number of arguments"),
        ("IMPORT 2 1", "ERR start slot number 2 is greater"),
        ("IMPORT 0 16384", "ERR Invalid or out of range slot"),
        ("IMPORT 1 2 2 3", "ERR Slot 2 specified multiple times"),
        (
            "IMPORT 0 9000",
            "ERR slots belong to different source nodes",
        ),
        ("IMPORT 9000 9000", "ERR this node is already the owner"),
        ("STATUS ID", "ERR wrong number of arguments"),
        ("CANCEL SOME", "ERR unknown argument"),
    ] {
        assert_error(
            destination.run(&format!("CLUSTER MIGRATION {arguments}")),
            error,
        );
    }
    assert_error(
        replica.run("CLUSTER MIGRATION IMPORT 1 2"),
        "ERR slot migration not allowed",
    );
    assert_error(
        source.run("TRIMSLOTS RANGES 1 8000 9000"),
        "ERR the slot 8000 is served",
    );
    assert_eq!(
        destination.run("CLUSTER MIGRATION STATUS ALL").as_items(),
        Some(&[][..])
    );

    source.ok("SET b v");
    source.ok(STALL);
    Task::import(&mut destination).until(&mut source, "state", "send-bulk");
    assert_error(
        destination.run("CLUSTER MIGRATION IMPORT 0 3000"),
        "ERR overlapping import",
    );
    assert_error(
        destination.run("CLUSTER MIGRATION IMPORT 0 1"),
        "ERR another ASM task",
    );
    assert_error(
        source.run("CLUSTER SETSLOT 3300 STABLE"),
        "ERR Slot 3300 is currently in",
    );
}

#[test]
fn only_a_node_with_the_secret_may_ask_for_slots() {
    let [node] = cluster(1, &[]);
    let mut client = node.server.client();
    assert_error(
        client.call(&["AUTH", "internal connection", &"0".repeat(40)]),
        "WRONGPASS",
    );
    assert_error(
        client.run("CLUSTER SYNCSLOTS RDBCHANNEL x"),
        "ERR CLUSTER SYNCSLOTS subcommands are only",
    );
    assert!(client.read_until_closed().is_empty());
}

#[test]
fn a_password_is_no_obstacle_and_the_secret_opens_nothing_else() {
    let [mut source, mut destination] = cluster(2, &[]);
    source.ok("SET b v");
    source.ok("CONFIG SET rdb-key-save-delay 300000");
    source.ok("CONFIG SET requirepass word");
    let task = Task::import(&mut destination);
    task.until(&mut source, "state", "send-bulk");
    source.ok("ACL SETUSER other on");
    task.complete([&mut source, &mut destination]);
    let report = destination.run("CLUSTER MIGRATION STATUS ALL");
    assert_eq!(
        report.as_items().unwrap()[0]
            .field("retries")
            .unwrap()
            .as_int(),
        Some(0)
    );

    let mut client = log_in_as_node(&source);
    assert_error(client.run("GET {06S}key"), "NOPERM");
}

/// Learns the secret as a node would, from the answer to a PING on the bus.
fn log_in_as_node(node: &ClusterNode) -> Client {
    let secret = super::super::bus::secret_of(node);
    let mut client = node.server.client();
    assert_eq!(
        client.call(&[&b"AUTH"[..], b"internal connection", &secret]),
        Value::ok()
    );
    client
}

#[test]
fn only_writes_to_the_moving_slots_wait_and_only_until_the_timeout() {
    let [mut source, destination] =
        cluster(2, &["--cluster-slot-migration-write-pause-timeout", "3000"]);
    let task = Task("a".repeat(40));
    let [mut stream, mut snapshot] = [(); 2].map(|()| log_in_as_node(&source));
    stream.run(&format!(
        "CLUSTER SYNCSLOTS CONF NODE-ID {}",
        destination.id
    ));
    stream.run(&format!("CLUSTER SYNCSLOTS SYNC {} 3300 3300", task.0));
    snapshot.run(&format!("CLUSTER SYNCSLOTS RDBCHANNEL {}", task.0));
    assert_eq!(
        snapshot.read(),
        Value::bulks(&["CLUSTER", "SYNCSLOTS", "SNAPSHOT-EOF"])
    );
    source.ok("SET c elsewhere");
    source.ok("SET b before");
    assert_eq!(stream.read(), Value::bulks(&["SET", "b", "before"]));
    stream.send(&["CLUSTER", "SYNCSLOTS", "ACK", "wait-stream-eof", "0"]);
    assert_eq!(
        stream.read(),
        Value::bulks(&["CLUSTER", "SYNCSLOTS", "STREAM-EOF"])
    );

    let mut writer = source.server.client();
    writer.send(&["SET", "b", "after"]);
    source.ok("SET c again");
    assert_eq!(source.run("GET b"), Value::bulk("before"));
    assert_eq!(source.run("CLUSTER MIGRATION CANCEL ALL").as_int(), Some(0));
    assert_eq!(writer.read(), Value::ok());
    task.until(&mut source, "last_error", "paused timeout");
}

#[test]
fn a_destination_that_falls_too_far_behind_is_dropped_and_tries_again() {
    let [mut source, mut destination] = cluster(2, &["--replica-full-sync-buffer-limit", "1"]);
    source.ok("SET b v");
    source.ok(STALL);
    source.client.call(&[
        "CONFIG",
        "SET",
        "client-output-buffer-limit",
        "replica 1mb 0 0",
    ]);
    let task = Task::import(&mut destination);
    task.until(&mut source, "state", "send-bulk");
    source.ok("CONFIG SET rdb-key-save-delay 0");
    wait_until("it is dropped", || {
        source.client.call(&["SET", "b", &"x".repeat(500_000)]);
        task.field(&mut source, "last_error")
            .contains("client-output-buffer-limit")
    });
    task.complete([&mut source, &mut destination]);
    assert_eq!(destination.run("STRLEN b").as_int(), Some(500_000));
}
