//! Clusters of shardine's own nodes: the bus, the file and CLUSTER. `tests/peer_tools` mixes in Redis's.

mod bus;
mod commands;
mod failover;
mod file;
pub mod moving;
mod slot_stats;

use support::{ClusterNode, Value, form_cluster};

/// In slot 3,300, which is the first of up to four primaries'.
const KEY: &str = "b";

fn cluster<const NODES: usize>(primaries: usize, args: &[&str]) -> [ClusterNode; NODES] {
    let mut nodes = [(); NODES].map(|()| ClusterNode::start(args));
    form_cluster(&mut nodes, primaries);
    nodes
}

fn moved_to(node: &ClusterNode) -> Value {
    Value::error(&format!("MOVED 3300 127.0.0.1:{}", node.server.port()))
}
