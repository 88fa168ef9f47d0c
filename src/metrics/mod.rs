//! The server's figures, and the page that shows them to Prometheus.

mod call_families;
mod calls;
mod cluster_families;
mod counters;
mod family;
mod footprint;
mod forecast;
mod histogram;
mod own_families;
mod page;
mod redis_families;
mod replication_families;
mod sentinel_families;
mod stopwatch;
mod storage_families;

pub use self::calls::{CallStats, CommandStats};
pub use self::histogram::{Distribution, Histogram};
pub use self::stopwatch::Stopwatch;
pub use counters::{Counter, Gauge, ProcessStats, ShardStats, Stats, WorkerStats};
pub use family::{Family, Kind};
pub use footprint::Footprint;
pub use forecast::{Cohort, tally};
pub use page::{SECTIONS, render};
pub use sentinel_families::SENTINEL;
