//! Cluster, in Redis's protocol. The [`View`] decides, the bus in `runtime` carries its messages, and
//! the [`Enactor`] has the server follow it. Commands find them through [`Membership`].

mod enactor;
mod membership;
mod migrate;
mod node;
mod nodes_file;
mod routes;
mod slot_set;
#[cfg(test)]
mod tests;
mod view;
pub mod wire;

pub use self::enactor::{Duty, Enactor};
pub use self::membership::{MOST_QUEUED_BYTES, Membership};
pub use self::migrate::{Courier, Migration, Migrations};
pub use self::node::{Address, LinkId, Node, NodeFlags, NodeId, is_plain_name};
pub use self::nodes_file::{Damage, Reader, Saved};
pub use self::routes::{Need, NodeAddress, Owner, Router, Routes, Unsettled, WhileDown};
pub use self::slot_set::{SLOTS, SlotSet};
pub use self::view::{
    Action, Census, Direction, Manner, Output, Progress, Reset, Settings, SlotChange, TICK, View,
};
