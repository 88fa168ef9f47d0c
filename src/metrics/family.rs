//! A metric as data: its name, kind and labels, and where its figures come from. The page and its
//! reference are both written from tables of these.

use std::sync::Arc;

use super::Footprint;
use super::page::Samples;
use crate::admin::Admin;
use crate::clients::Census;
use crate::config::Config;
use crate::keyspace::Millis;
use crate::obstacles::Obstacles;
use crate::persistence::Status;
use crate::sentinel::{Desk, Overview};
use crate::stats::CommandStats;
use crate::stats::{ShardStats, Stats, WorkerStats};

/// What one page is made from. Nothing here needs a shard.
pub(super) struct Scrape<'a> {
    pub admin: &'a Admin,
    pub stats: &'a Stats,
    pub config: Arc<Config>,
    pub status: Status,
    pub obstacles: Obstacles,
    pub now: Millis,
    pub clients: Census,
    pub memory: Footprint,
    pub commands: Vec<(&'static str, CommandStats)>,
    pub sentinel: Overview,
}

impl<'a> Scrape<'a> {
    pub fn new(admin: &'a Admin, now: Millis) -> Self {
        let status = *admin.storage.status();
        let clients = admin.clients.census();
        Self {
            admin,
            stats: &admin.stats,
            config: admin.config.current(),
            status,
            obstacles: admin.storage.obstacles(),
            now,
            memory: Footprint::new(&admin.stats, &clients),
            clients,
            commands: admin.used_commands().collect(),
            sentinel: admin.sentinel.get().map(Desk::overview).unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
    Summary,
}

impl Kind {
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
    /// One figure, the sum of them all.
    AllShards(fn(&ShardStats) -> u64),
    AllWorkers(fn(&WorkerStats) -> u64),
    /// A figure for each, labelled with its number.
    EachShard(fn(&ShardStats) -> u64),
    EachWorker(fn(&WorkerStats) -> u64),
    /// Any number of figures, under these labels.
    Series(&'static [&'static str], fn(&Scrape, &mut Samples)),
}

pub struct Family {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    pub(super) source: Source,
}

impl Family {
    pub(super) const fn new(kind: Kind, name: &'static str, source: Source) -> Self {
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

pub(super) const fn counter(name: &'static str, source: Source) -> Family {
    Family::new(Kind::Counter, name, source)
}

pub(super) const fn gauge(name: &'static str, source: Source) -> Family {
    Family::new(Kind::Gauge, name, source)
}
