//! One source of a union, intersection or difference, read alike whether it is a sorted set, a set or missing.

use std::borrow::Cow;

use crate::resp::Error;
use crate::store::keyspace::Value;
use crate::store::types::Collection;
use crate::store::types::set::{Member, Set};
use crate::store::types::sorted_set::SortedSet;

/// A member and its score. The member is owned only when it comes from a set of integers.
pub(super) type Entry<'a> = (Cow<'a, [u8]>, f64);

#[derive(Clone, Copy)]
pub(super) enum Members<'a> {
    None,
    Plain(&'a Set),
    Scored(&'a SortedSet),
}

impl<'a> Members<'a> {
    pub fn of(value: Option<Value<'a>>) -> Result<Self, Error> {
        match value {
            None => Ok(Self::None),
            Some(Value::Set(set)) if set.expiring().is_some() => Err(Error::new(
                "ERR a set whose members have expirations cannot be combined with sorted sets",
            )),
            Some(Value::Set(set)) => Ok(Self::Plain(set)),
            Some(Value::SortedSet(set)) => Ok(Self::Scored(set)),
            Some(_) => Err(Error::WRONG_TYPE),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::None => 0,
            Self::Plain(set) => set.len(),
            Self::Scored(set) => set.len(),
        }
    }

    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::None => None,
            Self::Plain(set) => set.contains(member).then_some(1.0),
            Self::Scored(set) => set.score(member),
        }
    }

    /// Counts up to `most` of its members that pass a test, in whatever order is quickest.
    pub fn count(self, most: usize, is_wanted: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            Self::Scored(set) => set
                .unordered()
                .filter(|(member, _)| is_wanted(member))
                .take(most)
                .count(),
            _ => self
                .entries()
                .filter(|(member, _)| is_wanted(member))
                .take(most)
                .count(),
        }
    }

    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        let (plain, scored) = match self {
            Self::None => (None, None),
            Self::Plain(set) => (Some(set), None),
            Self::Scored(set) => (None, Some(set)),
        };
        let plain = plain
            .into_iter()
            .flat_map(Set::iter)
            .map(|member| match member {
                Member::Bytes(bytes) => (Cow::Borrowed(bytes), 1.0),
                Member::Int(_) => (Cow::Owned(member.with_bytes(<[u8]>::to_vec)), 1.0),
            });
        let scored = scored.into_iter().flat_map(SortedSet::iter);
        plain.chain(scored.map(|(member, score)| (Cow::Borrowed(member), score)))
    }
}
