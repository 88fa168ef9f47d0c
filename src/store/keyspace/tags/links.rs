//! The links between entries and their tags, found by the entry's handle. They lie in chunks, each for a run of
//! slab slots, so a slot with no tag takes no room.

use std::ops::Range;

use smallvec::SmallVec;

use crate::primitives::prefetch::prefetch;
use crate::store::keyspace::slab::Handle;
use crate::store::types::packed::allocation_size;

/// One link for each of these slots just fits in a kilobyte, so a chunk wastes little if its keys have equally many tags.
const CHUNK_SLOTS: usize = 1024 / size_of::<Link>();
/// A search first looks this far round the place where evenly spread links would have the slot.
const NEARBY: usize = 4;

/// Says that an entry has a tag. It is also the entry's place in that tag's list of entries.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Link {
    /// The entry's slot within the chunk.
    slot: u8,
    pub tag: Handle,
    pub previous: Handle,
    pub next: Handle,
}

impl Link {
    /// Stands for the neighbour that the first or last entry of a list lacks.
    pub const END: Handle = Handle::unused(0);

    pub fn first(tag: Handle, next: Handle) -> Self {
        Self {
            slot: 0,
            tag,
            previous: Self::END,
            next,
        }
    }

    pub fn is_for(self, tag: Handle) -> bool {
        let own = self.tag;
        own == tag
    }
}

pub type FewLinks = SmallVec<[Link; 4]>;

/// In the order of their slots.
type Chunk = Box<[Link]>;

#[derive(Default)]
pub struct Links {
    pages: Vec<Box<[Chunk]>>,
    bytes: usize,
}

fn chunk_and_slot(entry: Handle) -> (usize, u8) {
    let slot = usize::from(entry.slot());
    (slot / CHUNK_SLOTS, (slot % CHUNK_SLOTS) as u8)
}

fn guess_in(chunk: &[Link], slot: u8) -> usize {
    usize::from(slot) * chunk.len() / CHUNK_SLOTS
}

#[inline]
fn range_in(chunk: &[Link], slot: u8) -> Range<usize> {
    let guess = guess_in(chunk, slot);
    let (mut low, mut high) = (guess.saturating_sub(NEARBY), guess + NEARBY);
    if chunk.get(low).is_some_and(|link| link.slot >= slot) {
        low = 0;
    }
    if chunk.get(high).is_none_or(|link| link.slot < slot) {
        high = chunk.len();
    }
    let start = low + chunk[low..high].partition_point(|link| link.slot < slot);
    let own = chunk[start..].iter().take_while(|link| link.slot == slot);
    start..start + own.count()
}

fn bytes_of(chunk: &[Link]) -> usize {
    allocation_size(size_of_val(chunk))
}

impl Links {
    pub fn bytes(&self) -> usize {
        self.bytes + self.pages.capacity() * size_of::<Box<[Chunk]>>()
    }

    #[inline]
    fn chunk_of(&self, entry: Handle) -> (&[Link], u8) {
        let (number, slot) = chunk_and_slot(entry);
        let chunk = (self.pages.get(entry.page())).and_then(|page| page.get(number));
        (chunk.map_or(&[], |chunk| chunk), slot)
    }

    #[inline]
    pub fn of(&self, entry: Handle) -> &[Link] {
        let (chunk, slot) = self.chunk_of(entry);
        &chunk[range_in(chunk, slot)]
    }

    /// Starts loading an entry's links.
    fn prefetch(&self, entry: Handle) {
        let (chunk, slot) = self.chunk_of(entry);
        let guess = guess_in(chunk, slot);
        for at in [guess.saturating_sub(NEARBY), guess, guess + NEARBY] {
            prefetch(chunk.as_ptr().wrapping_add(at));
        }
    }

    /// The entry must have the tag.
    pub fn get_mut(&mut self, entry: Handle, tag: Handle) -> &mut Link {
        let (chunk, slot) = chunk_and_slot(entry);
        let chunk = &mut self.pages[entry.page()][chunk];
        let own = range_in(chunk, slot);
        let link = chunk[own].iter_mut().find(|link| link.is_for(tag));
        link.expect("the entry is in the tag's list")
    }

    pub fn add(&mut self, entry: Handle, links: &[Link]) {
        let (number, slot) = chunk_and_slot(entry);
        if self.pages.len() <= entry.page() {
            self.pages.resize_with(entry.page() + 1, Box::default);
        }
        let page = &mut self.pages[entry.page()];
        if page.len() <= number {
            self.bytes += (number + 1 - page.len()) * size_of::<Chunk>();
            let mut chunks = std::mem::take(page).into_vec();
            chunks.resize_with(number + 1, Chunk::default);
            *page = chunks.into();
        }
        let mut chunk = std::mem::take(&mut page[number]).into_vec();
        self.bytes -= bytes_of(&chunk);
        let end = range_in(&chunk, slot).end;
        chunk.reserve_exact(links.len());
        chunk.splice(end..end, links.iter().map(|&link| Link { slot, ..link }));
        self.bytes += bytes_of(&chunk);
        page[number] = chunk.into();
    }

    /// Removes those links of an entry for which `goes` says so, and returns them. It starts loading the links of their
    /// neighbours, which the caller must mend.
    pub fn take(&mut self, entry: Handle, goes: impl Fn(Link) -> bool) -> FewLinks {
        let (chunk, slot) = self.chunk_of(entry);
        let (own, before) = (range_in(chunk, slot), bytes_of(chunk));
        if own.is_empty() {
            return FewLinks::new();
        }
        for link in &chunk[own.clone()] {
            self.prefetch(link.previous);
            self.prefetch(link.next);
        }
        let place = &mut self.pages[entry.page()][chunk_and_slot(entry).0];
        let mut chunk = std::mem::take(place).into_vec();
        let taken = chunk.extract_if(own, |link| goes(*link)).collect();
        let after = bytes_of(&chunk);
        self.bytes -= before - after;
        // The allocator would shrink it in place, so it is copied once a smaller allocation will do.
        *place = match after < before {
            true => chunk[..].into(),
            false => chunk.into(),
        };
        taken
    }

    /// Frees some links of a database that is being thrown away. Returns false once none is left.
    pub fn shed_page(&mut self) -> bool {
        self.pages.pop().is_some()
    }
}
