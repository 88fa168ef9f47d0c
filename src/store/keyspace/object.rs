//! The kinds of value that a key can hold.

use super::shared_string::SharedString;
use crate::primitives::prefetch::prefetch_bytes;
use crate::primitives::time::{Deadline, Millis};
use crate::store::types::Collection;
use crate::store::types::added::Added;
use crate::store::types::array::Array;
use crate::store::types::hash::Hash;
use crate::store::types::list::List;
use crate::store::types::packed::allocation_size;
use crate::store::types::set::Set;
use crate::store::types::sorted_set::SortedSet;
use crate::store::types::stream::Stream;

/// An owned value. A short string becomes one only while it is moved between keys.
#[derive(Clone)]
pub enum Object {
    String(Vec<u8>),

    SharedString(SharedString),
    List(List),
    Set(Set),
    SortedSet(SortedSet),
    Hash(Hash),
    Stream(Stream),
    Array(Array),
    Added(Added),
}

/// A borrowed value.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    String(&'a [u8]),
    List(&'a List),
    Set(&'a Set),
    SortedSet(&'a SortedSet),
    Hash(&'a Hash),
    Stream(&'a Stream),
    Array(&'a Array),
    Added(&'a Added),
}

/// Evaluates one expression for whichever collection a value or an object holds.
macro_rules! by_kind {
    ($of:expr, [$($variant:ident),+] $string:pat => $for_string:expr, $collection:ident => $for_collection:expr) => {
        match $of {
            $(Self::$variant($string) => $for_string,)+
            Self::List($collection) => $for_collection,
            Self::Set($collection) => $for_collection,
            Self::SortedSet($collection) => $for_collection,
            Self::Hash($collection) => $for_collection,
            Self::Stream($collection) => $for_collection,
            Self::Array($collection) => $for_collection,
            Self::Added($collection) => $for_collection,
        }
    };
}

/// Estimates what the allocator gives for `bytes`. A small value is mostly one allocation, which is rounded up
/// to one of four sizes in each doubling.
#[inline]
pub(super) fn allocated(bytes: usize) -> usize {
    match bytes {
        ..=0x1_0000 => bytes.next_multiple_of(1 << ((bytes | 64).ilog2() - 2)),
        _ => bytes,
    }
}

/// As [`allocated`], for what is certain to be one allocation.
#[inline]
fn allocated_whole(bytes: usize) -> usize {
    match bytes {
        0x1_0000..=0x8_0000 => allocation_size(bytes),
        _ => allocated(bytes),
    }
}

/// The contents of any variant of [`Object`].
pub trait Held {
    fn as_value(&self) -> Value<'_>;
    /// The bytes held on the heap, as the allocator counts them.
    fn allocated_bytes(&self) -> usize;
}

impl Held for Vec<u8> {
    #[inline]
    fn as_value(&self) -> Value<'_> {
        Value::String(self)
    }

    #[inline]
    fn allocated_bytes(&self) -> usize {
        allocated_whole(self.capacity())
    }
}

impl Held for SharedString {
    #[inline]
    fn as_value(&self) -> Value<'_> {
        Value::String(self.bytes())
    }

    fn allocated_bytes(&self) -> usize {
        allocated_whole(self.capacity())
    }
}

impl Object {
    #[inline]
    pub fn view(&self) -> Value<'_> {
        by_kind!(self, [String, SharedString] string => string.as_value(), collection => collection.as_value())
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        by_kind!(self, [String, SharedString] string => string.allocated_bytes(), collection => collection.allocated_bytes())
    }

    /// See [`Collection::shed`].
    pub fn shed(&mut self, chunks: usize) -> bool {
        by_kind!(self, [String, SharedString] _ => true, collection => collection.shed(chunks))
    }
}

impl Value<'_> {
    pub fn to_object(self) -> Object {
        match self {
            Self::String(string) => Object::String(string.to_vec()),
            Self::List(list) => Object::List(list.clone()),
            Self::Set(set) => Object::Set(set.clone()),
            Self::SortedSet(set) => Object::SortedSet(set.clone()),
            Self::Hash(hash) => Object::Hash(hash.clone()),
            Self::Stream(stream) => Object::Stream(stream.clone()),
            Self::Array(array) => Object::Array(array.clone()),
            Self::Added(added) => Object::Added(added.clone()),
        }
    }

    /// The number of members, fields or entries. Strings and added types count as one.
    pub fn items(self) -> usize {
        match self {
            Self::String(_) | Self::Added(_) => 1,
            Self::List(list) => list.len(),
            Self::Set(set) => set.len(),
            Self::SortedSet(set) => set.len(),
            Self::Hash(hash) => hash.len(),
            Self::Stream(stream) => stream.len(),
            Self::Array(array) => array.len(),
        }
    }

    pub fn prefetch(self) {
        by_kind!(self, [String] string => prefetch_bytes(string), collection => collection.prefetch());
    }

    /// The name that TYPE reports.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::List(_) => "list",
            Self::Set(_) => "set",
            Self::SortedSet(_) => "zset",
            Self::Hash(_) => "hash",
            Self::Stream(_) => "stream",
            Self::Array(_) => "array",
            Self::Added(added) => added.added_type().name,
        }
    }

    /// The encoding's name, for anything but a string.
    pub fn collection_encoding(self) -> Option<&'static str> {
        by_kind!(self, [String] _ => None, collection => Some(collection.encoding()))
    }

    /// Whether the value is empty, so that its key must be deleted. An empty string or stream keeps its key.
    #[inline]
    pub fn is_spent(self) -> bool {
        !matches!(self, Self::Stream(_))
            && by_kind!(self, [String] _ => false, collection => collection.is_empty())
    }

    /// Whether every field or member has expired. Such a key remains only while nothing may be deleted.
    pub fn has_lapsed(self, now: Millis) -> bool {
        match self {
            Self::Hash(hash) => hash.live_at(now).is_none(),
            Self::Set(set) => set.len_at(now) == 0,
            _ => false,
        }
    }

    /// The earliest that a field may expire.
    #[inline]
    pub fn field_deadline(self) -> Option<Deadline> {
        match self {
            Self::Hash(hash) => hash.next_deadline().map(Deadline),
            Self::Set(set) => set.next_deadline().map(Deadline),
            _ => None,
        }
    }
}

macro_rules! held {
    ($($name:ident),*) => {$(
        impl Held for $name {
            #[inline]
            fn as_value(&self) -> Value<'_> {
                Value::$name(self)
            }

            #[inline]
            fn allocated_bytes(&self) -> usize {
                allocated(self.heap_bytes())
            }
        }
    )*};
}

held!(List, Set, SortedSet, Hash, Stream, Array, Added);
