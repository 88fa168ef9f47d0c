//! Renders the Prometheus page. Values are read from the counters at each scrape, so commands never call into
//! the `metrics` crate. Lines are written with the exporter's formatters and not its recorder, which accepts
//! neither a ready-made histogram nor a counter that is fractional or can be reset.

use metrics_exporter_prometheus::formatting::{write_help_line, write_type_line};

use super::family::{MetricFamily, Scrape};
use super::samples::Samples;
use super::{
    SENTINEL, call_families, cluster_families, compression_families, own_families, redis_families,
    replication_families, sizing_families, storage_families, upkeep_families,
};
use crate::primitives::time::Millis;
use crate::state::ServerState;

/// Every metric, under the headings of the reference.
pub const SECTIONS: &[(&str, &[MetricFamily])] = &[
    ("Server and clients", redis_families::SERVER),
    ("Memory and keys", redis_families::DATA),
    ("The allocator and background work", upkeep_families::UPKEEP),
    ("Commands", call_families::COMMANDS),
    ("Latency", call_families::LATENCY),
    ("Persistence", storage_families::PERSISTENCE),
    ("Snapshots and loading", storage_families::SNAPSHOTS),
    (
        "Replication: the stream and its replicas",
        replication_families::FEEDING,
    ),
    (
        "Replication: the link to a primary",
        replication_families::FOLLOWING,
    ),
    ("Cluster", cluster_families::CLUSTER),
    ("Shards and workers", own_families::ENGINE),
    ("Caching", own_families::CACHING),
    ("Sizing", sizing_families::CURVE),
    ("Groups of keys", sizing_families::GROUPS),
    ("Users", sizing_families::USERS),
    ("Compression", compression_families::COMPRESSION),
];

const USUAL_PAGE_BYTES: usize = 64 << 10;

pub fn render(server: &ServerState, now: Millis) -> String {
    let scrape = Scrape::new(server, now);
    let mut page = String::with_capacity(USUAL_PAGE_BYTES);
    let tables = match scrape.config.sentinel {
        Some(_) => vec![redis_families::SERVER, call_families::COMMANDS, SENTINEL],
        None => SECTIONS.iter().map(|&(_, families)| families).collect(),
    };
    for family in tables.into_iter().flatten() {
        write_help_line(&mut page, family.name, None, None, family.help);
        write_type_line(&mut page, family.name, None, None, family.kind.name());
        let page = &mut page;
        Samples { page, family }.collect(&scrape);
    }
    page
}
