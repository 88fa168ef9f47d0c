//! `nodes.conf`: what a restart keeps, and what stops one.

use std::fs;

use support::{ClusterNode, Launch, Value, free_port};

use super::{KEY, cluster};
use crate::server::assert_error;

#[test]
fn a_restart_keeps_the_id_the_slots_and_the_primary_whatever_the_line_ends() {
    let [mut primary, other, replica] = cluster(2, &[]);
    primary.ok(&format!("CLUSTER SETSLOT 7 MIGRATING {}", other.id));
    primary.ok("CLUSTER SAVECONFIG");
    let id = primary.id.clone();
    let stopped = [primary.kill(), replica.kill()];
    let path = stopped[0].dir.path().join("nodes.conf");
    fs::write(
        &path,
        fs::read_to_string(&path).unwrap().replace('\n', "\r\n\r\n"),
    )
    .unwrap();
    let [mut primary, mut replica] = stopped.map(|node| node.start());
    assert_eq!(primary.id, id);
    assert!(
        primary
            .line_of(&id)
            .ends_with(&format!(" 1 connected 0-8191 [7->-{}]", other.id))
    );
    assert_eq!(replica.run("INFO").info_field("role"), Some("slave"));
    replica.until_replica_of(&primary);
}

#[test]
fn a_damaged_file_stops_the_start_and_is_left_as_it_is() {
    let stopped = ClusterNode::start(&[]).kill();
    let path = stopped.dir.path().join("nodes.conf");
    let damaged = format!(
        "\n{}",
        fs::read_to_string(&path)
            .unwrap()
            .replace("connected", "connected 16384")
    );
    fs::write(&path, &damaged).unwrap();
    let log = stopped.launch(free_port().unwrap()).refusal();
    assert!(
        log.contains("nodes.conf\": line 2: a slot is invalid"),
        "{log}"
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
}

#[test]
fn two_nodes_cannot_share_a_file_and_none_takes_replicaof() {
    let node = ClusterNode::start(&[]);
    let bus_port = free_port().unwrap().to_string();
    let launch =
        || Launch::shardine().args(&["--cluster-enabled", "yes", "--cluster-port", &bus_port]);
    let log = launch().dir(node.server.dir()).refusal();
    assert!(
        log.contains("another server is using") && log.contains("nodes.conf"),
        "{log}"
    );
    let log = launch()
        .args(&["--replicaof", "127.0.0.1", &node.server.port().to_string()])
        .refusal();
    assert!(log.contains("use CLUSTER REPLICATE"), "{log}");
}

#[test]
fn a_change_that_cannot_be_saved_is_reported_and_saved_later() {
    let mut node = ClusterNode::start(&[]);
    let obstacle = node.server.dir().join("temp-nodes.conf");
    node.ok("CLUSTER SAVECONFIG");
    fs::create_dir(&obstacle).unwrap();
    assert_error(
        node.run("CLUSTER ADDSLOTS 4321"),
        "ERR error saving the cluster node config",
    );
    fs::remove_dir(&obstacle).unwrap();
    support::wait_until("it is saved", || {
        fs::read_to_string(node.server.dir().join("nodes.conf"))
            .unwrap()
            .contains("connected 4321")
    });
}

#[test]
fn a_node_takes_the_slots_of_loaded_keys_that_have_no_owner() {
    let [mut node] = cluster(1, &[]);
    node.ok(&format!("SET {KEY} 1"));
    node.ok("SAVE");
    let stopped = node.kill();
    fs::remove_file(stopped.dir.path().join("nodes.conf")).unwrap();
    let mut node = stopped.start();
    assert!(node.line_of(&node.id.clone()).ends_with("connected 3300"));
    assert_eq!(
        node.run("CLUSTER GETKEYSINSLOT 3300 9"),
        Value::bulks(&[KEY])
    );
}

#[test]
fn config_rewrite_leaves_out_a_replicas_primary() {
    let [mut primary] = cluster(1, &[]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let bus_port = free_port().unwrap().to_string();
    let launch = Launch::shardine().file(file.path());
    let server = launch
        .args(&["--cluster-enabled", "yes", "--cluster-port", &bus_port])
        .start()
        .unwrap();
    let mut replica = server.client();
    primary.ok(&format!(
        "CLUSTER MEET 127.0.0.1 {} {bus_port}",
        server.port()
    ));
    support::wait_until("it knows the primary", || {
        replica.run(&format!("CLUSTER REPLICATE {}", primary.id)) == Value::ok()
    });
    assert_eq!(replica.run("CONFIG REWRITE"), Value::ok());
    let text = fs::read_to_string(file.path()).unwrap();
    assert!(
        text.contains("cluster-enabled yes") && !text.contains("replicaof"),
        "{text}"
    );
}

#[test]
fn a_slot_that_is_moving_is_remembered_by_a_node_that_is_killed_at_once() {
    let [mut source, target] = super::cluster(2, &[]);
    for slot in 0..3 {
        source.ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", target.id));
        source = source.kill().start();
        let id = source.id.clone();
        assert!(source.line_of(&id).contains(&format!("[{slot}->-")));
    }
}

#[test]
fn a_setting_of_the_cluster_holds_when_config_set_replies() {
    let mut node = ClusterNode::start(&[]);
    for number in 0..30 {
        node.ok(&format!(
            "CONFIG SET cluster-announce-hostname host-{number}"
        ));
        let id = node.id.clone();
        assert!(node.line_of(&id).contains(&format!(",host-{number}")));
    }
}
