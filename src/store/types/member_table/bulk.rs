//! Builds a table from all its entries at once, and finds members that come twice.

use ahash::AHashSet;

use super::batch::PREFETCH_FROM;
use super::{MemberTable, hash_of};
use crate::primitives::prefetch::prefetch;

/// How many entries ahead each of an insertion's two cache misses is started.
const LEAD: usize = 8;

impl MemberTable {
    /// Builds a table, or gives nothing if a member comes twice. `describe` gives an entry's member and the
    /// length of its value, and `add` must pass it to [`Self::insert_new`] with the hash that it is given.
    #[inline]
    pub fn build<T>(
        entries: &[T],
        describe: impl Fn(&T) -> (&[u8], usize),
        mut add: impl FnMut(&mut Self, u32, &T),
    ) -> Option<Self> {
        let described = entries.iter().map(&describe);
        let hashes: Vec<u32> = described
            .clone()
            .map(|(member, _)| hash_of(member))
            .collect();
        let sizes = described.map(|(member, value_len)| member.len() + value_len);
        let mut table = Self::planned(hashes.iter().copied().zip(sizes));
        let is_large = entries.len() >= PREFETCH_FROM;
        for (index, (entry, &hash)) in entries.iter().zip(&hashes).enumerate() {
            if is_large && let Some(&far) = hashes.get(index + 2 * LEAD) {
                prefetch(&table.chunks[table.chunk_of(far)]);
                table.chunks[table.chunk_of(hashes[index + LEAD])].prefetch_for_push();
            }
            if table.find(hash, describe(entry).0).is_some() {
                return None;
            }
            add(&mut table, hash, entry);
        }
        Some(table)
    }
}

pub fn are_distinct<'a>(mut members: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> bool {
    const COMPARED_IN_PAIRS: usize = 8;

    if members.len() > COMPARED_IN_PAIRS {
        let mut seen = AHashSet::with_capacity(members.len());
        return members.all(|member| seen.insert(member));
    }
    while let Some(member) = members.next() {
        if members.clone().any(|later| later == member) {
            return false;
        }
    }
    true
}
