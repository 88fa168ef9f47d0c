//! `redis-cli --cluster` on shardine's nodes and on a mix with Redis's, and failovers between the two.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use support::{
    ClusterNode, Launch, Peer, Value, die_with_this_thread, find_on_path, form_cluster, free_port,
    shardine_binary, wait_until,
};

const KEYS: usize = 2000;

fn redis() -> PathBuf {
    Peer::Redis.locate().unwrap()
}

/// An `s` is one of shardine's, and an `r` one of Redis's.
fn start<const NODES: usize>(kinds: &[u8; NODES]) -> [ClusterNode; NODES] {
    let binary = |kind| {
        if kind == b'r' {
            redis()
        } else {
            shardine_binary()
        }
    };
    kinds.map(|kind| ClusterNode::of(binary(kind), &["--cluster-node-timeout", "2000"]))
}

fn address(node: &ClusterNode) -> String {
    node.server.address().to_string()
}

/// What it prints, as an error if it fails.
fn try_manage(line: &str) -> Result<String, String> {
    let mut command = Command::new(find_on_path("redis-cli").expect("it should be on the PATH"));
    command
        .arg("--cluster")
        .args(line.split(' '))
        .arg("--cluster-yes");
    die_with_this_thread(command.stdin(Stdio::null()));
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

/// Then waits until all the nodes agree.
#[track_caller]
fn manage(line: &str, entry: &str) {
    if let Err(text) = try_manage(line) {
        panic!("{line}: {text}");
    }
    wait_until("the check passes", || {
        try_manage(&format!("check {entry}")).is_ok()
    });
}

/// Runs a command on whichever node takes it.
#[track_caller]
fn run_anywhere(nodes: &mut [ClusterNode], line: &str) -> Value {
    let mut replies = nodes.iter_mut().map(|node| node.run(line));
    replies
        .find(|reply| !reply.is_error())
        .expect("a node should serve it")
}

fn key_count(node: &mut ClusterNode) -> i64 {
    node.run("DBSIZE").as_int().unwrap()
}

/// The last node is added to the others, gets slots, gives them back, and is removed.
fn manage_a_whole_life(kinds: &[u8; 4]) {
    let mut nodes = start(kinds);
    let [entry, second, third, added] = nodes.each_ref().map(address);
    let ids = nodes.each_ref().map(|node| node.id.clone());
    manage(&format!("create {entry} {second} {third}"), &entry);
    nodes[..3]
        .iter_mut()
        .for_each(|node| node.until_state("ok"));
    for key in 0..KEYS {
        run_anywhere(&mut nodes, &format!("SET key:{key} {key}"));
    }

    manage(&format!("add-node {added} {entry}"), &entry);
    nodes
        .iter_mut()
        .for_each(|node| node.until_line_has(&ids[3], "master"));
    nodes[3].until_state("ok");
    manage(
        &format!(
            "reshard {entry} --cluster-from all --cluster-to {} --cluster-slots 90",
            ids[3]
        ),
        &entry,
    );
    let moved = key_count(&mut nodes[3]);
    assert!(moved > 0);

    // A move that was begun and left, with its key on the source.
    run_anywhere(&mut nodes, "SET b open");
    nodes[3].ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", ids[0]));
    nodes[0].ok(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", ids[3]));
    assert!(try_manage(&format!("check {entry}")).is_err());
    manage(&format!("fix {entry}"), &entry);
    assert_eq!(nodes[3].run("GET b"), Value::bulk("open"));

    manage(
        &format!(
            "rebalance {entry} --cluster-threshold 0.01 --cluster-weight {}=0",
            ids[3]
        ),
        &entry,
    );
    manage(&format!("del-node {entry} {}", ids[3]), &entry);
    assert_eq!(
        nodes[0]
            .run("CLUSTER INFO")
            .info_number("cluster_known_nodes"),
        Some(3)
    );
    assert_eq!(
        nodes[..3].iter_mut().map(key_count).sum::<i64>(),
        KEYS as i64 + 1
    );
    for key in 0..KEYS {
        assert_eq!(
            run_anywhere(&mut nodes, &format!("GET key:{key}")),
            Value::bulk(key.to_string())
        );
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_manages_a_cluster_of_shardine() {
    manage_a_whole_life(b"ssss");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_moves_slots_from_redis_to_shardine_and_back() {
    manage_a_whole_life(b"rsrs");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_moves_slots_from_shardine_to_redis_and_back() {
    manage_a_whole_life(b"srsr");
}

/// The first node is killed, and the fourth is its replica. The first returns as `successor`, on the
/// files that it left, and takes its place again by hand.
fn fail_over_and_back(kinds: &[u8; 6], successor: PathBuf) {
    let mut nodes = start(kinds);
    form_cluster(&mut nodes, 3);
    let [mut old, mut witness, mut third, mut heir, _fifth, _sixth] = nodes;
    old.ok("SET b 1");
    assert_eq!(old.run("WAIT 1 0").as_int(), Some(1));
    let id = old.id.clone();
    let mut stopped = old.kill();
    witness.until_line_has(&heir.id, " 0-5460");
    heir.until_state("ok");
    assert_eq!(increment_once_routed(&mut heir), Value::Int(2));

    stopped.binary = successor;
    let mut old = stopped.start();
    assert_eq!(old.id, id);
    old.until_replica_of(&heir);
    old.until_line_has(&heir.id, " connected");
    // A vote is lost if the voter has yet to reach the candidate at its new address.
    for voter in [&mut heir, &mut witness, &mut third] {
        voter.until_line_has(&id, "slave");
        voter.until_line_has(&id, " connected");
    }
    old.ok("CLUSTER FAILOVER");
    heir.until_replica_of(&old);
    old.until_state("ok");
    assert_eq!(increment_once_routed(&mut old), Value::Int(3));
}

/// A promoted node redirects clients until its routes have followed its role.
fn increment_once_routed(node: &mut ClusterNode) -> Value {
    wait_until("the node serves the key", || !node.run("GET b").is_error());
    node.run("INCR b")
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn shardines_replica_replaces_redis_by_redis_votes() {
    fail_over_and_back(b"rrrsrs", redis());
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_replica_replaces_shardine_by_shardines_votes() {
    fail_over_and_back(b"sssrsr", shardine_binary());
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn each_starts_from_the_others_file() {
    fail_over_and_back(b"rsrrss", shardine_binary());
    fail_over_and_back(b"srssrr", redis());
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_does_not_start_on_the_file_of_a_running_node() {
    let mut node = ClusterNode::start(&[]);
    node.ok("CLUSTER SAVECONFIG");
    let bus_port = free_port().unwrap().to_string();
    let launch = Launch::new(redis()).dir(node.server.dir());
    let log = launch
        .args(&["--cluster-enabled", "yes", "--cluster-port", &bus_port])
        .refusal();
    assert!(log.contains("nodes.conf"), "{log}");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_redis_cluster_is_replaced_node_by_node_and_keeps_its_keys() {
    let mut old = start(b"rrr");
    form_cluster(&mut old, 3);
    for key in 0..KEYS {
        run_anywhere(&mut old, &format!("SET key:{key} {key}"));
    }
    let mut new = start(b"sss");
    for (heir, primary) in new.iter_mut().zip(&mut old) {
        let entry = address(primary);
        let id = primary.id.clone();
        manage(
            &format!(
                "add-node {} {entry} --cluster-slave --cluster-master-id {id}",
                address(heir)
            ),
            &entry,
        );
        heir.until_replica_of(primary);
        heir.until_state("ok");
    }
    // An heir votes once it has been promoted, so the heirs must know each other's roles too.
    let heirs: Vec<_> = new.iter().map(|heir| heir.id.clone()).collect();
    for node in old.iter_mut().chain(&mut new) {
        heirs.iter().for_each(|id| node.until_line_has(id, "slave"));
    }
    for (heir, primary) in new.iter_mut().zip(&mut old) {
        heir.ok("CLUSTER FAILOVER");
        primary.until_replica_of(heir);
        manage(
            &format!("del-node {} {}", address(heir), primary.id),
            &address(heir),
        );
    }
    drop(old);
    for key in 0..KEYS {
        assert_eq!(
            run_anywhere(&mut new, &format!("GET key:{key}")),
            Value::bulk(key.to_string())
        );
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn both_give_the_same_replies_and_pass_on_each_others_messages() {
    let mut nodes = start(b"srrs");
    form_cluster(&mut nodes, 2);
    let [ours, theirs, replica, _] = &mut nodes;
    for (node, name) in [(&mut *ours, "one"), (theirs, "two")] {
        node.ok(&format!("CONFIG SET cluster-announce-hostname {name}.test"));
    }
    ours.ok("SET b 1");
    theirs.ok("SET a 1");
    wait_until("CLUSTER SLOTS is the same", || {
        ours.run("CLUSTER SLOTS") == theirs.run("CLUSTER SLOTS")
    });
    let sorted = |node: &mut ClusterNode| {
        let shards = node.run("CLUSTER SHARDS");
        let mut shards: Vec<_> = shards
            .as_items()
            .unwrap()
            .iter()
            .map(|it| format!("{it:?}"))
            .collect();
        shards.sort();
        shards
    };
    wait_until("CLUSTER SHARDS is the same", || {
        sorted(ours) == sorted(theirs)
    });

    let lines = "addslots 1,addslots x,addslots 16384,delslots 9 9,addslotsrange 5 1,addslotsrange 5 1 2,\
        meet a 1,meet 127.0.0.1 x,meet 127.0.0.1 1 x,meet 127.0.0.1 99999,meet a 1 2 3,forget x,replicate x,\
        replicas x,count-failure-reports x,failover,failover x,failover a b,set-config-epoch -1,\
        set-config-epoch 1,reset x,reset a b,reset,flushslots,setslot 1 x,setslot 1 node x,setslot x stable,\
        countkeysinslot -1,countkeysinslot x,getkeysinslot 1 -1,keyslot {a}b,slot-stats slotsrange 5 1,\
        slot-stats a b,slot-stats orderby x,slot-stats orderby key-count limit 0,saveconfig";
    for line in lines.split(',').map(|line| format!("cluster {line}")) {
        assert_eq!(ours.run(&line), theirs.run(&line), "{line}");
    }

    let mut listeners = [&*ours, theirs].map(|node| node.server.client());
    listeners
        .iter_mut()
        .for_each(|client| _ = client.run("SUBSCRIBE news"));
    for (publisher, text) in [(&mut *ours, "from ours"), (theirs, "from theirs")] {
        publisher.client.call(&["PUBLISH", "news", text]);
        for client in &mut listeners {
            assert_eq!(client.read(), Value::bulks(&["message", "news", text]));
        }
    }
    listeners[0].run("SSUBSCRIBE b");
    replica.run("SPUBLISH b up");
    assert_eq!(listeners[0].read(), Value::bulks(&["smessage", "b", "up"]));
}
