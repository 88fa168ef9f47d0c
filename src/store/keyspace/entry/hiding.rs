//! Entries that are still stored although their keys no longer exist. An *invalidated* entry waits to be removed. A
//! *stale* one has expired, and is kept for CACHE.GET until its grace period ends.

use smallvec::SmallVec;

use super::{Entries, Entry};
use crate::primitives::prefix_map::Prefix;
use crate::store::keyspace::handle_set::HandleSet;
use crate::store::keyspace::invalidated_prefixes::InvalidatedPrefixes;
use crate::store::keyspace::lookahead::BATCH;
use crate::store::keyspace::slab::Handle;

pub type Batch = SmallVec<[Handle; BATCH]>;

#[derive(Default)]
pub(super) struct Hiding {
    /// Whether any entry may be hidden. Lookups test only this.
    is_on: bool,
    /// The number of the latest invalidation.
    invalidations: u64,
    prefixes: Option<Box<InvalidatedPrefixes>>,
    stale: Option<Box<HandleSet>>,
}

/// A stretch of the walk for invalidated prefixes.
pub struct Stretch {
    pub found: Batch,
    pub slots: usize,
    /// Where the walk goes on, or `None` at the end of the slab.
    end: Option<Handle>,
}

impl Entry<'_> {
    #[inline(always)]
    pub fn is_hidden(self) -> bool {
        self.was_hidden_by(u64::MAX)
    }

    /// Whether the entry is stale, or an invalidation up to the one with this number has covered it.
    #[inline(always)]
    pub(in crate::store::keyspace) fn was_hidden_by(self, last: u64) -> bool {
        self.entries.hiding.is_on && self.entries.hides(self.handle, last)
    }

    #[inline]
    pub(in crate::store::keyspace) fn is_invalidated(self) -> bool {
        self.entries.hiding.is_on && self.entries.covers(self.handle, u64::MAX)
    }

    #[inline]
    pub(in crate::store::keyspace) fn is_stale(self) -> bool {
        self.entries.is_stale(self.handle)
    }
}

impl Entries {
    #[inline(always)]
    pub fn may_hide(&self) -> bool {
        self.hiding.is_on
    }

    pub fn invalidations(&self) -> u64 {
        self.hiding.invalidations
    }

    /// How many prefixes and tags may still have entries to remove.
    pub fn pending_invalidations(&self) -> usize {
        self.hiding.prefixes.as_ref().map_or(0, |it| it.len())
            + self.tags.as_ref().map_or(0, |it| it.pending())
    }

    pub fn stale(&self) -> Option<&HandleSet> {
        self.hiding.stale.as_deref()
    }

    pub fn hiding_bytes(&self) -> usize {
        self.hiding.prefixes.as_ref().map_or(0, |it| it.bytes())
            + self.stale().map_or(0, HandleSet::bytes)
    }

    pub fn invalidate_prefix(&mut self, prefix: &Prefix) {
        self.hiding.invalidations += 1;
        (self.hiding.prefixes.get_or_insert_default()).add(prefix, self.hiding.invalidations);
        self.review_hiding();
    }

    pub fn invalidate_tag(&mut self, tag: &[u8]) {
        if let Some(index) = &mut self.tags {
            self.hiding.invalidations += 1;
            index.invalidate(tag, self.hiding.invalidations);
            self.review_hiding();
        }
    }

    /// Keeps earlier invalidations of prefixes from covering an entry that has just been made or moved.
    #[inline(never)]
    pub fn spare_from_invalidations(&mut self, handle: Handle) {
        if let Some(mut prefixes) = self.hiding.prefixes.take() {
            prefixes.spare(handle, self.get(handle).key(), self.hiding.invalidations);
            self.hiding.prefixes = Some(prefixes);
        }
    }

    /// Up to `most` entries of invalidated tags.
    pub fn find_by_invalidated_tag(&self, most: usize) -> Batch {
        let found = self.tags.iter().flat_map(|index| index.next_invalidated());
        found.take(most.min(BATCH)).collect()
    }

    /// Looks at up to `most` slots for entries of invalidated prefixes, unless there is no such prefix.
    pub fn find_by_invalidated_prefix(&self, most: usize) -> Option<Stretch> {
        let prefixes = self.hiding.prefixes.as_ref()?;
        let mut stretch = Stretch {
            found: Batch::new(),
            slots: 0,
            end: Some(prefixes.next()),
        };
        while let Some(handle) = stretch.end
            && stretch.slots < most
            && stretch.found.len() < BATCH
        {
            let entry = self.try_get(handle);
            if entry.is_some_and(|entry| prefixes.covers(handle, entry.key(), u64::MAX)) {
                stretch.found.push(handle);
            }
            stretch.slots += 1;
            stretch.end = self.slot_after(handle);
        }
        Some(stretch)
    }

    /// Moves the walk past a stretch whose entries have been removed.
    pub fn pass(&mut self, stretch: &Stretch) {
        (self.hiding.prefixes.iter_mut()).for_each(|prefixes| prefixes.advance(stretch.end));
    }

    /// Forgets up to `most` prefixes whose entries have all been removed, and returns how many.
    pub fn end_invalidations(&mut self, most: usize) -> usize {
        let Some(prefixes) = &mut self.hiding.prefixes else {
            return 0;
        };
        let ended = (0..most).take_while(|_| prefixes.end_oldest()).count();
        self.review_hiding();
        ended
    }

    pub fn keep_as_stale(&mut self, handle: Handle) {
        self.hiding.stale.get_or_insert_default().insert(handle);
        self.review_hiding();
    }

    /// Says whether the entry was stale.
    pub(super) fn forget_stale(&mut self, handle: Handle) -> bool {
        let stale = self.hiding.stale.as_mut().filter(|it| it.contains(handle));
        let was_stale = stale.map(|stale| stale.remove(handle)).is_some();
        self.review_hiding();
        was_stale
    }

    fn review_hiding(&mut self) {
        self.hiding.prefixes.take_if(|it| it.len() == 0);
        self.hiding.stale.take_if(|it| it.len() == 0);
        self.hiding.is_on = self.pending_invalidations() > 0 || self.hiding.stale.is_some();
    }

    #[inline]
    fn is_stale(&self, handle: Handle) -> bool {
        self.stale().is_some_and(|stale| stale.contains(handle))
    }

    #[inline(never)]
    fn hides(&self, handle: Handle, last: u64) -> bool {
        self.is_stale(handle) || self.covers(handle, last)
    }

    fn covers(&self, handle: Handle, last: u64) -> bool {
        let prefixes = self.hiding.prefixes.as_ref();
        prefixes.is_some_and(|it| it.covers(handle, self.get(handle).key(), last))
            || self.tags.as_ref().is_some_and(|it| it.covers(handle, last))
    }
}
