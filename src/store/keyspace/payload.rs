//! An object as an entry stores it: only the collection or string itself, with its tag in the entry's header.
//! That saves the discriminant and the padding of an [`Object`], up to 24 bytes a key.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::object::{Held, Object, Value};
use super::shared_string::SharedString;
use crate::store::types::added::Added;
use crate::store::types::array::Array;
use crate::store::types::hash::Hash;
use crate::store::types::list::List;
use crate::store::types::set::Set;
use crate::store::types::sorted_set::SortedSet;
use crate::store::types::stream::Stream;

/// How many types the high bits of a [`PayloadTag`] can tell apart.
const TAGS: usize = 16;
/// The low bits of a tag, which hold the bytes that its object takes in a slot.
const SIZE_BITS: u32 = 5;

/// Which type is held, and the bytes that it takes in the slot. It fits in nine bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PayloadTag(pub usize);

impl PayloadTag {
    /// Panics if the type's number and its size would overlap. Every tag is a constant, so that stops the
    /// build.
    const fn new(number: usize, bytes: usize) -> Self {
        assert!(
            number < TAGS,
            "every tag is taken: make the new type an added type"
        );
        assert!(bytes.is_multiple_of(8) && bytes < 1 << SIZE_BITS);
        Self(number << SIZE_BITS | bytes)
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.0 & ((1 << SIZE_BITS) - 1)
    }

    #[inline(always)]
    const fn number(self) -> usize {
        self.0 >> SIZE_BITS
    }
}

/// A type with a [`PayloadTag`] of its own.
///
/// # Safety
/// `TAG` must be the tag that a value of this type is written under, and no other type's. An entry with that
/// tag is cast to this type.
pub unsafe trait Tagged: Held + Send {
    const TAG: PayloadTag;
}

/// Where an entry's object is.
#[derive(Clone, Copy)]
pub struct Payload {
    pub tag: PayloadTag,
    pub at: NonNull<u8>,
}

macro_rules! tags {
    ($($number:literal $variant:ident: $held:ty, in $space:ty;)*) => {
        // Two types with one tag would be read as each other.
        const _: () = {
            let mut next = 0;
            $(
                assert!(<$held>::TAG.number() == next, "the tags must count up from zero");
                next += 1;
            )*
            assert!(next <= TAGS);
        };

        // SAFETY: the tags differ, and `PayloadTag::of` gives this tag for this type.
        $(unsafe impl Tagged for $held {
            const TAG: PayloadTag = {
                assert!(align_of::<$held>() == 8 && size_of::<$held>() <= size_of::<$space>());
                PayloadTag::new($number, size_of::<$space>())
            };
        })*

        impl PayloadTag {
            #[inline]
            pub fn of(object: &Object) -> Self {
                match object {
                    $(Object::$variant(_) => <$held>::TAG,)*
                }
            }
        }

        /// # Safety
        /// `at` must be aligned to 8 bytes, with space for `tag.bytes()`. For all but `write`, an object with
        /// that tag must be there, which nothing else is changing.
        impl Payload {
            /// `tag` must be the object's.
            #[inline]
            pub unsafe fn write(self, object: Object) {
                match object {
                    // SAFETY: the caller gives the space, and what was there is not dropped.
                    $(Object::$variant(held) => unsafe { self.at.cast().write(held) },)*
                }
            }

            /// Moves the object out. The bytes left behind must not be read again.
            #[inline]
            pub unsafe fn take(self) -> Object {
                match self.tag.number() {
                    // SAFETY: the tag names the type that was written.
                    $($number => Object::$variant(unsafe { self.at.cast().read() }),)*
                    _ => unreachable!("no type has this tag"),
                }
            }

            #[inline(always)]
            pub unsafe fn view<'a>(self) -> Value<'a> {
                match self.tag.number() {
                    // SAFETY: as in `take`.
                    $($number => unsafe { self.at.cast::<$held>().as_ref() }.as_value(),)*
                    _ => unreachable!("no type has this tag"),
                }
            }

            #[inline]
            pub unsafe fn allocated_bytes(self) -> usize {
                match self.tag.number() {
                    // SAFETY: as in `take`.
                    $($number => unsafe { self.at.cast::<$held>().as_ref() }.allocated_bytes(),)*
                    _ => unreachable!("no type has this tag"),
                }
            }
        }
    };
}

// The two kinds of string get the same space, since one becomes the other in place.
tags! {
    0 String: Vec<u8>, in Vec<u8>;
    1 SharedString: SharedString, in Vec<u8>;
    2 List: List, in List;
    3 Set: Set, in Set;
    4 SortedSet: SortedSet, in SortedSet;
    5 Hash: Hash, in Hash;
    6 Stream: Stream, in Stream;
    7 Added: Added, in Added;
    8 Array: Array, in Array;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "every tag is taken")]
    fn a_type_past_the_last_tag_is_refused() {
        PayloadTag::new(TAGS, size_of::<Vec<u8>>());
    }
}
