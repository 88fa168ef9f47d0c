//! An object as an entry holds it: only the collection or string itself, with its form in the entry's
//! header. That spares the tag and the padding of an [`Object`], up to 24 bytes a key.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::long_strings::SharedString;
use super::object::{Held, Object, Value};
use crate::types::bloom::Bloom;
use crate::types::hash::Hash;
use crate::types::list::List;
use crate::types::set::Set;
use crate::types::sorted_set::SortedSet;
use crate::types::stream::Stream;

/// Which type is held, in the low three bits, plus the bytes that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Form(pub usize);

impl Form {
    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.0 & !7
    }
}

/// A type with a [`Form`] of its own.
pub trait Formed: Held {
    const FORM: Form;
}

/// Where an entry's object is.
#[derive(Clone, Copy)]
pub struct Payload {
    pub form: Form,
    pub at: NonNull<u8>,
}

macro_rules! forms {
    ($($number:literal $variant:ident: $held:ty, in $room:ty;)*) => {
        $(impl Formed for $held {
            const FORM: Form = {
                assert!(align_of::<$held>() == 8 && size_of::<$held>() <= size_of::<$room>());
                Form($number + size_of::<$room>())
            };
        })*

        impl Form {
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
                match self.form.0 & 7 {
                    // SAFETY: the form names the type that was written.
                    $($number => Object::$variant(unsafe { self.at.cast().read() }),)*
                    _ => unreachable!("there are eight forms"),
                }
            }

            #[inline(always)]
            pub unsafe fn view<'a>(self) -> Value<'a> {
                match self.form.0 & 7 {
                    // SAFETY: as in `take`.
                    $($number => unsafe { self.at.cast::<$held>().as_ref() }.as_value(),)*
                    _ => unreachable!("there are eight forms"),
                }
            }

            #[inline]
            pub unsafe fn allocated_bytes(self) -> usize {
                match self.form.0 & 7 {
                    // SAFETY: as in `take`.
                    $($number => unsafe { self.at.cast::<$held>().as_ref() }.allocated_bytes(),)*
                    _ => unreachable!("there are eight forms"),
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
    7 Bloom: Bloom, in Bloom;
}
