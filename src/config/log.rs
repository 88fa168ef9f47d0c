//! The directives of the log: where it goes, how much it says, and in what form.

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;

use super::directives::{Access, Directive, Flags};
use super::values::{choice, parse_choice, parse_path, parse_yes_or_no, path, text, yes_or_no};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Legacy,
    Logfmt,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    Legacy,
    Iso8601,
    Milliseconds,
}

#[derive(Clone, Debug)]
pub struct LogSettings {
    pub logfile: Option<PathBuf>,
    pub loglevel: LevelFilter,
    pub syslog_enabled: bool,
    pub syslog_ident: Vec<u8>,
    /// The facility's number in the syslog protocol.
    pub syslog_facility: u8,
    pub syslog_socket: Option<PathBuf>,
    pub format: LogFormat,
    pub time_format: TimeFormat,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self {
            logfile: None,
            loglevel: LevelFilter::INFO,
            syslog_enabled: false,
            syslog_ident: text("redis"),
            syslog_facility: 16,
            syslog_socket: Some("/dev/log".into()),
            format: LogFormat::Legacy,
            time_format: TimeFormat::Legacy,
        }
    }
}

const FORMATS: &[(&str, LogFormat)] = &[
    ("legacy", LogFormat::Legacy),
    ("logfmt", LogFormat::Logfmt),
    ("json", LogFormat::Json),
];

const TIME_FORMATS: &[(&str, TimeFormat)] = &[
    ("legacy", TimeFormat::Legacy),
    ("iso8601", TimeFormat::Iso8601),
    ("milliseconds", TimeFormat::Milliseconds),
];

const LEVELS: &[(&str, LevelFilter)] = &[
    ("debug", LevelFilter::TRACE),
    ("verbose", LevelFilter::DEBUG),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("nothing", LevelFilter::OFF),
];

const FACILITIES: &[(&str, u8)] = &[
    ("user", 1),
    ("local0", 16),
    ("local1", 17),
    ("local2", 18),
    ("local3", 19),
    ("local4", 20),
    ("local5", 21),
    ("local6", 22),
    ("local7", 23),
];

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "logfile",
        alias: None,
        value: "PATH",
        help: "The log file, which can be rotated by renaming it. Empty means standard output.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| path(&config.log.logfile),
        set: |config, value| parse_path(value).map(|parsed| config.log.logfile = parsed),
    },
    Directive {
        name: "loglevel",
        alias: None,
        value: "LEVEL",
        help: "How much is logged: `debug`, `verbose`, `notice`, `warning` or `nothing`.",
        access: Access::Live,
        flags: Flags::SET_BY_SENTINEL,
        get: |config| choice(LEVELS, config.log.loglevel),
        set: |config, value| parse_choice(LEVELS, value).map(|parsed| config.log.loglevel = parsed),
    },
    Directive {
        name: "syslog-enabled",
        alias: None,
        value: "yes|no",
        help: "Log to syslog as well.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.log.syslog_enabled),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.log.syslog_enabled = parsed)
        },
    },
    Directive {
        name: "syslog-ident",
        alias: None,
        value: "NAME",
        help: "The program's name in syslog.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| config.log.syslog_ident.clone(),
        set: |config, value| {
            config.log.syslog_ident = value.to_vec();
            Ok(())
        },
    },
    Directive {
        name: "syslog-facility",
        alias: None,
        value: "FACILITY",
        help: "The syslog facility: `user`, or `local0` to `local7`.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| choice(FACILITIES, config.log.syslog_facility),
        set: |config, value| {
            parse_choice(FACILITIES, value).map(|parsed| config.log.syslog_facility = parsed)
        },
    },
    Directive {
        name: "syslog-socket",
        alias: None,
        value: "PATH",
        help: "The datagram socket that syslog listens on.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| path(&config.log.syslog_socket),
        set: |config, value| parse_path(value).map(|parsed| config.log.syslog_socket = parsed),
    },
    Directive {
        name: "log-format",
        alias: None,
        value: "legacy|logfmt|json",
        help: "The form of the log's lines. `legacy` is Redis's, and the others are Valkey's.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| choice(FORMATS, config.log.format),
        set: |config, value| parse_choice(FORMATS, value).map(|parsed| config.log.format = parsed),
    },
    Directive {
        name: "log-timestamp-format",
        alias: None,
        value: "legacy|iso8601|milliseconds",
        help: "The form of the time in the log's lines.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| choice(TIME_FORMATS, config.log.time_format),
        set: |config, value| {
            parse_choice(TIME_FORMATS, value).map(|parsed| config.log.time_format = parsed)
        },
    },
];
