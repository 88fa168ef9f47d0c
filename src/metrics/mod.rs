//! The server's figures, and the page that shows them to Prometheus.

mod counters;

pub use counters::{Counter, Gauge, ShardStats, Stats, WorkerStats};
