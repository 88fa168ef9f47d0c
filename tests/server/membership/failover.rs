//! Replicas take over, by themselves and when told to, and a minority stops.

use std::thread;

use rustix::process::Signal;
use support::{Value, wait_until};

use super::{KEY, cluster, moved_to};
use crate::server::assert_error;
use crate::server::replication::{assert_dismissed, block};

#[test]
fn a_killed_primary_is_replaced_and_returns_as_a_replica() {
    let [mut old, mut witness, _third, mut heir] = cluster(3, &[]);
    old.ok(&format!("SET {KEY} kept"));
    assert_eq!(old.run("WAIT 1 0").as_int(), Some(1));
    let stopped = old.kill();
    witness.until_line_has(&heir.id, "master");
    witness.until_state("ok");
    assert_eq!(witness.run(&format!("GET {KEY}")), moved_to(&heir));
    heir.until_state("ok");
    assert_eq!(heir.run(&format!("APPEND {KEY} !")).as_int(), Some(5));

    let mut old = stopped.start();
    assert!(old.run(&format!("SET {KEY} lost")).is_error());
    old.until_replica_of(&heir);
    old.until_state("ok");
    old.ok("READONLY");
    assert_eq!(old.run(&format!("GET {KEY}")), Value::bulk("kept!"));
    assert_eq!(old.run("CLUSTER MYSHARDID"), heir.run("CLUSTER MYSHARDID"));
}

#[test]
fn a_manual_failover_under_writes_loses_none() {
    let [mut old, _second, mut heir] = cluster(2, &["--spread", "always"]);
    let mut writer = old.server.client();
    let writes = thread::spawn(move || {
        let mut acknowledged = 0;
        loop {
            for reply in writer.pipeline(&[["INCR", KEY]; 20]) {
                match reply.as_int() {
                    Some(count) => acknowledged = count,
                    None => return (acknowledged, reply),
                }
            }
        }
    });
    wait_until("there are writes", || {
        !old.run(&format!("GET {KEY}")).is_null()
    });
    heir.ok("CLUSTER FAILOVER");
    let (acknowledged, refusal) = writes.join().unwrap();
    assert_eq!(refusal, moved_to(&heir));
    old.until_replica_of(&heir);
    assert_eq!(
        heir.run(&format!("INCR {KEY}")).as_int(),
        Some(acknowledged + 1)
    );
    assert_eq!(heir.run("INFO").info_number("sync_full"), Some(0));
}

#[test]
fn force_needs_no_primary_and_takeover_no_majority() {
    let [first, second, third, mut forced, mut usurper] =
        cluster(3, &["--cluster-replica-no-failover", "yes"]);
    let first_id = first.id.clone();
    drop(first);
    forced.until_line_has(&first_id, "master,fail,");
    assert_error(
        forced.run("CLUSTER FAILOVER"),
        "ERR Master is down or failed",
    );
    forced.ok("CLUSTER FAILOVER FORCE");
    usurper.until_line_has(&forced.id, " 0-5460");

    drop((second, third));
    usurper.ok("CLUSTER FAILOVER TAKEOVER");
    assert_eq!(usurper.run("INFO").info_field("role"), Some("master"));
    forced.until_line_has(&usurper.id, " 5461-10921");
}

#[test]
fn a_minority_stops_taking_writes_until_the_rest_are_back() {
    let [mut lone, second, third] = cluster(3, &["--cluster-allow-reads-when-down", "yes"]);
    let signal = |signal| [&second, &third].map(|node| node.server.signal(signal));
    lone.ok(&format!("SET {KEY} 1"));
    signal(Signal::STOP);
    lone.until_state("fail");
    assert_error(lone.run(&format!("SET {KEY} 2")), "CLUSTERDOWN");
    assert_eq!(lone.run(&format!("GET {KEY}")), Value::bulk("1"));
    signal(Signal::CONT);
    lone.until_state("ok");
    lone.ok(&format!("SET {KEY} 2"));
}

#[test]
fn a_primary_that_loses_a_slot_drops_its_keys_and_so_does_its_replica() {
    let [mut loser, mut winner, mut replica] = cluster(2, &[]);
    crate::server::fill(&mut loser.client, &format!("{{{KEY}}}"), 0..1000, "");
    loser.ok("SET c stays");
    winner.ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", loser.id));
    winner.ok(&format!("CLUSTER SETSLOT 3300 NODE {}", winner.id));
    assert_eq!(loser.run("WAIT 1 0").as_int(), Some(1));
    for node in [&mut loser, &mut replica] {
        wait_until("the keys have gone", || {
            node.run("DBSIZE").as_int() == Some(1)
        });
    }
    assert_eq!(loser.run(&format!("GET {KEY}")), moved_to(&winner));
}

#[test]
fn a_stranger_at_a_dead_primarys_address_does_not_wipe_its_replica() {
    let [mut old, _second, _third, mut heir] = cluster(3, &[]);
    old.ok(&format!("SET {KEY} kept"));
    assert_eq!(old.run("WAIT 1 0").as_int(), Some(1));
    let port = old.server.port();
    let bus_port = old.bus_port;
    let stopped = old.kill();
    std::fs::remove_file(stopped.dir.path().join("nodes.conf")).unwrap();
    let _stranger = stopped.launch(bus_port).port(port).start().unwrap();
    heir.until_field("INFO", "role", "master");
    wait_until("it serves the key", || {
        heir.run(&format!("GET {KEY}")) == Value::bulk("kept")
    });
}

#[test]
fn a_node_that_follows_a_new_primary_closes_its_blocked_clients() {
    let [old, mut heir, sibling] = cluster(1, &[]);
    let read = format!("XREAD BLOCK 0 STREAMS {KEY} $");
    let waits = [
        &format!("BRPOP {KEY} 0"),
        &read,
        "WAIT 5 0",
        "WAITAOF 0 5 0",
    ];
    let clients = waits.map(|line| block(&old.server, line));
    let reader = block(&sibling.server, &read);
    heir.ok("CLUSTER FAILOVER");
    clients
        .into_iter()
        .chain([reader])
        .for_each(assert_dismissed);
}

#[test]
fn a_client_that_is_blocked_on_a_lost_slot_is_redirected_and_stays_connected() {
    let [loser, mut winner, replica] = cluster(2, &[]);
    let read = format!("XREAD BLOCK 0 STREAMS {KEY} $");
    let clients = [
        block(&loser.server, &format!("BRPOP {KEY} 0")),
        block(&replica.server, &read),
    ];
    winner.ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", loser.id));
    winner.ok(&format!("CLUSTER SETSLOT 3300 NODE {}", winner.id));
    for mut client in clients {
        assert_eq!(client.read(), moved_to(&winner));
        crate::server::assert_serves(&mut client);
    }
}

#[test]
fn a_blocked_read_ends_when_the_cluster_goes_down_even_if_reads_are_allowed() {
    let [mut node] = cluster(1, &["--cluster-allow-reads-when-down", "yes"]);
    let mut reader = block(&node.server, &format!("XREAD BLOCK 0 STREAMS {KEY} $"));
    node.ok("CLUSTER DELSLOTS 0");
    assert_error(reader.read(), "CLUSTERDOWN The cluster is down");
}

#[test]
fn a_primary_that_is_told_to_stop_hands_over_first() {
    let [mut old, mut witness, _third, mut heir] = cluster(3, &[]);
    // With this timeout, no failure would be noticed for as long as the test lasts.
    for node in [&mut witness, &mut heir] {
        node.ok("CONFIG SET cluster-node-timeout 3600000");
    }
    assert_error(old.run("SHUTDOWN SAFE"), "ERR Errors trying to SHUTDOWN");
    old.ok("CONFIG SET shutdown-on-sigterm failover");
    old.ok(&format!("SET {KEY} kept"));
    old.server.signal(Signal::TERM);
    assert!(old.server.wait_for_exit().success());
    wait_until("the replica serves the key", || {
        heir.run(&format!("GET {KEY}")) == Value::bulk("kept")
    });
}
