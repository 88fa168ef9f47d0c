//! Has the server follow what a cluster node's view has decided.

mod applier;
mod publisher;

pub use self::applier::{ClusterApplier, Duty};
pub use self::publisher::RoutePublisher;
