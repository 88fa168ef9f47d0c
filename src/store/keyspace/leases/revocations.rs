//! The prefixes and tags that have been invalidated while a shard has claims. A claim is void if it is older than an
//! invalidation that concerns it. That is found out when the claim is next used, so an invalidation need not look at
//! every claim, and it also covers a fill that names its tags only when it arrives.
//!
//! Prefixes and tags are known by their hashes. A collision, like forgetting, only voids a claim needlessly.

use std::collections::{BTreeSet, HashMap};

use super::claims::Token;
use crate::store::keyspace::{DbIndex, Router, Selection};

/// At least this many of the latest tags are remembered, and as many prefixes.
const REMEMBERED: usize = 16_384;
/// A longer prefix is taken to end here.
const LONGEST_PREFIX: usize = 256;

/// For each recent invalidation, the last token that had been given out by then.
#[derive(Default)]
struct Recent {
    newer: HashMap<u64, Token, ahash::RandomState>,
    older: HashMap<u64, Token, ahash::RandomState>,
    /// The highest token of the entries in `older`, and of those that have been forgotten.
    last_of_older: Token,
    last_forgotten: Token,
}

impl Recent {
    fn note(&mut self, hash: u64, last: Token) {
        if self.newer.len() == REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
            self.last_forgotten = std::mem::replace(&mut self.last_of_older, last);
        }
        self.newer.insert(hash, last);
    }

    fn voids(&self, hash: u64, token: Token) -> bool {
        let last = self.newer.get(&hash).or(self.older.get(&hash));
        token <= *last.unwrap_or(&self.last_forgotten)
    }

    fn bytes(&self) -> usize {
        (self.newer.capacity() + self.older.capacity()) * (size_of::<(u64, Token)>() + 4)
    }
}

#[derive(Default)]
pub struct Revocations {
    tags: Recent,
    prefixes: Recent,
    prefix_lengths: BTreeSet<usize>,
}

/// The hash of a tag or a prefix in one database.
pub fn hash_in(db: DbIndex, name: &[u8], router: &Router) -> u64 {
    router.hash(name).wrapping_add(db.index() as u64)
}

impl Revocations {
    pub fn bytes(&self) -> usize {
        self.tags.bytes() + self.prefixes.bytes()
    }

    /// `last` is the last token that has been given out.
    pub fn note(&mut self, db: DbIndex, selection: &Selection, last: Token, router: &Router) {
        match selection {
            Selection::Prefix(prefix) => {
                let prefix = &prefix[..prefix.len().min(LONGEST_PREFIX)];
                self.prefix_lengths.insert(prefix.len());
                self.prefixes.note(hash_in(db, prefix, router), last);
            }
            Selection::Tags(tags) => {
                (tags.iter()).for_each(|tag| self.tags.note(hash_in(db, tag, router), last));
            }
        }
    }

    pub fn void_by_prefix(&self, db: DbIndex, key: &[u8], token: Token, router: &Router) -> bool {
        let mut starts = self.prefix_lengths.iter().map_while(|&len| key.get(..len));
        starts.any(|start| self.prefixes.voids(hash_in(db, start, router), token))
    }

    pub fn void_by_tag(&self, hash: u64, token: Token) -> bool {
        self.tags.voids(hash, token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_been_forgotten_still_voids_older_claims_and_no_newer_ones() {
        let mut recent = Recent::default();
        let count = 3 * REMEMBERED as u64 + 5;
        (1..=count).for_each(|number| recent.note(number, Token(number)));
        assert!((1..=count).all(|number| recent.voids(number, Token(number))));
        let young = Token(count - REMEMBERED as u64);
        assert!(!recent.voids(0, young) && !recent.voids(1, young));
        assert!(recent.bytes() < 3 * REMEMBERED * 32);
    }
}
