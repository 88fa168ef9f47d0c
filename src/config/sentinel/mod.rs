//! What a Sentinel keeps in its file, and the `sentinel` lines that say it.

mod options;

use std::collections::BTreeMap;
use std::net::IpAddr;

pub use self::options::{GroupOptions, OptionKind, OptionSpec, Options};
use super::values::{Parsed, parse_integer, text};

const ID_LEN: usize = 40;
const MAX_NAME_LEN: usize = 255;

/// An IP address in its usual form, or a host name, and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl HostPort {
    pub fn parse(host: &[u8], port: &[u8]) -> Parsed<Self> {
        Ok(Self {
            host: parse_host(host)?,
            port: parse_integer(port, 0..=u16::MAX.into()).or(Err("Invalid port number."))?,
        })
    }

    pub fn is_named(&self) -> bool {
        self.host.parse::<IpAddr>().is_err()
    }
}

fn parse_host(host: &[u8]) -> Parsed<String> {
    let host = String::from_utf8_lossy(host);
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    match host.parse::<IpAddr>() {
        Ok(ip) => Ok(ip.to_string()),
        Err(_) if (1..=MAX_NAME_LEN).contains(&host.len()) && host.bytes().all(is_fit) => {
            Ok(host.into())
        }
        Err(_) => Err("Invalid IP address or hostname specified".into()),
    }
}

/// A primary's name is one word in events and one field in hello messages, so it may contain no space or comma.
pub fn parse_group_name(name: &[u8]) -> Parsed<String> {
    let is_unfit = |letter: char| letter.is_whitespace() || letter.is_control() || letter == ',';
    match str::from_utf8(name) {
        Ok(name) if (1..=MAX_NAME_LEN).contains(&name.len()) && !name.contains(is_unfit) => {
            Ok(name.into())
        }
        _ => Err("A master name is up to 255 bytes of text, with no space or comma.".into()),
    }
}

pub fn parse_id(id: &[u8]) -> Parsed<String> {
    match id.len() == ID_LEN && id.iter().all(u8::is_ascii_alphanumeric) {
        true => Ok(String::from_utf8_lossy(id).into()),
        false => Err(format!("an id is {ID_LEN} letters and digits")),
    }
}

pub fn parse_epoch(epoch: &[u8]) -> Parsed<u64> {
    parse_integer(epoch, 0..=i64::MAX)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SentinelState {
    /// Empty before the first start.
    pub id: String,
    pub epoch: u64,
    pub options: Options,
    pub groups: BTreeMap<String, GroupState>,
}

/// A primary, with its replicas and the other Sentinels that watch it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupState {
    pub primary: HostPort,
    pub options: GroupOptions,
    /// The epoch of the failover that chose this primary.
    pub config_epoch: u64,
    /// The last epoch in which this Sentinel has voted.
    pub vote_epoch: u64,
    pub replicas: Vec<HostPort>,
    /// The other Sentinels, by ID.
    pub sentinels: BTreeMap<String, HostPort>,
}

impl GroupState {
    pub fn new(primary: HostPort, options: GroupOptions) -> Self {
        Self {
            primary,
            options,
            config_epoch: 0,
            vote_epoch: 0,
            replicas: Vec::new(),
            sentinels: BTreeMap::new(),
        }
    }
}

/// The words after `sentinel`, the first in lower case.
pub type Words = Vec<Vec<u8>>;

pub(crate) struct Line {
    pub words: Words,
    /// The line holds a default, so it need not be added to the file.
    pub is_implied: bool,
}

impl SentinelState {
    /// Lines may come in any order. Each is paired with its location, for error messages, which never quote a
    /// value.
    pub fn read(mut lines: Vec<(String, Words)>) -> Parsed<Self> {
        lines.sort_by_key(|(_, words)| match words.first().map(Vec::as_slice) {
            Some(b"resolve-hostnames") => 0,
            Some(b"monitor") => 1,
            _ => 2,
        });
        let mut state = Self::default();
        for (place, words) in lines {
            let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
            let outcome = state.apply(&words);
            outcome.map_err(|cause| format!("{place}: sentinel: {cause}"))?;
        }
        Ok(state)
    }

    fn apply(&mut self, words: &[&[u8]]) -> Parsed<()> {
        match *words {
            [b"myid", id] => self.id = parse_id(id)?,
            [b"current-epoch", epoch] => self.epoch = parse_epoch(epoch)?,
            [b"monitor", name, host, port, quorum] => {
                let options = GroupOptions::with_quorum(quorum)?;
                let group = GroupState::new(self.address(host, port)?, options);
                if self.groups.insert(parse_group_name(name)?, group).is_some() {
                    return Err("Duplicate master name.".into());
                }
            }
            [b"config-epoch", name, epoch] => self.group(name)?.config_epoch = parse_epoch(epoch)?,
            [b"leader-epoch", name, epoch] => self.group(name)?.vote_epoch = parse_epoch(epoch)?,
            [b"known-replica" | b"known-slave", name, host, port] => {
                let address = self.address(host, port)?;
                self.group(name)?.replicas.push(address);
            }
            [b"known-sentinel", name, host, port, id] => {
                let address = self.address(host, port)?;
                self.group(name)?.sentinels.insert(parse_id(id)?, address);
            }
            [b"rename-command", name, old, new] => self.group(name)?.options.rename(old, new)?,
            [option, value] if let Some(spec) = OptionSpec::find(Options::SPECS, option) => {
                (spec.set)(&mut self.options, value)?;
            }
            [option, name, value]
                if let Some(spec) = OptionSpec::find(GroupOptions::SPECS, option) =>
            {
                (spec.set)(&mut self.group(name)?.options, value)?;
            }
            _ => return Err("unknown option, or the wrong number of values".into()),
        }
        Ok(())
    }

    fn address(&self, host: &[u8], port: &[u8]) -> Parsed<HostPort> {
        let address = HostPort::parse(host, port)?;
        match address.is_named() && !self.options.resolves_names {
            true => Err("a host name needs 'sentinel resolve-hostnames yes'".into()),
            false => Ok(address),
        }
    }

    fn group(&mut self, name: &[u8]) -> Parsed<&mut GroupState> {
        let group = self.groups.get_mut(&*String::from_utf8_lossy(name));
        group.ok_or("no 'sentinel monitor' line has that master name".into())
    }

    pub(crate) fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut add = |is_implied, words: &[&[u8]]| {
            let words = words.iter().map(|word| word.to_vec()).collect();
            lines.push(Line { words, is_implied });
        };
        add(false, &[b"myid", self.id.as_bytes()]);
        add(false, &[b"current-epoch", &text(self.epoch)]);
        for spec in Options::SPECS {
            let value = (spec.get)(&self.options);
            let is_default = value == (spec.get)(&Options::default());
            add(is_default, &[spec.name.as_bytes(), &value]);
        }
        let words_of = |address: &HostPort| (text(&address.host), text(address.port));
        for (name, group) in &self.groups {
            let name = name.as_bytes();
            let options = &group.options;
            let (host, port) = words_of(&group.primary);
            add(
                false,
                &[b"monitor", name, &host, &port, &text(options.quorum)],
            );
            for spec in GroupOptions::SPECS {
                let value = (spec.get)(options);
                let is_default = value == (spec.get)(&GroupOptions::default());
                // Redis takes an empty password or script for a real one.
                if !value.is_empty() {
                    add(is_default, &[spec.name.as_bytes(), name, &value]);
                }
            }
            for (old, new) in &options.renames {
                add(false, &[b"rename-command", name, old, new]);
            }
            add(false, &[b"config-epoch", name, &text(group.config_epoch)]);
            add(false, &[b"leader-epoch", name, &text(group.vote_epoch)]);
            for (host, port) in group.replicas.iter().map(words_of) {
                add(false, &[b"known-replica", name, &host, &port]);
            }
            for (id, address) in &group.sentinels {
                let (host, port) = words_of(address);
                add(
                    false,
                    &[b"known-sentinel", name, &host, &port, id.as_bytes()],
                );
            }
        }
        lines
    }
}
