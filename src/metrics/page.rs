//! The Prometheus page. Figures are read from the counters when it is asked for, so the command path
//! never calls into `metrics`. Lines are written with the exporter's formatters and not through its
//! recorder, which takes no ready-made histogram and no counter that is fractional or can be reset.

use std::fmt::Display;

use indexmap::IndexMap;
use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    sanitize_label_value, write_help_line, write_metric_line, write_type_line,
};

use super::family::{Family, Scrape, Source};
use super::{own_families, redis_families};
use crate::commands::Admin;
use crate::keyspace::Millis;

/// Every metric, under the headings of the reference.
pub const SECTIONS: &[(&str, &[Family])] = &[
    ("Server and clients", redis_families::SERVER),
    ("Memory and keys", redis_families::DATA),
    ("Persistence", redis_families::PERSISTENCE),
    ("Shards and workers", own_families::ENGINE),
    ("Caching", own_families::CACHING),
    ("Snapshots and loading", own_families::SNAPSHOTS),
];

const USUAL_PAGE_BYTES: usize = 32 << 10;

pub fn render(admin: &Admin, now: Millis) -> String {
    let scrape = Scrape::new(admin, now);
    let mut page = String::with_capacity(USUAL_PAGE_BYTES);
    for family in SECTIONS.iter().flat_map(|(_, families)| *families) {
        write_help_line(&mut page, family.name, None, None, family.help);
        write_type_line(&mut page, family.name, None, None, family.kind.name());
        let page = &mut page;
        Samples { page, family }.collect(&scrape);
    }
    page
}

/// Takes the figures of one family.
pub(super) struct Samples<'a> {
    page: &'a mut String,
    family: &'a Family,
}

impl Samples<'_> {
    fn collect(&mut self, scrape: &Scrape) {
        let stats = scrape.stats;
        match self.family.source {
            Source::Count(figure) => self.add(&[], figure(scrape)),
            Source::Real(figure) => self.add(&[], figure(scrape)),
            Source::Flag(figure) => self.add(&[], u8::from(figure(scrape))),
            Source::AllShards(figure) => self.add(&[], stats.of_shards(figure)),
            Source::AllWorkers(figure) => self.add(&[], stats.of_workers(figure)),
            Source::EachShard(figure) => {
                self.add_numbered(stats.shards.iter().map(|shard| figure(shard)));
            }
            Source::EachWorker(figure) => self.add_numbered(stats.workers.iter().map(figure)),
            Source::Series(_, write) => write(scrape, self),
        }
    }

    /// `values` are those of the family's labels, in order.
    pub fn add(&mut self, values: &[&str], figure: impl Display) {
        self.line(None, values, figure);
    }

    /// For a family whose one label is a number from 0.
    pub fn add_numbered(&mut self, figures: impl Iterator<Item = impl Display>) {
        for (number, figure) in figures.enumerate() {
            self.add(&[itoa::Buffer::new().format(number)], figure);
        }
    }

    fn line(&mut self, suffix: Option<&'static str>, values: &[&str], figure: impl Display) {
        let mut pairs = self.family.labels().iter().copied().zip(values);
        // The formatter writes one label without building a set, and most series have no more.
        let last = pairs.next_back();
        let last = last.map(|(name, value)| (name, sanitize_label_value(value)));
        let (name, others) = (self.family.name, label_set(pairs));
        write_metric_line(self.page, name, suffix, &others, last, figure, None);
    }
}

fn label_set<'a>(pairs: impl Iterator<Item = (&'static str, &'a &'a str)>) -> LabelSet {
    let labels = pairs.map(|(name, &value)| Label::new(name, value.to_owned()));
    let key = Key::from_parts("", Vec::from_iter(labels));
    LabelSet::from_key_and_global(&key, &IndexMap::default())
}
