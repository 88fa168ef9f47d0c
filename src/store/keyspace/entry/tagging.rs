//! An entry's tags and grace period, which are kept beside the slab.

use super::{Entries, Entry};
use crate::primitives::time::Millis;
use crate::store::keyspace::metadata::Metadata;
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::tags::{TagIndex, TagKind};

impl<'a> Entry<'a> {
    pub fn tags(self) -> impl Iterator<Item = &'a [u8]> {
        self.tags_of_kind(TagKind::Named)
    }

    /// How long after its deadline the key may still be served as stale.
    pub fn grace(self) -> Option<Millis> {
        let name = self.tags_of_kind(TagKind::Grace).next()?;
        name.try_into().ok().map(Millis::from_ne_bytes)
    }

    #[inline]
    pub fn has_metadata(self) -> bool {
        self.metadata_bytes() > 0 || self.is_blessed()
    }

    /// About what the metadata takes, without the tags' names, which keys share.
    #[inline]
    pub fn metadata_bytes(self) -> usize {
        let links = self
            .entries
            .tags
            .as_ref()
            .map(|it| it.count_of(self.handle));
        links.unwrap_or(0) * TagIndex::BYTES_PER_LINK
    }

    #[inline]
    pub fn metadata(self) -> Metadata {
        match self.has_metadata() {
            true => Metadata {
                tags: self.tags().map(<[u8]>::to_vec).collect(),
                grace: self.grace(),
                is_blessed: self.is_blessed(),
            },
            false => Metadata::default(),
        }
    }

    fn tags_of_kind(self, kind: TagKind) -> impl Iterator<Item = &'a [u8]> {
        (self.entries.tags.iter()).flat_map(move |index| index.names_of(self.handle, kind))
    }
}

impl Entries {
    #[inline(always)]
    pub fn has_tags(&self) -> bool {
        self.tags.is_some()
    }

    pub fn tag_bytes(&self) -> usize {
        self.tags.as_ref().map_or(0, |index| index.bytes())
    }

    /// Returns how many of the tags were new to the entry.
    pub fn add_tags<'a>(&mut self, handle: Handle, tags: impl Iterator<Item = &'a [u8]>) -> usize {
        self.attach(handle, TagKind::Named, tags)
    }

    pub fn set_grace(&mut self, handle: Handle, grace: Millis) {
        if let Some(index) = &mut self.tags {
            index.detach(handle, Some(TagKind::Grace));
        }
        let name = grace.to_ne_bytes();
        self.attach(handle, TagKind::Grace, [&name[..]].into_iter());
    }

    /// Adds to what the entry has.
    pub fn put_metadata(&mut self, handle: Handle, metadata: &Metadata) {
        self.add_tags(handle, metadata.tags());
        metadata.grace.inspect(|&it| self.set_grace(handle, it));
        if metadata.is_blessed {
            self.set_blessed(handle, true);
        }
    }

    /// Takes the tags and the grace period from an entry that is being overwritten or removed.
    #[inline(never)]
    pub fn drop_metadata(&mut self, handle: Handle) {
        if let Some(index) = &mut self.tags {
            index.detach(handle, None);
        }
        self.tags.take_if(|index| index.is_empty());
        self.forget_stale(handle);
    }

    /// Has the metadata follow an entry to another slot.
    #[inline(never)]
    pub fn move_metadata(&mut self, old: Handle, new: Handle) {
        if let Some(index) = self.tags.as_mut().filter(|_| old != new) {
            index.follow_move(old, new);
            if self.forget_stale(old) {
                self.keep_as_stale(new);
            }
        }
    }

    /// Whether all keys with a tag pass a test. `is_allowed_under` is tried first, on a prefix of them all.
    pub fn all_tagged(
        &self,
        tag: &[u8],
        is_allowed_under: impl Fn(&[u8]) -> bool,
        is_allowed: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let Some((members, common_len)) = self.tags.as_ref().and_then(|it| it.members(tag)) else {
            return true;
        };
        let mut entries = members.map(|handle| self.get(handle)).peekable();
        (entries.peek()).is_some_and(|first| is_allowed_under(&first.key()[..common_len]))
            || entries.all(|entry| is_allowed(entry.key()) || entry.is_invalidated())
    }

    /// Frees some metadata of entries that are being thrown away. Returns false once none is left.
    pub fn shed_metadata(&mut self) -> bool {
        self.tags.as_mut().is_some_and(|index| index.shed())
    }

    fn attach<'a>(
        &mut self,
        handle: Handle,
        kind: TagKind,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> usize {
        let mut index = self.tags.take().unwrap_or_default();
        let added = index.attach(handle, (kind, names), |other| self.get(other).key());
        self.tags = (!index.is_empty()).then_some(index);
        added
    }
}
