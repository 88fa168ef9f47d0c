//! The directives of the process: how it starts and stops, where it logs, and who may debug it.

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, choice, parse_choice, parse_choices, parse_path, parse_yes_or_no, path, text, yes_or_no,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervised {
    No,
    Systemd,
    /// Supervised by systemd, if systemd started the process.
    Auto,
}

/// Which clients may do something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowed {
    Nobody,
    All,
    /// Clients on the loopback interface or the Unix socket.
    Local,
}

/// SHUTDOWN's options.
#[derive(Clone, Debug, Default)]
pub struct StopOptions(Vec<&'static str>);

impl StopOptions {
    /// `None` leaves it to the `save` rules.
    pub fn saves(&self) -> Option<bool> {
        let saves = self.0.contains(&"save");
        (saves || self.0.contains(&"nosave")).then_some(saves)
    }

    pub fn is_now(&self) -> bool {
        self.0.contains(&"now")
    }

    pub fn is_forced(&self) -> bool {
        self.0.contains(&"force")
    }

    fn show(&self) -> Vec<u8> {
        match self.0.is_empty() {
            true => text("default"),
            false => text(self.0.join(" ")),
        }
    }

    fn parse(value: &[u8]) -> Parsed<Self> {
        let mut options = parse_choices(&["default", "save", "nosave", "now", "force"], value)?;
        options.retain(|&option| option != "default");
        if options.starts_with(&["save", "nosave"]) {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        Ok(Self(options))
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub daemonize: bool,
    pub supervised: Supervised,
    pub pidfile: Option<PathBuf>,
    pub logfile: Option<PathBuf>,
    pub loglevel: LevelFilter,
    pub syslog_enabled: bool,
    pub syslog_ident: Vec<u8>,
    /// The facility's number in the syslog protocol.
    pub syslog_facility: u8,
    pub syslog_socket: Option<PathBuf>,
    pub on_sigterm: StopOptions,
    pub on_sigint: StopOptions,
    pub debug_command: Allowed,
    pub pins_workers: bool,
}

impl Default for Process {
    fn default() -> Self {
        Self {
            daemonize: false,
            supervised: Supervised::No,
            pidfile: None,
            logfile: None,
            loglevel: LevelFilter::INFO,
            syslog_enabled: false,
            syslog_ident: text("redis"),
            syslog_facility: 16,
            syslog_socket: Some("/dev/log".into()),
            on_sigterm: StopOptions::default(),
            on_sigint: StopOptions::default(),
            debug_command: Allowed::Nobody,
            pins_workers: true,
        }
    }
}

const SUPERVISORS: &[(&str, Supervised)] = &[
    ("systemd", Supervised::Systemd),
    ("auto", Supervised::Auto),
    ("no", Supervised::No),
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

const ALLOWED: &[(&str, Allowed)] = &[
    ("no", Allowed::Nobody),
    ("yes", Allowed::All),
    ("local", Allowed::Local),
];

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "daemonize",
        alias: None,
        value: "yes|no",
        help: "Run in the background, unless supervised. The command returns once the server listens, or with its error.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.process.daemonize),
        set: |config, value| parse_yes_or_no(value).map(|parsed| config.process.daemonize = parsed),
    },
    Directive {
        name: "pin-workers",
        alias: None,
        value: "yes|no",
        help: "Keep each worker thread on one core. Threads are never pinned under a CPU quota, or where a sandbox forbids it.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| yes_or_no(config.process.pins_workers),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.process.pins_workers = parsed)
        },
    },
    Directive {
        name: "supervised",
        alias: None,
        value: "no|systemd|auto",
        help: "Tell systemd when the data is loaded, and when the server stops.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| choice(SUPERVISORS, config.process.supervised),
        set: |config, value| {
            parse_choice(SUPERVISORS, value).map(|parsed| config.process.supervised = parsed)
        },
    },
    Directive {
        name: "pidfile",
        alias: None,
        value: "PATH",
        help: "A file that holds the process ID while the server runs. With `daemonize yes` the default is `/var/run/redis.pid`.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| path(&config.process.pidfile),
        set: |config, value| parse_path(value).map(|parsed| config.process.pidfile = parsed),
    },
    Directive {
        name: "logfile",
        alias: None,
        value: "PATH",
        help: "The log file, which can be rotated by renaming it. Empty means standard output.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| path(&config.process.logfile),
        set: |config, value| parse_path(value).map(|parsed| config.process.logfile = parsed),
    },
    Directive {
        name: "loglevel",
        alias: None,
        value: "LEVEL",
        help: "How much is logged: `debug`, `verbose`, `notice`, `warning` or `nothing`.",
        access: Access::Live,
        flags: Flags::SET_BY_SENTINEL,
        get: |config| choice(LEVELS, config.process.loglevel),
        set: |config, value| {
            parse_choice(LEVELS, value).map(|parsed| config.process.loglevel = parsed)
        },
    },
    Directive {
        name: "syslog-enabled",
        alias: None,
        value: "yes|no",
        help: "Log to syslog as well.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.process.syslog_enabled),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.process.syslog_enabled = parsed)
        },
    },
    Directive {
        name: "syslog-ident",
        alias: None,
        value: "NAME",
        help: "The program's name in syslog.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| config.process.syslog_ident.clone(),
        set: |config, value| {
            config.process.syslog_ident = value.to_vec();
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
        get: |config| choice(FACILITIES, config.process.syslog_facility),
        set: |config, value| {
            parse_choice(FACILITIES, value).map(|parsed| config.process.syslog_facility = parsed)
        },
    },
    Directive {
        name: "syslog-socket",
        alias: None,
        value: "PATH",
        help: "The datagram socket that syslog listens on.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| path(&config.process.syslog_socket),
        set: |config, value| parse_path(value).map(|parsed| config.process.syslog_socket = parsed),
    },
    Directive {
        name: "shutdown-on-sigterm",
        alias: None,
        value: "OPTION...",
        help: "The SHUTDOWN options to use on SIGTERM: `default`, or any of `save`, `nosave`, `now` and `force`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.process.on_sigterm.show(),
        set: |config, value| {
            StopOptions::parse(value).map(|parsed| config.process.on_sigterm = parsed)
        },
    },
    Directive {
        name: "shutdown-on-sigint",
        alias: None,
        value: "OPTION...",
        help: "The SHUTDOWN options to use on SIGINT: `default`, or any of `save`, `nosave`, `now` and `force`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.process.on_sigint.show(),
        set: |config, value| {
            StopOptions::parse(value).map(|parsed| config.process.on_sigint = parsed)
        },
    },
    Directive {
        name: "enable-debug-command",
        alias: None,
        value: "no|yes|local",
        help: "Which clients may use DEBUG. `local` means those on the loopback interface or the Unix socket.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| choice(ALLOWED, config.process.debug_command),
        set: |config, value| {
            parse_choice(ALLOWED, value).map(|parsed| config.process.debug_command = parsed)
        },
    },
];
