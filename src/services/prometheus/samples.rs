//! Writes one metric's samples in Prometheus's text format.

use super::family::{MetricFamily, Scrape, Source};
use crate::stats::{Distribution, Histogram, WorkerStats};
use indexmap::IndexMap;
use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{sanitize_label_value, write_metric_line};
use std::fmt::Display;
use std::ops::RangeInclusive;

/// The bounds that a histogram is shown with: powers of two, at which its counts are exact.
pub(super) struct Buckets {
    pub powers: RangeInclusive<u32>,
    pub stride: usize,
    /// How many of the histogram's units make one of the page's.
    pub per_unit: f64,
}

/// Writes the samples of one metric family.
pub(super) struct Samples<'a> {
    pub(super) page: &'a mut String,
    pub(super) family: &'a MetricFamily,
}

impl Samples<'_> {
    pub(super) fn collect(&mut self, scrape: &Scrape) {
        let stats = scrape.stats;
        match self.family.source {
            Source::Count(metric) => self.add(&[], metric(scrape)),
            Source::Real(metric) => self.add(&[], metric(scrape)),
            Source::Flag(metric) => self.add(&[], u8::from(metric(scrape))),
            Source::AllShards(metric) => self.add(&[], stats.of_shards(metric)),
            Source::AllWorkers(metric) => self.add(&[], stats.of_workers(metric)),
            Source::EachShard(metric) => {
                self.add_numbered(stats.shards.iter().map(|shard| metric(shard)));
            }
            Source::EachWorker(metric) => self.add_numbered(stats.workers.iter().map(metric)),
            Source::Series(_, write) => write(scrape, self),
        }
    }

    /// Adds one sample. `values` are the values of the family's labels, in order.
    pub fn add(&mut self, values: &[&str], metric: impl Display) {
        self.line(None, values, metric);
    }

    /// Adds a sample for each value, labelled 0, 1, 2 and so on.
    pub fn add_numbered(&mut self, metrics: impl Iterator<Item = impl Display>) {
        for (number, metric) in metrics.enumerate() {
            self.add(&[itoa::Buffer::new().format(number)], metric);
        }
    }

    /// Adds the sum of the workers' histograms, labelled `all`. In full detail, it adds each worker's instead.
    pub fn add_worker_histograms(
        &mut self,
        scrape: &Scrape,
        histogram: fn(&WorkerStats) -> &Histogram,
        buckets: &Buckets,
    ) {
        let histograms = scrape.stats.workers.iter().map(histogram);
        if scrape.config.monitoring.has_full_metrics() {
            for (number, histogram) in histograms.enumerate() {
                let values = Distribution::from_iter([histogram]);
                self.add_histogram(&number.to_string(), &values, buckets);
            }
        } else {
            self.add_histogram("all", &histograms.collect(), buckets);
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
        for (value, metric) in parts {
            write_metric_line(
                self.page,
                name,
                suffix,
                &shared,
                Some((other, value)),
                metric,
                None,
            );
        }
    }

    fn line(&mut self, suffix: Option<&'static str>, values: &[&str], metric: impl Display) {
        let mut pairs = self.family.labels().iter().copied().zip(values);
        // The formatter writes one label without building a set, and most series have no more.
        let last = pairs.next_back();
        let last = last.map(|(name, value)| (name, sanitize_label_value(value)));
        let name = self.family.name;
        let others = label_set(pairs);
        write_metric_line(self.page, name, suffix, &others, last, metric, None);
    }
}

fn label_set<'a>(pairs: impl Iterator<Item = (&'static str, &'a &'a str)>) -> LabelSet {
    let labels = pairs.map(|(name, &value)| Label::new(name, value.to_owned()));
    let key = Key::from_parts("", Vec::from_iter(labels));
    LabelSet::from_key_and_global(&key, &IndexMap::default())
}
