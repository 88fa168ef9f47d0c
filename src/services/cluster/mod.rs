//! Applies the decisions of a cluster node's view to the rest of the server.

mod applier;
mod publisher;

pub use self::applier::{ApplierTask, ClusterApplier};
pub use self::publisher::RoutePublisher;
