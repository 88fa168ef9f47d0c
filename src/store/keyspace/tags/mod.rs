//! Which entries have which tags. An entry has no room for that, so it is kept beside the slab, by handle.
//!
//! The entries of a tag form a doubly linked list, and a tag exists only while its list is not empty. Invalidating
//! a tag only marks it. Its entries count as deleted from then on, and are removed later.

mod links;
mod names;

use std::collections::BTreeMap;

use self::links::{FewLinks, Link, Links};
pub use self::names::TagKind;
use self::names::{Names, TagRecord};
use super::slab::Handle;

#[derive(Default)]
pub struct TagIndex {
    names: Names,
    links: Links,
    /// The tags that have been invalidated, each with the number of that invalidation.
    invalidated: BTreeMap<Handle, u64>,
}

impl TagIndex {
    /// What one tag of one entry takes, with the allocator's usual rounding.
    pub const BYTES_PER_LINK: usize = size_of::<Link>() * 9 / 8;

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.names.bytes() + self.links.bytes()
    }

    pub fn count_of(&self, entry: Handle) -> usize {
        self.links.of(entry).len()
    }

    pub fn names_of(&self, entry: Handle, kind: TagKind) -> impl Iterator<Item = &[u8]> {
        let tags = self.links.of(entry).iter().map(|link| link.tag);
        tags.filter(move |&tag| self.names.record(tag).kind == kind)
            .map(|tag| self.names.name(tag))
    }

    /// Gives an entry those of the tags that it lacks, and returns how many they were.
    pub fn attach<'a, 'k>(
        &mut self,
        entry: Handle,
        (kind, names): (TagKind, impl Iterator<Item = &'a [u8]>),
        key_of: impl Fn(Handle) -> &'k [u8],
    ) -> usize {
        let mut added = FewLinks::new();
        for name in names {
            let found = self.names.find(kind, name);
            let tag = found.unwrap_or_else(|| self.names.insert(kind, name));
            let mut own = self.links.of(entry).iter().chain(&added);
            if own.any(|link| link.is_for(tag)) {
                continue;
            }
            let mut record = self.names.record(tag);
            let next = std::mem::replace(&mut record.first, entry);
            let neighbour = if next == Link::END { entry } else { next };
            let pairs = key_of(entry).iter().zip(key_of(neighbour));
            let common = (pairs.take(record.common_len.into())).take_while(|(a, b)| a == b);
            record.common_len = common.count() as u8;
            self.names.set_record(tag, record);
            self.set_previous(next, tag, entry);
            added.push(Link::first(tag, next));
        }
        if !added.is_empty() {
            self.links.add(entry, &added);
        }
        added.len()
    }

    /// Takes all tags from an entry, or those of one kind.
    pub fn detach(&mut self, entry: Handle, only: Option<TagKind>) {
        let goes = |link: Link| only.is_none_or(|kind| self.names.record(link.tag).kind == kind);
        for link in self.links.take(entry, goes) {
            let (tag, previous, next) = (link.tag, link.previous, link.next);
            if (previous, next) != (Link::END, Link::END) {
                self.set_next(previous, tag, next);
                self.set_previous(next, tag, previous);
                continue;
            }
            if self.invalidated.remove(&tag).is_none() {
                self.names.unlist(tag);
            }
            self.names.free(tag);
        }
    }

    /// Follows an entry to another slot.
    pub fn follow_move(&mut self, old: Handle, new: Handle) {
        let links = self.links.take(old, |_| true);
        if !links.is_empty() {
            self.links.add(new, &links);
        }
        for link in links {
            self.set_next(link.previous, link.tag, new);
            self.set_previous(link.next, link.tag, new);
        }
    }

    /// The entries that have a named tag, and how many bytes their keys begin with in common.
    pub fn members(&self, name: &[u8]) -> Option<(impl Iterator<Item = Handle>, usize)> {
        let tag = self.names.find(TagKind::Named, name)?;
        Some((self.list(tag), self.names.record(tag).common_len.into()))
    }

    pub fn invalidate(&mut self, name: &[u8], number: u64) {
        if let Some(tag) = self.names.find(TagKind::Named, name) {
            self.names.unlist(tag);
            self.invalidated.insert(tag, number);
        }
    }

    /// How many invalidated tags still have entries.
    pub fn pending(&self) -> usize {
        self.invalidated.len()
    }

    /// Whether an invalidation up to the one with this number has covered the entry.
    #[inline]
    pub fn covers(&self, entry: Handle, last: u64) -> bool {
        let is_invalidated =
            |link: &Link| (self.invalidated.get(&{ link.tag })).is_some_and(|&it| it <= last);
        self.pending() > 0 && self.links.of(entry).iter().any(is_invalidated)
    }

    /// The entries of one invalidated tag.
    pub fn next_invalidated(&self) -> impl Iterator<Item = Handle> {
        let first = self.invalidated.keys().next();
        first.into_iter().flat_map(|&tag| self.list(tag))
    }

    /// Frees a little of a database that is being thrown away. Returns false once nothing is left.
    pub fn shed(&mut self) -> bool {
        self.links.shed_page() || self.names.shed()
    }

    fn list(&self, tag: Handle) -> impl Iterator<Item = Handle> + use<'_> {
        std::iter::successors(Some(self.names.record(tag).first), move |&entry| {
            let link = self.links.of(entry).iter().find(|link| link.is_for(tag));
            link.map(|link| link.next).filter(|&next| next != Link::END)
        })
    }

    fn set_next(&mut self, entry: Handle, tag: Handle, next: Handle) {
        if entry == Link::END {
            let record = TagRecord {
                first: next,
                ..self.names.record(tag)
            };
            return self.names.set_record(tag, record);
        }
        self.links.get_mut(entry, tag).next = next;
    }

    fn set_previous(&mut self, entry: Handle, tag: Handle, previous: Handle) {
        if entry != Link::END {
            self.links.get_mut(entry, tag).previous = previous;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_of_pairs() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut index = TagIndex::default();
        let mut model = BTreeSet::<(Handle, u8)>::new();
        let tags_of = |model: &BTreeSet<(Handle, u8)>, entry| -> Vec<u8> {
            let pairs = model.range((entry, 0)..=(entry, u8::MAX));
            pairs.map(|pair| pair.1).collect()
        };
        for step in 0..30_000 {
            // Low slots are used far more than high ones, so that guesses at a place are often wrong.
            let mut draw = || Handle::new(rng.u32(..2), rng.u16(..30) * rng.u16(..30));
            let (entry, other) = (draw(), draw());
            let own = tags_of(&model, entry);
            match rng.u8(..4) {
                0 => {
                    index.detach(entry, None);
                    model.retain(|pair| pair.0 != entry);
                }
                1 if tags_of(&model, other).is_empty() => {
                    index.follow_move(entry, other);
                    model.retain(|pair| pair.0 != entry);
                    model.extend(own.iter().map(|&tag| (other, tag)));
                }
                _ => {
                    let tags = [rng.u8(..3), rng.u8(..200), rng.u8(..3)];
                    let added = index.attach(entry, (TagKind::Named, tags.chunks(1)), |_| b"key");
                    model.extend(tags.map(|tag| (entry, tag)));
                    assert_eq!(added, tags_of(&model, entry).len() - own.len());
                }
            }
            let names = index.names_of(entry, TagKind::Named).map(|name| name[0]);
            assert!(
                BTreeSet::from_iter(names)
                    .into_iter()
                    .eq(tags_of(&model, entry))
            );
            if step % 50 == 0 {
                let tag = rng.u8(..6);
                let name = [tag];
                let members = index.members(&name).into_iter().flat_map(|it| it.0);
                let mut members: Vec<_> = members.collect();
                members.sort();
                let expected = model.iter().filter(|pair| pair.1 == tag);
                assert!(members.into_iter().eq(expected.map(|pair| pair.0)));
            }
        }
        (model.iter()).for_each(|&(entry, _)| index.detach(entry, None));
        assert!(index.is_empty());
    }
}
