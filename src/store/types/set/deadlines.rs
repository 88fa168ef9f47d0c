//! Deadlines of a set's members. A set that has had one is a hash with empty values, so other sets pay nothing.
//!
//! A member stays until [`Set::remove_expired`] takes it. A replica or a paused primary may not do that, so readers
//! give the time, and members whose deadline is before it are hidden from them.

use std::borrow::Cow;

use super::{Member, Set, SetLayout};
use crate::store::types::hash::Hash;
use crate::store::types::{Collection, Limits};

impl Limits {
    /// The limits for the hash that holds a set's members.
    pub fn for_members(&self) -> Self {
        Self {
            hash_max_listpack_entries: self.set_max_listpack_entries,
            hash_max_listpack_value: self.set_max_listpack_value,
            ..*self
        }
    }
}

impl Set {
    /// Makes a set of a hash's fields, whose values must be empty.
    pub fn of_fields(mut hash: Hash) -> Self {
        hash.allow_deadlines();
        Self(SetLayout::Expiring(Box::new(hash)))
    }

    /// The members as a hash's fields, if any has a deadline.
    #[inline]
    pub fn expiring(&self) -> Option<&Hash> {
        match &self.0 {
            SetLayout::Expiring(hash) => hash.next_deadline().and(Some(hash)),
            _ => None,
        }
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<u64> {
        self.expiring()?.next_deadline()
    }

    /// The deadline of a member that exists and has one.
    #[inline]
    pub fn deadline<'m>(&self, member: impl Into<Member<'m>>) -> Option<u64> {
        let hash = self.expiring()?;
        member.into().with_bytes(|bytes| hash.deadline(bytes))
    }

    /// Gives a member a deadline, and says whether the member exists.
    pub fn set_deadline(&mut self, member: &[u8], deadline: u64, limits: &Limits) -> bool {
        if let SetLayout::Expiring(hash) = &mut self.0 {
            return hash.set_deadline(member, deadline);
        }
        if !self.contains(member) {
            return false;
        }
        *self = Self::of_fields(std::mem::take(self).into_fields(limits));
        self.set_deadline(member, deadline, limits)
    }

    /// Clears a member's deadline, and says whether it had one.
    pub fn persist(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            SetLayout::Expiring(hash) => hash.persist(member),
            _ => false,
        }
    }

    /// Removes up to `at_most` members whose deadline is `now` or earlier, and returns how many.
    pub fn remove_expired(&mut self, now: u64, at_most: usize) -> usize {
        match &mut self.0 {
            SetLayout::Expiring(hash) => hash.remove_expired(now, at_most),
            _ => 0,
        }
    }

    #[inline]
    pub fn has_hidden(&self, now: u64) -> bool {
        self.next_deadline().is_some_and(|first| first < now)
    }

    #[inline]
    pub fn hides<'m>(&self, member: impl Into<Member<'m>>, now: u64) -> bool {
        self.has_hidden(now) && self.deadline(member).is_some_and(|end| end < now)
    }

    #[inline]
    pub fn contains_at(&self, member: &[u8], now: u64) -> bool {
        self.contains(member) && !self.hides(member, now)
    }

    #[inline]
    pub fn len_at(&self, now: u64) -> usize {
        match self.expiring() {
            Some(hash) => hash.live_at(now).map_or(0, |live| live.count()),
            None => self.len(),
        }
    }

    #[inline]
    pub fn random_at(&self, rng: &mut fastrand::Rng, now: u64) -> Option<Member<'_>> {
        match self.expiring() {
            Some(hash) => Some(Member::Bytes(hash.live_at(now)?.random(rng)?.0)),
            None => self.random(rng),
        }
    }

    /// The set without its hidden members, for a reader that goes through all of it.
    #[inline]
    pub fn shown_at(&self, now: u64) -> Cow<'_, Self> {
        let mut shown = Cow::Borrowed(self);
        if self.has_hidden(now) {
            shown.to_mut().remove_expired(now - 1, usize::MAX);
        }
        shown
    }

    /// A table is taken over as it is, so the first deadline costs a large set no more than any other.
    fn into_fields(self, limits: &Limits) -> Hash {
        if let SetLayout::Table(table) = self.0 {
            return Hash::of_table(*table);
        }
        let (mut hash, limits) = (Hash::default(), limits.for_members());
        hash.prepare(self.len(), &limits);
        for member in self.iter() {
            member.with_bytes(|bytes| hash.insert(bytes, &[], &limits));
        }
        hash
    }
}
