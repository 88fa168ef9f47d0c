//! The directives of the command logs, of latency tracking and of the metrics page's detail.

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

/// Which commands a command log takes, and how many it keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLimits {
    /// Microseconds for the slow log, and bytes for the others. -1 turns the log off.
    pub threshold: i64,
    pub max_len: usize,
}

impl LogLimits {
    const fn new(threshold: i64) -> Self {
        Self {
            threshold,
            max_len: 128,
        }
    }

    /// The least amount that is logged, which is `u64::MAX` while the log is off.
    #[inline]
    pub fn least(self) -> u64 {
        self.threshold.try_into().unwrap_or(u64::MAX)
    }

    fn set_threshold(&mut self, value: &[u8]) -> Parsed<()> {
        parse_integer(value, -1..=i64::MAX).map(|parsed| self.threshold = parsed)
    }

    fn set_max_len(&mut self, value: &[u8]) -> Parsed<()> {
        parse_integer(value, 0..=i64::MAX).map(|parsed| self.max_len = parsed)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MonitoringSettings {
    pub slow_log: LogLimits,
    pub large_requests: LogLimits,
    pub large_replies: LogLimits,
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
            slow_log: LogLimits::new(10_000),
            large_requests: LogLimits::new(1 << 20),
            large_replies: LogLimits::new(1 << 20),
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
        get: |config| text(config.monitoring.slow_log.threshold),
        set: |config, value| config.monitoring.slow_log.set_threshold(value),
    },
    Directive {
        name: "slowlog-max-len",
        alias: Some("commandlog-slow-execution-max-len"),
        value: "COUNT",
        help: "The maximum number of entries in the slow log.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.monitoring.slow_log.max_len),
        set: |config, value| config.monitoring.slow_log.set_max_len(value),
    },
    Directive {
        name: "commandlog-request-larger-than",
        alias: None,
        value: "BYTES",
        help: "Record a command in COMMANDLOG's `large-request` log if its request has this many bytes. -1 turns that log off.",
        access: Access::Live,
        flags: Flags::OF_VALKEY,
        get: |config| text(config.monitoring.large_requests.threshold),
        set: |config, value| config.monitoring.large_requests.set_threshold(value),
    },
    Directive {
        name: "commandlog-large-request-max-len",
        alias: None,
        value: "COUNT",
        help: "The maximum number of entries in the `large-request` log.",
        access: Access::Live,
        flags: Flags::OF_VALKEY,
        get: |config| text(config.monitoring.large_requests.max_len),
        set: |config, value| config.monitoring.large_requests.set_max_len(value),
    },
    Directive {
        name: "commandlog-reply-larger-than",
        alias: None,
        value: "BYTES",
        help: "Record a command in COMMANDLOG's `large-reply` log if its reply has this many bytes. -1 turns that log off.",
        access: Access::Live,
        flags: Flags::OF_VALKEY,
        get: |config| text(config.monitoring.large_replies.threshold),
        set: |config, value| config.monitoring.large_replies.set_threshold(value),
    },
    Directive {
        name: "commandlog-large-reply-max-len",
        alias: None,
        value: "COUNT",
        help: "The maximum number of entries in the `large-reply` log.",
        access: Access::Live,
        flags: Flags::OF_VALKEY,
        get: |config| text(config.monitoring.large_replies.max_len),
        set: |config, value| config.monitoring.large_replies.set_max_len(value),
    },
    Directive {
        name: "slowlog-entry-max-argc",
        alias: None,
        value: "COUNT",
        help: "The maximum number of arguments that an entry of SLOWLOG or COMMANDLOG keeps.",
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
        help: "The maximum number of bytes that SLOWLOG and COMMANDLOG keep of each argument.",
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
