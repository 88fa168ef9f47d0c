//! Finds the allocator's pages that are mostly free, by adding up the values that lie in each.
//!
//! The allocator keeps values of one size together, and can give a page back only when all of them have gone. So
//! when values of one size give way to another's, the last few hold on to a great many pages. The allocator cannot
//! safely be asked about a page that another thread owns, which is why all shards count their values here. A wrong
//! count only makes compaction less effective.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const SMALLEST_PAGE_BITS: u32 = 16;
/// mimalloc's largest value for each size of page, and the bits of that size. A larger value has a page to itself.
const PAGES: [(usize, u32); 3] = [
    (10 << 10, SMALLEST_PAGE_BITS),
    (80 << 10, 19),
    (512 << 10, 22),
];

/// Where a value's one allocation is, and its size.
#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub address: usize,
    pub bytes: usize,
}

pub struct Census {
    /// The bytes in use in each page. Pages that are far apart may share a count.
    used: Box<[AtomicU32]>,
    /// A page is sparse if fewer than this many sixteenths of it are in use.
    sparse_below: usize,
}

impl Census {
    /// For a process that has about this many bytes resident.
    pub fn new(resident_bytes: u64, sparse_below: usize) -> Self {
        let pages = ((4 * resident_bytes as usize) >> SMALLEST_PAGE_BITS).next_power_of_two();
        Self {
            used: std::iter::repeat_with(AtomicU32::default)
                .take(pages)
                .collect(),
            sparse_below,
        }
    }

    /// The count for an allocation's page, and the size of that page.
    fn page_of(&self, allocation: Allocation) -> Option<(&AtomicU32, usize)> {
        let &(_, bits) = PAGES.iter().find(|(most, _)| allocation.bytes <= *most)?;
        let start = allocation.address >> bits << (bits - SMALLEST_PAGE_BITS);
        Some((&self.used[start & (self.used.len() - 1)], 1 << bits))
    }

    pub(super) fn add(&self, allocation: Allocation) {
        if let Some((used, _)) = self.page_of(allocation) {
            used.fetch_add(allocation.bytes as u32, Relaxed);
        }
    }

    /// Whether to move a value. If so, it is taken off its page's count.
    pub(super) fn take_if_sparse(&self, allocation: Allocation) -> bool {
        let Some((used, page_bytes)) = self.page_of(allocation) else {
            return false;
        };
        // A count that is too low for the value itself belongs to a page that was filled after the census.
        let sparse = allocation.bytes..page_bytes / 16 * self.sparse_below;
        let take = |used| {
            sparse
                .contains(&(used as usize))
                .then(|| used - allocation.bytes as u32)
        };
        used.fetch_update(Relaxed, Relaxed, take).is_ok()
    }
}
