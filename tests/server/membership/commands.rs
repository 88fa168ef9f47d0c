//! CLUSTER's subcommands, and the directives that they show.

use support::{ClusterNode, Server, Value, wait_until};

use super::{KEY, cluster};
use crate::server::assert_error;

#[test]
fn only_a_cluster_node_says_that_it_is_one() {
    let server = Server::start(&[]);
    for line in [
        "CLUSTER INFO",
        "CLUSTER KEYSLOT a",
        "CLUSTER ADDSLOTS x",
        "CLUSTER HELP",
    ] {
        assert_error(
            server.client().run(line),
            "ERR This instance has cluster support disabled",
        );
    }
    let mut node = ClusterNode::start(&[]);
    assert_eq!(node.run("INFO").info_field("redis_mode"), Some("cluster"));
    assert_eq!(node.run("INFO").info_number("cluster_enabled"), Some(1));
    assert_eq!(
        node.run("HELLO").field("mode"),
        Some(&Value::bulk("cluster"))
    );
    assert_error(
        node.run("REPLICAOF NO ONE"),
        "ERR REPLICAOF not allowed in cluster mode",
    );
    assert_error(
        node.run("FAILOVER"),
        "ERR FAILOVER not allowed in cluster mode",
    );
}

#[test]
fn a_change_is_in_force_when_it_is_answered() {
    let mut node = ClusterNode::start(&["--cluster-require-full-coverage", "no"]);
    let lines = [
        "CLUSTER ADDSLOTS 1 3300",
        "SET b 1",
        "CLUSTER DELSLOTS 3300",
        "GET b",
    ];
    let replies = node.client.pipeline(&lines.map(crate::server::words));
    assert_eq!(replies[..3], [Value::ok(), Value::ok(), Value::ok()]);
    assert_eq!(replies[3], Value::error("CLUSTERDOWN Hash slot not served"));
    assert_error(
        node.run("CLUSTER ADDSLOTS 5 1"),
        "ERR Slot 1 is already busy",
    );
    assert_eq!(
        node.run("CLUSTER INFO")
            .info_number("cluster_slots_assigned"),
        Some(1)
    );

    let replies = node
        .client
        .pipeline(&["MULTI", "CLUSTER ADDSLOTS 3300", "EXEC"].map(crate::server::words));
    assert_eq!(replies[2].as_items(), Some(&[Value::ok()][..]));
    wait_until("the slot is served", || {
        node.run("GET b") == Value::bulk("1")
    });
}

#[test]
fn what_a_node_announces_reaches_redirections() {
    let [mut owner, mut other] = cluster(2, &[]);
    let get = format!("GET {KEY}");
    let port = owner.server.port();
    let mut until_moved = |setting: &str, place: String| {
        other.ok(&format!(
            "CONFIG SET cluster-preferred-endpoint-type {setting}"
        ));
        wait_until(&place, || {
            other.run(&get) == Value::error(&format!("MOVED 3300 {place}"))
        });
    };
    until_moved("hostname", format!("?:{port}"));
    owner.ok("CONFIG SET cluster-announce-hostname one.test");
    until_moved("hostname", format!("one.test:{port}"));
    owner.ok("CONFIG SET cluster-announce-port 7 cluster-announce-ip localhost");
    until_moved("unknown-endpoint", ":7".into());
    until_moved("ip", "localhost:7".into());
    other.until_line_has(&owner.id, " connected");
}

#[test]
fn a_node_that_one_forgets_is_forgotten_by_all_and_a_reset_empties_it() {
    let [mut first, mut second, mut replica] = cluster(2, &[]);
    first.ok(&format!("SET {KEY} 1"));
    assert_eq!(first.run("WAIT 1 0").as_int(), Some(1));
    assert_error(
        first.run("CLUSTER RESET"),
        "ERR CLUSTER RESET can't be called",
    );
    second.ok(&format!("CLUSTER FORGET {}", replica.id));
    first.until_field("CLUSTER INFO", "cluster_known_nodes", "2");
    first.ok(&format!("CLUSTER FORGET {}", replica.id));

    replica.ok("CLUSTER RESET HARD");
    assert_eq!(replica.run("DBSIZE").as_int(), Some(0));
    assert_eq!(replica.run("INFO").info_field("role"), Some("master"));
    assert_ne!(replica.run("CLUSTER MYID"), Value::bulk(&replica.id));
    assert_eq!(
        replica
            .run("CLUSTER INFO")
            .info_number("cluster_known_nodes"),
        Some(1)
    );
}
