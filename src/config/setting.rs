//! Any directive that has a value, whether or not it has an effect here.

use super::kept::{Group, Kept};
use super::values::Parsed;
use super::{Access, Config, Directive, Flags, Resource};

#[derive(Clone, Copy)]
pub enum Setting {
    Working(&'static Directive),
    Kept(&'static Group, &'static Kept),
}

impl Setting {
    pub fn all() -> impl Iterator<Item = Self> {
        let members = |group: &'static Group| {
            group
                .members
                .iter()
                .map(move |kept| Self::Kept(group, kept))
        };
        Directive::all()
            .map(Self::Working)
            .chain(Group::all().flat_map(members))
    }

    pub fn find(name: &[u8]) -> Option<Self> {
        let is_named = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        Self::all().find(|setting| setting.names().any(is_named))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Working(directive) => directive.name,
            Self::Kept(_, kept) => kept.name,
        }
    }

    /// The directive's name, and any other spelling.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name()).chain(match self {
            Self::Working(directive) => directive.alias,
            Self::Kept(_, kept) => kept.alias,
        })
    }

    pub fn access(self) -> Access {
        match self {
            Self::Working(directive) => directive.access,
            Self::Kept(_, kept) => kept.access,
        }
    }

    pub fn resources(self) -> &'static [Resource] {
        match self.access() {
            Access::LiveWith(resources) => resources,
            Access::Protected => &[Resource::DataFiles],
            _ => &[],
        }
    }

    pub fn has(self, flags: Flags) -> bool {
        matches!(self, Self::Working(directive) if directive.flags.contains(flags))
    }

    pub fn is_hidden(self) -> bool {
        self.has(Flags::HIDDEN) || matches!(self, Self::Kept(_, kept) if kept.is_hidden)
    }

    pub fn get(self, config: &Config) -> Vec<u8> {
        match self {
            Self::Working(directive) => (directive.get)(config),
            Self::Kept(_, kept) => kept.get(config),
        }
    }

    /// An error never quotes a secret.
    pub fn set(self, config: &mut Config, value: &[u8]) -> Parsed<()> {
        match self {
            Self::Working(directive) => (directive.set)(config, value),
            Self::Kept(group, kept) => kept.set(group, config, value),
        }
    }

    pub(crate) fn shape(self) -> Shape {
        let placeholder = match self {
            Self::Working(directive) => directive.value,
            Self::Kept(_, kept) => kept.placeholder(),
        };
        match (placeholder.split(' ').count(), placeholder.ends_with("...")) {
            (1, false) => Shape::Word,
            (1, true) | (_, false) => Shape::Words,
            (_, true) if placeholder.contains('[') => Shape::Rules(RuleEnd::Keyword),
            (len, true) => Shape::Rules(RuleEnd::Length(len)),
        }
    }
}

/// How a value is written in a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Word,
    Words,
    /// Lines add up, and an empty one drops those before it.
    Rules(RuleEnd),
}

/// What ends one rule of a value that has several.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuleEnd {
    /// Each rule has this many words.
    Length(usize),
    /// The words come in pairs, and each rule begins with the same word.
    Keyword,
}

impl RuleEnd {
    pub fn split(self, words: &[String]) -> Vec<&[String]> {
        match self {
            Self::Length(len) => words.chunks(len).collect(),
            Self::Keyword => {
                let pairs = words.as_chunks::<2>().0;
                let rules = pairs.chunk_by(|_, [next, _]| *next != words[0]);
                rules.map(<[_]>::as_flattened).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::config::tests::MACHINE;

    #[test]
    fn every_directive_accepts_what_it_shows() {
        let mut config = Config::new(MACHINE);
        for setting in Setting::all() {
            let value = setting.get(&config);
            let outcome = setting.set(&mut config, &value);
            assert_eq!(outcome, Ok(()), "{}", setting.name());
            assert_eq!(setting.get(&config), value, "{}", setting.name());
        }
    }

    #[test]
    fn no_name_is_in_two_tables() {
        let mut seen = HashSet::new();
        for name in Setting::all().flat_map(Setting::names) {
            assert!(seen.insert(name), "{name}");
        }
    }
}
