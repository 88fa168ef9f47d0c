//! What the threads share besides the shards. It is passive: nothing here starts a thread or gives the shards
//! work. [`ServerState`] holds the parts together. To keep imports one way, the parts must not import it.

pub mod acl;
pub mod clients;
pub mod cluster;
pub mod control;
pub mod diagnostics;
mod footprint;
pub mod persistence;
pub mod replication;
pub mod sentinel;
mod server;
mod status;

pub use self::footprint::Footprint;
pub use self::server::{Identity, ServerState, ServiceThread, StepContext};
pub use self::status::{ServerStatus, StatusFlags};
