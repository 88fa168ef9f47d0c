//! The Prometheus metrics page.

mod call_families;
mod cluster_families;
mod compression_families;
mod family;
mod own_families;
mod page;
mod redis_families;
mod replication_families;
mod samples;
mod sentinel_families;
mod sizing_families;
mod storage_families;
mod upkeep_families;

pub use self::family::{MetricFamily, MetricKind};
pub use self::page::{SECTIONS, render};
pub use self::sentinel_families::SENTINEL;
