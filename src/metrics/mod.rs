//! The page that shows the server's figures to Prometheus.

mod call_families;
mod cluster_families;
mod family;
mod footprint;
mod own_families;
mod page;
mod redis_families;
mod replication_families;
mod sentinel_families;
mod storage_families;

pub use family::{Family, Kind};
pub use footprint::Footprint;
pub use page::{SECTIONS, render};
pub use sentinel_families::SENTINEL;
