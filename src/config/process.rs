//! The directives of the process: how it starts and stops, and who may debug it.

use std::path::PathBuf;

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, choice, parse_choice, parse_choices, parse_integer, parse_path, parse_yes_or_no, path,
    text, words, yes_or_no,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervised {
    No,
    Systemd,
    Upstart,
    /// Supervised by whichever of those started the process.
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

impl Allowed {
    pub fn admits(self, is_local: bool) -> bool {
        self == Self::All || (self == Self::Local && is_local)
    }
}

/// What is done with the score by which the kernel chooses a process to kill when memory runs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomScore {
    Kept,
    /// The configured value is added to the one that the process began with.
    Relative,
    Absolute,
}

/// SHUTDOWN's options.
#[derive(Clone, Debug, Default)]
pub struct StopOptions(Vec<&'static str>);

impl StopOptions {
    const NAMES: [&str; 6] = ["save", "nosave", "now", "force", "safe", "failover"];

    /// Returns `None` if a word is no option, or if the options contradict each other.
    pub fn of<'a>(words: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let known = |word: &[u8]| {
            Self::NAMES
                .into_iter()
                .find(|name| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        let options: Vec<_> = words.map(known).collect::<Option<_>>()?;
        (!options.contains(&"save") || !options.contains(&"nosave")).then_some(Self(options))
    }

    /// A cluster's primary that has slots refuses to stop.
    pub fn is_safe(&self) -> bool {
        self.0.contains(&"safe")
    }

    /// A cluster's primary first has a replica take its place.
    pub fn fails_over(&self) -> bool {
        self.0.contains(&"failover")
    }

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
        let chosen = parse_choices(&[&["default"][..], &Self::NAMES].concat(), value)?;
        let options = chosen.into_iter().filter(|&option| option != "default");
        Self::of(options.map(str::as_bytes))
            .ok_or("shutdown options SAVE and NOSAVE can't be used simultaneously".into())
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub daemonize: bool,
    pub supervised: Supervised,
    pub pidfile: Option<PathBuf>,
    pub on_sigterm: StopOptions,
    pub on_sigint: StopOptions,
    pub debug_command: Allowed,
    pub protected_configs: Allowed,
    pub pins_workers: bool,
    pub oom_score: OomScore,
    /// For a primary, a replica and a child process. There is no child process here.
    pub oom_score_values: [i32; 3],
}

impl Default for Process {
    fn default() -> Self {
        Self {
            daemonize: false,
            supervised: Supervised::No,
            pidfile: None,
            on_sigterm: StopOptions::default(),
            on_sigint: StopOptions::default(),
            debug_command: Allowed::Nobody,
            protected_configs: Allowed::Nobody,
            pins_workers: true,
            oom_score: OomScore::Kept,
            oom_score_values: [0, 200, 800],
        }
    }
}

const SUPERVISORS: &[(&str, Supervised)] = &[
    ("upstart", Supervised::Upstart),
    ("systemd", Supervised::Systemd),
    ("auto", Supervised::Auto),
    ("no", Supervised::No),
];

const OOM_SCORES: &[(&str, OomScore)] = &[
    ("no", OomScore::Kept),
    ("yes", OomScore::Relative),
    ("relative", OomScore::Relative),
    ("absolute", OomScore::Absolute),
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
        value: "no|systemd|upstart|auto",
        help: "Tell systemd when the data is loaded, and when the server stops. Upstart is told when the process has started.",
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
        name: "shutdown-on-sigterm",
        alias: None,
        value: "OPTION...",
        help: "The SHUTDOWN options to use on SIGTERM: `default`, or any of `save`, `nosave`, `now`, `force`, `safe` and `failover`.",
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
        help: "The SHUTDOWN options to use on SIGINT: `default`, or any of `save`, `nosave`, `now`, `force`, `safe` and `failover`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.process.on_sigint.show(),
        set: |config, value| {
            StopOptions::parse(value).map(|parsed| config.process.on_sigint = parsed)
        },
    },
    Directive {
        name: "oom-score-adj",
        alias: None,
        value: "no|relative|absolute",
        help: "Set the process's OOM score adjustment to a value of `oom-score-adj-values`. `relative`, or `yes`, adds that to the adjustment that the process began with.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| choice(OOM_SCORES, config.process.oom_score),
        set: |config, value| {
            parse_choice(OOM_SCORES, value).map(|parsed| config.process.oom_score = parsed)
        },
    },
    Directive {
        name: "oom-score-adj-values",
        alias: None,
        value: "SCORE...",
        help: "Three adjustments: for a primary, for a replica, and one for child processes that shardine does not need.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| {
            text(
                config
                    .process
                    .oom_score_values
                    .map(|score| score.to_string())
                    .join(" "),
            )
        },
        set: |config, value| {
            parse_scores(value).map(|parsed| config.process.oom_score_values = parsed)
        },
    },
    Directive {
        name: "enable-protected-configs",
        alias: None,
        value: "no|yes|local",
        help: "Which clients may change `dir` and `dbfilename` with CONFIG SET. Such a client can write files wherever the server can.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| choice(ALLOWED, config.process.protected_configs),
        set: |config, value| {
            parse_choice(ALLOWED, value).map(|parsed| config.process.protected_configs = parsed)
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

fn parse_scores(value: &[u8]) -> Parsed<[i32; 3]> {
    let scores: Vec<_> = words(value)
        .map(|word| parse_integer(word, -2000..=2000))
        .collect();
    match scores[..] {
        [Ok(primary), Ok(replica), Ok(child)] => Ok([primary, replica, child]),
        [_, _, _] => {
            Err("Invalid oom-score-adj-values, elements must be between -2000 and 2000.".into())
        }
        _ => Err("wrong number of arguments".into()),
    }
}
