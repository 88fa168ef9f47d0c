//! Which commands a selector allows. Rules use the real names, whatever `rename-command` says.

use std::collections::{BTreeMap, BTreeSet};

use super::absent;
use super::rule::{Fault, is_one_word};
use crate::catalog::{Args, Categories, CommandSpec, Flags, Registry};

pub fn category_named(name: &[u8]) -> Option<Categories> {
    Categories::named(name).or(absent::is_category(name).then_some(Categories::empty()))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct CommandRights {
    /// Whether each command is allowed, indexed by its ID.
    allowed: Box<[bool]>,
    /// For a denied command, the first arguments with which it is allowed anyway, in lower case.
    first_arguments: BTreeMap<u16, BTreeSet<Vec<u8>>>,
    /// `+@all` or `-@all`, and the rules since that no later one has replaced, in lower case.
    rules: Vec<Vec<u8>>,
}

impl CommandRights {
    pub fn all(is_allowed: bool) -> Self {
        Self {
            allowed: vec![is_allowed; Registry::get().all().len()].into(),
            first_arguments: BTreeMap::new(),
            rules: vec![if is_allowed { b"+@all" } else { b"-@all" }.to_vec()],
        }
    }

    /// Applies a rule that begins with `+` or `-`.
    pub fn apply(&mut self, rule: &[u8]) -> Result<(), Fault> {
        let rule = rule.to_ascii_lowercase();
        let is_allowed = rule[0] == b'+';
        let subject = &rule[1..];
        match subject {
            b"@all" => {
                *self = Self::all(is_allowed);
                return Ok(());
            }
            [b'@', name @ ..] => {
                let category = category_named(name).ok_or(Fault::UnknownName)?;
                let commands = Registry::get().all().iter();
                commands
                    .filter(|command| command.categories.intersects(category))
                    .for_each(|command| self.set(command, is_allowed));
            }
            _ => self.apply_to_command(subject, is_allowed)?,
        }
        self.rules
            .retain(|earlier| !matches!(earlier[1..].strip_prefix(subject), Some([] | [b'|', ..])));
        self.rules.push(rule);
        Ok(())
    }

    fn apply_to_command(&mut self, subject: &[u8], is_allowed: bool) -> Result<(), Fault> {
        if let Some(command) = Registry::by_real_name(subject) {
            self.set(command, is_allowed);
            return Ok(());
        }
        if absent::is_command(subject) {
            return Ok(());
        }
        let (name, argument) = match memchr::memrchr(b'|', subject) {
            Some(bar) => (&subject[..bar], &subject[bar + 1..]),
            None => (subject, subject),
        };
        match Registry::by_real_name(name) {
            Some(command) if is_allowed => self.allow_first_argument(command, argument),
            _ => Err(Fault::UnknownName),
        }
    }

    fn allow_first_argument(
        &mut self,
        command: &CommandSpec,
        argument: &[u8],
    ) -> Result<(), Fault> {
        if command.is_subcommand() {
            return Err(Fault::ArgumentOfSubcommand);
        }
        if argument.is_empty() || !is_one_word(argument) {
            return Err(Fault::Syntax);
        }
        if !command.subcommands.is_empty() {
            return Err(Fault::UnknownName);
        }
        let arguments = self.first_arguments.entry(command.id).or_default();
        arguments.insert(argument.to_vec());
        Ok(())
    }

    fn set(&mut self, command: &CommandSpec, is_allowed: bool) {
        for id in command.subcommands.iter().chain([&command.id]) {
            self.allowed[usize::from(*id)] = is_allowed;
        }
        self.first_arguments.remove(&command.id);
    }

    pub fn allows_all(&self) -> bool {
        !self.allowed.contains(&false)
    }

    /// Whether the command is allowed with any arguments.
    #[inline]
    pub fn allows(&self, command: &CommandSpec) -> bool {
        self.allowed[usize::from(command.id)]
    }

    pub fn allows_call(&self, command: &CommandSpec, args: &Args) -> bool {
        let is_listed = |(listed, argument): (&BTreeSet<_>, &[u8])| {
            listed.contains(&argument.to_ascii_lowercase())
        };
        self.allows(command)
            || command.flags.contains(Flags::NO_AUTH)
            || (self.first_arguments.get(&command.id))
                .zip(args.optional(1))
                .is_some_and(is_listed)
    }

    pub fn rules(&self) -> &[Vec<u8>] {
        &self.rules
    }
}
