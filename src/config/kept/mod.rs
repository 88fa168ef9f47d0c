//! Redis's and Valkey's directives that have no effect here. Their values are checked, and kept for CONFIG GET.

mod absent;
mod idle;
mod valkey;

use super::values::{
    Parsed, parse_choice, parse_integer, parse_memory, parse_yes_or_no, text, yes_or_no,
};
use super::{Access, Config};

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The directives have no effect here, and the group's text says why.
    Idle,
    /// The directives belong to a missing feature, which the group's text names.
    Absent,
}

pub struct Group {
    pub standing: Standing,
    pub text: &'static str,
    pub members: &'static [Kept],
}

impl Group {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [idle::GROUPS, absent::GROUPS, valkey::GROUPS]
            .into_iter()
            .flatten()
    }
}

#[derive(Clone, Copy)]
enum ValueSyntax {
    Flag,
    Integer(i64, i64),
    /// A size, with its minimum.
    Bytes(i64),
    Choice(&'static [&'static str]),
    Text,
    /// A placeholder for the value, and a function that converts a value to the form that CONFIG GET shows.
    Other(&'static str, fn(&[u8]) -> Parsed<Vec<u8>>),
}

pub struct Kept {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    pub default: &'static str,
    pub access: Access,
    /// Any value but the default would silently change results if it were ignored, and is refused.
    pub is_switch: bool,
    /// CONFIG GET shows the directive only when asked for its exact name.
    pub is_hidden: bool,
    form: ValueSyntax,
}

const fn kept(name: &'static str, default: &'static str, form: ValueSyntax) -> Kept {
    Kept {
        name,
        alias: None,
        default,
        access: Access::Live,
        is_switch: false,
        is_hidden: false,
        form,
    }
}

const fn flag(name: &'static str, default: &'static str) -> Kept {
    kept(name, default, ValueSyntax::Flag)
}

const fn integer(name: &'static str, default: &'static str, min: i64, max: i64) -> Kept {
    kept(name, default, ValueSyntax::Integer(min, max))
}

const fn bytes(name: &'static str, default: &'static str, min: i64) -> Kept {
    kept(name, default, ValueSyntax::Bytes(min))
}

const fn one_of(name: &'static str, default: &'static str, all: &'static [&'static str]) -> Kept {
    kept(name, default, ValueSyntax::Choice(all))
}

const fn string(name: &'static str) -> Kept {
    kept(name, "", ValueSyntax::Text)
}

impl Kept {
    const fn or(mut self, alias: &'static str) -> Self {
        self.alias = Some(alias);
        self
    }

    const fn at_start(mut self) -> Self {
        self.access = Access::AtStart;
        self
    }

    const fn switch(mut self) -> Self {
        self.is_switch = true;
        self
    }

    const fn hidden(mut self) -> Self {
        self.is_hidden = true;
        self
    }

    pub(super) fn placeholder(&self) -> &'static str {
        match self.form {
            ValueSyntax::Other(placeholder, _) => placeholder,
            _ => "VALUE",
        }
    }

    pub(super) fn get(&self, config: &Config) -> Vec<u8> {
        let value = config.kept.get(self.name).cloned();
        value.unwrap_or_else(|| text(self.default))
    }

    pub(super) fn set(&self, group: &Group, config: &mut Config, value: &[u8]) -> Parsed<()> {
        let value = self.normalise(value)?;
        if value == self.default.as_bytes() {
            config.kept.remove(self.name);
        } else if self.is_switch {
            return Err(format!(
                "shardine has no {}; remove this directive, or set it to {:?}",
                group.text, self.default
            ));
        } else {
            config.kept.insert(self.name, value);
        }
        Ok(())
    }

    fn normalise(&self, value: &[u8]) -> Parsed<Vec<u8>> {
        match self.form {
            ValueSyntax::Flag => parse_yes_or_no(value).map(yes_or_no),
            ValueSyntax::Integer(min, max) => parse_integer::<i64>(value, min..=max).map(text),
            ValueSyntax::Bytes(min) => parse_memory(value, min..=LONG).map(text),
            ValueSyntax::Choice(names) => {
                let choices: Vec<_> = names.iter().map(|&name| (name, name)).collect();
                parse_choice(&choices, value).map(text)
            }
            ValueSyntax::Text => Ok(value.to_vec()),
            ValueSyntax::Other(_, normalise) => normalise(value),
        }
    }
}
