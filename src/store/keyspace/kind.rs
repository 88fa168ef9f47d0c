//! How a command says which type it expects a key to hold, as in `db.get::<List>(key)`.

use super::entry::Compressed;
use super::object::{Object, Value};
use super::payload::Tagged;
use crate::store::compression::Form;
use crate::store::types::added::{Added, AddedValue};
use crate::store::types::array::Array;
use crate::store::types::hash::Hash;
use crate::store::types::list::List;
use crate::store::types::set::Set;
use crate::store::types::sorted_set::SortedSet;
use crate::store::types::stream::Stream;

/// The kind of value that a command expects; any other is a WRONGTYPE error.
pub trait Kind {
    type View<'a>: Copy;

    /// Whether a command that edits such a value may change it in place. A compressed value is made plain for that.
    const IS_CHANGED_IN_PLACE: bool = true;

    fn view(value: Value<'_>) -> Option<Self::View<'_>>;

    /// The view of a compressed value, if it can be had without decompressing that.
    #[inline(always)]
    fn view_unread(_: Compressed<'_>) -> Option<Self::View<'_>> {
        None
    }
}

/// Accepts every kind, and shows nothing of the value.
pub struct Exists;

impl Kind for Exists {
    type View<'a> = ();

    #[inline]
    fn view(_: Value<'_>) -> Option<()> {
        Some(())
    }

    fn view_unread(_: Compressed<'_>) -> Option<()> {
        Some(())
    }
}

/// Expects a string, and shows only its length.
pub struct StrLen;

impl Kind for StrLen {
    type View<'a> = usize;

    #[inline]
    fn view(value: Value<'_>) -> Option<usize> {
        Str::view(value).map(<[u8]>::len)
    }

    fn view_unread(compressed: Compressed<'_>) -> Option<usize> {
        (compressed.form() == Form::String).then(|| compressed.plain_len())
    }
}

/// Expects a string.
pub struct Str;

impl Kind for Str {
    type View<'a> = &'a [u8];

    #[inline]
    fn view(value: Value<'_>) -> Option<&[u8]> {
        match value {
            Value::String(string) => Some(string),
            _ => None,
        }
    }
}

/// Accepts every kind.
pub struct Any;

impl Kind for Any {
    type View<'a> = Value<'a>;

    const IS_CHANGED_IN_PLACE: bool = false;

    #[inline]
    fn view(value: Value<'_>) -> Option<Value<'_>> {
        Some(value)
    }
}

/// A collection or a value of an added type, which a command can change in place.
pub trait Stored: for<'a> Kind<View<'a> = &'a Self> + 'static {
    /// What an entry holds for such a value.
    type InEntry: Tagged;
    const SHARES_NAMES: bool = false;

    fn into_object(self) -> Object;
    fn from_entry(held: &mut Self::InEntry) -> Option<&mut Self>;
}

impl<T: AddedValue> Kind for T {
    type View<'a> = &'a T;

    #[inline]
    fn view(value: Value<'_>) -> Option<&T> {
        Added::view(value)?.downcast()
    }
}

impl<T: AddedValue> Stored for T {
    type InEntry = Added;

    fn into_object(self) -> Object {
        Object::Added(Added::new(self))
    }

    #[inline]
    fn from_entry(held: &mut Added) -> Option<&mut T> {
        held.downcast_mut()
    }
}

macro_rules! stored {
    ($($name:ident),*) => {$(
        impl Kind for $name {
            type View<'a> = &'a $name;

            #[inline]
            fn view(value: Value<'_>) -> Option<&$name> {
                match value {
                    Value::$name(collection) => Some(collection),
                    _ => None,
                }
            }
        }

        impl Stored for $name {
            type InEntry = Self;
            const SHARES_NAMES: bool = Self::TAG.0 == Hash::TAG.0;

            #[inline(always)]
            fn from_entry(held: &mut Self) -> Option<&mut Self> {
                Some(held)
            }

            #[inline]
            fn into_object(self) -> Object {
                Object::$name(self)
            }
        }
    )*};
}

stored!(List, Set, SortedSet, Hash, Stream, Array, Added);
