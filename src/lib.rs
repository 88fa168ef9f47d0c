//! shardine: a Redis-compatible, thread-per-core server.
//!
//! The folders are layers, listed here from the lowest to the highest. Each imports only those that come before
//! it, and a test checks that. `docs/architecture.md` has the picture.

/// Small tools that know nothing of Redis.
pub mod primitives;

/// The wire protocol.
pub mod resp;

/// Counters and histograms.
pub mod stats;

/// The data: its types, the keyspace and the RDB format.
pub mod store;

/// What commands are, without the code that runs them.
pub mod catalog;

/// The interpreter of scripts and functions.
pub mod lua;

/// Directives, users and TLS settings.
pub mod config;

/// What the threads share besides the data.
pub mod state;

/// The code that runs each command.
pub mod commands;

/// Turns and shards.
pub mod engine;

/// One connection, without its socket.
pub mod session;

/// Whatever has a thread or posts turns of its own.
pub mod services;

/// Threads, sockets and the clock.
pub mod runtime;
