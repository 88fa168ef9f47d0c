//! Reads one entry in place. The view borrows the [`Entries`], so its slot cannot change.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::compressed::{BoxedFrame, Compressed, Place};
use super::header::{Header, LONG_KEY, LongKey};
use super::{Entries, InlineCopy};
use crate::primitives::time::{Deadline, Millis};
use crate::store::keyspace::eviction::Stamp;
use crate::store::keyspace::flat;
use crate::store::keyspace::object::{Object, Value};
use crate::store::keyspace::payload::Payload;
use crate::store::keyspace::slab;
use crate::store::keyspace::wheel::Filing;

type OwnedParts = (Option<LongKey>, Option<BoxedFrame>, Option<Object>);

/// A view of one entry.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub(super) slot: NonNull<u8>,
    pub(super) header: Header,
    pub(super) entries: &'a Entries,
    pub(super) handle: slab::Handle,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        // SAFETY: `insert` wrote the key here in the form that the header gives, and the slot is
        // not changed while `Entries` is borrowed.
        unsafe {
            let at = self.slot.add(self.header.key_at());
            match self.header.get(Header::KEY_LEN) {
                LONG_KEY => at.cast::<LongKey>().as_ref(),
                len => NonNull::slice_from_raw_parts(at, len).as_ref(),
            }
        }
    }

    /// The value, or else its compressed form.
    #[inline(always)]
    pub fn value(self) -> Result<Value<'a>, Compressed<'a>> {
        // SAFETY: as in `key`; the header says which of the three was written.
        unsafe {
            if !self.header.has(Header::OBJECT) {
                return Ok(Value::String(self.inline_string().as_ref()));
            }
            let Some(object) = self.object() else {
                let (number, frame) = Place(self.inline_string()).read();
                let dictionary = self.entries.dictionaries.get(number);
                return Err(Compressed { dictionary, frame });
            };
            Ok(object.view())
        }
    }

    /// The value, unless it is compressed.
    #[inline(always)]
    pub fn plain(self) -> Option<Value<'a>> {
        match self.is_compressed() {
            true => None,
            false => self.value().ok(),
        }
    }

    #[inline(always)]
    pub fn is_compressed(self) -> bool {
        self.header.is(Header::COMPRESSED)
    }

    /// Shows `read` the value, which is decompressed for that if need be.
    #[inline]
    pub fn with_value<T>(self, read: impl FnOnce(Value) -> T) -> T {
        let decompressed;
        read(match self.value() {
            Ok(value) => value,
            Err(compressed) => {
                decompressed = compressed.decompress();
                decompressed.view()
            }
        })
    }

    /// The name that TYPE reports.
    pub fn type_name(self) -> &'static str {
        match self.value() {
            Ok(value) => value.type_name(),
            Err(compressed) => flat::type_name(compressed.form()),
        }
    }

    #[inline]
    pub fn deadline(self) -> Option<Deadline> {
        // SAFETY: the header says that a deadline of this form follows it.
        let read = || unsafe {
            let at = self.slot.add(8);
            match self.header.has_short_deadline() {
                true => Deadline(self.entries.deadline_base + u64::from(at.cast::<u32>().read())),
                false => at.cast().read_unaligned(),
            }
        };
        self.header.has(Header::DEADLINE).then(read)
    }

    #[inline]
    pub fn has_expired(self, now: Millis) -> bool {
        self.deadline()
            .is_some_and(|deadline| deadline.has_passed(now))
    }

    /// The earlier of the key's own deadline and its fields'.
    #[inline]
    pub(in crate::store::keyspace) fn earliest_deadline(self) -> Option<Deadline> {
        self.deadline()
            .into_iter()
            .chain(self.plain().and_then(Value::field_deadline))
            .min()
    }

    #[inline(never)]
    pub(in crate::store::keyspace) fn has_expired_part(self, now: Millis) -> bool {
        self.earliest_deadline()
            .is_some_and(|deadline| deadline.has_passed(now))
    }

    /// Whether `allkeys-adaptive` must keep the key: its type asks for that, and it has no deadline.
    #[inline]
    pub(in crate::store::keyspace) fn is_spared(self) -> bool {
        self.header.may_be_spared() && self.has_spared_type()
    }

    #[cold]
    fn has_spared_type(self) -> bool {
        matches!(self.plain(), Some(Value::Added(added)) if added.added_type().is_spared)
    }

    /// Whether the string was last changed by an edit within it, which Redis calls `raw`.
    pub fn was_edited(self) -> bool {
        self.header.is(Header::EDITED)
    }

    #[inline]
    pub(in crate::store::keyspace) fn filing(self) -> Filing {
        Filing(self.header.get(Header::FILING) as u16)
    }

    #[inline]
    pub fn stamp(self) -> Stamp {
        Stamp {
            bits: self.header.get(Header::ACCESS) as u32,
            has_counter: self.header.has(Header::COUNTER),
        }
    }

    /// A copy of the string within the slot, which is empty if the entry holds an object.
    pub(in crate::store::keyspace) fn inline_copy(self) -> InlineCopy {
        // SAFETY: as in `value`.
        InlineCopy::from_slice(unsafe { self.inline_string().as_ref() })
    }

    /// The bytes of the slot and of everything that it owns.
    pub fn bytes(self) -> usize {
        self.header.bytes() + self.heap_bytes()
    }

    #[inline]
    pub(super) fn heap_bytes(self) -> usize {
        let key = match self.header.get(Header::KEY_LEN) {
            LONG_KEY => self.key().len(),
            _ => 0,
        };
        key + self.value_heap_bytes()
    }

    /// The bytes that the value holds outside the slot.
    #[inline]
    pub(in crate::store::keyspace) fn value_heap_bytes(self) -> usize {
        // SAFETY: the value is there, and is not changed while `Entries` is borrowed.
        let frame_bytes = |place: Place| unsafe { place.heap_bytes() };
        self.object_bytes() + self.compressed_place().map_or(0, frame_bytes)
    }

    #[inline(always)]
    pub(super) fn compressed_place(self) -> Option<Place> {
        self.is_compressed().then(|| Place(self.inline_string()))
    }

    /// The bytes that the entry's object holds on the heap.
    #[inline]
    pub(in crate::store::keyspace) fn object_bytes(self) -> usize {
        // SAFETY: the object is there, and is not changed while `Entries` is borrowed.
        let bytes = |object: Payload| unsafe { object.allocated_bytes() };
        self.object().map_or(0, bytes)
    }

    #[inline(always)]
    pub(super) fn object(self) -> Option<Payload> {
        self.header.tag().map(|tag| Payload {
            tag,
            // SAFETY: the offset lies within the slot when there is a tag.
            at: unsafe { self.slot.add(self.header.object_at()) },
        })
    }

    /// The string within the slot, which is empty if the entry holds an object.
    #[inline]
    pub(super) fn inline_string(self) -> NonNull<[u8]> {
        // SAFETY: the offset lies within the slot, or just past it for an empty string.
        let start = unsafe { self.slot.add(self.header.string_at()) };
        NonNull::slice_from_raw_parts(start, self.header.string_len())
    }

    /// Copies out what the slot owns. The slot stays the owner until the caller unwraps the copy.
    ///
    /// # Safety
    /// The copy may be unwrapped only after the slot has stopped being in use.
    #[inline]
    pub(super) unsafe fn owned_parts(self) -> ManuallyDrop<OwnedParts> {
        // SAFETY: the header says that these are there.
        unsafe {
            let key = (self.header.get(Header::KEY_LEN) == LONG_KEY)
                .then(|| self.slot.add(self.header.key_at()).cast().read());
            let frame = self.compressed_place().and_then(|place| place.boxed());
            let frame = frame.map(|frame| Box::from_raw(frame.as_ptr()));
            ManuallyDrop::new((key, frame, self.object().map(|object| object.take())))
        }
    }

    /// Marks the slot as not in use, without freeing it. If a panic follows, what the slot owned is
    /// leaked instead of being dropped twice.
    ///
    /// # Safety
    /// The entries must be borrowed exclusively.
    #[inline]
    pub(super) unsafe fn hide(self) {
        // SAFETY: the first word is the header.
        unsafe {
            self.slot
                .cast()
                .write_unaligned(self.header.0 & !slab::IN_USE)
        };
    }
}
