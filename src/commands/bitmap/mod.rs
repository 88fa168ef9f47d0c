//! Commands on the bits of strings.

mod bits;
mod fields;
mod records;

use super::Family;
use crate::catalog::{Categories, KeySpec, KeyUse};
use crate::primitives::number::parse_int;
use crate::resp::Error;
use crate::store::keyspace::{Db, Event};

pub const FAMILY: Family = Family {
    group: "bitmap",
    category: Categories::BITMAP,
    tables: &[bits::COMMANDS, fields::COMMANDS],
};

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
const SETBIT: Event = Event::string("setbit");

/// Reads an offset in units of `stride` bits. It must lie within the longest string allowed.
#[inline]
fn bit_offset(db: &Db, text: &[u8], stride: u32) -> Result<usize, Error> {
    parse_int(text)
        .and_then(|units| usize::try_from(units.checked_mul(stride.into())?).ok())
        .filter(|offset| offset / 8 < db.settings().max_string_len)
        .ok_or(Error::new(
            "ERR bit offset is not an integer or out of range",
        ))
}
