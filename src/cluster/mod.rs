//! Cluster, in Redis's protocol.

mod migrate;
mod routes;

pub use self::migrate::{Courier, Migration, Migrations};
pub use self::routes::{Need, NodeAddress, Owner, Router, Routes, Unsettled, WhileDown};
