//! Either end of a migration is killed, and comes back from its AOF.

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use support::{ClusterNode, Value, form_cluster, shardine_binary, wait_until};

use super::whole::{assert_appended, until_appending, while_appending};
use super::{SLOTS, Task, until_stored};

const SETTINGS: [&str; 8] = [
    "--appendonly",
    "yes",
    "--save",
    "",
    "--cluster-node-timeout",
    "15000",
    "--cluster-slot-migration-write-pause-timeout",
    "2000",
];
const SOURCE: usize = 0;
const DESTINATION: usize = 1;
/// The kill comes once this node has reached one of these states. A short state may be missed, so later ones count too.
const MOMENTS: [(usize, &[&str]); 4] = [
    (SOURCE, &["send-bulk-and-stream", "completed"]),
    (
        DESTINATION,
        &["streaming-buffer", "wait-stream-eof", "completed"],
    ),
    (SOURCE, &["handoff", "stream-eof", "completed"]),
    (DESTINATION, &["completed"]),
];

/// `binaries` are those of the source and the destination.
pub fn kill_either_end_at_each_moment(binaries: &[PathBuf; 2]) {
    for victim in [SOURCE, DESTINATION] {
        thread::scope(|scope| {
            for moment in MOMENTS {
                scope.spawn(move || kill(binaries, victim, moment));
            }
        });
    }
}

fn kill(binaries: &[PathBuf; 2], victim: usize, (watched, states): (usize, &[&str])) {
    let mut nodes = Vec::from(binaries.clone().map(|it| ClusterNode::of(it, &SETTINGS)));
    form_cluster(&mut nodes, 2);
    nodes[SOURCE].ok("MSET {c}1 1 {c}2 2");
    nodes[SOURCE].ok("CONFIG SET rdb-key-save-delay 50000");
    nodes[DESTINATION].ok("CONFIG SET key-load-delay 100000");
    let addresses = Mutex::new(Vec::from_iter(nodes.iter().map(|it| it.server.address())));
    let acknowledged = while_appending(&addresses, || {
        until_appending(&mut nodes[SOURCE]);
        let task = Task::import(&mut nodes[DESTINATION]);
        wait_until("the moment has come", || {
            (0..20).any(|_| states.contains(&&task.field(&mut nodes[watched], "state")[..]))
        });
        // Its port may be another test's from now on.
        addresses.lock().unwrap().swap_remove(victim);
        let restarted = nodes.remove(victim).kill().start();
        addresses.lock().unwrap().push(restarted.server.address());
        nodes.insert(victim, restarted);
        wait_until("the slots have moved", || {
            nodes[DESTINATION].run(&format!("CLUSTER MIGRATION IMPORT {SLOTS}"));
            !nodes[DESTINATION].run("GET c").is_error()
        });
        until_appending(&mut nodes[DESTINATION]);
    });
    assert_appended(&mut nodes[DESTINATION], &acknowledged);
    assert_eq!(
        nodes[DESTINATION].run("MGET {c}1 {c}2"),
        Value::bulks(&["1", "2"])
    );
    until_stored(&mut nodes[SOURCE], 0);
}

#[test]
fn no_write_is_lost_whichever_end_is_killed_when() {
    kill_either_end_at_each_moment(&[shardine_binary(), shardine_binary()]);
}
