//! Keeps huge pages away from the server's own tables, which are spread thinly over the allocator's first few
//! megabytes. The data comes after them.
#![allow(unsafe_code)]

use rustix::mm::{Advice, madvise};

const HUGE_PAGE: usize = 2 << 20;
const SPARSE_BYTES: usize = 3 * HUGE_PAGE;

/// Call this at the start of the program.
pub fn begin_in_small_pages() {
    let first = Box::new(0_u8);
    avoid_huge_pages_after(&raw const *first);
}

/// The advice covers [`SPARSE_BYTES`] from the next boundary of a huge page.
fn avoid_huge_pages_after(address: *const u8) {
    let next_page = address.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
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

    /// Whether the kernel lists the mapping around an address with the flag `nh`.
    fn avoids_huge_pages(address: usize) -> bool {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let covers = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let number = |text| usize::from_str_radix(text, 16).ok();
            Some((number(start)?..number(end)?).contains(&address))
        };
        let mut lines = maps.lines().skip_while(|line| covers(line) != Some(true));
        let flags = lines.find_map(|line| line.strip_prefix("VmFlags:"));
        flags.unwrap().split(' ').any(|flag| flag == "nh")
    }

    #[test]
    fn only_the_sparse_pages_are_kept_small() {
        let kernel_has_huge_pages = std::fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap();
        let block = vec![0_u8; SPARSE_BYTES + 3 * HUGE_PAGE];
        let first = &raw const block[HUGE_PAGE];
        avoid_huge_pages_after(first);
        let start = first.addr().next_multiple_of(HUGE_PAGE);
        let end = start + SPARSE_BYTES;
        assert_eq!(
            [start - 1, start, end - 1, end].map(avoids_huge_pages),
            [false, kernel_has_huge_pages, kernel_has_huge_pages, false]
        );
    }
}
