//! A hash as readers see it. A replica or a paused primary keeps fields that have expired, and hides them.

use super::{Hash, HashLayout, deadline_of};
use crate::store::types::Collection;

/// How many random picks may land on hidden fields before a live one is chosen by counting instead.
const RANDOM_ATTEMPTS: usize = 64;

/// The fields that have not expired. There is at least one.
#[derive(Clone, Copy)]
pub struct LiveFields<'a> {
    hash: &'a Hash,
    /// A field whose deadline is before this is hidden. It is 0 if none is.
    now: u64,
}

impl Hash {
    #[inline]
    pub fn live_at(&self, now: u64) -> Option<LiveFields<'_>> {
        match self.next_deadline() {
            Some(first) if first < now => {
                (self.count_expired(now) < self.len()).then_some(LiveFields { hash: self, now })
            }
            _ => Some(LiveFields { hash: self, now: 0 }),
        }
    }

    #[cold]
    fn count_expired(&self, now: u64) -> usize {
        match self.form() {
            HashLayout::Packed(_) => 0,
            HashLayout::Expiring(expiring) => {
                expiring.deadlines().partition_point(|&end| end < now)
            }
            HashLayout::Table(table) => (table.deadlines.as_ref())
                .map_or(0, |all| all.count_scores(|score| deadline_of(score) < now)),
        }
    }
}

impl<'a> LiveFields<'a> {
    pub fn has_hidden(self) -> bool {
        self.now != 0
    }

    /// The hash, with any fields that have expired.
    pub fn whole(self) -> &'a Hash {
        self.hash
    }

    #[inline]
    pub fn count(self) -> usize {
        match self.now {
            0 => self.hash.len(),
            now => self.hash.len() - self.hash.count_expired(now),
        }
    }

    #[inline]
    pub fn get(self, field: &[u8]) -> Option<&'a [u8]> {
        self.hash.get(field).filter(|_| self.shows(field))
    }

    pub fn deadline(self, field: &[u8]) -> Option<u64> {
        self.hash.deadline(field).filter(|&end| end >= self.now)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone {
        self.hash.iter().filter(move |(field, _)| self.shows(field))
    }

    pub fn random(self, rng: &mut fastrand::Rng) -> Option<(&'a [u8], &'a [u8])> {
        let mut picks = (0..RANDOM_ATTEMPTS).filter_map(|_| self.hash.random(rng));
        let found = picks.find(|(field, _)| self.shows(field));
        found.or_else(|| self.iter().nth(rng.usize(..self.count())))
    }

    /// See [`Hash::scan`].
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(&'a [u8], &'a [u8])) -> u64 {
        self.hash.scan(cursor, count, |field, value| {
            if self.shows(field) {
                visit(field, value);
            }
        })
    }

    #[inline]
    fn shows(self, field: &[u8]) -> bool {
        self.now == 0 || self.hash.deadline(field).is_none_or(|end| end >= self.now)
    }
}
