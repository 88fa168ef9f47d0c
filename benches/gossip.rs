//! How the traffic of an idle cluster grows with its size: `cargo bench --bench gossip`. The nodes are
//! simulated, so the figures are counts, and the same on any machine.

use support::simulated_cluster::Network;

const NODE_TIMEOUT: u64 = 15_000;
const SECONDS: u64 = 15;

fn main() {
    println!(
        "| Nodes | Messages a second, each | Bytes in one | KB a second, each | MB a second, in all |"
    );
    println!("|--:|--:|--:|--:|--:|");
    for nodes in [6, 30, 100, 300, 1000] {
        let mut network = Network::new(nodes, NODE_TIMEOUT, 1);
        network.keeps_files = false;
        network.start_formed(nodes / 2);
        network.run_for(NODE_TIMEOUT);
        network.meter = Some((0, 0));
        network.run_for(SECONDS * 1000);
        let (messages, bytes) = network.meter.expect("it has been set");
        let rate = |count: u64| count as f64 / SECONDS as f64;
        println!(
            "| {nodes} | {:.1} | {} | {:.1} | {:.2} |",
            rate(messages) / nodes as f64,
            bytes / messages,
            rate(bytes) / nodes as f64 / 1e3,
            rate(bytes) / 1e6,
        );
    }
}
