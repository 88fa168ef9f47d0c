//! Small tools that know nothing of Redis.

pub mod glob;
pub mod number;
pub mod prefetch;
pub mod same_bytes;
pub mod scratch;
pub mod simd;
pub mod sync;
pub mod threads;
pub mod time;
pub mod wakeup;

/// The most databases that a server can have. Both the keyspace and its statistics are sized by it.
pub const DATABASES: usize = 16;
