//! The metrics of commands: their calls, errors and times, and the slow ones.

use std::ops::RangeInclusive;

use super::family::Source::{Count, Real, Series};
use super::family::{MetricFamily, MetricKind, Scrape, counter, gauge};
use super::redis_families::seconds;
use super::samples::{Buckets, Samples};
use crate::state::diagnostics::LogEntry;
use crate::stats::{CommandStats, Distribution};

pub const COMMANDS: &[MetricFamily] = &[
    counter("redis_commands_total", Series(&["cmd"], calls))
        .doc("Calls of the command. Only commands that have been used are listed."),
    counter(
        "redis_commands_duration_seconds_total",
        Series(&["cmd"], times),
    )
    .doc("Time spent executing the command."),
    counter(
        "redis_commands_rejected_calls_total",
        Series(&["cmd"], rejections),
    )
    .doc("Calls that were refused before they ran."),
    counter(
        "redis_commands_failed_calls_total",
        Series(&["cmd"], failures),
    )
    .doc("Calls that ran and gave an error."),
    counter(
        "redis_total_error_replies",
        Count(|of| of.stats.error_replies()),
    )
    .doc("Replies that were errors."),
    counter("redis_errors_total", Series(&["err"], errors))
        .doc("Errors by their code. Codes that are not the server's own count as `other`. Rare codes are listed once they have occurred, or with `metrics-detail full`."),
];

pub const LATENCY: &[MetricFamily] = &[
    MetricFamily::new(MetricKind::Histogram, "shardine_request_duration_seconds", Series(&["worker"], requests))
        .doc("Time from when a request can be read until its reply, including time spent queued. `worker` is `all` unless `metrics-detail` is `full`."),
    MetricFamily::new(MetricKind::Histogram, "shardine_command_duration_seconds", Series(&["cmd"], durations))
        .doc("Time spent executing the command, while `latency-tracking` is on. GET and SET are always listed. With `metrics-detail full`, so is every command that has been used."),
    MetricFamily::new(MetricKind::Summary, "redis_latency_percentiles_usec", Series(&["cmd"], percentiles))
        .doc("The command's `latency-tracking-info-percentiles`, in microseconds. `quantile` is in percent."),
    counter("shardine_slow_commands_total", Count(|of| of.server.diagnostics.slow_log().added()))
        .doc("Entries that have been added to the slow log."),
    gauge("redis_slowlog_length", Count(|of| of.server.diagnostics.slow_log().entries.len() as u64))
        .doc("Entries in the slow log."),
    gauge("redis_slowlog_last_id", Count(|of| last_slow(of, |entry| entry.id)))
        .doc("The id of the slow log's newest entry, or 0."),
    gauge("redis_last_slow_execution_duration_seconds", Real(|of| seconds(last_slow(of, |entry| entry.amount))))
        .doc("How long the slow log's newest entry took, or 0."),
    gauge("redis_latency_spike_last", Series(&["event_name"], spike_times))
        .doc("When LATENCY last recorded the event."),
    gauge("redis_latency_spike_duration_seconds", Series(&["event_name"], spike_durations))
        .doc("How long the event took when LATENCY last recorded it."),
];

/// The codes that may be labels. Any other code could contain a client's text.
const ERROR_CODES: &[&str] = &[
    "ASK",
    "BUSY",
    "BUSYGROUP",
    "BUSYKEY",
    "CLUSTERDOWN",
    "CROSSSLOT",
    "ERR",
    "EXECABORT",
    "INPROG",
    "INVALIDOBJ",
    "IOERR",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOAUTH",
    "NOGOODSLAVE",
    "NOGROUP",
    "NOMASTERLINK",
    "NOPERM",
    "NOPROTO",
    "NOQUORUM",
    "NOREPLICAS",
    "NOSCRIPT",
    "NOTBUSY",
    "OOM",
    "READONLY",
    "REDIRECT",
    "TRYAGAIN",
    "UNBLOCKED",
    "UNKILLABLE",
    "WRONGPASS",
    "WRONGTYPE",
];

/// Prometheus cannot see the rise with which a series appears. These codes wait at zero, so that an alert can
/// notice the first refused write.
const ALWAYS_SHOWN_CODES: [&str; 5] = ["ERR", "MISCONF", "NOREPLICAS", "OOM", "READONLY"];

/// These commands have a histogram before their first call, so that the metric is never missing.
const ALWAYS_SHOWN: [&str; 2] = ["get", "set"];

/// Powers of two, in nanoseconds: from 1 µs to 4 s.
const POWERS: RangeInclusive<u32> = 10..=32;
const REQUEST_BUCKETS: Buckets = Buckets {
    powers: POWERS,
    stride: 1,
    per_unit: 1e9,
};
/// These buckets are coarser, because there is a histogram for each command.
const COMMAND_BUCKETS: Buckets = Buckets {
    stride: 2,
    ..REQUEST_BUCKETS
};

fn each_command(scrape: &Scrape, samples: &mut Samples, metric: fn(&CommandStats) -> f64) {
    for (name, stats) in &scrape.commands {
        samples.add(&[name], metric(stats));
    }
}

fn calls(scrape: &Scrape, samples: &mut Samples) {
    each_command(scrape, samples, |stats| stats.calls as f64);
}

fn times(scrape: &Scrape, samples: &mut Samples) {
    each_command(scrape, samples, |stats| seconds(stats.nanos / 1000));
}

fn rejections(scrape: &Scrape, samples: &mut Samples) {
    each_command(scrape, samples, |stats| stats.rejected as f64);
}

fn failures(scrape: &Scrape, samples: &mut Samples) {
    each_command(scrape, samples, |stats| stats.failed as f64);
}

fn errors(scrape: &Scrape, samples: &mut Samples) {
    let mut counts = scrape.stats.errors_by_code();
    let is_full = scrape.config.monitoring.has_full_metrics();
    for &code in ERROR_CODES {
        let count = counts.remove(code).unwrap_or(0);
        if count > 0 || is_full || ALWAYS_SHOWN_CODES.contains(&code) {
            samples.add(&[code], count);
        }
    }
    samples.add(&["other"], counts.values().sum::<u64>());
}

fn requests(scrape: &Scrape, samples: &mut Samples) {
    samples.add_worker_histograms(scrape, |worker| &worker.request_nanos, &REQUEST_BUCKETS);
}

fn durations(scrape: &Scrape, samples: &mut Samples) {
    let is_full = scrape.config.monitoring.has_full_metrics();
    for (name, stats) in &scrape.commands {
        if is_full || ALWAYS_SHOWN.contains(name) {
            samples.add_histogram(name, &stats.latency, &COMMAND_BUCKETS);
        }
    }
    for name in ALWAYS_SHOWN {
        if scrape.commands.iter().all(|(used, _)| *used != name) {
            samples.add_histogram(name, &Distribution::from_iter([]), &COMMAND_BUCKETS);
        }
    }
}

fn percentiles(scrape: &Scrape, samples: &mut Samples) {
    let settings = &scrape.config.monitoring;
    // The directive may repeat a percentile, and a page must not repeat a series.
    let mut percents = settings.latency_percentiles.clone();
    percents.sort_by(f64::total_cmp);
    percents.dedup();
    for (name, stats) in &scrape.commands {
        if settings.latency_tracking && stats.latency.count() > 0 {
            let micros = |&percent| (percent, stats.latency.percentile(percent) as f64 / 1e3);
            samples.add_summary(
                name,
                percents.iter().map(micros),
                stats.nanos / 1000,
                stats.calls,
            );
        }
    }
}

fn last_slow(scrape: &Scrape, metric: fn(&LogEntry) -> u64) -> u64 {
    let slow_log = scrape.server.diagnostics.slow_log();
    slow_log.entries.front().map_or(0, metric)
}

/// Each event's name, and the Unix time and the milliseconds of its latest sample.
fn spikes(scrape: &Scrape) -> Vec<(&'static str, (u64, u64))> {
    let events = scrape.server.diagnostics.events();
    let all = events.0.iter();
    all.filter_map(|(&name, series)| Some((name, *series.samples.back()?)))
        .collect()
}

fn spike_times(scrape: &Scrape, samples: &mut Samples) {
    for (name, (time, _)) in spikes(scrape) {
        samples.add(&[name], time);
    }
}

fn spike_durations(scrape: &Scrape, samples: &mut Samples) {
    for (name, (_, millis)) in spikes(scrape) {
        samples.add(&[name], millis as f64 / 1e3);
    }
}
