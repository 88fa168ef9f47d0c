//! Atomic slot migration. The tests that mix in Redis's nodes use these steps too.

mod arriving;
pub mod kills;
mod refusals;
pub mod whole;

use support::{ClusterNode, Value, wait_until};

/// Of two primaries, the first has these slots. They include those of the keys `b` and `c`.
const SLOTS: &str = "3000 8000";
/// Makes a snapshot last as long as a test needs it to.
const STALL: &str = "CONFIG SET rdb-key-save-delay 1000000000";

pub struct Task(String);

impl Task {
    #[track_caller]
    pub fn import(destination: &mut ClusterNode) -> Self {
        let reply = destination.run(&format!("CLUSTER MIGRATION IMPORT {SLOTS}"));
        assert!(!reply.is_error(), "{reply:?}");
        Self(reply.as_str().unwrap().into())
    }

    /// A field of the node's report on the task, or an empty string if the node does not know it.
    pub fn field(&self, node: &mut ClusterNode, name: &str) -> String {
        let reports = node.run(&format!("CLUSTER MIGRATION STATUS ID {}", self.0));
        let value = reports
            .as_items()
            .unwrap()
            .first()
            .and_then(|it| it.field(name));
        value.and_then(Value::as_str).unwrap_or_default().into()
    }

    #[track_caller]
    pub fn until(&self, node: &mut ClusterNode, name: &str, part: &str) {
        wait_until(&format!("the task's {name} has `{part}`"), || {
            self.field(node, name).contains(part)
        });
    }

    #[track_caller]
    pub fn complete(&self, nodes: [&mut ClusterNode; 2]) {
        (nodes.into_iter()).for_each(|node| self.until(node, "state", "completed"));
    }
}

/// The number of keys that the node stores, served or not.
fn stored_keys(node: &mut ClusterNode) -> usize {
    let info = node.run("INFO keyspace");
    let counts = info.info_field("db0").unwrap_or("keys=0,");
    counts["keys=".len()..counts.find(',').unwrap()]
        .parse()
        .unwrap()
}

#[track_caller]
fn until_stored(node: &mut ClusterNode, keys: usize) {
    wait_until(&format!("it stores {keys} keys"), || {
        stored_keys(node) == keys
    });
}
