//! The directives of the slow log, of latency tracking and of the metrics page's detail.

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, choice, parse_choice, parse_integer, parse_yes_or_no, text, words, yes_or_no,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricsDetail {
    Standard,
    Full,
}

const DETAILS: &[(&str, MetricsDetail)] = &[
    ("standard", MetricsDetail::Standard),
    ("full", MetricsDetail::Full),
];

#[derive(Clone, Debug, PartialEq)]
pub struct MonitoringSettings {
    /// In microseconds. -1 turns the slow log off.
    pub slowlog_log_slower_than: i64,
    pub slowlog_max_len: usize,
    pub slowlog_entry_max_argc: usize,
    pub slowlog_entry_max_string_len: usize,
    /// In milliseconds. 0 turns the monitor off.
    pub latency_monitor_threshold: u64,
    pub latency_tracking: bool,
    pub latency_percentiles: Vec<f64>,
    pub metrics_detail: MetricsDetail,
}

impl MonitoringSettings {
    /// Whether the metrics page has the series that it leaves out by default.
    pub fn has_full_metrics(&self) -> bool {
        self.metrics_detail == MetricsDetail::Full
    }
}

impl Default for MonitoringSettings {
    fn default() -> Self {
        Self {
            slowlog_log_slower_than: 10_000,
            slowlog_max_len: 128,
            slowlog_entry_max_argc: 32,
            slowlog_entry_max_string_len: 128,
            latency_monitor_threshold: 0,
            latency_tracking: true,
            latency_percentiles: vec![50.0, 99.0, 99.9],
            metrics_detail: MetricsDetail::Standard,
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "slowlog-log-slower-than",
        alias: Some("commandlog-execution-slower-than"),
        value: "MICROSECONDS",
        help: "Record a command in the slow log if it takes this long. -1 turns the slow log off.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.monitoring.slowlog_log_slower_than),
        set: |config, value| {
            parse_integer(value, -1..=i64::MAX)
                .map(|parsed| config.monitoring.slowlog_log_slower_than = parsed)
        },
    },
    Directive {
        name: "slowlog-max-len",
        alias: Some("commandlog-slow-execution-max-len"),
        value: "COUNT",
        help: "The maximum number of entries in the slow log.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.monitoring.slowlog_max_len),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.monitoring.slowlog_max_len = parsed)
        },
    },
    Directive {
        name: "slowlog-entry-max-argc",
        alias: None,
        value: "COUNT",
        help: "The maximum number of arguments that an entry of the slow log keeps.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.monitoring.slowlog_entry_max_argc),
        set: |config, value| {
            parse_integer(value, 2..=i32::MAX.into())
                .map(|parsed| config.monitoring.slowlog_entry_max_argc = parsed)
        },
    },
    Directive {
        name: "slowlog-entry-max-string-len",
        alias: None,
        value: "COUNT",
        help: "The maximum number of bytes that the slow log keeps of each argument.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.monitoring.slowlog_entry_max_string_len),
        set: |config, value| {
            parse_integer(value, 1..=i64::MAX)
                .map(|parsed| config.monitoring.slowlog_entry_max_string_len = parsed)
        },
    },
    Directive {
        name: "latency-monitor-threshold",
        alias: None,
        value: "MILLISECONDS",
        help: "The latency monitor records events that take this long. 0 turns the monitor off.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.monitoring.latency_monitor_threshold),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.monitoring.latency_monitor_threshold = parsed)
        },
    },
    Directive {
        name: "latency-tracking",
        alias: None,
        value: "yes|no",
        help: "Keep a histogram of each command's latency.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.monitoring.latency_tracking),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.monitoring.latency_tracking = parsed)
        },
    },
    Directive {
        name: "latency-tracking-info-percentiles",
        alias: None,
        value: "PERCENTILE...",
        help: "The latency percentiles that INFO shows.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| show_percentiles(&config.monitoring.latency_percentiles),
        set: |config, value| {
            words(value)
                .map(parse_percentile)
                .collect::<Parsed<_>>()
                .map(|parsed| config.monitoring.latency_percentiles = parsed)
        },
    },
    Directive {
        name: "metrics-detail",
        alias: None,
        value: "standard|full",
        help: "`full` adds to the Prometheus page a histogram for each command and each worker, and the zeros of empty databases and unused error codes.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| choice(DETAILS, config.monitoring.metrics_detail),
        set: |config, value| {
            parse_choice(DETAILS, value).map(|parsed| config.monitoring.metrics_detail = parsed)
        },
    },
];

fn show_percentiles(percentiles: &[f64]) -> Vec<u8> {
    let rounded = |percentile: &f64| text((percentile * 1e6).round() / 1e6);
    percentiles
        .iter()
        .map(rounded)
        .collect::<Vec<_>>()
        .join(&b' ')
}

fn parse_percentile(word: &[u8]) -> Parsed<f64> {
    const NAME: &str = "latency-tracking-info-percentiles";
    match String::from_utf8_lossy(word).parse() {
        Ok(percentile @ 0.0..=100.0) => Ok(percentile),
        Ok(_) => Err(format!("{NAME} parameters should sit between [0.0,100.0]")),
        Err(_) => Err(format!("Invalid {NAME} parameters")),
    }
}
