//! Renders the Prometheus page. Values are read from the counters at each scrape, so commands never call into
//! the `metrics` crate. Lines are written with the exporter's formatters and not its recorder, which accepts
//! neither a ready-made histogram nor a counter that is fractional or can be reset.

use std::fmt::Display;
use std::ops::RangeInclusive;

use indexmap::IndexMap;
use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    sanitize_label_value, write_help_line, write_metric_line, write_type_line,
};

use super::family::{MetricFamily, Scrape, Source};
use super::{
    SENTINEL, call_families, cluster_families, own_families, redis_families, replication_families,
    storage_families,
};
use crate::primitives::time::Millis;
use crate::state::ServerState;
use crate::stats::{Distribution, Histogram};

/// Every metric, under the headings of the reference.
pub const SECTIONS: &[(&str, &[MetricFamily])] = &[
    ("Server and clients", redis_families::SERVER),
    ("Memory and keys", redis_families::DATA),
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

/// The bounds that a histogram is shown with: powers of two, at which its counts are exact.
pub(super) struct Buckets {
    pub powers: RangeInclusive<u32>,
    pub stride: usize,
    /// How many of the histogram's units make one of the page's.
    pub per_unit: f64,
}

/// Writes the samples of one metric family.
pub(super) struct Samples<'a> {
    page: &'a mut String,
    family: &'a MetricFamily,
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

    /// Adds one sample. `values` are the values of the family's labels, in order.
    pub fn add(&mut self, values: &[&str], figure: impl Display) {
        self.line(None, values, figure);
    }

    /// Adds a sample for each value, labelled 0, 1, 2 and so on.
    pub fn add_numbered(&mut self, figures: impl Iterator<Item = impl Display>) {
        for (number, figure) in figures.enumerate() {
            self.add(&[itoa::Buffer::new().format(number)], figure);
        }
    }

    /// Adds each histogram, labelled 0, 1, 2 and so on.
    pub fn add_histograms<'h>(
        &mut self,
        histograms: impl Iterator<Item = &'h Histogram>,
        buckets: &Buckets,
    ) {
        for (number, histogram) in histograms.enumerate() {
            let values = Distribution::from_iter([histogram]);
            self.add_histogram(&number.to_string(), &values, buckets);
        }
    }

    pub fn add_histogram(&mut self, label: &str, values: &Distribution, buckets: &Buckets) {
        let count = values.count();
        let bounds = buckets
            .powers
            .clone()
            .step_by(buckets.stride)
            .map(|power| 1u64 << power);
        let counts =
            bounds.map(|bound| (bound as f64 / buckets.per_unit, values.count_up_to(bound)));
        self.add_parts(label, Some("bucket"), "le", counts);
        self.add_parts(label, Some("bucket"), "le", [("+Inf", count)]);
        self.line(Some("sum"), &[label], values.sum as f64 / buckets.per_unit);
        self.line(Some("count"), &[label], count);
    }

    pub fn add_summary(
        &mut self,
        label: &str,
        quantiles: impl Iterator<Item = (f64, f64)>,
        sum: u64,
        count: u64,
    ) {
        self.add_parts(label, None, "quantile", quantiles);
        self.line(Some("sum"), &[label], sum);
        self.line(Some("count"), &[label], count);
    }

    /// Lines that share the family's one label, and differ in another.
    fn add_parts(
        &mut self,
        label: &str,
        suffix: Option<&'static str>,
        other: &'static str,
        parts: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        let name = self.family.name;
        let shared = label_set(self.family.labels().iter().copied().zip(&[label]));
        for (value, figure) in parts {
            write_metric_line(
                self.page,
                name,
                suffix,
                &shared,
                Some((other, value)),
                figure,
                None,
            );
        }
    }

    fn line(&mut self, suffix: Option<&'static str>, values: &[&str], figure: impl Display) {
        let mut pairs = self.family.labels().iter().copied().zip(values);
        // The formatter writes one label without building a set, and most series have no more.
        let last = pairs.next_back();
        let last = last.map(|(name, value)| (name, sanitize_label_value(value)));
        let name = self.family.name;
        let others = label_set(pairs);
        write_metric_line(self.page, name, suffix, &others, last, figure, None);
    }
}

fn label_set<'a>(pairs: impl Iterator<Item = (&'static str, &'a &'a str)>) -> LabelSet {
    let labels = pairs.map(|(name, &value)| Label::new(name, value.to_owned()));
    let key = Key::from_parts("", Vec::from_iter(labels));
    LabelSet::from_key_and_global(&key, &IndexMap::default())
}
