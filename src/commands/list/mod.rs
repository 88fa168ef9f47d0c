//! Commands on lists.

mod edit;
mod pop;
mod push;
mod read;

use std::ops::Range;

use super::{Categories, Family};

pub const FAMILY: Family = Family {
    group: "list",
    category: Categories::LIST,
    tables: &[
        push::COMMANDS,
        pop::COMMANDS,
        read::COMMANDS,
        edit::COMMANDS,
    ],
};

/// The element that an index names, counting from the end if it is negative.
#[inline]
fn resolve_index(index: i64, len: usize) -> Option<usize> {
    match usize::try_from(index) {
        Ok(index) => (index < len).then_some(index),
        Err(_) => len.checked_sub(index.unsigned_abs() as usize),
    }
}

/// The elements from `first` to `last`, of those that exist.
#[inline]
fn resolve_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |index: i64| if index < 0 { index + len } else { index };
    let end = from_start(last).saturating_add(1).clamp(0, len);
    from_start(first).clamp(0, end) as usize..end as usize
}
