//! The hash table behind large sets, hashes and sorted sets: byte strings to byte strings.
//!
//! It is extendible hashing. Each chunk holds every entry whose hash starts with the chunk's
//! prefix, and a directory maps the leading bits of a hash to its chunk. A full chunk splits in
//! two and sparse siblings merge, so entries move a chunk at a time. Each chunk splits on its own, so
//! chunks stay small even if the remaining hash codes fall in a narrow range, as after deleting in scan order.

mod batch;
mod bulk;
mod chunk;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

pub use self::batch::MemberBatch;
pub use self::bulk::are_distinct;
use self::chunk::{Chunk, MAX_SLOTS, record_size};
use crate::primitives::prefetch::prefetch;

use super::packed::allocation_size;
use crate::primitives::same_bytes::same_bytes;

/// Siblings merge when they hold no more than this between them.
const MERGE_AT: usize = 36;
const MAX_DEPTH: u32 = 31;
/// [`MemberTable::planned`] makes enough chunks to average at most this many entries in each.
const PLANNED_FILL: usize = 44;

/// The two counts in front of an `Arc`'s contents.
pub(super) const ARC_HEADER: usize = 2 * size_of::<usize>();

/// The most that an `Arc` can hold in the allocator's size class for `bytes`. Asking for a whole
/// class turns the allocator's rounding into room to grow.
pub(super) fn usable_size(bytes: usize) -> usize {
    allocation_size(bytes + ARC_HEADER) - ARC_HEADER
}

static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

/// A member's hash, the same in every table of this process. Its leading bits choose the chunk, and
/// its last byte is the tag within the chunk.
#[inline(always)]
pub fn hash_of(member: &[u8]) -> u32 {
    let mut hasher = HASHER.build_hasher();
    hasher.write(member);
    let wide = hasher.finish();
    let uniform = (wide >> 32) as u32 ^ wide as u32;
    // With uniform hashes, all chunks would outgrow a size class together, and nothing would reuse the freed
    // blocks. That wastes about a third more memory. This curve makes hashes twice as dense at one end as at the
    // other, so chunks of every size always exist, and reuse each other's memory.
    uniform - ((u64::from(uniform) * u64::from(!uniform)) >> 32) as u32 / 3
}

/// The leading bits that the hashes of a chunk share, after a 1 that marks where they start.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Prefix(u32);

impl Prefix {
    const EMPTY: Self = Self(1);

    fn depth(self) -> u32 {
        self.0.ilog2()
    }

    fn child(self, bit: u32) -> Self {
        Self(self.0 << 1 | bit)
    }

    fn parent(self) -> Self {
        Self(self.0 >> 1)
    }

    fn sibling(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// The range of `width`-bit integers that start with this prefix.
    fn span(self, width: u32) -> Range<usize> {
        let bits = (self.0 ^ 1 << self.depth()) as usize;
        let rest = width - self.depth();
        bits << rest..(bits + 1) << rest
    }
}

/// Where an entry is. It is valid until the table next changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    chunk: u32,
    slot: u32,
}

/// The slots of one chunk whose tags match a hash, as a bitmask.
pub struct Candidates {
    chunk: u32,
    slots: u64,
}

impl Iterator for Candidates {
    type Item = Position;

    #[inline]
    fn next(&mut self) -> Option<Position> {
        let chunk = self.chunk;
        let slot = self.slots.trailing_zeros();
        self.slots &= self.slots.checked_sub(1)?;
        Some(Position { chunk, slot })
    }
}

#[derive(Clone)]
pub struct MemberTable {
    /// An index into `chunks` for each value of a hash's first `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    chunks: Vec<Chunk>,
    /// How many chunks have prefixes of all `depth` bits. With none, the directory halves.
    deepest: usize,
    len: usize,
    chunk_bytes: usize,
}

impl Default for MemberTable {
    fn default() -> Self {
        let chunk = Chunk::empty(Prefix::EMPTY);
        Self {
            directory: vec![0],
            depth: 0,
            chunk_bytes: chunk.heap_bytes(),
            chunks: vec![chunk],
            deepest: 1,
            len: 0,
        }
    }
}

impl MemberTable {
    /// An empty table with room for some entries, so that adding them seldom moves anything. Each is given as
    /// its hash and the total length of its member and value. The caller must then add them all, because other
    /// methods rely on the chunks not being sparse.
    pub fn planned(entries: impl ExactSizeIterator<Item = (u32, usize)>) -> Self {
        let count = entries.len().div_ceil(PLANNED_FILL).next_power_of_two();
        let mut table = Self {
            directory: (0..count as u32).collect(),
            depth: count.ilog2(),
            chunks: Vec::with_capacity(count),
            deepest: count,
            len: 0,
            chunk_bytes: 0,
        };
        let mut needs = vec![(0, 0); count];
        for (hash, bytes) in entries {
            let (slots, record_bytes) = &mut needs[table.chunk_of(hash)];
            if *slots < MAX_SLOTS {
                *slots += 1;
                *record_bytes += record_size(bytes);
            }
        }
        for (index, (slots, record_bytes)) in needs.into_iter().enumerate() {
            let chunk = Chunk::with_room(Prefix((count | index) as u32), slots, record_bytes);
            table.chunk_bytes += chunk.heap_bytes();
            table.chunks.push(chunk);
        }
        table
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.directory.capacity() * size_of::<u32>()
            + self.chunks.capacity() * size_of::<Chunk>()
            + self.chunk_bytes
    }

    /// Frees about this many allocations, and says whether the rest is cheap to drop. The table must not be used
    /// afterwards.
    pub fn shed(&mut self, mut allocations: usize) -> bool {
        while allocations > 0
            && let Some(chunk) = self.chunks.pop()
        {
            allocations = allocations.saturating_sub(chunk.allocations());
            self.chunk_bytes -= chunk.heap_bytes();
        }
        self.chunks.is_empty()
    }

    #[inline]
    pub fn get(&self, member: &[u8]) -> Option<&[u8]> {
        Some(self.find(hash_of(member), member)?.1)
    }

    /// Adds a member or replaces its value, and says whether it was added.
    pub fn insert(&mut self, member: &[u8], value: &[u8]) -> bool {
        let hash = hash_of(member);
        let found = self.find(hash, member).map(|(position, _)| position);
        match found {
            Some(position) => self.replace(position, hash, member, value),
            None => self.insert_new(hash, member, value),
        }
        found.is_none()
    }

    /// Replaces the value of the member that is at this position and has this hash.
    #[inline]
    pub fn replace(&mut self, position: Position, hash: u32, member: &[u8], value: &[u8]) {
        if self.entry(position).1.len() != value.len() {
            self.edit(position.chunk as usize, |chunk| {
                chunk.remove(position.slot as usize);
                chunk.push(hash as u8, member, value);
            });
        } else if !value.is_empty() {
            self.overwrite(position, value);
        }
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let Some((position, _)) = self.find(hash_of(member), member) else {
            return false;
        };
        self.remove_at(position);
        true
    }

    /// Where a member is, and its value.
    #[inline]
    pub fn find(&self, hash: u32, member: &[u8]) -> Option<(Position, &[u8])> {
        let candidates = self.candidates(hash);
        let chunk = &self.chunks[candidates.chunk as usize];
        for position in candidates {
            let (other, value) = chunk.entry(position.slot as usize);
            if same_bytes(other, member) {
                return Some((position, value));
            }
        }
        None
    }

    /// Starts loading what a lookup of this hash reads first.
    #[inline]
    pub fn prefetch_member(&self, hash: u32) {
        self.chunks[self.chunk_of(hash)].prefetch_slots();
    }

    /// Starts loading the first chunk, a level of pointers at a time, so that the misses of many small tables overlap.
    #[inline]
    pub fn prefetch_level(&self, level: usize) {
        if level == 0 {
            prefetch(self.directory.as_ptr());
            prefetch(self.chunks.as_ptr());
        } else if let Some(first) = self.chunks.first() {
            first.prefetch_level(level);
        }
    }

    /// Every entry with this hash, and now and then one with another.
    #[inline]
    pub fn candidates(&self, hash: u32) -> Candidates {
        let index = self.chunk_of(hash);
        let chunk = &self.chunks[index];
        chunk.prefetch_slots();
        Candidates {
            chunk: index as u32,
            slots: chunk.slots_tagged(hash as u8),
        }
    }

    /// Finds an entry that is known to be present. `is_it` is called with a member and its value only if
    /// several entries have the same tag.
    #[inline]
    pub fn locate(&self, hash: u32, is_it: impl Fn(&[u8], &[u8]) -> bool) -> Position {
        let Candidates { chunk, slots } = self.candidates(hash);
        let slot = self.chunks[chunk as usize].choose(slots, is_it) as u32;
        Position { chunk, slot }
    }

    /// The member and the value at a position.
    #[inline]
    pub fn entry(&self, position: Position) -> (&[u8], &[u8]) {
        self.chunks[position.chunk as usize].entry(position.slot as usize)
    }

    /// Adds a member that is known to be absent.
    pub fn insert_new(&mut self, hash: u32, member: &[u8], value: &[u8]) {
        let mut index = self.chunk_of(hash);
        while self.chunks[index].len() >= MAX_SLOTS && self.chunks[index].prefix.depth() < MAX_DEPTH
        {
            self.split(index);
            index = self.chunk_of(hash);
        }
        self.edit(index, |chunk| chunk.push(hash as u8, member, value));
        self.len += 1;
    }

    /// Replaces a value with one of the same length.
    pub fn overwrite(&mut self, position: Position, value: &[u8]) {
        self.edit(position.chunk as usize, |chunk| {
            chunk.overwrite(position.slot as usize, value);
        });
    }

    pub fn remove_at(&mut self, position: Position) {
        let mut index = position.chunk as usize;
        self.edit(index, |chunk| chunk.remove(position.slot as usize));
        self.len -= 1;
        while let Some(sibling) = self.mergeable_sibling(index) {
            index = self.merge(index, sibling);
        }
    }

    /// A random entry, with each equally likely. Merging keeps chunks full enough that few draws miss.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Position> {
        if self.is_empty() {
            return None;
        }
        let slots = match &self.chunks[..] {
            [only] => only.len(),
            _ => MAX_SLOTS,
        };
        loop {
            let chunk = rng.u32(..self.chunks.len() as u32);
            let slot = rng.u32(..slots as u32);
            if (slot as usize) < self.chunks[chunk as usize].len() {
                return Some(Position { chunk, slot });
            }
        }
    }

    pub fn iter(&self) -> Iter<'_> {
        Iter {
            chunks: &self.chunks,
            slot: 0,
        }
    }

    /// Visits whole chunks until about `count` entries are seen, and returns the next cursor, or 0
    /// at the end. The cursor is a hash, and every entry with a lower hash has been visited, so a split or a merge
    /// cannot make the scan miss one. Its bits are reversed, which keeps it small enough for clients that read it as a
    /// 32-bit signed integer.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) -> u64 {
        let mut hash = (cursor as u32).reverse_bits();
        let mut seen = 0;
        loop {
            let chunk = &self.chunks[self.chunk_of(hash)];
            for slot in 0..chunk.len() {
                let (member, value) = chunk.entry(slot);
                visit(member, value);
            }
            seen += chunk.len();
            hash = chunk.prefix.span(u32::BITS).end as u32;
            if hash == 0 || seen >= count {
                return hash.reverse_bits().into();
            }
        }
    }

    #[inline]
    fn chunk_of(&self, hash: u32) -> usize {
        let leading = u64::from(hash) >> (u32::BITS - self.depth);
        self.directory[leading as usize] as usize
    }

    #[inline]
    fn edit(&mut self, index: usize, change: impl FnOnce(&mut Chunk)) {
        let chunk = &mut self.chunks[index];
        self.chunk_bytes -= chunk.heap_bytes();
        change(chunk);
        self.chunk_bytes += chunk.heap_bytes();
    }

    /// Points the directory at the chunk with this index.
    fn publish(&mut self, index: usize) {
        let span = self.chunks[index].prefix.span(self.depth);
        self.directory[span].fill(index as u32);
    }

    #[cold]
    fn split(&mut self, index: usize) {
        let full = &self.chunks[index];
        let depth = full.prefix.depth();
        let mut next_bits = 0u64;
        for slot in 0..full.len() {
            let bit = hash_of(full.entry(slot).0) << depth >> (u32::BITS - 1);
            next_bits |= u64::from(bit) << slot;
        }
        let [low, high] = [0, 1].map(|bit| {
            let half = full.all_slots();
            let half = half.filter(|(_, slot)| (next_bits >> slot & 1) as u32 == bit);
            Chunk::gather(full.prefix.child(bit), half, 0)
        });
        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&i| [i, i]).collect();
            self.depth += 1;
            self.deepest = 0;
        }
        if depth + 1 == self.depth {
            self.deepest += 2;
        }
        self.edit(index, |chunk| *chunk = low);
        self.chunk_bytes += high.heap_bytes();
        self.chunks.push(high);
        self.publish(self.chunks.len() - 1);
    }

    fn mergeable_sibling(&self, index: usize) -> Option<usize> {
        let chunk = &self.chunks[index];
        if chunk.len() > MERGE_AT || chunk.prefix == Prefix::EMPTY {
            return None;
        }
        let wanted = chunk.prefix.sibling();
        let other = self.directory[wanted.span(self.depth).start] as usize;
        let sibling = &self.chunks[other];
        (sibling.prefix == wanted && chunk.len() + sibling.len() <= MERGE_AT).then_some(other)
    }

    /// Merges two siblings and returns the index of the result.
    #[cold]
    fn merge(&mut self, one: usize, other: usize) -> usize {
        let kept = one.min(other);
        let dropped = one.max(other);
        let gone = self.chunks.swap_remove(dropped);
        self.chunk_bytes -= gone.heap_bytes();
        self.edit(kept, |chunk| {
            let both = chunk.all_slots().chain(gone.all_slots());
            *chunk = Chunk::gather(gone.prefix.parent(), both, 0);
        });
        self.publish(kept);
        if dropped < self.chunks.len() {
            self.publish(dropped);
        }
        if gone.prefix.depth() == self.depth {
            self.deepest -= 2;
        }
        if self.deepest == 0 {
            self.halve_directory();
        }
        kept
    }

    fn halve_directory(&mut self) {
        self.directory = self.directory.iter().copied().step_by(2).collect();
        self.depth -= 1;
        let depths = self.chunks.iter().map(|chunk| chunk.prefix.depth());
        self.deepest = depths.filter(|&depth| depth == self.depth).count();
        self.chunks.shrink_to(self.chunks.len() * 2);
    }
}

/// The members and values of a table, in no particular order.
#[derive(Clone)]
pub struct Iter<'a> {
    chunks: &'a [Chunk],
    slot: usize,
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (chunk, rest) = self.chunks.split_first()?;
            if self.slot < chunk.len() {
                self.slot += 1;
                return Some(chunk.entry(self.slot - 1));
            }
            self.chunks = rest;
            self.slot = 0;
        }
    }
}
