//! Keys that have arrived at a node that does not own their slots yet.

use support::{ClusterNode, Value, wait_until};

use super::super::cluster;
use super::{STALL, Task, stored_keys, until_stored};

/// Returns once the one key `b` has arrived, with the snapshot still open.
fn stall(source: &mut ClusterNode, destination: &mut ClusterNode, write: &str) -> Task {
    source.ok(write);
    source.ok(STALL);
    let before = stored_keys(destination);
    let task = Task::import(destination);
    until_stored(destination, before + 1);
    task
}

#[test]
fn they_are_not_listed_or_counted_and_go_when_the_import_is_cancelled() {
    let [mut source, mut destination, _, mut replica] = cluster(2, &["--shards", "1"]);
    destination.ok("SET a own");
    let task = stall(&mut source, &mut destination, "SET b arriving");
    until_stored(&mut replica, 2);
    for node in [&mut destination, &mut replica] {
        wait_until("it is hidden", || node.run("DBSIZE").as_int() == Some(1));
        assert_eq!(node.run("KEYS *"), Value::bulks(&["a"]));
        assert_eq!(
            node.run("SCAN 0").as_items().unwrap()[1],
            Value::bulks(&["a"])
        );
        assert!((0..20).all(|_| node.run("RANDOMKEY") == Value::bulk("a")));
        assert_eq!(node.run("CLUSTER COUNTKEYSINSLOT 3300").as_int(), Some(0));
        assert_eq!(
            node.run("CLUSTER GETKEYSINSLOT 3300 9").as_items(),
            Some(&[][..])
        );
    }
    assert_eq!(
        destination.run("CLUSTER MIGRATION CANCEL ALL").as_int(),
        Some(1)
    );
    assert_eq!(task.field(&mut destination, "state"), "canceled");
    until_stored(&mut replica, 1);
    task.until(&mut source, "state", "failed");
    assert_eq!(source.run("GET b"), Value::bulk("arriving"));
}

#[test]
fn they_do_not_expire_and_are_not_evicted_or_invalidated() {
    let [mut source, mut destination] = cluster(2, &["--shards", "1"]);
    destination.ok("MSET {a}1 own {a}2 own");
    stall(&mut source, &mut destination, "SET {b}1 arriving PX 1500");
    destination.ok("CACHE.INVALIDATE PREFIX {");
    assert_eq!(stored_keys(&mut destination), 1);

    destination.ok("SET a own");
    destination.ok("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1");
    wait_until("its own key is evicted", || {
        destination.run("DBSIZE").as_int() == Some(0)
    });
    destination.ok("CONFIG SET maxmemory 0");
    destination.ok("SET a later PX 1600");
    wait_until("a later key has expired", || {
        destination.run("DBSIZE").as_int() == Some(0)
    });
    assert_eq!(stored_keys(&mut destination), 1);
}

#[test]
fn a_restart_or_a_promotion_deletes_them() {
    let [mut source, mut destination, _, mut replica] = cluster(2, &["--shards", "1"]);
    stall(&mut source, &mut destination, "SET b arriving");
    until_stored(&mut replica, 1);
    destination.ok("SAVE");
    let stopped = destination.kill();
    replica.ok("CLUSTER FAILOVER TAKEOVER");
    until_stored(&mut replica, 0);
    drop((source, replica));

    let mut destination = stopped.start();
    until_stored(&mut destination, 0);
    let id = destination.id.clone();
    assert!(!destination.line_of(&id).contains("-<-"));
}

#[test]
fn a_flush_or_a_pause_of_either_end_cancels_the_task() {
    let [mut source, mut destination] = cluster(2, &["--shards", "1"]);
    for (line, cause) in [
        ("FLUSHALL", "flush"),
        ("CLIENT PAUSE 60000 WRITE", "client pause"),
    ] {
        for is_on_source in [false, true] {
            let task = stall(&mut source, &mut destination, "SET b arriving");
            let node = if is_on_source {
                &mut source
            } else {
                &mut destination
            };
            node.ok(line);
            task.until(node, "last_error", cause);
            node.ok("CLIENT UNPAUSE");
            destination.run("CLUSTER MIGRATION CANCEL ALL");
            until_stored(&mut destination, 0);
            source.until_field("CLUSTER INFO", "cluster_slot_migration_active_tasks", "0");
        }
    }
}
