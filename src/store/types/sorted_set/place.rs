//! The places that a large sorted set is searched for. Only a comparison of members looks into the
//! table, and those are made in batches.

use smallvec::SmallVec;

use super::handle::locate_all;
use super::item::{Entry, Place, Separator};
use crate::store::types::member_table::MemberTable;

/// Up to this many members are all looked up at once.
const ONE_ROUND: usize = 9;

/// The place after the scores that a predicate holds for.
pub(super) struct AfterScores<Predicate>(pub(super) Predicate);

impl<Predicate: Fn(f64) -> bool> Place for AfterScores<Predicate> {
    fn is_after(&self, separator: &Separator) -> bool {
        self.0(separator.score)
    }

    fn index_in(&self, entries: &[Entry]) -> usize {
        entries.partition_point(|entry| self.0(entry.score))
    }
}

/// The place after the members that a predicate holds for.
pub(super) struct AfterMembers<'a, Predicate> {
    pub(super) table: &'a MemberTable,
    pub(super) precedes: Predicate,
}

impl<Predicate: Fn(&[u8]) -> bool> Place for AfterMembers<'_, Predicate> {
    fn is_after(&self, separator: &Separator) -> bool {
        (self.precedes)(&separator.prefix)
    }

    /// A binary search would wait for six or seven lookups in turn. This waits for two batches: evenly spaced
    /// pivots, and then the entries between two of them.
    fn index_in(&self, entries: &[Entry]) -> usize {
        if entries.len() <= ONE_ROUND {
            return self.count_in_batch(entries);
        }
        let step = entries.len().isqrt() + 1;
        let pivots = entries.chunks_exact(step).map(|run| run[step - 1]);
        let pivots: SmallVec<[Entry; ONE_ROUND]> = pivots.collect();
        let start = self.count_in_batch(&pivots) * step;
        let end = entries.len().min(start + step - 1);
        start + self.count_in_batch(&entries[start..end])
    }
}

impl<Predicate: Fn(&[u8]) -> bool> AfterMembers<'_, Predicate> {
    fn count_in_batch(&self, entries: &[Entry]) -> usize {
        let batch = locate_all(self.table, entries);
        let mut low = 0;
        let mut high = entries.len();
        while low < high {
            let middle = low.midpoint(high);
            if (self.precedes)(batch.member(self.table, middle, entries[middle].hash)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}

/// The place just after where a member with this score is, or would be.
pub(super) struct AfterEntry<'a> {
    pub(super) table: &'a MemberTable,
    pub(super) score: f64,
    pub(super) member: &'a [u8],
}

impl Place for AfterEntry<'_> {
    #[inline]
    fn is_after(&self, separator: &Separator) -> bool {
        if separator.score == self.score {
            return *separator.prefix <= *self.member;
        }
        separator.score < self.score
    }

    fn index_in(&self, entries: &[Entry]) -> usize {
        let lower = entries.partition_point(|entry| entry.score < self.score);
        let is_tied = |entry: &&Entry| entry.score == self.score;
        let tied = entries[lower..].iter().take_while(is_tied).count();
        if tied == 0 {
            return lower;
        }
        let among_ties = AfterMembers {
            table: self.table,
            precedes: |other: &[u8]| other <= self.member,
        };
        lower + among_ties.index_in(&entries[lower..lower + tied])
    }
}
