//! Which clients have read which of a shard's keys. As in Redis, a name stands for that key in every
//! database. The table is in parts, so that growing or sweeping one is a short step.

use std::collections::HashMap;

use ahash::RandomState;
use fastrand::Rng;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::Reader;
use crate::store::keyspace::{Key, OwnedKey};

const PARTS: usize = 64;
/// About 100 µs of sweeping.
const KEYS_PER_SLICE: usize = 4096;

pub struct TrackedKey {
    pub key: OwnedKey,
    /// Sorted by id.
    pub readers: SmallVec<[Reader; 2]>,
}

impl TrackedKey {
    fn heap_bytes(&self) -> usize {
        let spilled = usize::from(self.readers.spilled()) * self.readers.capacity();
        self.key.heap_bytes() + spilled * size_of::<Reader>()
    }
}

fn hash(tracked: &TrackedKey) -> u64 {
    tracked.key.borrow().address.mixed()
}

fn part_of(key: Key) -> usize {
    (key.address.hash() >> 40) as usize % PARTS
}

#[derive(Default)]
struct Member {
    items: usize,
    is_on: bool,
}

/// Counts items, which are pairs of a key and a reader. A client is listed while it tracks or has any.
#[derive(Default)]
struct Members {
    by_id: HashMap<Reader, Member, RandomState>,
    items: usize,
    /// The number of items whose client no longer tracks.
    stale_items: usize,
}

impl Members {
    fn change(&mut self, reader: Reader, change: impl FnOnce(&mut Member)) {
        let member = self.by_id.entry(reader).or_default();
        self.items -= member.items;
        self.stale_items -= if member.is_on { 0 } else { member.items };
        change(member);
        self.items += member.items;
        self.stale_items += if member.is_on { 0 } else { member.items };
        if !member.is_on && member.items == 0 {
            self.by_id.remove(&reader);
        }
    }

    /// Drops an item if its reader no longer tracks, and says whether it stays.
    fn keep(&mut self, reader: Reader) -> bool {
        let is_on = self.by_id[&reader].is_on;
        if !is_on {
            self.change(reader, |member| member.items -= 1);
        }
        is_on
    }
}

pub struct TrackingTable {
    parts: [HashTable<TrackedKey>; PARTS],
    members: Members,
    keys: usize,
    /// The bytes that long names and long lists of readers take on the heap.
    heap_bytes: usize,
    part_bytes: usize,
    /// The parts that the running sweep has yet to do.
    unswept: usize,
}

impl Default for TrackingTable {
    fn default() -> Self {
        Self {
            parts: std::array::from_fn(|_| HashTable::new()),
            members: Members::default(),
            keys: 0,
            heap_bytes: 0,
            part_bytes: 0,
            unswept: 0,
        }
    }
}

impl TrackingTable {
    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn names(&self) -> impl Iterator<Item = &OwnedKey> {
        self.parts.iter().flatten().map(|tracked| &tracked.key)
    }

    pub fn items(&self) -> usize {
        self.members.items
    }

    /// The bytes of the keys and their readers, without spare capacity.
    pub fn content_bytes(&self) -> usize {
        self.keys * size_of::<TrackedKey>() + self.heap_bytes
    }

    pub fn bytes(&self) -> usize {
        let members = self.members.by_id.capacity() * size_of::<(Reader, Member)>();
        self.part_bytes + self.heap_bytes + members
    }

    /// Whether no client tracks, and none has left anything behind.
    pub fn is_unused(&self) -> bool {
        self.members.by_id.is_empty()
    }

    pub fn switch(&mut self, reader: Reader, is_on: bool) {
        self.members.change(reader, |member| member.is_on = is_on);
    }

    pub fn insert(&mut self, key: Key, reader: Reader) {
        let part = &mut self.parts[part_of(key)];
        let found = part.find_mut(key.address.mixed(), |other| other.key.is(key));
        if let Some(tracked) = found {
            let Err(at) = tracked.readers.binary_search(&reader) else {
                return;
            };
            self.heap_bytes -= tracked.heap_bytes();
            tracked.readers.insert(at, reader);
            self.heap_bytes += tracked.heap_bytes();
        } else {
            let tracked = TrackedKey {
                key: key.into(),
                readers: SmallVec::from_slice(&[reader]),
            };
            self.keys += 1;
            self.heap_bytes += tracked.heap_bytes();
            self.part_bytes -= part.allocation_size();
            part.insert_unique(hash(&tracked), tracked, hash);
            self.part_bytes += part.allocation_size();
        }
        self.members.change(reader, |member| member.items += 1);
    }

    pub fn remove(&mut self, key: Key) -> Option<TrackedKey> {
        let part = part_of(key);
        let found = self.parts[part].find_entry(key.address.mixed(), |other| other.key.is(key));
        let tracked = found.ok()?.remove().0;
        Some(self.release(part, tracked))
    }

    pub fn remove_any(&mut self, rng: &mut Rng) -> Option<TrackedKey> {
        let part = around(PARTS, rng).find(|&part| !self.parts[part].is_empty())?;
        let table = &mut self.parts[part];
        let bucket = around(table.num_buckets(), rng).find(|&at| table.get_bucket(at).is_some())?;
        let tracked = table.get_bucket_entry(bucket).ok()?.remove().0;
        Some(self.release(part, tracked))
    }

    pub fn clear(&mut self) {
        let members = std::mem::take(self).members.by_id.into_iter();
        members.for_each(|(reader, member)| self.switch(reader, member.is_on));
    }

    /// A sweep begins once a quarter of the items are stale, so its cost is in proportion to them.
    pub fn needs_sweeping(&self) -> bool {
        self.unswept > 0 || self.members.stale_items * 4 > self.members.items
    }

    /// Drops some items of clients that no longer track.
    pub fn sweep_slice(&mut self) {
        let mut looked_at = 0;
        while looked_at < KEYS_PER_SLICE && self.needs_sweeping() {
            self.unswept = self.unswept.checked_sub(1).unwrap_or(PARTS - 1);
            looked_at += self.parts[self.unswept].len();
            self.parts[self.unswept].retain(|tracked| {
                self.heap_bytes -= tracked.heap_bytes();
                tracked.readers.retain(|reader| self.members.keep(*reader));
                if tracked.readers.is_empty() {
                    self.keys -= 1;
                    return false;
                }
                tracked.readers.shrink_to_fit();
                self.heap_bytes += tracked.heap_bytes();
                true
            });
            self.shrink(self.unswept);
        }
    }

    fn release(&mut self, part: usize, tracked: TrackedKey) -> TrackedKey {
        self.keys -= 1;
        self.heap_bytes -= tracked.heap_bytes();
        for &reader in &tracked.readers {
            self.members.change(reader, |member| member.items -= 1);
        }
        self.shrink(part);
        tracked
    }

    fn shrink(&mut self, part: usize) {
        let part = &mut self.parts[part];
        if part.len() < part.num_buckets() / 8 {
            self.part_bytes -= part.allocation_size();
            part.shrink_to(part.len() * 2, hash);
            self.part_bytes += part.allocation_size();
        }
    }
}

/// Each number below `count`, starting from a random one and wrapping round.
fn around(count: usize, rng: &mut Rng) -> impl Iterator<Item = usize> + use<> {
    let first = rng.usize(..count);
    (first..count).chain(0..first)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::store::keyspace::Router;

    #[test]
    fn the_table_keeps_what_a_plain_map_does_for_clients_that_still_track() {
        let router = Router::new(1, [1, 2, 3, 4]);
        let mut rng = Rng::with_seed(1);
        let mut table = TrackingTable::default();
        let mut model = BTreeMap::<Vec<u8>, BTreeSet<Reader>>::new();
        let mut tracking: Vec<Reader> = (0..8).collect();
        tracking.iter().for_each(|&id| table.switch(id, true));
        for round in 8..50_000 {
            let number = rng.usize(..3000);
            let name = format!("{number:0width$}", width = number % 50).into_bytes();
            let key = router.key(&name);
            let at = rng.usize(..tracking.len());
            let removed = match rng.u32(..1000) {
                0 => {
                    table.switch(std::mem::replace(&mut tracking[at], round), false);
                    table.switch(round, true);
                    continue;
                }
                1..10 => {
                    table.sweep_slice();
                    continue;
                }
                10..50 => match table.remove_any(&mut rng) {
                    Some(tracked) => (tracked.key.borrow().name.to_vec(), Some(tracked)),
                    None => continue,
                },
                50..200 => (name.clone(), table.remove(key)),
                _ => {
                    table.insert(key, tracking[at]);
                    model.entry(name).or_default().insert(tracking[at]);
                    continue;
                }
            };
            let is_on = |reader: &Reader| tracking.contains(reader);
            let expected = model.remove(&removed.0).into_iter().flatten();
            let found = removed.1.into_iter().flat_map(|tracked| tracked.readers);
            assert!(found.filter(is_on).eq(expected.filter(is_on)));
        }

        tracking.iter().for_each(|&id| table.switch(id, false));
        while table.needs_sweeping() {
            table.sweep_slice();
        }
        assert!(table.is_unused());
        assert_eq!((table.items(), table.content_bytes()), (0, 0));
        let parts = table.parts.iter().map(HashTable::allocation_size);
        assert_eq!(table.part_bytes, parts.sum::<usize>());
    }
}
