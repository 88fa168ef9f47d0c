//! Indices into an ordered collection, which count from the end when they are negative.

use std::ops::Range;

/// The element that an index names, if there is one.
#[inline]
pub fn resolve_index(index: i64, len: usize) -> Option<usize> {
    match usize::try_from(index) {
        Ok(index) => (index < len).then_some(index),
        Err(_) => len.checked_sub(index.unsigned_abs() as usize),
    }
}

/// The elements from `first` to `last`, of those that exist.
#[inline]
pub fn resolve_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |index: i64| if index < 0 { index + len } else { index };
    let end = from_start(last).saturating_add(1).clamp(0, len);
    from_start(first).clamp(0, end) as usize..end as usize
}
