//! CLUSTER SLOT-STATS, and HOTKEYS for chosen slots.

use support::{ClusterNode, Value, wait_until};

use super::cluster;
use crate::server::assert_error;

/// The first rows of a ranking, as each slot and its figure.
fn ranking(node: &mut ClusterNode, metric: &str, limit: usize) -> Vec<[i64; 2]> {
    let rows = node.run(&format!(
        "CLUSTER SLOT-STATS ORDERBY {metric} LIMIT {limit}"
    ));
    let rows = rows.as_items().unwrap().iter().flat_map(Value::as_items);
    let figures =
        |row: &[Value]| [&row[0], row[1].field(metric).unwrap()].map(|it| it.as_int().unwrap());
    rows.map(figures).collect()
}

#[test]
fn slots_are_ranked_by_their_keys_and_by_what_is_enabled() {
    let [mut node] = cluster(1, &[]);
    node.ok("MSET {b}1 1 {b}2 2");
    node.ok(&format!("SET c {}", "x".repeat(5000)));
    assert_eq!(
        ranking(&mut node, "key-count", 3),
        [[3300, 2], [7365, 1], [0, 0]]
    );
    assert_error(
        node.run("CLUSTER SLOT-STATS ORDERBY cpu-usec"),
        "ERR Unrecognized sort metric",
    );

    node.ok("CONFIG SET cluster-slot-stats-enabled yes");
    let bytes = node.run("MEMORY USAGE c").as_int().unwrap();
    assert_eq!(ranking(&mut node, "memory-bytes", 1), [[7365, bytes]]);
    node.client
        .call(&["EVAL", "for i = 1, 1e6 do end", "1", "b"]);
    assert_eq!(ranking(&mut node, "cpu-usec", 1)[0][0], 3300);
}

#[test]
fn the_memory_of_many_keys_is_added_up_in_the_background() {
    let [mut node] = cluster(
        1,
        &[
            "--cluster-slot-stats-enabled",
            "mem",
            "--enable-debug-command",
            "yes",
        ],
    );
    node.ok("DEBUG POPULATE 20000 {b}");
    let each = node.run("MEMORY USAGE {b}:12345").as_int().unwrap();
    let [slot, bytes] = ranking(&mut node, "memory-bytes", 1)[0];
    assert!(
        slot == 3300 && (10_000 * each..=20_000 * each).contains(&bytes),
        "{bytes}"
    );
}

#[test]
fn traffic_counts_transactions_waits_and_replicas() {
    let [mut node, _replica] = cluster(1, &["--cluster-slot-stats-enabled", "net"]);
    let mut traffic = |lines: &[&str]| {
        node.ok("CONFIG RESETSTAT");
        lines.iter().for_each(|line| drop(node.run(line)));
        ["in", "out"].map(|way| ranking(&mut node, &format!("network-bytes-{way}"), 1)[0])
    };
    assert_eq!(traffic(&["GET b", "PING"]), [[3300, 20], [3300, 5]]);
    assert_eq!(traffic(&["SET b v"]), [[3300, 27], [3300, 5 + 27]]);
    assert_eq!(
        traffic(&["MULTI", "GET c", "EXEC"]),
        [[7365, 15 + 20 + 14], [7365, 4 + 5]]
    );
    assert_eq!(traffic(&["BLPOP c 0.01"]), [[7365, 32], [7365, 5]]);

    node.ok("CLUSTER DELSLOTS 7365");
    node.ok("CLUSTER ADDSLOTS 7365");
    wait_until("its figures are reset", || {
        ranking(&mut node, "network-bytes-in", 1) == [[0, 0]]
    });
}

#[test]
fn hot_keys_can_be_sought_in_chosen_slots() {
    let [mut node, _other] = cluster(2, &[]);
    let start = |slots: &str| format!("HOTKEYS START METRICS 1 NET SLOTS {slots}");
    assert_error(node.run(&start("1 9000")), "ERR slot 9000 not handled");
    assert_error(node.run(&start("2 5 5")), "ERR duplicate slot");
    assert_error(node.run(&start("2 5")), "ERR not enough slot numbers");
    node.ok(&start("3 3300 6 5"));
    node.ok("SET b v");
    node.ok("SET c v");
    let report = node.run("HOTKEYS GET");
    let field = |name| report.as_items().unwrap()[0].field(name).unwrap();
    let slots = field("selected-slots")
        .as_items()
        .unwrap()
        .iter()
        .flat_map(Value::as_items);
    let slots = slots.map(|ends| Vec::from_iter(ends.iter().flat_map(Value::as_int)));
    assert!(slots.eq([vec![5, 6], vec![3300]]));
    assert_eq!(
        field("net-bytes-all-commands-selected-slots").as_int(),
        Some(32)
    );
    let keys = field("by-net-bytes").as_items().unwrap();
    assert_eq!((keys.len(), &keys[0]), (2, &Value::bulk("b")));
}
