//! A metric as data: its name, type and labels, and where its values come from. The Prometheus page and
//! docs/metrics.md are both generated from tables of these.

use std::sync::Arc;

use super::samples::Samples;
use crate::config::Config;
use crate::primitives::time::Millis;
use crate::state::clients::{Census, Usage};
use crate::state::persistence::SaveReport;
use crate::state::sentinel::{Overview, SentinelHandle};
use crate::state::{Footprint, ServerState, StatusFlags};
use crate::stats::{CommandStats, ShardStats, Stats, WorkerStats};
use crate::store::keyspace::Point;

/// The state that one page is rendered from. Reading it never waits for a shard.
pub(super) struct Scrape<'a> {
    pub server: &'a ServerState,
    pub stats: &'a Stats,
    pub config: Arc<Config>,
    pub status: SaveReport,
    pub flags: StatusFlags,
    pub now: Millis,
    pub clients: Census,
    pub memory: Footprint,
    pub commands: Vec<(&'static str, CommandStats)>,
    pub users: Vec<(Vec<u8>, Usage)>,
    pub sentinel: Overview,
}

impl<'a> Scrape<'a> {
    pub fn new(server: &'a ServerState, now: Millis) -> Self {
        let status = *server.saves.lock();
        let clients = server.clients.census();
        Self {
            server,
            stats: &server.stats,
            config: server.config.current(),
            status,
            flags: server.status.get(),
            now,
            memory: Footprint::new(&server.stats, &clients),
            clients,
            users: server.usage_by_user(),
            commands: server.used_commands().collect(),
            sentinel: server
                .sentinel
                .get()
                .map(SentinelHandle::overview)
                .unwrap_or_default(),
        }
    }

    /// The curve of all keys, or of one group. It has no points while `cache-curve` is off.
    pub fn curve(&self, group: Option<&str>) -> impl Iterator<Item = Point> + use<> {
        let eviction = &self.config.data.eviction;
        (self.server.predictor.curve(group, eviction, self.now))
            .into_iter()
            .flatten()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
    Summary,
}

impl MetricKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::Summary => "summary",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    Count(fn(&Scrape) -> u64),
    Real(fn(&Scrape) -> f64),
    Flag(fn(&Scrape) -> bool),
    /// One sample, which is the sum over all shards or all workers.
    AllShards(fn(&ShardStats) -> u64),
    AllWorkers(fn(&WorkerStats) -> u64),
    /// One sample for each shard or worker, labelled with its number.
    EachShard(fn(&ShardStats) -> u64),
    EachWorker(fn(&WorkerStats) -> u64),
    /// Any number of samples, with these labels.
    Series(&'static [&'static str], fn(&Scrape, &mut Samples)),
}

pub struct MetricFamily {
    pub name: &'static str,
    pub kind: MetricKind,
    pub help: &'static str,
    pub(super) source: Source,
}

impl MetricFamily {
    pub(super) const fn new(kind: MetricKind, name: &'static str, source: Source) -> Self {
        Self {
            name,
            kind,
            help: "",
            source,
        }
    }

    pub(super) const fn doc(mut self, help: &'static str) -> Self {
        self.help = help;
        self
    }

    pub fn labels(&self) -> &'static [&'static str] {
        match self.source {
            Source::EachShard(_) => &["shard"],
            Source::EachWorker(_) => &["worker"],
            Source::Series(labels, _) => labels,
            _ => &[],
        }
    }
}

pub(super) const fn counter(name: &'static str, source: Source) -> MetricFamily {
    MetricFamily::new(MetricKind::Counter, name, source)
}

pub(super) const fn gauge(name: &'static str, source: Source) -> MetricFamily {
    MetricFamily::new(MetricKind::Gauge, name, source)
}
