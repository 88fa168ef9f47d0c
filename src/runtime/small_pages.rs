//! Keeps huge pages away from the server's own tables, which lie thinly over the first few megabytes
//! that the allocator hands out. The data comes after them.
#![allow(unsafe_code)]

use rustix::mm::{Advice, madvise};

const HUGE_PAGE: usize = 2 << 20;
const SPARSE_BYTES: usize = 2 * HUGE_PAGE;

/// For the start of the program.
pub fn begin_in_small_pages() {
    let first = Box::new(0_u8);
    let next_page = (&raw const *first).map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // SAFETY: this advice changes nothing that the program can see, and fails where nothing is mapped.
    _ = unsafe {
        madvise(
            next_page.cast_mut().cast(),
            SPARSE_BYTES,
            Advice::LinuxNoHugepage,
        )
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_lies_in_the_advised_pages_stays_as_it_was() {
        // Small blocks, which an allocator keeps together, and enough to reach past those pages.
        let block = |number: usize| Box::new([number; 512]);
        let blocks: Vec<_> = (0..2 * SPARSE_BYTES / 4096).map(block).collect();
        begin_in_small_pages();
        assert!((0..).map(block).zip(blocks).all(|(new, old)| new == old));
    }
}
