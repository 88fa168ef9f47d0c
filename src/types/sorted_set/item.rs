//! What the tree of a large sorted set is made of: entries in its leaves, and separators in its
//! branches. Both sort by score and then by member.

use std::sync::Arc;

use crate::types::member_table::ARC_HEADER;

/// A score and the handle of its member. It is unpadded because a set has one for every member.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub(super) struct Entry {
    pub(super) score: f64,
    pub(super) hash: u32,
    /// Tells apart members with the same hash.
    pub(super) serial: u8,
}

impl Entry {
    pub(super) fn is_same_member(self, other: Self) -> bool {
        self.hash == other.hash && self.serial == other.serial
    }
}

/// Sorts after every entry on its left, and no later than any on its right. It has its own copy of
/// as much of a member as that takes, so passing it costs no lookup even among equal scores.
#[derive(Clone)]
pub(super) struct Separator {
    score: f64,
    prefix: Arc<[u8]>,
}

impl Separator {
    pub(super) fn between(left: Entry, right: Entry, members: &impl Members) -> Self {
        let score = right.score;
        if left.score < score {
            let prefix = Arc::default();
            return Self { score, prefix };
        }
        let (left, right) = (members.member(left), members.member(right));
        let shared = left.iter().zip(right).take_while(|(a, b)| a == b).count();
        let prefix = right[..=shared].into();
        Self { score, prefix }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self.prefix.len() {
            0 => 0,
            bytes => ARC_HEADER + bytes,
        }
    }
}

/// Where the members that entries name are kept.
pub(super) trait Members {
    fn member(&self, entry: Entry) -> &[u8];
}

/// What a search meets on its way down.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Entry(Entry),
    Separator(&'a Separator),
}

impl<'a> Item<'a> {
    #[inline]
    pub(super) fn score(self) -> f64 {
        match self {
            Self::Entry(entry) => entry.score,
            Self::Separator(separator) => separator.score,
        }
    }

    #[inline]
    pub(super) fn member(self, members: &'a impl Members) -> &'a [u8] {
        match self {
            Self::Entry(entry) => members.member(entry),
            Self::Separator(separator) => &separator.prefix,
        }
    }
}
