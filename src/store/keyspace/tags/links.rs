//! The links between entries and their tags, found by the entry's handle. They lie in chunks, each for a run of
//! slab slots, so a slot with no tag takes no room.

use std::ops::Range;

use smallvec::SmallVec;

use crate::store::keyspace::slab::Handle;
use crate::store::types::packed::allocation_size;

const CHUNK_SLOTS: usize = 1 << u8::BITS;
/// A search first looks this far round the place where evenly spread links would have the slot.
const NEARBY: usize = 8;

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
type Chunk = Vec<Link>;

#[derive(Default)]
pub struct Links {
    pages: Vec<Box<[Chunk]>>,
    bytes: usize,
}

fn chunk_and_slot(entry: Handle) -> (usize, u8) {
    (usize::from(entry.slot()) / CHUNK_SLOTS, entry.slot() as u8)
}

#[inline]
fn range_in(chunk: &[Link], slot: u8) -> Range<usize> {
    let guess = usize::from(slot) * chunk.len() / CHUNK_SLOTS;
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

/// The most links that fit in the allocation that `len` links need.
fn capacity_for(len: usize) -> usize {
    allocation_size(len * size_of::<Link>()) / size_of::<Link>()
}

impl Links {
    pub fn bytes(&self) -> usize {
        self.bytes + self.pages.capacity() * size_of::<Box<[Chunk]>>()
    }

    #[inline]
    pub fn of(&self, entry: Handle) -> &[Link] {
        let (chunk, slot) = chunk_and_slot(entry);
        let chunk = (self.pages.get(entry.page())).and_then(|page| page.get(chunk));
        chunk.map_or(&[], |chunk| &chunk[range_in(chunk, slot)])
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
            chunks.resize_with(number + 1, Chunk::new);
            *page = chunks.into();
        }
        let chunk = &mut page[number];
        let before = chunk.capacity();
        if chunk.len() + links.len() > before {
            chunk.reserve_exact(capacity_for(chunk.len() + links.len()) - chunk.len());
            self.bytes += (chunk.capacity() - before) * size_of::<Link>();
        }
        let end = range_in(chunk, slot).end;
        chunk.splice(end..end, links.iter().map(|&link| Link { slot, ..link }));
    }

    /// Removes those links of an entry for which `goes` says so, and returns them.
    pub fn take(&mut self, entry: Handle, goes: impl Fn(Link) -> bool) -> FewLinks {
        let (number, slot) = chunk_and_slot(entry);
        let chunk = (self.pages.get_mut(entry.page())).and_then(|page| page.get_mut(number));
        let Some(chunk) = chunk else {
            return FewLinks::new();
        };
        let own = range_in(chunk, slot);
        let taken: FewLinks = chunk.extract_if(own, |link| goes(*link)).collect();
        // The slack keeps a chunk from being copied back and forth while one key comes and goes.
        let wanted = capacity_for(chunk.len() + chunk.len() / 16);
        if !taken.is_empty() && wanted < chunk.capacity() {
            // Shrinking in place would keep the larger allocation.
            let mut smaller = Chunk::with_capacity(wanted);
            smaller.extend_from_slice(chunk);
            self.bytes -= (chunk.capacity() - smaller.capacity()) * size_of::<Link>();
            *chunk = smaller;
        }
        taken
    }

    /// Frees some links of a database that is being thrown away. Returns false once none is left.
    pub fn shed_page(&mut self) -> bool {
        self.pages.pop().is_some()
    }
}
