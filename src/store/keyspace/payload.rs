//! An object as an entry holds it: only the collection or string itself, with its form in the entry's
//! header. That spares the tag and the padding of an [`Object`], up to 24 bytes a key.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::long_strings::SharedString;
use super::object::{Held, Object, Value};
use crate::store::types::added::Added;
use crate::store::types::hash::Hash;
use crate::store::types::list::List;
use crate::store::types::set::Set;
use crate::store::types::sorted_set::SortedSet;
use crate::store::types::stream::Stream;

/// How many types the low bits of a [`PayloadTag`] can tell apart.
const TAGS: usize = 8;
/// The most bytes that an object may take in a slot, so that the longest inline key fits beside it.
const MAX_ROOM: usize = 64;

/// Which type is held, in the low three bits, plus the bytes that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PayloadTag(pub usize);

impl PayloadTag {
    /// Panics if the tag and the room would overlap. Every form is a constant, so that stops the build.
    const fn new(tag: usize, room: usize) -> Self {
        assert!(
            tag < TAGS,
            "every tag is taken: make the new type an added type"
        );
        assert!(room.is_multiple_of(TAGS) && room <= MAX_ROOM);
        Self(room + tag)
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.0 & !(TAGS - 1)
    }

    #[inline(always)]
    const fn tag(self) -> usize {
        self.0 & (TAGS - 1)
    }
}

/// A type with a [`PayloadTag`] of its own.
///
/// # Safety
/// `FORM` must be the form that a value of this type is written under, and no other type's. An entry
/// with that form is cast to this type.
pub unsafe trait Formed: Held + Send {
    const FORM: PayloadTag;
}

/// Where an entry's object is.
#[derive(Clone, Copy)]
pub struct Payload {
    pub form: PayloadTag,
    pub at: NonNull<u8>,
}

macro_rules! forms {
    ($($number:literal $variant:ident: $held:ty, in $room:ty;)*) => {
        // Two types with one tag would be read as each other.
        const _: () = {
            let mut next = 0;
            $(
                assert!(<$held>::FORM.tag() == next, "the tags must count up from zero");
                next += 1;
            )*
            assert!(next <= TAGS);
        };

        // SAFETY: the tags differ, and `PayloadTag::of` gives this form for this type.
        $(unsafe impl Formed for $held {
            const FORM: PayloadTag = {
                assert!(align_of::<$held>() == 8 && size_of::<$held>() <= size_of::<$room>());
                PayloadTag::new($number, size_of::<$room>())
            };
        })*

        impl PayloadTag {
            #[inline]
            pub fn of(object: &Object) -> Self {
                match object {
                    $(Object::$variant(_) => <$held>::FORM,)*
                }
            }
        }

        /// # Safety
        /// `at` must be aligned to 8 bytes, with room for `form`. For all but `write`, an object of that
        /// form must be there, which nothing else is changing.
        impl Payload {
            /// `form` must be the object's.
            #[inline]
            pub unsafe fn write(self, object: Object) {
                match object {
                    // SAFETY: the caller gives the room, and what was there is not dropped.
                    $(Object::$variant(held) => unsafe { self.at.cast().write(held) },)*
                }
            }

            /// What is left behind must not be read again.
            #[inline]
            pub unsafe fn take(self) -> Object {
                match self.form.tag() {
                    // SAFETY: the form names the type that was written.
                    $($number => Object::$variant(unsafe { self.at.cast().read() }),)*
                    _ => unreachable!("no form has this tag"),
                }
            }

            #[inline(always)]
            pub unsafe fn view<'a>(self) -> Value<'a> {
                match self.form.tag() {
                    // SAFETY: as in `take`.
                    $($number => unsafe { self.at.cast::<$held>().as_ref() }.as_value(),)*
                    _ => unreachable!("no form has this tag"),
                }
            }

            #[inline]
            pub unsafe fn allocated_bytes(self) -> usize {
                match self.form.tag() {
                    // SAFETY: as in `take`.
                    $($number => unsafe { self.at.cast::<$held>().as_ref() }.allocated_bytes(),)*
                    _ => unreachable!("no form has this tag"),
                }
            }
        }
    };
}

// The two strings get the same room, since one becomes the other in place.
forms! {
    0 String: Vec<u8>, in Vec<u8>;
    1 SharedString: SharedString, in Vec<u8>;
    2 List: List, in List;
    3 Set: Set, in Set;
    4 SortedSet: SortedSet, in SortedSet;
    5 Hash: Hash, in Hash;
    6 Stream: Stream, in Stream;
    7 Added: Added, in Added;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "every tag is taken")]
    fn a_ninth_form_is_refused() {
        PayloadTag::new(TAGS, size_of::<Vec<u8>>());
    }
}
