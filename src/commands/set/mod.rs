//! Commands on sets.

mod algebra;
mod deadlines;
mod members;

use super::Family;
use crate::catalog::Categories;
use crate::resp::Encoder;
use crate::store::keyspace::Event;
use crate::store::types::set::Member;

pub(super) use self::algebra::{NEGATIVE_LIMIT, is_cheaper_to_probe};

pub const FAMILY: Family = Family {
    group: "set",
    category: Categories::SET,
    tables: &[members::COMMANDS, algebra::COMMANDS, deadlines::COMMANDS],
};

const SADD: Event = Event::set("sadd");
const SREM: Event = Event::set("srem");

/// Writes a member, and returns its length.
#[inline]
fn write_member(out: &mut Encoder, member: Member) -> usize {
    member.with_bytes(|bytes| {
        out.bulk(bytes);
        bytes.len()
    })
}
