//! The server's figures, and the page that shows them to Prometheus.

mod counters;
mod forecast;
mod page;

pub use counters::{Counter, Gauge, ProcessStats, ShardStats, Stats, WorkerStats};
pub use forecast::{Cohort, tally};
pub use page::{Overview, render};
