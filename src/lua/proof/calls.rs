//! Judges a call of `redis.call`, by where its command's table entry says that the keys are.

use super::Effects;
use super::flow::{Analysis, Attempt};
use super::value::{Data, List, Value, Word};
use crate::catalog::{Args, Begin, CommandSpec, Find, KeySpec, KeyUse, Registry, Traits};
use crate::primitives::number::parse_int;

/// What matters of one of a command's arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It is an element of KEYS, if it is there at all.
    Key,
    Count(usize),
    Other,
}

impl Role {
    fn of(value: &Value) -> Self {
        if matches!(value.data, Data::Nothing | Data::Key) {
            return Self::Key;
        }
        let count = match value.literals().as_deref() {
            Some([text]) => parse_int(text).and_then(|count| count.try_into().ok()),
            _ => None,
        };
        count.map_or(Self::Other, Self::Count)
    }
}

/// The roles of a call's words, from the command's name on. The last stands for all later ones too.
struct Roles(Vec<Role>);

impl Roles {
    fn of(words: &List) -> Self {
        Self(
            words
                .fixed
                .iter()
                .chain([&words.rest])
                .map(Role::of)
                .collect(),
        )
    }

    fn get(&self, at: usize) -> Role {
        self.0[at.min(self.0.len() - 1)]
    }

    /// Whether every word that the command may take as a key is an element of KEYS.
    fn has_only_declared_keys(&self, command: &CommandSpec) -> bool {
        let is_declared = |spec: &KeySpec| {
            let Begin::Index(begin) = spec.begin else {
                return false;
            };
            let (first, count) = match (spec.find, self.get(begin)) {
                (
                    Find::Range {
                        last: last @ 0..,
                        step,
                        ..
                    },
                    _,
                ) => (begin, last as usize / step + 1),
                (Find::Range { .. }, _) => (begin, usize::MAX),
                (Find::Counted { .. }, Role::Count(count)) => (begin + 1, count),
                (Find::Counted { .. }, _) => (begin + 1, usize::MAX),
            };
            let mut places = (first..).step_by(spec.step()).take(count.min(self.0.len()));
            places.all(|at| self.get(at) == Role::Key)
        };
        let mut specs = command.keys.iter();
        (command.key_finder.is_none() || command.only_key.is_some())
            && specs.all(|spec| spec.usage.contains(KeyUse::NOT_KEY) || is_declared(spec))
    }
}

impl Effects {
    fn add(&mut self, command: &CommandSpec) {
        self.writes |= command.is_logged();
        self.uses_channels |= command.channels.is_some();
    }
}

/// A call whose command is named by an element of ARGV, as lock libraries do to choose between PUBLISH and SPUBLISH.
pub struct NamedByArgument {
    pub line: u32,
    number: usize,
    roles: Roles,
}

impl NamedByArgument {
    pub fn is_confined(&self, argv: &Args, effects: &mut Effects) -> bool {
        let name = self.number.checked_sub(1).and_then(|at| argv.optional(at));
        // A call with no name or an unknown one fails.
        name.and_then(|name| Registry::served().find(name))
            .is_none_or(|command| {
                effects.add(command);
                command.has(Traits::CONFINED) && self.roles.has_only_declared_keys(command)
            })
    }
}

impl Analysis<'_> {
    pub fn examine_command(&mut self, words: &List) -> Attempt<()> {
        let names = match &words.get(0).data {
            Data::Nothing => return Ok(()),
            Data::OneOf(names) => names,
            Data::Key | Data::Anything => return Err("it computes the name of a command".into()),
        };
        for name in names {
            match *name {
                Word::Literal(name) => {
                    for command in commands_named(name, words.get(1)) {
                        self.examine_known(command, words)?;
                    }
                }
                Word::Argument(number) => self.proof.named_by_arguments.push(NamedByArgument {
                    line: self.line,
                    number,
                    roles: Roles::of(words),
                }),
            }
        }
        Ok(())
    }

    fn examine_known(&mut self, command: &CommandSpec, words: &List) -> Attempt<()> {
        let name = || command.name.to_uppercase().replace('|', " ");
        if !command.has(Traits::CONFINED) {
            return Err(format!("it calls {}, which may use any shard", name()));
        }
        self.proof.effects.add(command);
        if self.proof.undeclared_key.is_none() && !Roles::of(words).has_only_declared_keys(command)
        {
            let cause = format!(
                "it gives {} a key that may not be an element of KEYS",
                name()
            );
            self.proof.undeclared_key = Some(self.obstacle(cause));
        }
        Ok(())
    }
}

/// The commands that a call may run, given its first word and what its second could be.
fn commands_named(name: &[u8], second: &Value) -> Vec<&'static CommandSpec> {
    let registry = Registry::served();
    let Some(command) = registry.find(name) else {
        return Vec::new();
    };
    if command.subcommands.is_empty() {
        return vec![command];
    }
    let names = second.literals();
    let is_named = |command: &&CommandSpec| {
        (names.as_ref()).is_none_or(|names| names.iter().any(|name| command.is_named(name)))
    };
    let subcommands = command.subcommands.iter();
    let subcommands = subcommands.map(|&id| &registry.all()[usize::from(id)]);
    subcommands.filter(is_named).collect()
}
