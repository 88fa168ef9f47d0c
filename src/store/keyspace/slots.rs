//! Cluster's hash slots, and a database's index of each slot's keys. Only a cluster node keeps one.

use std::fmt;

use crc::{CRC_16_XMODEM, Crc, Table};
use smallvec::SmallVec;

use super::edit::Edit;
use super::key::{DbIndex, ShardId, hash_tag};
use super::slab::Handle;
use super::{Any, BATCH, Db, Entry, Event};
use crate::stats::MissCause;
use crate::store::types::packed::allocation_size;

static CRC: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// The library takes 16 bytes at once, and the rest one after another. The odd bytes are taken first here, because
/// at the start their lookups do not depend on each other.
#[inline]
fn checksum(bytes: &[u8]) -> u16 {
    let (odd, blocks) = bytes.split_at(bytes.len() % 16);
    let lookups = odd.iter().rev().zip(CRC.table());
    let start = lookups.fold(0, |sum, (&byte, table)| sum ^ table[usize::from(byte)]);
    if blocks.is_empty() {
        return start;
    }
    let mut digest = CRC.digest_with_initial(start);
    digest.update(blocks);
    digest.finalize()
}

/// No change to the index moves more handles than this.
const RUN: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    pub const COUNT: usize = 16384;

    pub fn new(number: i64) -> Option<Self> {
        (0..Self::COUNT as i64)
            .contains(&number)
            .then_some(Self(number as u16))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(checksum(hash_tag(key).unwrap_or(key)) % Self::COUNT as u16)
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }

    #[inline]
    pub fn number(self) -> u16 {
        self.0
    }

    /// Neighbouring slots are on different shards, since a node owns runs of them.
    #[inline]
    pub(super) fn shard(self, shards: usize) -> ShardId {
        ShardId(self.0 % shards as u16)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// One hash slot's handles in order, in runs that are never empty and have little spare capacity.
#[derive(Clone, Default)]
struct Members(SmallVec<[Vec<Handle>; 1]>);

impl Members {
    /// The run that holds a handle, or should, and its place there.
    fn locate(&self, handle: Handle) -> (usize, Result<usize, usize>) {
        let run = self.0[1..].partition_point(|run| run[0] <= handle);
        (run, self.0[run].binary_search(&handle))
    }

    fn insert(&mut self, handle: Handle) {
        if self.0.is_empty() {
            return self.0.push(vec![handle]);
        }
        // New entries mostly have the highest handles.
        let last = self.0.len() - 1;
        let (index, at) = match self.0[last].last() < Some(&handle) {
            true => (last, self.0[last].len()),
            false => match self.locate(handle) {
                (index, Ok(at) | Err(at)) => (index, at),
            },
        };
        let run = &mut self.0[index];
        if at == RUN {
            return self.0.insert(index + 1, vec![handle]);
        }
        if run.len() == run.capacity() {
            run.reserve_exact(
                allocation_size(size_of_val(&run[..]) + 1) / size_of::<Handle>() - run.len(),
            );
        }
        run.insert(at, handle);
        if run.len() > RUN {
            let upper = run.split_off(RUN / 2);
            run.shrink_to_fit();
            self.0.insert(index + 1, upper);
        }
    }

    fn remove(&mut self, handle: Handle) {
        let (index, at) = self.locate(handle);
        let run = &mut self.0[index];
        run.remove(at.expect("the entry is in the index"));
        if run.is_empty() {
            self.0.remove(index);
        } else if run.len() < run.capacity() / 2 {
            run.shrink_to_fit();
        }
    }
}

/// The slots of one shard.
pub(super) struct SlotIndex {
    members: Vec<Members>,
    shards: usize,
    len: usize,
}

impl SlotIndex {
    pub fn new(shards: usize) -> Self {
        Self {
            members: vec![Members::default(); Slot::COUNT.div_ceil(shards)],
            shards,
            len: 0,
        }
    }

    /// The index's size, with an estimate for spare capacity.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.members[..]) + self.len * (size_of::<Handle>() + 1)
    }

    /// Notes that a key's entry has come, gone or moved.
    #[inline(never)]
    pub fn change(&mut self, key: &[u8], old: Option<Handle>, new: Option<Handle>) {
        if old != new {
            let members = &mut self.members[Slot::of(key).index() / self.shards];
            old.into_iter().for_each(|handle| members.remove(handle));
            new.into_iter().for_each(|handle| members.insert(handle));
            self.len = self.len + usize::from(new.is_some()) - usize::from(old.is_some());
        }
    }

    fn runs(&self, slot: Slot) -> &[Vec<Handle>] {
        &self.members[slot.index() / self.shards].0
    }

    /// The next few of a slot's handles that are above `last`. There are none only at the end.
    pub fn after(&self, slot: Slot, last: Option<Handle>) -> &[Handle] {
        let runs = self.runs(slot);
        let run = runs.get(runs.partition_point(|run| run.last().copied() <= last));
        run.map_or(&[], |run| {
            &run[run.partition_point(|&it| Some(it) <= last)..]
        })
    }
}

/// These methods need the hash slot's shard. As in Redis, they count expired keys that have not been removed
/// yet.
impl Db<'_> {
    pub fn count_in_slot(&self, slot: Slot) -> usize {
        let (shard, runs) = self.slot_runs(slot);
        match (self.shard(shard).database(DbIndex::default()).entries).may_hide() {
            true => self.keys_in_slot(slot).count(),
            false => runs.iter().map(Vec::len).sum(),
        }
    }

    pub fn keys_in_slot(&self, slot: Slot) -> impl Iterator<Item = &[u8]> {
        let shown = self.entries_in_slot(slot).filter(|it| !it.is_hidden());
        shown.map(Entry::key)
    }

    /// Drops a slot's stale values as it changes hands. This node would not learn of a DEL on another.
    pub fn drop_stale_in_slot(&mut self, slot: Slot) {
        let (shard, runs) = self.slot_runs(slot);
        let db = DbIndex::default();
        if let Some(stale) = self.shard(shard).database(db).entries.stale() {
            let handles = runs.iter().flatten().copied();
            let handles: Vec<_> = handles.filter(|&it| stale.contains(it)).collect();
            let (keyspace, exec) = self.held(shard);
            keyspace.remove_all_hidden(db, &handles, exec);
        }
    }

    fn entries_in_slot(&self, slot: Slot) -> impl Iterator<Item = Entry<'_>> {
        let (shard, runs) = self.slot_runs(slot);
        let entries = &self.shard(shard).database(DbIndex::default()).entries;
        runs.iter().flatten().map(|&handle| entries.get(handle))
    }

    /// How many entries a slot has, even if they are hidden.
    pub fn stored_in_slot(&self, slot: Slot) -> usize {
        self.slot_runs(slot).1.iter().map(Vec::len).sum()
    }

    /// Deletes up to `most` keys of a slot that the node has lost, and returns how many. There is no keyspace event,
    /// since the keys live on elsewhere.
    pub fn drop_from_slot(&mut self, slot: Slot, most: usize) -> usize {
        let (shard, runs) = self.slot_runs(slot);
        let handles: Vec<_> = runs.iter().flatten().rev().take(most).copied().collect();
        let (keyspace, exec) = self.held(shard);
        let db = DbIndex::default();
        for batch in handles.chunks(BATCH) {
            keyspace.with_keys_of(db, batch, |keyspace, key, handle| {
                Edit::<Any>::open(keyspace, db, key, Some(handle), Event::NONE, exec)
                    .discard(MissCause::Deleted);
            });
        }
        handles.len()
    }

    fn slot_runs(&self, slot: Slot) -> (ShardId, &[Vec<Handle>]) {
        let shards = self
            .all_shards()
            .next()
            .expect("one is held")
            .router
            .shards();
        let index = &self
            .shard(slot.shard(shards))
            .database(DbIndex::default())
            .slots;
        (
            slot.shard(shards),
            index.as_ref().map_or(&[], |index| index.runs(slot)),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_slot_is_that_of_the_first_tag_that_is_not_empty() {
        assert_eq!(Slot::of(b"123456789"), Slot(0x31c3));
        assert_eq!(Slot::of(b"a{123456789}{b}"), Slot(0x31c3));
        assert_ne!(Slot::of(b"{}{123456789}"), Slot(0x31c3));
    }

    #[test]
    fn the_checksum_is_the_librarys_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..100 {
            let bytes = Vec::from_iter((0..len).map(|_| rng.u8(..)));
            assert_eq!(checksum(&bytes), CRC.checksum(&bytes), "{bytes:?}");
        }
    }

    #[test]
    fn members_are_those_of_a_plain_set() {
        let mut members = Members::default();
        let mut model = BTreeSet::new();
        let mut rng = fastrand::Rng::with_seed(5);
        for step in 0..40_000 {
            let handle = Handle::numbered(if step < 1000 { step } else { rng.u32(..3000) });
            if model.remove(&handle) {
                members.remove(handle);
            } else if step < 20_000 {
                model.insert(handle);
                members.insert(handle);
            }
            if step % 500 == 0 {
                assert!(members.0.iter().flatten().eq(&model));
                assert!(members.0.iter().all(|run| (1..=RUN).contains(&run.len())));
            }
        }
    }
}
