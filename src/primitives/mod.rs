//! Small tools that know nothing of Redis.

pub mod glob;
pub mod number;
pub mod prefetch;
pub mod prefix_map;
pub mod prefix_set;
pub mod same_bytes;
pub mod scratch;
pub mod simd;
pub mod sync;
pub mod threads;
pub mod time;
pub mod wakeup;

/// The default number of databases. The keyspace and its statistics hold this many in place, and make any further
/// one when it is first written.
pub const DEFAULT_DATABASES: usize = 16;
