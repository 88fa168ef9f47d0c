//! Applies the decisions of a cluster node's view to the rest of the server, and moves slots between nodes.

mod applier;
mod moves;
mod publisher;
mod trimming;

pub use self::applier::{ApplierTask, ClusterApplier};
pub use self::moves::SlotMover;
pub use self::publisher::RoutePublisher;
