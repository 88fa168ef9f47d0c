//! Commands on sorted sets.

mod add;
mod algebra;
mod bounds;
mod members;
mod pop;
mod range;

use super::Family;
use super::sample::Detail;
use crate::catalog::{Categories, KeySpec, KeyUse};
use crate::resp::{Encoder, Outcome, Reply};

pub const FAMILY: Family = Family {
    group: "sorted-set",
    category: Categories::SORTEDSET,
    tables: &[
        add::COMMANDS,
        members::COMMANDS,
        range::COMMANDS,
        pop::COMMANDS,
        algebra::COMMANDS,
    ],
};

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
const DELETE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_DELETE)];

fn reply_with_entries<Member: AsRef<[u8]>>(
    reply: Reply,
    entries: impl ExactSizeIterator<Item = (Member, f64)>,
    detail: Detail,
) -> Outcome {
    let mut out = detail.begin(reply, entries.len());
    for (member, score) in entries {
        write_entry(&mut out, member.as_ref(), score, detail);
    }
    out.done()
}

#[inline(always)]
fn write_entry(out: &mut Encoder, member: &[u8], score: f64, detail: Detail) {
    if detail == Detail::Members {
        return out.bulk(member);
    }
    out.pair();
    out.bulk(member);
    out.double(score);
}
