//! How an entry of the tree names a member of the table: by its hash and, for the rare members that
//! share one, by a serial number that the table stores after the score.

use super::item::{Entry, Members};
use super::small::decode;
use crate::store::types::member_table::{MemberBatch, MemberTable, Position, hash_of};

pub(super) const SCORE_BYTES: usize = size_of::<f64>();

/// Makes the table's value for an entry: its score, then its serial unless that is zero.
pub(super) fn with_value(entry: Entry, store: impl FnOnce(&[u8])) {
    let mut value = [entry.serial; SCORE_BYTES + 1];
    value[..SCORE_BYTES].copy_from_slice(&entry.score.to_le_bytes());
    store(&value[..SCORE_BYTES + usize::from(entry.serial > 0)]);
}

pub(super) fn serial_in(value: &[u8]) -> u8 {
    value.get(SCORE_BYTES).copied().unwrap_or(0)
}

#[inline]
pub(super) fn has_handle(member: &[u8], value: &[u8], hash: u32, serial: u8) -> bool {
    serial_in(value) == serial && hash_of(member) == hash
}

#[inline]
fn is_named_by(entry: Entry, member: &[u8], value: &[u8]) -> bool {
    // The score nearly always tells, and costs less than a hash.
    decode(value) == { entry.score } && has_handle(member, value, entry.hash, entry.serial)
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
