//! Which keys or channels a selector allows.

use indexmap::IndexMap;

use super::rule::{Fault, is_one_word};
use crate::catalog::KeyUse;
use crate::primitives::glob;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Rights: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

impl Rights {
    /// A command that shows no value and changes none, as EXISTS, needs only a pattern that matches.
    #[inline]
    pub fn needed_for(usage: KeyUse) -> Self {
        let mut needed = Self::empty();
        needed.set(Self::READ, usage.contains(KeyUse::ACCESS));
        needed.set(
            Self::WRITE,
            usage.intersects(KeyUse::UPDATE | KeyUse::INSERT | KeyUse::DELETE),
        );
        needed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Grant {
    rights: Rights,
    /// The pattern is plain text and then one `*`, as most are.
    is_prefix: bool,
}

/// Channel patterns always have both rights.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Patterns {
    /// Whether everything is allowed. If so, `list` is empty.
    pub is_all: bool,
    list: IndexMap<Box<[u8]>, Grant, ahash::RandomState>,
}

/// The keys that any of some lists of patterns allows to be written.
pub struct WritableKeys<'a>(pub(super) Vec<&'a Patterns>);

impl WritableKeys<'_> {
    pub fn has(&self, key: &[u8]) -> bool {
        self.0.iter().any(|it| it.allow(key, Rights::WRITE))
    }

    pub fn has_all_under(&self, prefix: &[u8]) -> bool {
        (self.0.iter()).any(|it| it.allow_all_under(prefix, Rights::WRITE))
    }
}

impl Patterns {
    pub fn all() -> Self {
        Self {
            is_all: true,
            ..Self::default()
        }
    }

    pub fn add(&mut self, pattern: &[u8], rights: Rights) -> Result<(), Fault> {
        if !is_one_word(pattern) {
            return Err(Fault::Syntax);
        }
        let is_plain = |text: &[u8]| !text.iter().any(|byte| b"*?[\\".contains(byte));
        let is_prefix = pattern.strip_suffix(b"*").is_some_and(is_plain);
        let grant = self.list.entry(pattern.into());
        grant.or_insert(Grant { rights, is_prefix }).rights |= rights;
        // A full `*` pattern is written as `~*`, which no other pattern may follow.
        if self.include(b"*", Rights::all()) {
            *self = Self::all();
        }
        Ok(())
    }

    /// One pattern must give all the rights that are needed.
    #[inline]
    pub fn allow(&self, name: &[u8], needed: Rights) -> bool {
        self.is_all
            || self.list.iter().any(|(pattern, grant)| {
                grant.rights.contains(needed)
                    && match grant.is_prefix {
                        true => name.starts_with(&pattern[..pattern.len() - 1]),
                        false => glob::matches(pattern, name),
                    }
            })
    }

    /// Whether one pattern matches whatever may follow the prefix. It must end in a `*` that is not escaped.
    pub fn allow_all_under(&self, prefix: &[u8], needed: Rights) -> bool {
        let longer = [prefix, b"\0"].concat();
        let covers = |pattern: &[u8]| {
            pattern.ends_with(b"*")
                && [prefix, &longer]
                    .iter()
                    .all(|it| glob::matches(pattern, it))
        };
        self.is_all
            || (self.listed()).any(|(pattern, rights)| rights.contains(needed) && covers(pattern))
    }

    /// Whether exactly this pattern is in the list, or everything is allowed.
    pub fn include(&self, pattern: &[u8], needed: Rights) -> bool {
        let grant = self.list.get(pattern);
        self.is_all || grant.is_some_and(|grant| grant.rights.contains(needed))
    }

    /// The patterns that stop short of allowing everything.
    pub fn listed(&self) -> impl Iterator<Item = (&[u8], Rights)> {
        (self.list.iter()).map(|(pattern, grant)| (&**pattern, grant.rights))
    }

    /// The ACL rules that grant these patterns. `sign` is `~` or `&`.
    pub fn rules(&self, sign: &str) -> Vec<Vec<u8>> {
        if self.is_all {
            return vec![format!("{sign}*").into()];
        }
        let rule = |(pattern, grant): (&[u8], &Grant)| {
            let rights = match grant.rights {
                Rights::READ => "%R",
                Rights::WRITE => "%W",
                _ => "",
            };
            [rights.as_bytes(), sign.as_bytes(), pattern].concat()
        };
        let grants = self.list.iter().map(|(pattern, grant)| (&**pattern, grant));
        grants.map(rule).collect()
    }
}
