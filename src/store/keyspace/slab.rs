//! Slots for entries, in sizes that are multiples of four bytes, named by 32-bit handles. A general allocator
//! would round a 56-byte entry up to 64 and need a pointer twice the size.
//!
//! The first eight bytes of a slot are its first word, which is initialised in every slot that was ever handed out.
//! One of the word's two lowest bits is set while the slot is in use, so any handle, however stale, can be looked up
//! safely. A slot is aligned to eight bytes only if its size is a multiple of eight.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::page_set::PageSet;
use crate::primitives::prefetch::prefetch;

pub const MIN_BYTES: usize = 16;
pub const MAX_BYTES: usize = 512;
pub const SIZE_STEP: usize = 4;
/// The bits of a slot's first word of which its user must keep at least one set.
pub const IN_USE: u64 = 0b11;

const SLOT_BITS: u32 = 12;
const MAX_PAGES: usize = 1 << (32 - SLOT_BITS);
/// mimalloc wastes an eighth of the memory for 64 KB blocks, and a sixty-fourth for 56 KB ones.
const PAGE_BYTES: usize = 56 * 1024;
pub const MAX_SLOTS: usize = PAGE_BYTES / MIN_BYTES;
const _: () = assert!(MAX_SLOTS < (1 << SLOT_BITS) - 64);
/// The first pages of each slot size are smaller, so that a small database stays small.
const FIRST_PAGE_KILOBYTES: [usize; 8] = [1, 2, 4, 8, 8, 8, 8, 8];
const NO_SLOT: u16 = u16::MAX;

/// A page number and a slot within the page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(u32);

impl Handle {
    pub(super) fn new(page: u32, slot: u16) -> Self {
        Self(page << SLOT_BITS | u32::from(slot))
    }

    /// Handles that name no slot, because no page has so many.
    pub const fn unused(number: u32) -> Self {
        Self(u32::MAX - number)
    }

    /// The first handle of the aligned run of `len` slots that this one is in.
    pub(super) fn start_of_run(self, len: u32) -> Self {
        Self(self.0 / len * len)
    }

    /// The handle `slots` further on, which may name nothing.
    pub(super) fn ahead(self, slots: u32) -> Self {
        Self(self.0 + slots)
    }

    pub(super) fn page(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }

    pub(super) fn slot(self) -> u16 {
        (self.0 % (1 << SLOT_BITS)) as u16
    }

    pub(super) fn to_bytes(self) -> [u8; 4] {
        self.0.to_ne_bytes()
    }

    pub(super) fn from_bytes(bytes: [u8; 4]) -> Self {
        Self(u32::from_ne_bytes(bytes))
    }

    #[cfg(test)]
    pub fn numbered(number: u32) -> Self {
        Self(number)
    }
}

/// A released page stays in the directory with no words and nothing carved.
struct Page {
    /// An owned boxed slice, kept raw because slots are reached through pointers.
    words: NonNull<[MaybeUninit<u64>]>,
    slot_bytes: u16,
    /// Slots below this have been handed out at least once.
    carved: u16,
    in_use: u16,
    /// The head of a list that runs through the first words of free slots.
    first_free: u16,
}

// SAFETY: a page owns its words, as a box would.
unsafe impl Send for Page {}

impl Page {
    fn new(bytes: usize, slot_bytes: usize) -> Self {
        Self {
            words: NonNull::from(Box::leak(Box::new_uninit_slice(bytes / 8))),
            slot_bytes: slot_bytes as u16,
            carved: 0,
            in_use: 0,
            first_free: NO_SLOT,
        }
    }

    #[inline]
    fn slot(&self, slot: u16) -> *mut u64 {
        let offset = usize::from(slot) * usize::from(self.slot_bytes);
        self.words.as_ptr().cast::<u64>().wrapping_byte_add(offset)
    }

    fn bytes(&self) -> usize {
        self.words.len() * 8
    }

    fn class(&self) -> usize {
        usize::from(self.slot_bytes) / SIZE_STEP
    }

    fn is_full(&self) -> bool {
        usize::from(self.in_use + 1) * usize::from(self.slot_bytes) > self.bytes()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the words came from `Box::leak` in `new`, and nothing else frees them.
        drop(unsafe { Box::from_raw(self.words.as_ptr()) });
    }
}

/// The pages of one slot size. The lowest page with a free slot is used first. Low pages were allocated first
/// and lie together, so when the others empty, the allocator can return whole runs of memory.
#[derive(Clone, Default)]
struct Class {
    with_free_slot: PageSet,
    pages: usize,
}

#[derive(Default)]
pub struct Slab {
    pages: Vec<Page>,
    released: PageSet,
    /// Indexed by the size of their slots, in steps.
    classes: Vec<Class>,
    used_bytes: usize,
    page_bytes: usize,
}

impl Slab {
    /// A slot of this size, of which only the first word is initialised.
    #[inline]
    pub fn allocate(&mut self, bytes: usize) -> (Handle, NonNull<u64>) {
        let lowest = self
            .classes
            .get(bytes / SIZE_STEP)
            .and_then(|class| class.with_free_slot.first());
        let number = lowest.unwrap_or_else(|| self.add_page(bytes));
        let page = &mut self.pages[number];
        let slot = if page.first_free == NO_SLOT {
            page.carved += 1;
            page.carved - 1
        } else {
            let slot = page.first_free;
            // SAFETY: a slot on the free list was carved, and `free` wrote its first word.
            page.first_free = (unsafe { page.slot(slot).read_unaligned() } >> 2) as u16;
            slot
        };
        // SAFETY: the page had room, so the slot lies within it.
        let first_word = unsafe {
            page.slot(slot).write_unaligned(IN_USE);
            NonNull::new_unchecked(page.slot(slot))
        };
        page.in_use += 1;
        if page.is_full() {
            self.classes[page.class()].with_free_slot.remove(number);
        }
        self.used_bytes += bytes;
        (Handle::new(number as u32, slot), first_word)
    }

    pub fn free(&mut self, handle: Handle) {
        let first_word = self.get(handle).expect("a slot is freed once");
        let page = &mut self.pages[handle.page()];
        let class = &mut self.classes[page.class()];
        if page.is_full() {
            class.with_free_slot.insert(handle.page());
        }
        // SAFETY: `get` found the slot within a live page, and `self` is borrowed exclusively.
        unsafe { first_word.write_unaligned(u64::from(page.first_free) << 2) };
        page.first_free = handle.slot();
        page.in_use -= 1;
        self.used_bytes -= usize::from(page.slot_bytes);
        // One empty page is kept, or a key that is set and deleted repeatedly would allocate each time.
        if page.in_use == 0 && class.with_free_slot.len() > 1 {
            self.release(handle.page());
        }
    }

    /// The slot's first word, if the slot is in use.
    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<NonNull<u64>> {
        let page = self.pages.get(handle.page())?;
        if handle.slot() >= page.carved {
            return None;
        }
        // SAFETY: a carved slot lies within its page, and its first word is initialised.
        unsafe {
            let first_word = NonNull::new_unchecked(page.slot(handle.slot()));
            (first_word.read_unaligned() & IN_USE != 0).then_some(first_word)
        }
    }

    #[inline(always)]
    pub fn prefetch_first_word(&self, handle: Handle) {
        if let Some(page) = self.pages.get(handle.page()) {
            prefetch(page.slot(handle.slot()));
        }
    }

    /// Starts loading up to the first four cache lines of a slot.
    #[inline(always)]
    pub fn prefetch(&self, handle: Handle) {
        if let Some(page) = self.pages.get(handle.page()) {
            let slot = page.slot(handle.slot());
            let last = usize::from(page.slot_bytes).saturating_sub(1);
            prefetch(slot);
            prefetch(slot.wrapping_byte_add(last.min(64)));
            if last > 64 {
                prefetch(slot.wrapping_byte_add(last.min(128)));
                prefetch(slot.wrapping_byte_add(last.min(192)));
            }
        }
    }

    /// One more than the highest page number.
    pub fn pages(&self) -> usize {
        self.pages.len()
    }

    /// How many of a page's slots may be in use.
    #[inline]
    pub fn slots_in(&self, page: usize) -> usize {
        self.pages[page].carved.into()
    }

    pub fn slot_bytes_in(&self, page: usize) -> usize {
        self.pages[page].slot_bytes.into()
    }

    /// Every handle of the last page that may be in use, or `None` if there are no pages.
    pub fn last_page(&self) -> Option<impl Iterator<Item = Handle> + use<>> {
        let carved = self.pages.last()?.carved;
        let number = self.pages.len() as u32 - 1;
        Some((0..carved).map(move |slot| Handle::new(number, slot)))
    }

    /// Frees the last page whatever it holds. Only for a slab that will never allocate again.
    pub fn drop_last_page(&mut self) {
        self.pages.pop();
        self.classes.clear();
        self.released = PageSet::default();
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// The bytes of the slots that are not in use.
    pub fn spare_bytes(&self) -> usize {
        self.page_bytes - self.used_bytes
    }

    /// Whether a lower page has a free slot of the size of this one, which must be in use.
    pub fn can_move_down(&self, handle: Handle) -> bool {
        let class = &self.classes[self.pages[handle.page()].class()];
        (class.with_free_slot.first()).is_some_and(|lowest| lowest < handle.page())
    }

    /// Moves a slot's contents to a free slot in a lower page, if there is one, and returns the new handle.
    pub fn move_down(&mut self, handle: Handle) -> Option<Handle> {
        let source = self.get(handle).filter(|_| self.can_move_down(handle))?;
        let bytes = self.slot_bytes_in(handle.page());
        let (moved, target) = self.allocate(bytes);
        // SAFETY: these are two slots of this size, and the old one is freed unread.
        unsafe { (target.cast::<u8>()).copy_from_nonoverlapping(source.cast(), bytes) };
        self.free(handle);
        Some(moved)
    }

    /// Whether so few page numbers are left that the largest turn might run out of them.
    pub fn is_nearly_exhausted(&self) -> bool {
        self.pages.len() - self.released.len() > MAX_PAGES / 8 * 7
    }

    #[cold]
    fn add_page(&mut self, slot_bytes: usize) -> usize {
        assert!(
            (MIN_BYTES..=MAX_BYTES).contains(&slot_bytes) && slot_bytes.is_multiple_of(SIZE_STEP)
        );
        let index = slot_bytes / SIZE_STEP;
        if self.classes.len() <= index {
            self.classes.resize(index + 1, Class::default());
        }
        let class = &mut self.classes[index];
        let small = FIRST_PAGE_KILOBYTES.get(class.pages);
        let page = Page::new(small.map_or(PAGE_BYTES, |size| size * 1024), slot_bytes);
        self.page_bytes += page.bytes();
        let number = if let Some(number) = self.released.first() {
            self.released.remove(number);
            self.pages[number] = page;
            number
        } else {
            assert!(self.pages.len() < MAX_PAGES, "out of entry handles");
            self.pages.push(page);
            self.pages.len() - 1
        };
        class.pages += 1;
        class.with_free_slot.insert(number);
        number
    }

    #[cold]
    fn release(&mut self, number: usize) {
        let page = std::mem::replace(&mut self.pages[number], Page::new(0, 0));
        let class = &mut self.classes[page.class()];
        class.pages -= 1;
        self.page_bytes -= page.bytes();
        class.with_free_slot.remove(number);
        self.released.insert(number);
    }
}

#[cfg(test)]
mod tests;
