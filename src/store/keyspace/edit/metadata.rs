//! Changing a key's metadata, and what becomes of a key with a grace period when it expires.

use super::Edit;
use crate::primitives::time::{Deadline, Millis};
use crate::resp::Error;
use crate::stats::MissCause;
use crate::store::keyspace::effects::Cause;
use crate::store::keyspace::entry::Entry;
use crate::store::keyspace::metadata::{MAX_TAGS, Metadata, TOO_MANY_TAGS};

impl<T> Edit<'_, T> {
    #[inline]
    pub fn metadata(&self) -> Metadata {
        self.entry().map(Entry::metadata).unwrap_or_default()
    }

    /// Gives a key that has just been overwritten or made the metadata of another, whose limits have been checked.
    #[inline]
    pub fn put_metadata(&mut self, metadata: &Metadata) {
        if let Some(handle) = self.handle.filter(|_| !metadata.is_empty()) {
            self.database().entries.put_metadata(handle, metadata);
        }
    }

    /// Returns how many of the tags were new to the key. Does nothing if the key does not exist.
    pub fn add_tags<'t>(
        &mut self,
        tags: impl Iterator<Item = &'t [u8]> + Clone,
    ) -> Result<usize, Error> {
        let own = || self.entry().into_iter().flat_map(Entry::tags);
        if own().count() + tags.clone().count() > MAX_TAGS {
            let mut all: Vec<&[u8]> = own().collect();
            tags.clone().for_each(|tag| all.push(tag));
            all.sort_unstable();
            all.dedup();
            if all.len() > MAX_TAGS {
                return Err(TOO_MANY_TAGS);
            }
        }
        let added = (self.handle).map_or(0, |it| self.database().entries.add_tags(it, tags));
        self.changed |= added > 0;
        Ok(added)
    }

    /// Does nothing if the key does not exist.
    pub fn set_grace(&mut self, grace: Millis) {
        if let Some(handle) = self.handle {
            self.database().entries.set_grace(handle, grace);
            self.changed = true;
        }
    }

    #[inline]
    pub fn is_blessed(&self) -> bool {
        self.entry().is_some_and(Entry::is_blessed)
    }

    /// Says whether that changed anything. Does nothing if the key does not exist.
    #[inline]
    pub fn set_blessed(&mut self, is_blessed: bool) -> bool {
        self.finish_change();
        let handle = self.handle;
        let is_new = handle.is_some_and(|it| self.database().entries.set_blessed(it, is_blessed));
        self.changed |= is_new;
        is_new
    }

    #[inline(always)]
    pub(super) fn drop_metadata(&mut self) {
        if self.keyspace.database(self.db).entries.has_tags()
            && let Some(handle) = self.handle
        {
            self.database().entries.drop_metadata(handle);
        }
    }

    /// Expires a key as [`Self::discard`] does, but keeps its entry hidden until a later deadline.
    pub(in crate::store::keyspace) fn keep_as_stale(mut self, until: Deadline) {
        self.absence = MissCause::Expired;
        self.cause = Cause::Maintenance;
        self.set_blessed(false);
        self.set_deadline(Some(until));
        let handle = self.handle.take().expect("the key has an entry");
        let now = self.exec.now;
        self.database().schedule(handle, now);
        self.database().entries.keep_as_stale(handle);
        self.log_on_key("DEL", |_| {});
    }
}
