//! One shard's part of one database: entries, the table that finds them, and the wheel that expires
//! them. Every method leaves the table and the entries in step.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use smallvec::SmallVec;

use super::capture::Progress;
use super::compaction::Waste;
use super::cooling::{Backlog, Cursor};
use super::entry::{Compressed, Content, Entries, Entry};
use super::eviction::Stamp;
use super::handle_set::HandleSet;
use super::key::{Address, Key, Router};
use super::object::{Held, Object};
use super::slab::Handle;
use super::slots::SlotIndex;
use super::table::{Rehash, Table};
use super::wheel::{ExpiryWheel, Filing};
use crate::primitives::same_bytes::same_bytes;
use crate::primitives::time::{Deadline, Millis};
use crate::store::compression::SHORTEST_VALUE;
use crate::store::types::hash::{Hash, Shapes};

#[derive(Default)]
pub struct Database {
    pub(super) entries: Entries,
    pub(super) table: Table,
    /// Made when the first deadline is set.
    pub(super) wheel: Option<Box<ExpiryWheel>>,
    /// Set while a snapshot has yet to record some of the entries.
    pub(super) progress: Vec<Progress>,
    pub(super) waste: Waste,
    /// Made when compression begins.
    pub(super) backlog: Option<Box<Backlog>>,
    /// Where the search for the values of retired dictionaries goes on.
    pub(super) retiring: Cursor,
    /// Made when the first hash is stored.
    shapes: Option<Box<Shapes>>,
    /// The keys of each hash slot. A cluster node creates this index with the first key.
    pub(super) slots: Option<Box<SlotIndex>>,
    /// On a writable replica, the hashes of the keys with deadlines that its own clients wrote last. No
    /// primary will delete those.
    pub(super) local_keys: HashSet<u64, ahash::RandomState>,
    expiring: usize,
    deadline_sum: u128,
}

struct Hashes<'a>(&'a Entries, &'a Router);

impl Rehash for Hashes<'_> {
    fn prefetch(&self, handle: Handle) {
        self.0.prefetch(handle);
    }

    fn hash(&self, handle: Handle) -> u64 {
        self.1.hash(self.0.get(handle).key())
    }
}

impl Database {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The number of keys that clients are told of. It includes those that have expired, as in Redis, or have been
    /// invalidated, until they are removed.
    pub fn keys(&self) -> usize {
        self.len() - self.stale_values()
    }

    /// How many of [`Self::keys`] have a deadline.
    pub fn expiring_keys(&self) -> usize {
        self.expiring - self.stale_values()
    }

    pub fn stale_values(&self) -> usize {
        self.entries.stale().map_or(0, HandleSet::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether every value is a short string.
    pub fn has_only_short_strings(&self) -> bool {
        !self.entries.has_owners() && self.entries.dictionaries().totals().values == 0
    }

    /// The number of entries with a deadline.
    pub fn expiring(&self) -> usize {
        self.expiring
    }

    pub fn deadline_sum(&self) -> u128 {
        self.deadline_sum
    }

    pub fn bytes(&self) -> usize {
        let backlog_bytes = self.backlog.as_ref().map_or(0, |it| it.bytes());
        let shape_bytes = self.shapes.as_ref().map_or(0, |it| it.bytes());
        let indexes = self.table_bytes() + self.wheel_bytes() + self.entries.index_bytes();
        self.entries.bytes() + indexes + backlog_bytes + shape_bytes
    }

    pub fn table_bytes(&self) -> usize {
        self.table.bytes()
            + self.slots.as_ref().map_or(0, |slots| slots.bytes())
            + self.local_keys.capacity() * size_of::<u64>()
    }

    pub fn wheel_bytes(&self) -> usize {
        self.wheel.as_ref().map_or(0, |wheel| wheel.bytes())
    }

    /// A key's entry, expired or not, unless it is hidden.
    pub fn entry(&self, key: Key) -> Option<Entry<'_>> {
        let entry = self.find_entry(key).map(|(_, entry)| entry);
        entry.filter(|entry| !entry.is_hidden())
    }

    /// Every entry that is not hidden, expired or not.
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        // Entries are scattered, so load some way ahead.
        let mut ahead = self.table.handles();
        self.table
            .handles()
            .enumerate()
            .filter_map(move |(at, handle)| {
                let more = if at == 0 { 16 } else { 1 };
                ahead
                    .by_ref()
                    .take(more)
                    .for_each(|later| self.entries.prefetch(later));
                Some(self.entries.get(handle)).filter(|entry| !entry.is_hidden())
            })
    }

    /// Looks at `count` entries or more unless the scan ends first, and visits those that are not hidden. Returns the
    /// next cursor.
    pub fn scan<'a>(&'a self, mut cursor: u64, count: usize, visit: impl FnMut(Entry<'a>)) -> u64 {
        let mut handles = SmallVec::<[Handle; 64]>::new();
        loop {
            cursor = self.table.scan(cursor, |handle| {
                self.entries.prefetch(handle);
                handles.push(handle);
            });
            if cursor == 0 || handles.len() >= count {
                break;
            }
        }
        handles
            .iter()
            .map(|&handle| self.entries.get(handle))
            .filter(|entry| !entry.is_hidden())
            .for_each(visit);
        cursor
    }

    /// As [`Self::scan`], but if there are at most `count` blessed keys, it looks at those alone and ends the scan.
    pub fn scan_blessed<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        visit: impl FnMut(Entry<'a>),
    ) -> u64 {
        let blessed = self.entries.blessed();
        if blessed.is_some_and(|it| it.len() > count) {
            return self.scan(cursor, count, visit);
        }
        let handles = blessed.into_iter().flat_map(HandleSet::iter);
        let entries = handles.map(|handle| self.entries.get(handle));
        entries.filter(|entry| !entry.is_hidden()).for_each(visit);
        0
    }

    pub fn random(&self, rng: &mut Rng) -> Option<Entry<'_>> {
        self.table
            .random(rng)
            .map(|handle| self.entries.get(handle))
    }

    #[inline(always)]
    pub(super) fn find(&self, key: Key) -> Option<Handle> {
        self.find_entry(key).map(|(handle, _)| handle)
    }

    #[inline(always)]
    pub(super) fn find_entry(&self, key: Key) -> Option<(Handle, Entry<'_>)> {
        match self.entries.try_get(key.hint.0) {
            Some(entry) if same_bytes(entry.key(), key.name) => Some((key.hint.0, entry)),
            _ => self
                .search(key.name, key.address.hash())
                .map(|handle| (handle, self.entries.get(handle))),
        }
    }

    #[inline(never)]
    fn search(&self, name: &[u8], hash: u64) -> Option<Handle> {
        self.table.find(hash, |handle| {
            same_bytes(self.entries.get(handle).key(), name)
        })
    }

    #[inline(never)]
    pub(super) fn insert(
        &mut self,
        key: Key,
        content: Content,
        deadline: Option<Deadline>,
        stamp: Stamp,
        router: &Router,
    ) -> Handle {
        let handle = self.store(key, content, deadline, stamp);
        self.table
            .insert(key.address.hash(), handle, &Hashes(&self.entries, router));
        if router.is_clustered() {
            let slots = self
                .slots
                .get_or_insert_with(|| Box::new(SlotIndex::new(router.shards())));
            slots.change(key.name, None, Some(handle));
        }
        handle
    }

    /// Overwrites a string in place if the entry's layout allows that, and says whether it did.
    #[inline(always)]
    pub(super) fn overwrite(
        &mut self,
        key: Key,
        old: Handle,
        string: &[u8],
        deadline: Option<Deadline>,
    ) -> bool {
        let fits = self.entries.overwrite(old, string, deadline);
        if fits && deadline.is_some() {
            self.set_deadline(key, old, deadline);
        }
        if fits && string.len() >= SHORTEST_VALUE {
            self.note_write(old);
        }
        fits
    }

    /// Gives a key a new entry, and returns that with the object that the old one held.
    #[inline]
    pub(super) fn replace(
        &mut self,
        key: Key,
        old: Handle,
        content: Content,
        deadline: Option<Deadline>,
    ) -> (Handle, Option<Object>) {
        let stamp = self.entries.get(old).stamp();
        let is_blessed = self.entries.is_blessed(old);
        let object = self.release(old);
        let new = self.store(key, content, deadline, stamp);
        self.relink(key, (old, new), is_blessed);
        (new, object)
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key, handle: Handle) -> Option<Object> {
        self.table.remove(key.address.hash(), handle);
        if !self.local_keys.is_empty() {
            self.set_local(key, false);
        }
        if let Some(slots) = &mut self.slots {
            slots.change(key.name, Some(handle), None);
        }
        if self.entries.has_tags() {
            self.entries.drop_metadata(handle);
        }
        self.release(handle)
    }

    /// Sets or clears a deadline, and returns the entry's handle. The entry moves if its deadline changes
    /// form.
    #[inline(always)]
    pub(super) fn set_deadline(
        &mut self,
        key: Key,
        handle: Handle,
        deadline: Option<Deadline>,
    ) -> Handle {
        match (self.entries.get(handle).deadline(), deadline) {
            (None, None) => handle,
            (Some(old), Some(new)) if self.entries.replace_deadline(handle, new) => {
                self.deadline_sum = self.deadline_sum + u128::from(new.0) - u128::from(old.0);
                handle
            }
            _ => self.rebuild(key, handle, deadline),
        }
    }

    fn rebuild(&mut self, key: Key, old: Handle, deadline: Option<Deadline>) -> Handle {
        let entry = self.entries.get(old);
        if let Err(Compressed { dictionary, frame }) = entry.value() {
            let (dictionary, frame) = (Arc::clone(dictionary), frame.to_vec());
            let content = Content::Compressed(&dictionary, &frame);
            return self.replace(key, old, content, deadline).0;
        }
        let (was_edited, is_blessed) = (entry.was_edited(), entry.is_blessed());
        let stamp = entry.stamp();
        let string = entry.inline_copy();
        let content = self
            .release(old)
            .map_or(Content::String(&string), Content::Object);
        let new = self.store(key, content, deadline, stamp);
        if was_edited {
            self.entries.string_mut(new);
        }
        self.relink(key, (old, new), is_blessed);
        new
    }

    /// Has a hash share its field names with others, if they are common.
    #[inline(never)]
    pub(super) fn share_names(&mut self, key: Key, handle: Handle) {
        if let Some(hash) = self.entries.object_mut::<Hash>(handle) {
            let before = hash.allocated_bytes();
            (self.shapes.get_or_insert_default()).share(hash, key.address.hash());
            let after = hash.allocated_bytes();
            self.entries.object_resized(handle, before, after);
        }
    }

    /// Makes sure that the wheel will look at this entry in time. A deadline that was only pushed
    /// later needs nothing.
    #[inline(always)]
    pub(super) fn schedule(&mut self, handle: Handle, now: Millis) {
        let entry = self.entries.get(handle);
        let filing = entry.filing();
        let due = entry.earliest_deadline();
        if due.is_none() && filing == Filing::NONE {
            return;
        }
        let wheel = self
            .wheel
            .get_or_insert_with(|| Box::new(ExpiryWheel::new(now)));
        wheel.rewind_to(now);
        if !due.is_some_and(|due| wheel.is_in_time(filing, due)) {
            wheel.unfile(filing);
            self.entries.set_filing(handle, Filing::NONE);
            self.entries.follow_date(now);
            due.into_iter().for_each(|due| self.file(handle, due));
        }
    }

    #[cold]
    pub(super) fn set_local(&mut self, key: Key, is_local: bool) {
        if is_local {
            self.local_keys.insert(key.address.hash());
        } else if self.local_keys.remove(&key.address.hash())
            && self.local_keys.len() <= self.local_keys.capacity() / 8
        {
            self.local_keys.shrink_to_fit();
        }
    }

    pub(super) fn is_local(&self, key: Address) -> bool {
        self.local_keys.contains(&key.hash())
    }

    /// Files an entry that is not in the wheel, or whose slot has just fired, to be looked at after `due`.
    #[inline]
    pub(super) fn file(&mut self, handle: Handle, due: Deadline) {
        let wheel = self.wheel.as_mut().expect("the database has deadlines");
        let filing_of = |other| self.entries.try_get(other).map(Entry::filing);
        let filing = wheel.file(handle, due, filing_of);
        self.entries.set_filing(handle, filing);
    }

    /// Frees a little of a database that is being thrown away. Returns false once nothing is left.
    pub(super) fn shed(&mut self, discard: impl FnMut(Object)) -> bool {
        self.table.shed_segment() || self.entries.shed_metadata() || self.entries.shed_page(discard)
    }

    #[inline]
    fn relink(&mut self, key: Key, (old, new): (Handle, Handle), is_blessed: bool) {
        if is_blessed {
            self.entries.set_blessed(new, true);
        }
        self.table.replace(key.address.hash(), old, new);
        if let Some(slots) = &mut self.slots {
            slots.change(key.name, Some(old), Some(new));
        }
        if self.entries.has_tags() {
            self.entries.move_metadata(old, new);
        }
    }

    #[inline]
    fn store(
        &mut self,
        key: Key,
        content: Content,
        deadline: Option<Deadline>,
        stamp: Stamp,
    ) -> Handle {
        if let Some(deadline) = deadline {
            self.expiring += 1;
            self.deadline_sum += u128::from(deadline.0);
        }
        let handle = self.entries.insert(key.name, content, deadline, stamp);
        if self.entries.may_hide() {
            self.entries.spare_from_invalidations(handle);
        }
        self.note_write(handle);
        handle
    }

    #[inline]
    fn release(&mut self, handle: Handle) -> Option<Object> {
        let entry = self.entries.get(handle);
        if let Some(deadline) = entry.deadline() {
            self.expiring -= 1;
            self.deadline_sum -= u128::from(deadline.0);
        }
        if let Some(wheel) = &mut self.wheel {
            wheel.unfile(entry.filing());
        }
        let object = self.entries.remove(handle);
        if let (Some(Object::Hash(_)), Some(shapes)) = (&object, &mut self.shapes) {
            shapes.note_change();
        }
        object
    }
}
