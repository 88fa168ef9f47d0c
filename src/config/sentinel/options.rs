//! A Sentinel's options, and those of each primary that it watches. Each set of options has one table, which
//! both `sentinel.conf` and the SENTINEL SET and CONFIG commands use.

use std::collections::BTreeMap;

use super::parse_host;
use crate::config::values::{Parsed, parse_integer, parse_yes_or_no, text, yes_or_no};
use crate::primitives::time::Millis;

/// The longest period that an option may give. It is over thirty years, and small enough that no sum of periods overflows.
const MAX_PERIOD_MS: i64 = 1 << 40;
const MAX_TEXT_LEN: usize = 16 << 10;
const MAX_RENAMES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptionKind {
    Plain,
    /// The value is hidden in events.
    Secret,
    /// The value is the path of a script. The string is the script's name in error messages.
    Script(&'static str),
    /// No command can get or set it.
    FileOnly,
}

pub struct OptionSpec<T> {
    pub name: &'static str,
    pub kind: OptionKind,
    pub get: fn(&T) -> Vec<u8>,
    pub set: fn(&mut T, &[u8]) -> Parsed<()>,
}

impl<T> OptionSpec<T> {
    pub fn find<'a>(specs: impl IntoIterator<Item = &'a Self>, name: &[u8]) -> Option<&'a Self> {
        let is_named = |spec: &&Self| name.eq_ignore_ascii_case(spec.name.as_bytes());
        specs.into_iter().find(is_named)
    }
}

/// An empty text or a port of 0 means that the option is not set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub resolves_names: bool,
    pub announces_names: bool,
    pub announced_host: String,
    pub announced_port: u16,
    /// For logging in to other Sentinels.
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub may_set_scripts: bool,
}

impl Options {
    pub const SPECS: &[OptionSpec<Self>] = &[
        OptionSpec {
            name: "resolve-hostnames",
            kind: OptionKind::Plain,
            get: |of| yes_or_no(of.resolves_names),
            set: |of, value| parse_yes_or_no(value).map(|parsed| of.resolves_names = parsed),
        },
        OptionSpec {
            name: "announce-hostnames",
            kind: OptionKind::Plain,
            get: |of| yes_or_no(of.announces_names),
            set: |of, value| parse_yes_or_no(value).map(|parsed| of.announces_names = parsed),
        },
        OptionSpec {
            name: "announce-ip",
            kind: OptionKind::Plain,
            get: |of| text(&of.announced_host),
            set: |of, value| {
                let host = (!value.is_empty()).then(|| parse_host(value)).transpose();
                host.map(|parsed| of.announced_host = parsed.unwrap_or_default())
            },
        },
        OptionSpec {
            name: "announce-port",
            kind: OptionKind::Plain,
            get: |of| text(of.announced_port),
            set: |of, value| {
                parse_integer(value, 0..=u16::MAX.into()).map(|parsed| of.announced_port = parsed)
            },
        },
        OptionSpec {
            name: "sentinel-user",
            kind: OptionKind::Plain,
            get: |of| of.user.clone(),
            set: |of, value| parse_text(value).map(|parsed| of.user = parsed),
        },
        OptionSpec {
            name: "sentinel-pass",
            kind: OptionKind::Secret,
            get: |of| of.password.clone(),
            set: |of, value| parse_text(value).map(|parsed| of.password = parsed),
        },
        OptionSpec {
            name: "deny-scripts-reconfig",
            kind: OptionKind::FileOnly,
            get: |of| yes_or_no(!of.may_set_scripts),
            set: |of, value| parse_yes_or_no(value).map(|parsed| of.may_set_scripts = !parsed),
        },
    ];

    pub fn live_specs() -> impl Iterator<Item = &'static OptionSpec<Self>> {
        Self::SPECS
            .iter()
            .filter(|spec| spec.kind != OptionKind::FileOnly)
    }
}

/// The options of one monitored primary and its replicas. An empty text means that the option is not set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupOptions {
    pub quorum: usize,
    pub down_after: Millis,
    pub failover_timeout: Millis,
    pub parallel_syncs: usize,
    /// How long a restarted primary may reply LOADING before it is marked as down. 0 means no limit.
    pub reboot_down_after: Millis,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub notification_script: Vec<u8>,
    pub reconfig_script: Vec<u8>,
    /// What `rename-command` has renamed commands to on the monitored servers, keyed by the real name in upper case.
    pub renames: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Default for GroupOptions {
    fn default() -> Self {
        Self {
            quorum: 1,
            down_after: 30_000,
            failover_timeout: 180_000,
            parallel_syncs: 1,
            reboot_down_after: 0,
            user: Vec::new(),
            password: Vec::new(),
            notification_script: Vec::new(),
            reconfig_script: Vec::new(),
            renames: BTreeMap::new(),
        }
    }
}

impl GroupOptions {
    pub const SPECS: &[OptionSpec<Self>] = &[
        OptionSpec {
            name: "down-after-milliseconds",
            kind: OptionKind::Plain,
            get: |of| text(of.down_after),
            set: |of, value| Self::parse_period(value).map(|parsed| of.down_after = parsed),
        },
        OptionSpec {
            name: "failover-timeout",
            kind: OptionKind::Plain,
            get: |of| text(of.failover_timeout),
            set: |of, value| Self::parse_period(value).map(|parsed| of.failover_timeout = parsed),
        },
        OptionSpec {
            name: "parallel-syncs",
            kind: OptionKind::Plain,
            get: |of| text(of.parallel_syncs),
            set: |of, value| parse_count(value).map(|parsed| of.parallel_syncs = parsed),
        },
        OptionSpec {
            name: "master-reboot-down-after-period",
            kind: OptionKind::Plain,
            get: |of| text(of.reboot_down_after),
            set: |of, value| {
                parse_integer(value, 0..=MAX_PERIOD_MS).map(|parsed| of.reboot_down_after = parsed)
            },
        },
        OptionSpec {
            name: "auth-user",
            kind: OptionKind::Plain,
            get: |of| of.user.clone(),
            set: |of, value| parse_text(value).map(|parsed| of.user = parsed),
        },
        OptionSpec {
            name: "auth-pass",
            kind: OptionKind::Secret,
            get: |of| of.password.clone(),
            set: |of, value| parse_text(value).map(|parsed| of.password = parsed),
        },
        OptionSpec {
            name: "notification-script",
            kind: OptionKind::Script("Notification"),
            get: |of| of.notification_script.clone(),
            set: |of, value| parse_text(value).map(|parsed| of.notification_script = parsed),
        },
        OptionSpec {
            name: "client-reconfig-script",
            kind: OptionKind::Script("Client reconfiguration"),
            get: |of| of.reconfig_script.clone(),
            set: |of, value| parse_text(value).map(|parsed| of.reconfig_script = parsed),
        },
    ];

    /// This option is apart from the others because the file has it in the `monitor` line.
    pub const QUORUM: OptionSpec<Self> = OptionSpec {
        name: "quorum",
        kind: OptionKind::Plain,
        get: |of| text(of.quorum),
        set: |of, value| parse_count(value).map(|parsed| of.quorum = parsed),
    };

    pub fn with_quorum(quorum: &[u8]) -> Parsed<Self> {
        Ok(Self {
            quorum: parse_count(quorum).or(Err("Quorum must be 1 or greater."))?,
            ..Self::default()
        })
    }

    pub fn parse_period(value: &[u8]) -> Parsed<Millis> {
        parse_integer(value, 1..=MAX_PERIOD_MS)
    }

    /// Renaming a command to itself undoes its renaming.
    pub fn rename(&mut self, old: &[u8], new: &[u8]) -> Parsed<()> {
        let old = parse_text(old)?.to_ascii_uppercase();
        let new = parse_text(new)?;
        let is_full = self.renames.len() == MAX_RENAMES && !self.renames.contains_key(&old);
        if old.is_empty() || new.is_empty() || is_full {
            return Err("a name is empty, or too many commands are renamed".into());
        }
        self.renames.remove(&old);
        if !old.eq_ignore_ascii_case(&new) {
            self.renames.insert(old, new);
        }
        Ok(())
    }

    pub fn scripts(&self) -> impl Iterator<Item = &[u8]> {
        let paths = [&self.notification_script[..], &self.reconfig_script];
        paths.into_iter().filter(|path| !path.is_empty())
    }
}

fn parse_count(value: &[u8]) -> Parsed<usize> {
    parse_integer(value, 1..=i32::MAX.into())
}

fn parse_text(value: &[u8]) -> Parsed<Vec<u8>> {
    match value.len() <= MAX_TEXT_LEN {
        true => Ok(value.to_vec()),
        false => Err("it is over 16 KB long".into()),
    }
}
