//! Where a key lives: its hash, its shard and its database.

use std::hash::{BuildHasher, Hasher};

use wide::u8x16;

use super::slab::Handle;
use super::slots::Slot;

pub const MAX_SHARDS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShardId(pub u16);

impl ShardId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// One of the numbered databases that SELECT chooses between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DbIndex(pub(super) u16);

impl DbIndex {
    /// How many databases can be named.
    pub const COUNT: usize = 1 << u16::BITS;

    pub fn new(index: i64) -> Option<Self> {
        index.try_into().ok().map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A key's hash, with the shard that it belongs to in place of the top byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address(u64);

impl Address {
    #[inline]
    pub fn new(hash: u64, shard: ShardId) -> Self {
        Self(hash << 8 >> 8 | u64::from(shard.0) << 56)
    }

    /// Tables use only the lower 40 bits.
    #[inline(always)]
    pub fn hash(self) -> u64 {
        self.0
    }

    /// The hash for a general-purpose table, which needs variety in the top bits too.
    #[inline]
    pub fn mixed(self) -> u64 {
        self.0 ^ self.0 << 24
    }

    #[inline]
    pub fn shard(self) -> ShardId {
        ShardId((self.0 >> 56) as u16)
    }
}

/// Where prefetching saw an entry that may be a key's. A right hint saves a second walk of the
/// table, and a wrong or stale one is harmless, since the entry's key is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint(pub(super) Handle);

impl Hint {
    pub const NONE: Self = Self(Handle::unused(0));
    /// The key's first bucket did not show which entry it is.
    pub(super) const UNSURE: Self = Self(Handle::unused(1));
}

#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub name: &'a [u8],
    pub address: Address,
    pub hint: Hint,
}

#[derive(Clone, Debug)]
pub struct OwnedKey {
    name: smallvec::SmallVec<[u8; 32]>,
    address: Address,
}

impl OwnedKey {
    pub fn borrow(&self) -> Key<'_> {
        Key {
            name: &self.name,
            address: self.address,
            hint: Hint::NONE,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        usize::from(self.name.spilled()) * self.name.capacity()
    }

    pub fn is(&self, key: Key) -> bool {
        *self.name == *key.name
    }
}

impl From<Key<'_>> for OwnedKey {
    fn from(key: Key) -> Self {
        Self {
            name: smallvec::SmallVec::from_slice(key.name),
            address: key.address,
        }
    }
}

/// Hashes keys to shards. Its seed is secret, so that clients cannot choose keys that collide.
#[derive(Clone, Debug)]
pub struct Router {
    hasher: ahash::RandomState,
    shards: u64,
    /// In cluster mode, a key's hash slot decides its shard.
    is_clustered: bool,
}

impl Router {
    pub fn new(shards: usize, seed: [u64; 4]) -> Self {
        assert!((1..=MAX_SHARDS).contains(&shards));
        Self {
            hasher: ahash::RandomState::with_seeds(seed[0], seed[1], seed[2], seed[3]),
            shards: shards as u64,
            is_clustered: false,
        }
    }

    pub fn clustered_if(self, is_clustered: bool) -> Self {
        Self {
            is_clustered,
            ..self
        }
    }

    #[inline]
    pub fn is_clustered(&self) -> bool {
        self.is_clustered
    }

    /// The address of a key whose hash slot is known, on a cluster node.
    #[inline(always)]
    pub fn address_in(&self, slot: Slot, name: &[u8]) -> Address {
        Address::new(self.hash(name), slot.shard(self.shards()))
    }

    pub fn shards(&self) -> usize {
        self.shards as usize
    }

    #[inline(always)]
    pub fn hash(&self, name: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name);
        hasher.finish()
    }

    /// Hashes a key. The shard comes from the top bits of the hash, which the tables do not use.
    #[inline(always)]
    pub fn key<'a>(&self, name: &'a [u8]) -> Key<'a> {
        let hash = self.hash(name);
        let shard = match self.is_clustered || may_have_tag(name) {
            true => self.place_with_care(name, hash),
            false => self.shard_of(hash),
        };
        Key {
            name,
            address: Address::new(hash, shard),
            hint: Hint::NONE,
        }
    }

    #[inline(always)]
    fn shard_of(&self, hash: u64) -> ShardId {
        ShardId((((hash >> 40) * self.shards) >> 24) as u16)
    }

    #[inline(never)]
    fn place_with_care(&self, name: &[u8], hash: u64) -> ShardId {
        match self.is_clustered {
            true => Slot::of(name).shard(self.shards()),
            false => self.shard_of(hash_tag(name).map_or(hash, |tag| self.hash(tag))),
        }
    }
}

/// The text between the first `{` and the next `}`, unless that is empty.
#[inline]
pub fn hash_tag(name: &[u8]) -> Option<&[u8]> {
    let tail = &name[may_have_tag(name).then(|| memchr::memchr(b'{', name))?? + 1..];
    Some(&tail[..memchr::memchr(b'}', tail)?]).filter(|tag| !tag.is_empty())
}

/// Rules out most short keys with two vector comparisons, which is quicker than calling a search.
#[inline(always)]
fn may_have_tag(name: &[u8]) -> bool {
    let braces = |bytes: [u8; 16]| u8x16::from(bytes).simd_eq(u8x16::splat(b'{'));
    match (
        name.first_chunk(),
        name.last_chunk(),
        name.first_chunk(),
        name.last_chunk(),
    ) {
        (Some(&first), Some(&last), ..) => {
            name.len() > 32 || (braces(first) | braces(last)).to_bitmask() != 0
        }
        (.., Some(&first), Some(&last)) => {
            let ends =
                u128::from(u64::from_le_bytes(first)) << 64 | u128::from(u64::from_le_bytes(last));
            braces(ends.to_le_bytes()).to_bitmask() != 0
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::keyspace::ShardSet;

    #[test]
    fn keys_with_one_tag_share_a_shard_and_others_spread() {
        let router = Router::new(7, [1, 2, 3, 4]);
        let shards_of = |pattern: &str| {
            let mut set = ShardSet::default();
            for n in 0..500 {
                let name = pattern.replace('#', &n.to_string());
                set.insert(router.key(name.as_bytes()).address.shard());
            }
            set
        };
        assert_eq!(shards_of("#{user}#").len(), 1);
        assert_eq!(shards_of("{}{user}#"), ShardSet::first(7));
        assert_eq!(shards_of("{user#"), ShardSet::first(7));
    }
}
