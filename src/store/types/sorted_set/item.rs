//! What the tree of a large sorted set is made of: entries in its leaves, and separators in its
//! branches. Both sort by score and then by member.

use smallvec::SmallVec;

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

/// A key that sorts after every entry on its left, and no later than any on its right. It has its own copy of
/// as much of a member as that takes, so comparing with it needs no lookup even among equal scores.
#[derive(Clone)]
pub(super) struct Separator {
    pub(super) score: f64,
    pub(super) prefix: SmallVec<[u8; 16]>,
}

impl Separator {
    pub(super) fn between(left: Entry, right: Entry, members: &impl Members) -> Self {
        let score = right.score;
        if left.score < score {
            let prefix = SmallVec::new();
            return Self { score, prefix };
        }
        let left = members.member(left);
        let right = members.member(right);
        let shared = left.iter().zip(right).take_while(|(a, b)| a == b).count();
        let prefix = SmallVec::from_slice(&right[..=shared]);
        Self { score, prefix }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        if self.prefix.len() > self.prefix.inline_size() {
            self.prefix.len()
        } else {
            0
        }
    }
}

/// Where the members that entries name are kept.
pub(super) trait Members {
    fn member(&self, entry: Entry) -> &[u8];
}

/// A place in the order of a tree, which a search narrows down to.
pub(super) trait Place {
    fn is_after(&self, separator: &Separator) -> bool;

    /// How many of a leaf's entries come before the place.
    fn index_in(&self, entries: &[Entry]) -> usize;
}
