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
