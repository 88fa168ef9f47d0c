//! shardine: a Redis-compatible, thread-per-core server. `docs/architecture.md` has the picture.

pub mod commands;
pub mod glob;
pub mod keyspace;
pub mod metrics;
pub mod number;
pub mod prefetch;
pub mod resp;
pub mod types;
