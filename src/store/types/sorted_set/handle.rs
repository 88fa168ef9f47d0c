//! How an entry of the tree names a member of the table: by its hash and, for the rare members that
//! share one, by a serial number that the table stores after the score.

use super::item::{Entry, Members};
use crate::store::types::member_table::{MemberBatch, MemberTable, Position, hash_of};

/// Whole numbers, such as counts and Unix times, take four bytes. Other scores take eight.
#[inline]
fn as_whole(score: f64) -> Option<i32> {
    Some(score as i32).filter(|&whole| f64::from(whole).to_bits() == score.to_bits())
}

pub(super) fn score_bytes(score: f64) -> usize {
    as_whole(score).map_or(size_of::<f64>(), |_| size_of::<i32>())
}

/// Makes the table's value for an entry: its score, then its serial unless that is zero. A score that has been long
/// stays so, or one that rises by halves would move its record at each step.
pub(super) fn with_value(entry: Entry, old_value_len: usize, store: impl FnOnce(&[u8])) {
    let whole = as_whole(entry.score).filter(|_| old_value_len < size_of::<f64>());
    let mut value = [entry.serial; size_of::<f64>() + 1];
    match whole {
        Some(whole) => value[..4].copy_from_slice(&whole.to_le_bytes()),
        None => value[..8].copy_from_slice(&entry.score.to_le_bytes()),
    }
    let score_bytes = whole.map_or(size_of::<f64>(), |_| size_of::<i32>());
    store(&value[..score_bytes + usize::from(entry.serial > 0)]);
}

#[inline]
pub(super) fn score_in(value: &[u8]) -> f64 {
    match value.first_chunk() {
        Some(&bytes) => f64::from_le_bytes(bytes),
        None => i32::from_le_bytes(*value.first_chunk().expect("there is a score")).into(),
    }
}

pub(super) fn serial_in(value: &[u8]) -> u8 {
    match value.len() % 2 {
        0 => 0,
        _ => value[value.len() - 1],
    }
}

#[inline]
pub(super) fn has_handle(member: &[u8], value: &[u8], hash: u32, serial: u8) -> bool {
    serial_in(value) == serial && hash_of(member) == hash
}

#[inline]
fn is_named_by(entry: Entry, member: &[u8], value: &[u8]) -> bool {
    // The score nearly always tells, and costs less than a hash.
    score_in(value) == { entry.score } && has_handle(member, value, entry.hash, entry.serial)
}

#[inline]
pub(super) fn locate(table: &MemberTable, entry: Entry) -> Position {
    table.locate(entry.hash, |member, value| {
        is_named_by(entry, member, value)
    })
}

pub(super) fn locate_all(table: &MemberTable, entries: &[Entry]) -> MemberBatch {
    MemberBatch::locate(table, entries, |entry| entry.hash, is_named_by)
}

impl Members for MemberTable {
    #[inline]
    fn member(&self, entry: Entry) -> &[u8] {
        self.entry(locate(self, entry)).0
    }
}
