//! A set of shards, as a bitmap.

use std::ops::{BitAnd, BitOrAssign, Sub};

use super::key::{MAX_SHARDS, ShardId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet([u64; MAX_SHARDS / 64]);

impl ShardSet {
    pub fn first(count: usize) -> Self {
        Self(std::array::from_fn(|word| {
            let bits = count.saturating_sub(word * 64) as u32;
            1u64.unbounded_shl(bits).wrapping_sub(1)
        }))
    }

    #[inline]
    pub fn insert(&mut self, shard: ShardId) {
        self.0[shard.index() / 64] |= 1 << (shard.0 % 64);
    }

    pub fn remove(&mut self, shard: ShardId) {
        self.0[shard.index() / 64] &= !(1 << (shard.0 % 64));
    }

    #[inline]
    pub fn contains(&self, shard: ShardId) -> bool {
        let word = self.0.get(shard.index() / 64);
        word.is_some_and(|word| word & (1 << (shard.0 % 64)) != 0)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    #[inline]
    pub fn intersects(&self, other: &Self) -> bool {
        !(*self & *other).is_empty()
    }

    #[inline]
    fn combine(self, other: Self, words: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| words(self.0[at], other.0[at])))
    }

    pub fn iter(&self) -> impl Iterator<Item = ShardId> + use<> {
        let mut words = self.0;
        let mut at = 0;
        std::iter::from_fn(move || {
            while *words.get(at)? == 0 {
                at += 1;
            }
            let bit = words[at].trailing_zeros() as usize;
            words[at] &= words[at] - 1;
            Some(ShardId((at * 64 + bit) as u16))
        })
    }
}

impl BitOrAssign for ShardSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = self.combine(other, |own, other| own | other);
    }
}

impl BitAnd for ShardSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.combine(other, |own, other| own & other)
    }
}

impl Sub for ShardSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.combine(other, |own, other| own & !other)
    }
}

impl FromIterator<ShardId> for ShardSet {
    #[inline]
    fn from_iter<T: IntoIterator<Item = ShardId>>(shards: T) -> Self {
        let mut set = Self::default();
        shards.into_iter().for_each(|shard| set.insert(shard));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_set_lists_its_members_in_order() {
        for count in [0, 1, 63, 64, 65, MAX_SHARDS] {
            let members: Vec<_> = ShardSet::first(count).iter().map(ShardId::index).collect();
            assert_eq!(members, (0..count).collect::<Vec<_>>());
        }
    }
}
