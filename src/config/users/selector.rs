//! One set of commands, keys, channels and databases. A command needs one selector that allows all that it uses.

use super::commands::CommandRights;
use super::databases::DatabaseRights;
use super::denial::Reason;
use super::patterns::{Patterns, Rights};
use super::rule::Fault;
use crate::catalog::{Args, ChannelUse, CommandSpec, KeyUse, Keyword, Topic};
use crate::store::keyspace::DbIndex;

/// `acl-pubsub-default`: the channels that a selector starts with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NewChannels {
    #[default]
    None,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    commands: CommandRights,
    pub(super) keys: Patterns,
    channels: Patterns,
    databases: DatabaseRights,
}

/// Why a command was refused, and the index of the refused argument. The greatest refusal is from the selector
/// that came closest to allowing the command.
pub(super) type Refusal = (Reason, usize);

impl Selector {
    pub(super) fn new(channels: NewChannels) -> Self {
        Self {
            commands: CommandRights::all(false),
            keys: Patterns::default(),
            channels: match channels {
                NewChannels::None => Patterns::default(),
                NewChannels::All => Patterns::all(),
            },
            databases: DatabaseRights::All,
        }
    }

    pub(super) fn unrestricted() -> Self {
        Self {
            commands: CommandRights::all(true),
            keys: Patterns::all(),
            channels: Patterns::all(),
            databases: DatabaseRights::All,
        }
    }

    pub(super) fn apply(&mut self, rule: &[u8]) -> Result<(), Fault> {
        match (&*Keyword::new(rule), rule) {
            (b"ALLKEYS" | b"~*", _) => self.keys = Patterns::all(),
            (b"RESETKEYS", _) => self.keys = Patterns::default(),
            (b"ALLCHANNELS" | b"&*", _) => self.channels = Patterns::all(),
            (b"RESETCHANNELS", _) => self.channels = Patterns::default(),
            (b"ALLDBS", _) => self.databases = DatabaseRights::All,
            (b"RESETDBS", _) => self.databases = DatabaseRights::NONE,
            (_, [b'd' | b'D', b'b' | b'B', b'=', list @ ..]) => {
                self.databases = DatabaseRights::parse(list)?
            }
            (b"ALLCOMMANDS", _) => self.commands = CommandRights::all(true),
            (b"NOCOMMANDS", _) => self.commands = CommandRights::all(false),
            (_, [b'~' | b'%', ..]) if self.keys.is_all => return Err(Fault::HasAllKeys),
            (_, [b'~', pattern @ ..]) => self.keys.add(pattern, Rights::all())?,
            (_, [b'%', rest @ ..]) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let rights = match &*Keyword::new(parts.next().unwrap_or_default()) {
                    b"R" => Rights::READ,
                    b"W" => Rights::WRITE,
                    b"RW" | b"WR" => Rights::all(),
                    _ => return Err(Fault::Syntax),
                };
                self.keys.add(parts.next().unwrap_or_default(), rights)?;
            }
            (_, [b'&', ..]) if self.channels.is_all => return Err(Fault::HasAllChannels),
            (_, [b'&', pattern @ ..]) => self.channels.add(pattern, Rights::all())?,
            (_, [b'+' | b'-', ..]) => self.commands.apply(rule)?,
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.keys.is_all
            && self.channels.is_all
            && self.commands.allows_all()
            && !self.limits_databases()
    }

    pub(super) fn limits_databases(&self) -> bool {
        self.databases != DatabaseRights::All
    }

    #[inline]
    pub(super) fn allows_on_key(
        &self,
        db: DbIndex,
        command: &CommandSpec,
        key: &[u8],
        needed: Rights,
    ) -> bool {
        self.commands.allows(command) && self.keys.allow(key, needed) && self.databases.allow(db)
    }

    /// Whether the selector allows the command in this database.
    pub(super) fn allows_in(&self, db: DbIndex, command: &CommandSpec) -> bool {
        self.commands.allows(command) && self.databases.allow(db)
    }

    pub(super) fn check(
        &self,
        db: DbIndex,
        command: &CommandSpec,
        args: &Args,
    ) -> Result<(), Refusal> {
        if let Some(at) = self.databases.refuse(db, command, args) {
            return Err((Reason::Database, at));
        }
        if !self.commands.allows_call(command, args) {
            return Err((Reason::Command, 0));
        }
        let mut refused = None;
        if !self.keys.is_all {
            command.for_each_key(args, |at, usage| {
                if refused.is_none()
                    && !usage.contains(KeyUse::NOT_KEY)
                    && !self.keys.allow(args.get(at), Rights::needed_for(usage))
                {
                    refused = Some((Reason::Key, at));
                }
            });
        }
        if refused.is_none()
            && let Some(usage) = command.channels
        {
            let (topic, mut places) = match usage {
                ChannelUse::Publishes => (Topic::Channel, 1..2),
                ChannelUse::Subscribes(topic) => (topic, 1..args.len()),
                ChannelUse::Unrestricted => return Ok(()),
            };
            let place = places.find(|&at| !self.allows_channel(topic, args.get(at)));
            refused = place.map(|at| (Reason::Channel, at));
        }
        refused.map_or(Ok(()), Err)
    }

    /// A pattern that is subscribed to must be one of the selector's, letter for letter.
    pub(super) fn allows_channel(&self, topic: Topic, name: &[u8]) -> bool {
        match topic {
            Topic::Pattern => self.channels.include(name, Rights::all()),
            Topic::Channel | Topic::ShardChannel => self.channels.allow(name, Rights::all()),
        }
    }

    pub(super) fn reads_every_key(&self) -> bool {
        self.keys.include(b"*", Rights::READ)
    }

    pub fn command_rules(&self) -> &[Vec<u8>] {
        self.commands.rules()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        self.keys.rules("~")
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        self.channels.rules("&")
    }

    pub fn database_rule(&self) -> Option<String> {
        self.databases.rule()
    }

    /// The ACL rules that recreate this selector, whatever `acl-pubsub-default` is.
    pub(super) fn rules(&self) -> Vec<Vec<u8>> {
        let mut rules = self.key_rules();
        rules.extend((!self.channels.is_all).then(|| b"resetchannels".to_vec()));
        rules.extend(self.channel_rules());
        rules.extend(self.database_rule().map(String::into_bytes));
        rules.extend_from_slice(self.command_rules());
        rules
    }
}
