//! Atomic slot migration between shardine's nodes and Redis's.

use support::{ClusterNode, Peer, Value, form_cluster, shardine_binary};

use crate::server::membership::moving::Task;
use crate::server::membership::moving::kills::kill_either_end_at_each_moment;
use crate::server::membership::moving::whole::move_there_and_back;

/// An `s` is one of shardine's, and an `r` one of Redis's. The first two are primaries.
fn cluster<const NODES: usize>(kinds: &[u8; NODES]) -> [ClusterNode; NODES] {
    let binary = |kind| match kind {
        b'r' => Peer::Redis.locate().unwrap(),
        _ => shardine_binary(),
    };
    let mut nodes =
        kinds.map(|kind| ClusterNode::of(binary(kind), &["--cluster-node-timeout", "15000"]));
    form_cluster(&mut nodes, 2);
    nodes
}

#[test]
#[ignore = "needs Redis"]
fn every_type_moves_both_ways_with_the_other_servers_replicas() {
    move_there_and_back(&mut cluster(b"srrs"));
    move_there_and_back(&mut cluster(b"rssr"));
}

#[test]
#[ignore = "needs Redis"]
fn no_write_is_lost_whichever_end_is_killed_when() {
    let redis = Peer::Redis.locate().unwrap();
    kill_either_end_at_each_moment(&[shardine_binary(), redis.clone()]);
    kill_either_end_at_each_moment(&[redis, shardine_binary()]);
}

#[test]
#[ignore = "needs Redis"]
fn slots_stay_if_redis_could_not_hold_one_of_their_keys() {
    let [mut source, mut destination] = cluster(b"sr");
    source.ok("JSON.SET b $ 1");
    let task = Task::import(&mut destination);
    task.until(&mut source, "last_error", "on the key 'b'");
    assert_eq!(source.run("JSON.GET b"), Value::bulk("1"));
    source.run("DEL b");
    task.complete([&mut source, &mut destination]);
}
