//! shardine: a Redis-compatible, thread-per-core server. `docs/architecture.md` has the picture.

pub mod acl;
pub mod bell;
pub mod clients;
pub mod cluster;
pub mod commands;
pub mod config;
pub mod dial;
pub mod engine;
pub mod glob;
pub mod keyspace;
pub mod metrics;
pub mod monitoring;
pub mod number;
pub mod persistence;
pub mod prefetch;
pub mod rdb;
pub mod replication;
pub mod resp;
pub mod runtime;
mod scratch;
pub mod scripting;
pub mod sentinel;
pub mod session;
mod simd;
mod sync;
pub mod tls;
pub mod types;
