//! How a document is stored. Whatever is small is packed into one run of bytes, however deeply it nests. Only a
//! container that outgrows that becomes a branch of a tree, so reading or changing one value costs about a kilobyte
//! of work at each level.

mod branch;
mod flat;
pub mod names;
pub mod packed;
mod site;
#[cfg(test)]
mod tests;
mod value;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub use self::branch::{Branch, Packer};
use self::names::Name;
pub use self::packed::Number;
use self::packed::{HEADER, MOST_BYTES, PackedItems};
use self::site::Site;
pub use self::value::{Content, Value};
use crate::store::types::packed::allocation_size;

/// No value may lie this many containers deep, counting itself if it is one.
pub const MAX_DEPTH: usize = 128;

/// One step from a container to an item.
#[derive(Clone, PartialEq, Eq)]
pub enum Key {
    Index(usize),
    Name(SmallVec<[u8; 16]>),
}

/// The steps from the root to a value.
pub type Location = SmallVec<[Key; 3]>;

/// A value that owns its memory.
#[derive(Clone)]
pub enum Node {
    Packed(Box<[u8]>),
    String(Arc<Vec<u8>>),
    Branch(Arc<Branch>),
}

impl Node {
    pub fn null() -> Self {
        Self::Packed([packed::NULL].into())
    }

    pub fn boolean(value: bool) -> Self {
        Self::Packed([if value { packed::TRUE } else { packed::FALSE }].into())
    }

    pub fn number(number: Number) -> Self {
        let mut bytes = Vec::with_capacity(9);
        packed::push_number(&mut bytes, number);
        Self::Packed(bytes[..].into())
    }

    pub fn string(text: &[u8]) -> Self {
        if HEADER + text.len() > MOST_BYTES {
            return Self::String(Arc::new(text.into()));
        }
        let mut bytes = Vec::with_capacity(HEADER + text.len());
        packed::push_string(&mut bytes, text, packed::needs_escaping(text));
        Self::Packed(bytes.into())
    }

    pub fn empty(is_object: bool) -> Self {
        Self::Packed(
            packed::header(
                if is_object {
                    packed::OBJECT
                } else {
                    packed::ARRAY
                },
                0,
            )
            .into(),
        )
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Packed(bytes) => Value::Packed(bytes),
            _ => Value::Large(self),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Packed(bytes) => allocation_size(bytes.len()),
            Self::String(text) => 2 * size_of::<Vec<u8>>() + text.capacity(),
            Self::Branch(branch) => branch.heap_bytes(),
        }
    }

    /// Changes the value at a location. Returns `None` if there is none.
    pub fn edit<R>(&mut self, at: &[Key], change: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let (mut change, mut result) = (Some(change), None);
        self.descend(at, &mut |node| {
            result = change.take().map(|change| change(node))
        });
        result
    }

    fn descend(&mut self, at: &[Key], change: &mut dyn FnMut(&mut Self)) {
        let unplaced = match self {
            _ if at.is_empty() => return change(self),
            Self::String(_) => return,
            Self::Branch(branch) => Arc::make_mut(branch).edit(at, change),
            Self::Packed(bytes) => {
                Site::find(bytes, bytes, at).and_then(|site| site.edit(bytes, change))
            }
        };
        if let Some(node) = unplaced {
            self.put(at, node);
        }
    }

    /// Replaces a value that lies in packed bytes. The containers round it become branches as far as they must.
    #[cold]
    fn put(&mut self, at: &[Key], node: Self) {
        let Some((key, rest)) = at.split_first() else {
            *self = node;
            return;
        };
        let (position, child) = self.value().child(key).expect("the caller has looked");
        let mut child = child.to_node();
        child.put(rest, node);
        self.replace(position, &child);
    }

    /// The value must be a string. Returns its new length.
    pub fn append_text(&mut self, more: &[u8]) -> usize {
        if let Self::String(text) = self {
            let text = Arc::make_mut(text);
            if more.len() > text.capacity() - text.len() {
                text.reserve_exact(more.len() + text.len() / 8);
            }
            text.extend_from_slice(more);
            return text.len();
        }
        let Content::String(old) = self.value().content() else {
            unreachable!("the caller has looked");
        };
        let text = [old, more].concat();
        *self = Self::string(&text);
        text.len()
    }

    /// Puts elements in place of a range of an array's.
    pub fn splice(&mut self, range: Range<usize>, elements: &[Self]) {
        let items: SmallVec<[_; 4]> = elements.iter().map(|it| (Name::default(), it)).collect();
        self.splice_items(range, &items);
    }

    /// Replaces an object's member, or adds it at the end.
    pub fn set_member(&mut self, name: &[u8], node: &Self) {
        if let Some((position, _)) = self.value().member(name) {
            return self.replace(position, node);
        }
        let (mut stored, len) = (Vec::new(), self.value().len());
        names::push(&mut stored, name, names::hash(name));
        let was_indexed = matches!(self, Self::Branch(_));
        self.splice_items(len..len, &[(Name(&stored), node)]);
        if was_indexed {
            self.reindex(name, None, Some(len));
        }
    }

    /// Removes an object's member, and says whether it had one. As in Redis, the last member takes its place.
    pub fn remove_member(&mut self, name: &[u8]) -> bool {
        let Some((position, _)) = self.value().member(name) else {
            return false;
        };
        let last = self.value().len() - 1;
        let (moved_name, moved) = self.value().items_from(last).next().expect("it has items");
        let (moved_name, moved) = (moved_name.0.to_vec(), moved.to_node());
        self.reindex(name, Some(position), None);
        self.splice_items(last..last + 1, &[]);
        if position < last {
            self.reindex(Name(&moved_name).text(), Some(last), Some(position));
            self.splice_items(position..position + 1, &[(Name(&moved_name), &moved)]);
        }
        true
    }

    /// Applies a merge patch, as in RFC 7396.
    pub fn merge(&mut self, patch: Value) {
        if !patch.is_object() {
            *self = patch.to_node();
            return;
        }
        if !self.value().is_object() {
            *self = Self::empty(true);
        }
        for (name, value) in patch.items() {
            let name = name.text();
            if value.content() == Content::Null {
                self.remove_member(name);
            } else if !value.is_object() {
                self.set_member(name, &value.to_node());
            } else if self
                .edit(&[Key::Name(name.into())], |old| old.merge(value))
                .is_none()
            {
                let mut new = Self::null();
                new.merge(value);
                self.set_member(name, &new);
            }
        }
    }

    fn reindex(&mut self, name: &[u8], old: Option<usize>, new: Option<usize>) {
        if let Self::Branch(branch) = self {
            Arc::make_mut(branch).reindex(name, old, new);
        }
    }

    /// Gives the item at a position another value.
    fn replace(&mut self, position: usize, node: &Self) {
        let (name, _) = self
            .value()
            .items_from(position)
            .next()
            .expect("the caller has looked");
        let name = SmallVec::<[u8; 32]>::from_slice(name.0);
        self.splice_items(position..position + 1, &[(Name(&name), node)]);
    }

    /// A branch's index is left to the caller. A packed container that becomes a branch gets a complete one.
    fn splice_items(&mut self, range: Range<usize>, items: &[(Name, &Self)]) {
        let old = match self {
            Self::Packed(bytes) => bytes,
            Self::Branch(branch) => return Arc::make_mut(branch).splice(range, items),
            Self::String(_) => unreachable!("the caller has looked"),
        };
        let has_names = old[0] == packed::OBJECT;
        let mut after = PackedItems::new(&old[HEADER..], has_names);
        let before = after.pass(range.start);
        after.pass(range.len());
        let packed_len = |(name, node): &(Name, &Self)| match node {
            Self::Packed(value) => name.0.len() + value.len(),
            _ => MOST_BYTES,
        };
        let len = before.len() + items.iter().map(packed_len).sum::<usize>() + after.rest.len();
        if HEADER + len <= MOST_BYTES {
            let mut new = Vec::with_capacity(HEADER + len);
            new.extend(packed::header(old[0], len));
            new.extend_from_slice(before);
            for (name, node) in items {
                if let Self::Packed(value) = node {
                    new.extend_from_slice(name.0);
                    new.extend_from_slice(value);
                }
            }
            new.extend_from_slice(after.rest);
            *old = new.into();
            return;
        }
        let before = PackedItems::new(before, has_names);
        let all_names = (before.clone().map(|it| it.0))
            .chain(items.iter().map(|it| it.0))
            .chain(after.clone().map(|it| it.0));
        let hashes = has_names.then(|| Vec::from_iter(all_names.map(|it| names::hash(it.text()))));
        let mut packer = Packer::default();
        packer.push_all(before);
        items
            .iter()
            .for_each(|&(name, node)| packer.push(name, node));
        packer.push_all(after);
        *self = Self::Branch(Arc::new(Branch::new(packer, hashes.as_deref())));
    }
}
