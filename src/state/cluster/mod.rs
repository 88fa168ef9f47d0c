//! Cluster, in Redis's protocol. The [`View`] makes the decisions, the bus in `runtime` carries its messages,
//! and the applier in `services` acts on them. Commands reach the view through [`Membership`].

mod membership;
mod migrations;
mod moves;
mod node;
mod nodes_file;
mod routes;
mod secret;
#[cfg(test)]
mod tests;
mod view;
pub mod wire;

pub use self::membership::{Answer, Durability, MAX_QUEUED_BYTES, Membership};
pub use self::migrations::{Migration, Migrations};
pub use self::moves::{
    Channel, Destination, MoveState, Operation, Phase, SlotMove, SlotMoves, SourceNotice,
};
pub use self::node::{BusAddress, LinkId, Node, NodeFlags, NodeId};
pub use self::nodes_file::{Damage, Reader, Saved};
pub use self::routes::{Misplaced, Need, NodeAddress, Owner, Routes, Unsettled, WhileDown};
pub use self::secret::Secret;
pub use self::view::{
    Action, Direction, Manner, ReplicaProgress, Reset, SlotCensus, SlotChange, TICK, View,
    ViewOutput, ViewSettings,
};
pub use crate::store::keyspace::{SLOTS, SlotSet};
