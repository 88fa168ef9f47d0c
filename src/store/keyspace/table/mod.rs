//! The index from a key's hash to its entry: linear hashing over cache-line buckets.
//!
//! The table grows and shrinks one bucket at a time, so no step rehashes more than a few keys and
//! the bytes per key do not swing with the count. It stores no keys; callers compare and rehash.

mod bucket;

use fastrand::Rng;
use smallvec::SmallVec;

use self::bucket::{Bucket, SLOTS, tag};
use super::key::Hint;
use super::slab::Handle;
use crate::primitives::prefetch::prefetch;

/// Keys per bucket past which one more bucket is split off, and below which one is merged back.
const SPLIT_LOAD: usize = 9;
const MERGE_LOAD: usize = 4;
const SEGMENT_BUCKETS: usize = 256;

/// What the table needs to know of the entries that it indexes.
pub trait Rehash {
    fn prefetch(&self, handle: Handle);
    fn hash(&self, handle: Handle) -> u64;
}

static NO_BUCKET: Bucket = Bucket::new();

/// A bucket that is on its way to the cache.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    bucket: &'a Bucket,
    tag: u8,
}

impl<'a> Probe<'a> {
    /// The entry that has the hash, if the first bucket alone makes that all but certain.
    #[inline(always)]
    pub fn guess(self) -> Hint {
        let mut slots = self.bucket.slots_tagged(self.tag);
        match (slots.next(), slots.next(), self.bucket.overflow()) {
            (Some(slot), None, _) => Hint(self.bucket.handle(slot)),
            (None, _, None) => Hint::NONE,
            (.., overflow) => {
                overflow.into_iter().for_each(|overflow| prefetch(overflow));
                Hint::UNSURE
            }
        }
    }

    /// Every entry that may have the hash.
    pub fn candidates(self) -> impl Iterator<Item = Handle> + use<'a> {
        let tagged = move |bucket: &'a Bucket| {
            bucket
                .slots_tagged(self.tag)
                .map(|slot| bucket.handle(slot))
        };
        self.bucket.chain().flat_map(tagged)
    }
}

#[derive(Default)]
pub struct Table {
    segments: Vec<Vec<Bucket>>,
    buckets: usize,
    /// One less than the smallest power of two that is at least `buckets`.
    mask: usize,
    len: usize,
}

impl Table {
    /// The table's bytes for each key, at the load that a growing table keeps.
    pub const BYTES_PER_KEY: usize = size_of::<Bucket>() * 6 / 5 / SPLIT_LOAD;

    pub fn len(&self) -> usize {
        self.len
    }

    /// The table's size. Overflow buckets are estimated, at their average of one for every five buckets.
    pub fn bytes(&self) -> usize {
        (self.buckets + self.buckets / 5) * size_of::<Bucket>()
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, mut is_match: impl FnMut(Handle) -> bool) -> Option<Handle> {
        let bucket = self.bucket(self.index(hash))?;
        Probe {
            bucket,
            tag: tag(hash),
        }
        .candidates()
        .find(|&handle| is_match(handle))
    }

    /// Starts loading the bucket of a hash.
    #[inline(always)]
    pub fn probe(&self, hash: u64) -> Probe<'_> {
        let bucket = self.bucket(self.index(hash)).unwrap_or(&NO_BUCKET);
        prefetch(bucket);
        Probe {
            bucket,
            tag: tag(hash),
        }
    }

    #[inline]
    pub fn insert(&mut self, hash: u64, handle: Handle, entries: &impl Rehash) {
        if self.len >= self.buckets * SPLIT_LOAD {
            self.split(entries);
        }
        self.bucket_mut(self.index(hash)).insert(tag(hash), handle);
        self.len += 1;
    }

    #[inline]
    pub fn replace(&mut self, hash: u64, old: Handle, new: Handle) {
        let (bucket, slot) = self.bucket_mut(self.index(hash)).holder(tag(hash), old);
        bucket.set(slot, tag(hash), new);
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, handle: Handle) {
        let first = self.bucket_mut(self.index(hash));
        let first_address = &raw const *first;
        let (bucket, slot) = first.holder(tag(hash), handle);
        bucket.clear(slot);
        if !std::ptr::eq(bucket, first_address) {
            first.shorten_chain();
        }
        self.len -= 1;
        if self.buckets > 1 && self.len < self.buckets * MERGE_LOAD {
            self.merge();
        }
    }

    /// Visits one bucket and returns the next cursor, or 0 after the last. Cursors count with their
    /// bits reversed, which keeps the two halves of a split adjacent, so a key that stays in the
    /// table is visited whatever is split or merged between calls.
    pub fn scan(&self, cursor: u64, visit: impl FnMut(Handle)) -> u64 {
        let index = self.index(cursor);
        let Some(bucket) = self.bucket(index) else {
            return 0;
        };
        bucket.items().map(|(_, handle)| handle).for_each(visit);
        let half = self.mask.div_ceil(2);
        let is_split = (index | half) < self.buckets;
        let mask = if is_split { self.mask } else { self.mask >> 1 };
        (cursor | !(mask as u64))
            .reverse_bits()
            .wrapping_add(1)
            .reverse_bits()
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        let buckets = self.segments.iter().flatten();
        buckets.flat_map(Bucket::items).map(|(_, handle)| handle)
    }

    /// Collects at least `count` keys from the buckets that start at `hand`, and moves `hand` past them. The
    /// table must have that many keys.
    pub fn sweep(&self, hand: &mut usize, count: usize, handles: &mut impl Extend<Handle>) {
        let mut given = 0;
        *hand %= self.buckets;
        while given < count {
            let Some(bucket) = self.bucket(*hand) else {
                *hand = 0;
                continue;
            };
            *hand += 1;
            if let Some(overflow) = self.bucket(*hand + 4).and_then(Bucket::overflow) {
                prefetch(overflow);
            }
            handles.extend(
                bucket
                    .items()
                    .map(|(_, handle)| handle)
                    .inspect(|_| given += 1),
            );
        }
    }

    /// A random key. Each is equally likely, except in the rare chain of more than three buckets.
    pub fn random(&self, rng: &mut Rng) -> Option<Handle> {
        if self.len == 0 {
            return None;
        }
        loop {
            let bucket = self.bucket(rng.usize(..self.buckets))?;
            let place = rng.usize(..bucket.items().count().max(3 * SLOTS));
            if let Some((_, handle)) = bucket.items().nth(place) {
                return Some(handle);
            }
        }
    }

    /// Frees one segment of a table that is being thrown away. Returns false once none is left.
    pub fn shed_segment(&mut self) -> bool {
        self.segments.pop().is_some()
    }

    #[inline]
    fn index(&self, hash: u64) -> usize {
        let index = hash as usize & self.mask;
        std::hint::select_unpredictable(index < self.buckets, index, index & (self.mask >> 1))
    }

    #[inline]
    fn bucket(&self, index: usize) -> Option<&Bucket> {
        self.segments
            .get(index / SEGMENT_BUCKETS)?
            .get(index % SEGMENT_BUCKETS)
    }

    #[inline]
    fn bucket_mut(&mut self, index: usize) -> &mut Bucket {
        &mut self.segments[index / SEGMENT_BUCKETS][index % SEGMENT_BUCKETS]
    }

    fn set_buckets(&mut self, buckets: usize) {
        self.buckets = buckets;
        self.mask = buckets.next_power_of_two() - 1;
    }

    /// Adds a bucket, and moves into it its share of the bucket that held its keys.
    fn split(&mut self, entries: &impl Rehash) {
        let new = self.buckets;
        if new.is_multiple_of(SEGMENT_BUCKETS) {
            // Only the first segment grows by doubling, so that a small table stays small.
            self.segments
                .push(Vec::with_capacity(new.clamp(1, SEGMENT_BUCKETS)));
        }
        self.segments[new / SEGMENT_BUCKETS].push(Bucket::default());
        self.set_buckets(new + 1);

        let old = new & (self.mask >> 1);
        let source = std::mem::take(self.bucket_mut(old));
        let items: SmallVec<[_; 32]> = source.items().collect();
        for (tag, handle) in items {
            self.bucket_mut(self.index(entries.hash(handle)))
                .insert(tag, handle);
        }

        // The next split is a few inserts away, which is time enough to load what it will rehash.
        if let Some(next) = self.bucket(old + 1) {
            next.items()
                .for_each(|(_, handle)| entries.prefetch(handle));
        }
        if let Some(overflow) = self.bucket(old + 2).and_then(Bucket::overflow) {
            prefetch(overflow);
        }
    }

    fn merge(&mut self) {
        let last = self.buckets - 1;
        let source = self.segments[last / SEGMENT_BUCKETS]
            .pop()
            .expect("the last bucket");
        if last.is_multiple_of(SEGMENT_BUCKETS) {
            self.segments.pop();
        }
        self.set_buckets(last);
        let target = self.bucket_mut(self.index(last as u64));
        source
            .items()
            .for_each(|(tag, handle)| target.insert(tag, handle));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    #[derive(Default)]
    struct Model {
        hashes: HashMap<Handle, u64>,
        order: Vec<Handle>,
        made: u32,
    }

    impl Rehash for Model {
        fn prefetch(&self, _: Handle) {}

        fn hash(&self, handle: Handle) -> u64 {
            self.hashes[&handle]
        }
    }

    impl Model {
        fn resize(&mut self, table: &mut Table, len: usize, rng: &mut Rng) {
            while self.order.len() < len {
                self.made += 1;
                let handle = Handle::numbered(self.made);
                let hash = rng.u64(..);
                self.hashes.insert(handle, hash);
                self.order.push(handle);
                table.insert(hash, handle, self);
            }
            while self.order.len() > len {
                let handle = self.order.pop().unwrap();
                table.remove(self.hashes.remove(&handle).unwrap(), handle);
            }
        }
    }

    #[test]
    fn every_key_is_found_as_the_table_grows_and_shrinks() {
        let mut table = Table::default();
        let mut model = Model::default();
        let mut rng = Rng::with_seed(1);
        for len in [0, 1, 50, 3, 20_000, 900, 9000, 0, 12] {
            model.resize(&mut table, len, &mut rng);
            assert_eq!((table.len(), table.handles().count()), (len, len));
            for (&handle, &hash) in &model.hashes {
                assert_eq!(table.find(hash, |found| found == handle), Some(handle));
            }
            assert!(
                table.bytes() <= 128 + len * 25,
                "{} bytes for {len}",
                table.bytes()
            );
        }
    }

    #[test]
    fn a_scan_returns_every_lasting_key_whatever_happens_between_calls() {
        for seed in 0..100 {
            let mut table = Table::default();
            let mut model = Model::default();
            let mut rng = Rng::with_seed(seed);
            let lasting = rng.usize(1..200);
            model.resize(&mut table, lasting, &mut rng);
            let mut unseen: HashSet<_> = model.order.iter().copied().collect();
            let mut cursor = 0;
            loop {
                if rng.u8(..8) == 0 {
                    model.resize(
                        &mut table,
                        lasting + rng.usize(..2) * rng.usize(..1000),
                        &mut rng,
                    );
                }
                cursor = table.scan(cursor, |handle| _ = unseen.remove(&handle));
                if cursor == 0 {
                    break;
                }
            }
            assert!(unseen.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn a_scan_of_a_still_table_repeats_nothing() {
        let mut table = Table::default();
        let mut model = Model::default();
        let mut rng = Rng::with_seed(2);
        for len in 0..300 {
            model.resize(&mut table, len, &mut rng);
            let mut seen = 0;
            let mut cursor = table.scan(0, |_| seen += 1);
            while cursor != 0 {
                cursor = table.scan(cursor, |_| seen += 1);
            }
            assert_eq!(seen, len);
        }
    }

    #[test]
    fn random_picks_are_even() {
        let mut table = Table::default();
        let mut model = Model::default();
        let mut rng = Rng::with_seed(3);
        model.resize(&mut table, 150, &mut rng);
        let mut picks = HashMap::<Handle, u32>::new();
        for _ in 0..150_000 {
            *picks.entry(table.random(&mut rng).unwrap()).or_default() += 1;
        }
        assert_eq!(picks.len(), 150);
        assert!(picks.values().all(|count| (850..1150).contains(count)));
    }
}
