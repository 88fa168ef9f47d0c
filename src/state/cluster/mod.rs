//! Cluster, in Redis's protocol. The [`View`] decides, the bus in `runtime` carries its messages, and
//! the [`ClusterApplier`] has the server follow it. Commands find them through [`Membership`].

mod membership;
mod migrations;
mod node;
mod nodes_file;
mod routes;
mod slot_set;
#[cfg(test)]
mod tests;
mod view;
pub mod wire;

pub use self::membership::{Answer, MOST_QUEUED_BYTES, Membership};
pub use self::migrations::{Migration, Migrations};
pub use self::node::{BusAddress, LinkId, Node, NodeFlags, NodeId};
pub use self::nodes_file::{Damage, Reader, Saved};
pub use self::routes::{Misplaced, Need, NodeAddress, Owner, Routes, Unsettled, WhileDown};
pub use self::slot_set::{SLOTS, SlotSet};
pub use self::view::{
    Action, Direction, Manner, ReplicaProgress, Reset, SlotCensus, SlotChange, TICK, View,
    ViewOutput, ViewSettings,
};
