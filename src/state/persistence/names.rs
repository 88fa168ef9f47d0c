//! `rename-command` in the AOF and the replication stream.
//!
//! Redis reads a log under its new names, so a renamed command is written under its new name. A hint
//! goes before it: `PING shardine-next-is:flushdb`, which means nothing to Redis. From that, shardine
//! knows the command whatever names it has itself, so a log outlasts a change of names.

use std::borrow::Cow;

use super::records::{RawRecord, raw_records};
use crate::catalog::{CommandSpec, Flags, Registry, Renames};
use crate::resp::encode_request;

const HINT_PREFIX: &str = "shardine-next-is:";
/// A hint uses the first of these commands that has not itself been renamed.
const HINT_COMMANDS: [&str; 2] = ["ping", "echo"];

struct Renamed {
    real: &'static str,
    new: Vec<u8>,
    hint: Vec<u8>,
}

/// The renamed commands that a log can hold. Most servers have none, and then this does nothing.
#[derive(Default)]
pub struct LogNames(Vec<Renamed>);

impl LogNames {
    pub fn new(renames: &Renames) -> Self {
        let is_kept = |name: &&'static str| renames.name_of(name) == name.as_bytes();
        // With no way to give a hint, only the real names are sure to be read correctly.
        let Some(carrier) = HINT_COMMANDS.into_iter().find(is_kept) else {
            return Self::default();
        };
        let logged = renames.served().filter(|(real, _)| can_be_logged(real));
        let renamed = logged.map(|(real, new)| {
            let text = format!("{HINT_PREFIX}{real}");
            Renamed {
                real,
                new: new.into(),
                hint: encode_request([carrier.as_bytes(), text.as_bytes()].into_iter()),
            }
        });
        Self(renamed.collect())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces the real names in `records` with the new names, and adds the hints.
    #[inline]
    pub fn apply<'a>(&self, records: &'a [u8]) -> Cow<'a, [u8]> {
        match self.is_empty() {
            true => records.into(),
            false => self.rename(records),
        }
    }

    fn rename<'a>(&self, records: &'a [u8]) -> Cow<'a, [u8]> {
        let mut out = Vec::new();
        let mut copied = 0;
        for record in raw_records(records) {
            let name = record.name();
            let is_it = |renamed: &&Renamed| name.eq_ignore_ascii_case(renamed.real.as_bytes());
            if let Some(renamed) = self.0.iter().find(is_it) {
                let mut words: Vec<_> = record.words().collect();
                words[0] = &renamed.new;
                out.extend_from_slice(&records[copied..record.range().start]);
                out.extend_from_slice(&renamed.hint);
                out.append(&mut encode_request(words.into_iter()));
                copied = record.range().end;
            }
        }
        if copied == 0 {
            return records.into();
        }
        out.extend_from_slice(&records[copied..]);
        out.into()
    }
}

fn can_be_logged(name: &str) -> bool {
    let is_write = |command: &CommandSpec| command.is_logged();
    let registry = Registry::get();
    matches!(name, "multi" | "exec" | "select")
        || registry.find(name.as_bytes()).is_some_and(|command| {
            let mut subcommands = registry.subcommands(command);
            is_write(command) || subcommands.any(|sub| sub.flags.contains(Flags::WRITE))
        })
}

impl RawRecord<'_> {
    pub fn is_hint(self) -> bool {
        hinted_name(self.name(), self.words().nth(1).unwrap_or_default()).is_some()
    }
}

/// If a record with this name and first argument is a hint, gives the real name of the next record.
#[inline]
pub fn hinted_name<'a>(name: &[u8], argument: &'a [u8]) -> Option<&'a [u8]> {
    let is_carrier = |carrier: &&str| name.eq_ignore_ascii_case(carrier.as_bytes());
    let real = argument.strip_prefix(HINT_PREFIX.as_bytes())?;
    HINT_COMMANDS.iter().any(is_carrier).then_some(real)
}
