//! Keeps users who may read different keys out of each other's dictionaries.
//!
//! The size of a compressed value shows how much it has in common with its dictionary. A user could guess at
//! secrets that way, and watch MEMORY USAGE, INFO or the time of a write. So two keys share a dictionary only if
//! exactly the same ACL key patterns match them. Whoever may read one may then read the other.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::primitives::glob;

/// The key patterns of the users who may not read all keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Audiences {
    /// Each pattern, and whether it lets some user write keys without reading them.
    patterns: Vec<(Box<[u8]>, bool)>,
    /// Stands for all the patterns, so that no audience is mistaken for one from before they changed.
    seed: u64,
}

impl Audiences {
    /// Takes each pattern with whether it gives the right to write but not to read.
    pub fn new<'a>(patterns: impl Iterator<Item = (&'a [u8], bool)>) -> Self {
        let mut distinct = BTreeMap::<Box<[u8]>, bool>::new();
        for (pattern, is_write_only) in patterns {
            *distinct.entry(pattern.into()).or_default() |= is_write_only;
        }
        Self {
            seed: distinct
                .keys()
                .fold(0, |seed, it| xxh3_64_with_seed(it, seed)),
            patterns: distinct.into_iter().collect(),
        }
    }

    /// A number that stands for the patterns that match a key. A key that someone may write but not read has
    /// none, and must be compressed without a dictionary.
    pub(super) fn of(&self, key: &[u8]) -> Option<u64> {
        let mut audience = self.seed;
        for (pattern, is_write_only) in &self.patterns {
            if glob::matches(pattern, key) {
                if *is_write_only {
                    return None;
                }
                audience = xxh3_64_with_seed(pattern, audience);
            }
        }
        Some(audience)
    }
}
