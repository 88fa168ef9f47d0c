//! The small form of a sorted set: members and scores, packed in turn, in the set's order.

use std::ops::Range;

use crate::store::types::Limits;
use crate::store::types::packed::{Packed, Pairs};

#[derive(Clone, Default)]
pub(super) struct Small(pub Packed);

impl Small {
    /// Packs members that are in order, unless that would pass a limit.
    pub(super) fn from_sorted(sorted: &[(impl AsRef<[u8]>, f64)], limits: &Limits) -> Option<Self> {
        let members = sorted.iter().map(|(member, _)| member.as_ref());
        let mut lengths = members.clone().map(<[u8]>::len);
        let fits = sorted.len() <= limits.zset_max_listpack_entries
            && Packed::new().has_room_for(lengths.clone().sum())
            && lengths.all(|length| length <= limits.zset_max_listpack_value);
        if !fits {
            return None;
        }
        let scores: Vec<_> = sorted.iter().map(|&(_, score)| encode(score)).collect();
        let strings = members
            .zip(&scores)
            .flat_map(|(member, score)| [member, score]);
        Some(Self(Packed::from_strings(strings)))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len() / 2
    }

    pub(super) fn prefetch(&self) {
        self.0.prefetch();
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    /// Whether the set may stay small with one more member.
    pub(super) fn has_room_for(&self, member: &[u8], limits: &Limits) -> bool {
        self.len() < limits.zset_max_listpack_entries
            && member.len() <= limits.zset_max_listpack_value
            && self.0.has_room_for(member.len())
    }

    #[inline]
    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let (rank, score) = self.0.find_pair(member)?;
        Some((rank, decode(score)))
    }

    #[inline]
    pub(super) fn range(&self, ranks: Range<usize>) -> Pairs<'_> {
        self.0.range(ranks.start * 2..ranks.end * 2).pairs()
    }

    /// Adds a member, or moves the one at `old_rank`.
    pub(super) fn place(&mut self, member: &[u8], score: f64, old_rank: Option<usize>) {
        let encoded = encode(score);
        let mut rank = self.partition_point(|other, its_score| {
            its_score < score || (its_score == score && other < member)
        });
        if let Some(old) = old_rank {
            rank -= usize::from(old < rank);
            if rank == old {
                return self.0.replace(old * 2 + 1, &encoded);
            }
            self.remove_range(old..old + 1);
        }
        self.0.insert(rank * 2, &[member, &encoded]);
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        self.0.remove(ranks.start * 2..ranks.end * 2);
    }

    /// How many members `precedes` holds for. It must hold for a prefix of the set.
    pub(super) fn partition_point(&self, precedes: impl Fn(&[u8], f64) -> bool) -> usize {
        // Halving costs a sum of lengths, so the last few are quicker to walk.
        const WALK: usize = 16;
        let mut rest = self.0.iter();
        let mut before = 0;
        while rest.len() > WALK {
            let middle = rest.len() / 4;
            let (left, right) = rest.split_at(middle * 2);
            let first = right.clone().pairs().next();
            if first.is_some_and(|(member, score)| precedes(member, decode(score))) {
                rest = right;
                before += middle;
            } else {
                rest = left;
            }
        }
        let preceding = rest.pairs();
        let preceding = preceding.take_while(|&(member, score)| precedes(member, decode(score)));
        before + preceding.count()
    }
}

fn encode(score: f64) -> [u8; 8] {
    // Adding zero turns -0 into 0, as Redis's packed form does.
    (score + 0.0).to_le_bytes()
}

/// Reads the score at the start of some bytes.
#[inline]
pub(super) fn decode(bytes: &[u8]) -> f64 {
    f64::from_le_bytes(*bytes.first_chunk().expect("a score has eight bytes"))
}
