//! Sentinel, with our own servers. `tests/peers/sentinels.rs` mixes in Redis's.

mod commands;
mod failovers;
mod files;
pub mod fleet;

use support::shardine_binary;

use self::fleet::Node;

/// A server, and a Sentinel that watches it as `m`.
fn watched(lines: &str) -> (Node, Node) {
    let server = Node::server(&shardine_binary(), "");
    let text = format!("sentinel monitor m 127.0.0.1 {} 1\n{lines}\n", server.port);
    (server, Node::sentinel(&shardine_binary(), &text))
}
