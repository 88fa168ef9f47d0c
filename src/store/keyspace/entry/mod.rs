//! Entries: a key, its value and its bookkeeping in one slab slot.
//!
//! ```text
//! header (8) | deadline (4 or 8)? | object? | boxed long key (16)? | short key | short string or compressed value
//! ```
//!
//! The header says which parts are present, and always matches what was written after it.
#![allow(unsafe_code)]

mod blessing;
mod compressed;
mod header;
mod hiding;
mod indexes;
mod tagging;
mod view;

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

pub use self::compressed::{Compressed, CompressedTotals};
use self::compressed::{Dictionaries, Place};
use self::header::{Header, LONG_KEY, LongKey, StoredDeadline};
use self::hiding::Hiding;
use self::indexes::{Indexes, LARGE_BYTES, band_of};
pub use self::view::Entry;
use super::eviction::Stamp;
use super::object::Object;
use super::payload::{Payload, PayloadTag, Tagged};
use super::shared_string::{ADOPTED_BYTES, SharedString};
use super::slab::{self, Handle, Slab};
use super::tags::TagIndex;
use super::wheel::Filing;
use crate::primitives::time::{Deadline, Millis};
use crate::store::compression::Dictionary;

pub type InlineCopy = smallvec::SmallVec<[u8; slab::MAX_BYTES]>;

/// Whether a string of this length fits in the slot beside its key, and a deadline if one comes.
#[inline]
pub fn fits_inline(key_len: usize, string_len: usize) -> bool {
    16 + key_len.min(LONG_KEY) + string_len <= slab::MAX_BYTES
}

/// What a new entry holds.
pub enum Content<'a> {
    String(&'a [u8]),
    Object(Object),
    /// A frame, and the dictionary that it was made with.
    Compressed(&'a Arc<Dictionary>, &'a [u8]),
}

/// All the entries of one database on one shard.
#[derive(Default)]
pub struct Entries {
    slab: Slab,
    /// Bytes that objects and long keys hold outside the slab.
    heap_bytes: usize,
    /// All the bytes of the entries that have a deadline.
    volatile_bytes: usize,
    /// How many entries are spared from eviction, and all their bytes. See [`Entry::is_spared`].
    spared_entries: usize,
    spared_entry_bytes: usize,
    /// How many entries hold an object, a long key or a boxed frame. With none, dropping need not look at any slot.
    owners: usize,
    dictionaries: Dictionaries,
    /// What short deadlines count from. It moves only while there are none.
    deadline_base: Millis,
    short_deadlines: usize,
    indexes: Indexes,
    /// Present while some entry has metadata.
    tags: Option<Box<TagIndex>>,
    hiding: Hiding,
}

impl Entries {
    #[inline]
    pub fn insert(
        &mut self,
        key: &[u8],
        content: Content,
        deadline: Option<Deadline>,
        stamp: Stamp,
    ) -> Handle {
        let content = match content {
            Content::String(string) if !fits_inline(key.len(), string.len()) => {
                Content::Object(Object::String(string.to_vec()))
            }
            content => content,
        };
        // Whatever needs alignment follows the deadline, so it cannot follow a short one.
        let needs_alignment = matches!(content, Content::Object(_)) || key.len() >= LONG_KEY;
        let stored_deadline = deadline.map(|deadline| {
            let short = self.shortened(deadline).filter(|_| !needs_alignment);
            short.map_or(StoredDeadline::Long(deadline), StoredDeadline::Short)
        });
        let header = Header::new(key.len(), &content, stored_deadline).stamped(stamp);
        self.short_deadlines += usize::from(header.has_short_deadline());
        let mut is_owner = needs_alignment;
        let mut dictionary_number = 0;
        match &content {
            Content::String(_) => {}
            Content::Object(object) => self.heap_bytes += object.heap_bytes(),
            Content::Compressed(dictionary, frame) => {
                dictionary_number = self.dictionaries.acquire(dictionary, frame);
            }
        }
        if key.len() >= LONG_KEY {
            self.heap_bytes += key.len();
        }
        let (handle, slot) = self.slab.allocate(header.bytes());
        // SAFETY: the slot is new and has `header.bytes()` bytes, which cover each part at the
        // offset that the header gives. The parts that need alignment precede those that do not.
        // Nothing here can panic, so no half-written slot is ever dropped.
        unsafe {
            slot.write_unaligned(header.0);
            match stored_deadline {
                None => {}
                Some(StoredDeadline::Short(offset)) => slot.byte_add(8).cast().write(offset),
                Some(StoredDeadline::Long(date)) => slot.byte_add(8).cast().write_unaligned(date),
            }
            let slot = slot.cast::<u8>();
            let key_at = slot.add(header.key_at());
            if key.len() >= LONG_KEY {
                key_at.cast().write(LongKey::from(key));
            } else {
                key_at
                    .as_ptr()
                    .copy_from_nonoverlapping(key.as_ptr(), key.len());
            }
            match content {
                Content::String(string) => {
                    let string_at = slot.add(header.string_at()).as_ptr();
                    string_at.copy_from_nonoverlapping(string.as_ptr(), string.len());
                }
                Content::Object(object) => {
                    let tag = PayloadTag::of(&object);
                    let at = slot.add(header.object_at());
                    Payload { tag, at }.write(object);
                }
                Content::Compressed(_, frame) => {
                    let start = slot.add(header.string_at());
                    let place = Place(NonNull::slice_from_raw_parts(start, header.string_len()));
                    place.write(dictionary_number, frame);
                    is_owner |= place.boxed().is_some();
                    self.heap_bytes += place.heap_bytes();
                }
            }
        }
        self.owners += usize::from(is_owner);
        if deadline.is_some() {
            self.volatile_bytes += self.get(handle).bytes();
        } else if header.may_be_spared() && self.get(handle).is_spared() {
            self.spared_entries += 1;
            self.spared_entry_bytes += self.get(handle).bytes();
        }
        if is_owner || self.indexes.groups.is_some() {
            self.reindex(handle, None, Some(self.get(handle).value_heap_bytes()));
        }
        handle
    }

    /// Frees an entry, and returns its object if it held one.
    #[inline]
    pub fn remove(&mut self, handle: Handle) -> Option<Object> {
        self.set_blessed(handle, false);
        let heap_bytes = self.get(handle).heap_bytes();
        if heap_bytes >= LARGE_BYTES || self.indexes.groups.is_some() {
            self.reindex(handle, Some(self.get(handle).value_heap_bytes()), None);
        }
        let entry = self.get(handle);
        let volatile_bytes = entry
            .deadline()
            .map_or(0, |_| entry.header.bytes() + heap_bytes);
        let header = entry.header;
        let is_spared = entry.is_spared();
        // SAFETY: the parts are unwrapped after the slot is freed.
        let parts = unsafe { entry.owned_parts() };
        if let Some(place) = entry.compressed_place() {
            // SAFETY: the slot is still in use.
            let (number, frame) = unsafe { place.read() };
            self.dictionaries.release(number, frame);
        }
        self.slab.free(handle);
        let (long_key, frame, object) = ManuallyDrop::into_inner(parts);
        self.heap_bytes -= heap_bytes;
        self.volatile_bytes -= volatile_bytes;
        self.short_deadlines -= usize::from(header.has_short_deadline());
        if is_spared {
            self.spared_entries -= 1;
            self.spared_entry_bytes -= header.bytes() + heap_bytes;
        }
        self.owners -= usize::from(object.is_some() || long_key.is_some() || frame.is_some());
        object
    }

    /// The entry that a possibly stale handle names now, if any.
    #[inline(always)]
    pub fn try_get(&self, handle: Handle) -> Option<Entry<'_>> {
        let slot = self.slab.get(handle)?;
        Some(Entry {
            slot: slot.cast(),
            // SAFETY: the first word of a slot in use is its header.
            header: Header(unsafe { slot.read_unaligned() }),
            entries: self,
            handle,
        })
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Entry<'_> {
        self.try_get(handle).expect("the handle names an entry")
    }

    #[inline]
    pub fn prefetch(&self, handle: Handle) {
        self.slab.prefetch(handle);
    }

    #[inline]
    pub fn prefetch_header(&self, handle: Handle) {
        self.slab.prefetch_first_word(handle);
    }

    /// Whether any entry owns memory outside its slot.
    #[inline]
    pub fn has_owners(&self) -> bool {
        self.owners > 0
    }

    /// Starts loading what an entry's object points to.
    #[inline]
    pub fn prefetch_object(&self, handle: Handle) {
        if let Some(object) = self.try_get(handle).and_then(Entry::object) {
            // SAFETY: the object is there, and is not changed while `self` is borrowed.
            unsafe { object.view() }.prefetch();
        }
    }

    /// Replaces a string if the entry's layout and size would stay the same, once it has been given `deadline`.
    #[inline(always)]
    pub fn overwrite(&mut self, handle: Handle, string: &[u8], deadline: Option<Deadline>) -> bool {
        let old = self.get(handle);
        if !self.has_place_for(old.header, deadline) {
            return false;
        }
        if old.header.has(Header::OBJECT) {
            return self.overwrite_object(handle, string);
        }
        let mut header = Header(old.header.0 & !Header::EDITED);
        if string.len() != header.get(Header::CONTENT) {
            header = header.with(Header::CONTENT, string.len());
            if !fits_inline(old.key().len(), string.len()) || header.bytes() != old.header.bytes() {
                return false;
            }
        }
        // SAFETY: the slot has room for the new length, and `self` is borrowed exclusively, so
        // `string` cannot lie within it.
        unsafe {
            let start = old.inline_string().cast::<u8>().as_ptr();
            start.copy_from_nonoverlapping(string.as_ptr(), string.len());
            old.slot.cast().write_unaligned(header.0);
        }
        true
    }

    #[inline(never)]
    fn overwrite_object(&mut self, handle: Handle, string: &[u8]) -> bool {
        let is_plain =
            self.get(handle).header.tag() == Some(Vec::TAG) && string.len() < ADOPTED_BYTES;
        let fits = |old: &&mut Vec<u8>| {
            (string.len()..=string.len() + string.len() / 8).contains(&old.capacity())
        };
        let Some(old) = is_plain
            .then(|| self.object_mut(handle))
            .flatten()
            .filter(fits)
        else {
            return false;
        };
        string.clone_into(old);
        true
    }

    /// The entry's object, if it is a `T`. The caller reports any change in its size through
    /// [`Self::object_resized`].
    #[inline]
    pub fn object_mut<T: Tagged>(&mut self, handle: Handle) -> Option<&mut T> {
        let mut object = self.get(handle).object()?;
        if T::TAG == Vec::TAG && object.tag == SharedString::TAG {
            self.remake_object(handle, |object| match object {
                Object::SharedString(shared) => Object::String(shared.into_vec()),
                other => other,
            });
            object = self.get(handle).object()?;
        }
        // SAFETY: the tag says that a `T` is there, and `self` is borrowed exclusively.
        (object.tag == T::TAG).then(|| unsafe { object.at.cast().as_mut() })
    }

    /// A copy of the entry's object that shares its memory.
    pub fn share_object(&mut self, handle: Handle) -> Option<Object> {
        let mut copy = None;
        self.remake_object(handle, |object| {
            let shared = match object {
                Object::String(string) => {
                    let capacity = string.capacity();
                    Object::SharedString(SharedString::new(string.into(), capacity))
                }
                other => other,
            };
            copy.insert(shared).clone()
        });
        copy
    }

    /// Replaces the entry's object, if it has one, with another of the same type.
    pub fn remake_object(&mut self, handle: Handle, remake: impl FnOnce(Object) -> Object) {
        let entry = self.get(handle);
        let Some(old) = entry.object() else {
            return;
        };
        // SAFETY: `self` is borrowed exclusively, and the slot is hidden until it has an object again.
        let object = unsafe {
            entry.hide();
            old.take()
        };
        let before = object.heap_bytes();
        let object = remake(object);
        let tag = PayloadTag::of(&object);
        let after = object.heap_bytes();
        assert_eq!(tag.bytes(), old.tag.bytes());
        let header = entry.header.with(Header::CONTENT, tag.0);
        // SAFETY: the size is the same, and the header that names the new tag shows the slot again.
        unsafe {
            Payload { tag, ..old }.write(object);
            entry.slot.cast().write_unaligned(header.0);
        }
        self.object_resized(handle, before, after);
    }

    #[inline]
    pub fn object_resized(&mut self, handle: Handle, before: usize, after: usize) {
        self.heap_bytes = self.heap_bytes + after - before;
        if before == after {
            return;
        }
        if band_of(before) != band_of(after)
            || self.indexes.groups.is_some()
            || self.is_blessed(handle)
        {
            self.reindex(handle, Some(before), Some(after));
        }
        let entry = self.get(handle);
        if entry.header.has(Header::DEADLINE) {
            self.volatile_bytes = self.volatile_bytes + after - before;
        } else if entry.is_spared() {
            self.spared_entry_bytes = self.spared_entry_bytes + after - before;
        }
    }

    /// The bytes of a plain string, wherever they are. One within the slot is then marked as edited.
    pub fn string_mut(&mut self, handle: Handle) -> &mut [u8] {
        let header = self.get(handle).header;
        assert!(!header.is(Header::COMPRESSED));
        if !header.has(Header::OBJECT) {
            self.update_header(handle, |header| Header(header.0 | Header::EDITED));
        }
        let mut inline = self.get(handle).inline_string();
        match self.object_mut::<Vec<u8>>(handle) {
            Some(string) => string,
            // SAFETY: `insert` or `overwrite` initialised these bytes, and `self` stays borrowed.
            None => unsafe { inline.as_mut() },
        }
    }

    /// Changes an entry's deadline if its layout would stay the same, and says whether it did.
    #[inline]
    pub fn replace_deadline(&mut self, handle: Handle, deadline: Deadline) -> bool {
        let entry = self.get(handle);
        if !self.has_place_for(entry.header, Some(deadline)) {
            return false;
        }
        // SAFETY: a deadline of this form follows the header, and `self` is borrowed exclusively.
        unsafe {
            let at = entry.slot.add(8);
            match entry.header.has_short_deadline() {
                true => at.cast().write((deadline.0 - self.deadline_base) as u32),
                false => at.cast().write_unaligned(deadline),
            }
        }
        true
    }

    #[inline(always)]
    fn has_place_for(&self, header: Header, deadline: Option<Deadline>) -> bool {
        match deadline {
            None => !header.has(Header::DEADLINE),
            Some(deadline) if header.has_short_deadline() => self.shortened(deadline).is_some(),
            Some(_) => header.has(Header::DEADLINE),
        }
    }

    #[inline]
    fn shortened(&self, deadline: Deadline) -> Option<u32> {
        deadline.0.checked_sub(self.deadline_base)?.try_into().ok()
    }

    /// Lets the deadlines of the next 49 days be short, if no entry depends on the present base. When those days
    /// run out, deadlines are long until the last short one has gone.
    #[inline]
    pub fn follow_date(&mut self, now: Millis) {
        if self.short_deadlines == 0 {
            self.deadline_base = now;
        }
    }

    /// Gives a compressed value's boxed frame a new allocation.
    pub fn copy_frame(&mut self, handle: Handle) {
        let Some(place) = self.get(handle).compressed_place() else {
            return;
        };
        // SAFETY: `self` is borrowed exclusively. The old box is freed only once the slot has a copy of it.
        unsafe {
            if let Some(old) = place.boxed() {
                place.write(place.read().0, old.as_ref());
                drop(Box::from_raw(old.as_ptr()));
            }
        }
    }

    #[inline(always)]
    pub fn restamp(&mut self, handle: Handle, stamp: Stamp) -> Entry<'_> {
        let mut entry = self.get(handle);
        entry.header = entry.header.stamped(stamp);
        // SAFETY: the first word is the header, and `self` is borrowed exclusively.
        unsafe { entry.slot.cast().write_unaligned(entry.header.0) };
        entry
    }

    pub fn set_filing(&mut self, handle: Handle, filing: Filing) {
        self.update_header(handle, |header| {
            header.with(Header::FILING, filing.0.into())
        });
    }

    /// `update` must leave the layout as it is.
    #[inline(always)]
    fn update_header(&mut self, handle: Handle, update: impl FnOnce(Header) -> Header) {
        let entry = self.get(handle);
        // SAFETY: the first word is the header, and `self` is borrowed exclusively.
        unsafe { entry.slot.cast().write_unaligned(update(entry.header).0) };
    }

    pub fn bytes(&self) -> usize {
        self.slab.used_bytes() + self.heap_bytes
    }

    pub fn dictionaries(&self) -> &Dictionaries {
        &self.dictionaries
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub fn volatile_bytes(&self) -> usize {
        self.volatile_bytes
    }

    pub fn spared_entries(&self) -> usize {
        self.spared_entries
    }

    pub fn spared_entry_bytes(&self) -> usize {
        self.spared_entry_bytes
    }

    pub fn spare_bytes(&self) -> usize {
        self.slab.spare_bytes()
    }

    /// See [`Slab::move_down`].
    pub fn move_down(&mut self, handle: Handle) -> Option<Handle> {
        let entry = self.try_get(handle)?;
        let heap_bytes = entry.value_heap_bytes();
        // An invalidated entry must stay where the walk that removes it will find it.
        if !self.slab.can_move_down(handle) || entry.is_invalidated() {
            return None;
        }
        let was_blessed = self.set_blessed(handle, false);
        self.reindex(handle, Some(heap_bytes), None);
        let moved = self.slab.move_down(handle)?;
        self.reindex(moved, None, Some(heap_bytes));
        self.set_blessed(moved, was_blessed);
        self.move_metadata(handle, moved);
        self.spare_from_invalidations(moved);
        Some(moved)
    }

    pub fn pages(&self) -> usize {
        self.slab.pages()
    }

    #[inline]
    pub fn slots_in(&self, page: usize) -> usize {
        self.slab.slots_in(page)
    }

    /// The next slot that may be in use, in the slab's order.
    #[inline]
    pub fn slot_after(&self, handle: Handle) -> Option<Handle> {
        let page = handle.page();
        match page < self.pages() && usize::from(handle.slot()) + 1 < self.slots_in(page) {
            true => Some(handle.ahead(1)),
            false => (page + 1 < self.pages()).then(|| Handle::new(page as u32 + 1, 0)),
        }
    }

    /// The size of each slot in a page.
    pub fn slot_bytes_in(&self, page: usize) -> usize {
        self.slab.slot_bytes_in(page)
    }

    pub fn is_nearly_exhausted(&self) -> bool {
        self.slab.is_nearly_exhausted()
    }

    /// Frees one page of entries that are being thrown away, handing their objects to `discard`.
    /// Returns false once none is left.
    pub fn shed_page(&mut self, mut discard: impl FnMut(Object)) -> bool {
        let Some(handles) = self.slab.last_page() else {
            return false;
        };
        if self.owners > 0 {
            for entry in handles.filter_map(|handle| self.try_get(handle)) {
                // SAFETY: `self` is borrowed exclusively, and the slot is hidden first.
                let (.., object) = ManuallyDrop::into_inner(unsafe {
                    entry.hide();
                    entry.owned_parts()
                });
                if let Some(object) = object {
                    discard(object);
                }
            }
        }
        self.slab.drop_last_page();
        true
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        while self.shed_page(drop) {}
    }
}

#[cfg(test)]
mod tests;
