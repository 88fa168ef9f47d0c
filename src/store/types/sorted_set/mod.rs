//! The sorted set type: members ordered by score, and by their bytes where scores are equal.
//!
//! Everything about order is said in ranks: bounds become a range of ranks, which is then counted,
//! read or removed. No score is NaN, and a range of ranks lies within the set.

mod handle;
mod indexed;
mod item;
mod leaf;
mod place;
mod small;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::{Bound, Range};

pub(super) use self::indexed::Indexed;
use self::small::{Small, decode};

use super::member_table::are_distinct;
use super::packed::{Packed, Pairs, Strings};
use super::{Collection, Limits};
use crate::primitives::prefetch::prefetch_start;

/// One end of a range of members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LexBound<'a> {
    BelowAll,
    Included(&'a [u8]),
    Excluded(&'a [u8]),
    AboveAll,
}

#[derive(Clone)]
pub struct SortedSet(SortedSetLayout);

const _: () = assert!(size_of::<SortedSet>() <= 24);

#[derive(Clone)]
enum SortedSetLayout {
    Small(Small),
    Indexed(Box<Indexed>),
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(SortedSetLayout::Small(Small::default()))
    }
}

impl SortedSet {
    /// The members and their encoded scores, if the set is packed.
    pub fn packed(&self) -> Option<Strings<'_>> {
        match &self.0 {
            SortedSetLayout::Small(small) => Some(small.0.iter()),
            SortedSetLayout::Indexed(_) => None,
        }
    }

    /// The reverse of [`Self::packed`].
    pub fn from_packed(pairs: Packed) -> Self {
        Self(SortedSetLayout::Small(Small(pairs)))
    }

    /// Makes a set of distinct members that are in its order, directly in its final form.
    pub fn from_sorted(sorted: &[(impl AsRef<[u8]>, f64)], limits: &Limits) -> Self {
        Self(match Small::from_sorted(sorted, limits) {
            Some(small) => SortedSetLayout::Small(small),
            None => SortedSetLayout::Indexed(Box::new(Indexed::from_sorted(sorted))),
        })
    }

    /// As [`Self::from_sorted`], but gives nothing if a member comes twice.
    pub fn try_from_sorted(sorted: &[(impl AsRef<[u8]>, f64)], limits: &Limits) -> Option<Self> {
        let members = sorted.iter().map(|(member, _)| member.as_ref());
        Some(Self(match Small::from_sorted(sorted, limits) {
            Some(small) => are_distinct(members).then_some(SortedSetLayout::Small(small))?,
            None => SortedSetLayout::Indexed(Box::new(Indexed::try_from_sorted(sorted)?)),
        }))
    }

    /// Chooses a form for one command's `count` members.
    pub fn prepare(&mut self, count: usize, limits: &Limits) {
        if count > limits.zset_max_listpack_entries {
            self.indexed();
        }
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            SortedSetLayout::Small(small) => Some(small.rank(member)?.1),
            SortedSetLayout::Indexed(indexed) => indexed.score(member),
        }
    }

    /// A member's rank, counted from the lowest, and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            SortedSetLayout::Small(small) => small.rank(member),
            SortedSetLayout::Indexed(indexed) => indexed.rank(member),
        }
    }

    /// Adds a member or changes its score, and returns the score it had.
    pub fn insert(&mut self, member: &[u8], score: f64, limits: &Limits) -> Option<f64> {
        let mut before = None;
        self.update(member, limits, |old| {
            before = old;
            (old != Some(score)).then_some(score)
        });
        before
    }

    /// Shows `decide` the member's score, if it has one, and gives it the score returned, if any.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: &Limits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let small = match &mut self.0 {
            SortedSetLayout::Small(small) => small,
            SortedSetLayout::Indexed(indexed) => return indexed.update(member, decide),
        };
        let (old_rank, old_score) = small.rank(member).unzip();
        let Some(score) = decide(old_score) else {
            return;
        };
        if old_rank.is_some() || small.has_room_for(member, limits) {
            small.place(member, score, old_rank);
        } else {
            self.indexed().insert(member, score);
        }
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            SortedSetLayout::Small(small) => small
                .rank(member)
                .map(|(rank, _)| small.remove_range(rank..rank + 1))
                .is_some(),
            SortedSetLayout::Indexed(indexed) => indexed.remove(member),
        }
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        if ranks.is_empty() {
            return;
        }
        match &mut self.0 {
            SortedSetLayout::Small(small) => small.remove_range(ranks),
            SortedSetLayout::Indexed(indexed) => indexed.remove_range(ranks),
        }
    }

    /// The ranks of the members whose scores lie between two bounds.
    pub fn ranks_by_score(&self, min: Bound<f64>, max: Bound<f64>) -> Range<usize> {
        let start = match min {
            Bound::Included(min) => self.count_scores(|score| score < min),
            Bound::Excluded(min) => self.count_scores(|score| score <= min),
            Bound::Unbounded => 0,
        };
        let end = match max {
            Bound::Included(max) => self.count_scores(|score| score <= max),
            Bound::Excluded(max) => self.count_scores(|score| score < max),
            Bound::Unbounded => self.len(),
        };
        start..end.max(start)
    }

    /// The ranks of the members between two bounds. It means little unless all scores are equal.
    pub fn ranks_by_lex(&self, min: LexBound, max: LexBound) -> Range<usize> {
        let start = match min {
            LexBound::BelowAll => 0,
            LexBound::Included(min) => self.count_members(|member| member < min),
            LexBound::Excluded(min) => self.count_members(|member| member <= min),
            LexBound::AboveAll => self.len(),
        };
        let end = match max {
            LexBound::BelowAll => 0,
            LexBound::Included(max) => self.count_members_from(start, |member| member <= max),
            LexBound::Excluded(max) => self.count_members_from(start, |member| member < max),
            LexBound::AboveAll => self.len(),
        };
        start..end.max(start)
    }

    /// Counts the members that `precedes` holds for, given that the first `start` do. It looks at the next few
    /// members first, which saves a short range a second search.
    fn count_members_from(&self, start: usize, precedes: impl Fn(&[u8]) -> bool) -> usize {
        const NEAR: usize = 2;
        if let SortedSetLayout::Indexed(_) = self.0 {
            let first = self.range(start..self.len().min(start + NEAR));
            if let near @ ..NEAR = first.take_while(|(member, _)| precedes(member)).count() {
                return start + near;
            }
        }
        self.count_members(precedes)
    }

    /// The members and scores at some ranks, from the lowest.
    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        match &self.0 {
            SortedSetLayout::Small(small) => Iter(Source::Small(small.range(ranks))),
            SortedSetLayout::Indexed(indexed) => Iter(Source::Indexed(indexed.range(ranks))),
        }
    }

    pub fn iter(&self) -> Iter<'_> {
        self.range(0..self.len())
    }

    /// The members and scores in no particular order, which is quicker than [`Self::iter`].
    pub fn unordered(&self) -> impl Iterator<Item = (&[u8], f64)> {
        let (small, large) = match &self.0 {
            SortedSetLayout::Small(_) => (Some(self.iter()), None),
            SortedSetLayout::Indexed(indexed) => (None, Some(indexed.unordered())),
        };
        small
            .into_iter()
            .flatten()
            .chain(large.into_iter().flatten())
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], f64)> {
        match &self.0 {
            SortedSetLayout::Small(_) if self.is_empty() => None,
            SortedSetLayout::Small(small) => {
                self.range(rng.usize(..small.len())..small.len()).next()
            }
            SortedSetLayout::Indexed(indexed) => indexed.random(rng),
        }
    }

    /// One step of ZSCAN. A small set is visited whole.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        if let SortedSetLayout::Indexed(indexed) = &self.0 {
            return indexed.scan(cursor, count, visit);
        }
        self.iter().for_each(|(member, score)| visit(member, score));
        0
    }

    fn count_scores(&self, precedes: impl Fn(f64) -> bool) -> usize {
        match &self.0 {
            SortedSetLayout::Small(small) => small.partition_point(|_, score| precedes(score)),
            SortedSetLayout::Indexed(indexed) => indexed.count_scores(precedes),
        }
    }

    fn count_members(&self, precedes: impl Fn(&[u8]) -> bool) -> usize {
        match &self.0 {
            SortedSetLayout::Small(small) => small.partition_point(|member, _| precedes(member)),
            SortedSetLayout::Indexed(indexed) => indexed.count_members(precedes),
        }
    }

    /// Converts the set to the large form if need be, and returns that.
    fn indexed(&mut self) -> &mut Indexed {
        if let SortedSetLayout::Small(_) = self.0 {
            let sorted: Vec<_> = self.iter().collect();
            self.0 = SortedSetLayout::Indexed(Box::new(Indexed::from_sorted(&sorted)));
        }
        match &mut self.0 {
            SortedSetLayout::Indexed(indexed) => indexed,
            SortedSetLayout::Small(_) => unreachable!("the set was just converted"),
        }
    }
}

impl Collection for SortedSet {
    #[inline]
    fn len(&self) -> usize {
        match &self.0 {
            SortedSetLayout::Small(small) => small.len(),
            SortedSetLayout::Indexed(indexed) => indexed.len(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            SortedSetLayout::Small(small) => small.heap_bytes(),
            SortedSetLayout::Indexed(indexed) => indexed.heap_bytes(),
        }
    }

    fn prefetch(&self) {
        match &self.0 {
            SortedSetLayout::Small(small) => small.prefetch(),
            SortedSetLayout::Indexed(indexed) => prefetch_start(&**indexed),
        }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            SortedSetLayout::Small(_) => "listpack",
            SortedSetLayout::Indexed(_) => "skiplist",
        }
    }

    fn shed(&mut self, chunks: usize) -> bool {
        match &mut self.0 {
            SortedSetLayout::Small(_) => true,
            SortedSetLayout::Indexed(indexed) => indexed.shed(chunks),
        }
    }
}

/// Members and their scores, from the lowest.
pub struct Iter<'a>(Source<'a>);

enum Source<'a> {
    Small(Pairs<'a>),
    Indexed(indexed::Iter<'a>),
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Small(pairs) => pairs.next().map(decode_pair),
            Source::Indexed(entries) => entries.next(),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = match &self.0 {
            Source::Small(pairs) => pairs.len(),
            Source::Indexed(entries) => entries.remaining(),
        };
        (len, Some(len))
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl DoubleEndedIterator for Iter<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Small(pairs) => pairs.next_back().map(decode_pair),
            Source::Indexed(entries) => entries.next_back(),
        }
    }
}

#[inline]
fn decode_pair<'a>((member, score): (&'a [u8], &[u8])) -> (&'a [u8], f64) {
    (member, decode(score))
}
