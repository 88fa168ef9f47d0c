//! shardine: a Redis-compatible, thread-per-core server. `docs/architecture.md` has the picture.

pub mod glob;
pub mod number;
pub mod types;
