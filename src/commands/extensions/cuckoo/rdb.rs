//! A cuckoo filter's fields in an RDB file, which `docs/sketches.md` lists.

use super::filter::{Cuckoo, Design, MAX_TABLES};
use crate::commands::extensions::sketch::ChunkedBytes;
use crate::store::types::added::{Added, Corrupt, FieldReader, FieldWriter};

pub fn save(filter: &Cuckoo, out: &mut dyn FieldWriter) {
    out.unsigned(filter.tables().len() as u64);
    out.unsigned(filter.design.buckets);
    out.unsigned(filter.items);
    out.unsigned(filter.removals);
    out.unsigned(filter.design.bucket_size.into());
    out.unsigned(filter.design.max_moves.into());
    out.unsigned(filter.design.expansion.into());
    for table in filter.tables() {
        out.unsigned(table.buckets());
        table.slots.save(out);
    }
}

pub fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    let tables: usize = input.number()?;
    let (buckets, items, removals) = (input.unsigned()?, input.unsigned()?, input.unsigned()?);
    let design = Design {
        buckets,
        bucket_size: input.number()?,
        max_moves: input.number()?,
        expansion: input.number()?,
    };
    Corrupt::unless(
        design.is_possible() && (1..=MAX_TABLES).contains(&tables),
        "a cuckoo filter's settings are impossible",
    )?;
    let mut filter = Cuckoo::without_tables(design, items, removals);
    for number in 0..tables {
        let (buckets, slots) = (input.number::<usize>()?, input.string()?);
        let lengths = [
            design.slots(number),
            buckets.checked_mul(design.bucket_size.into()),
        ];
        Corrupt::unless(
            lengths == [Some(slots.len()); 2],
            "a cuckoo filter's table has the wrong length",
        )?;
        filter.push(ChunkedBytes::copy_of(&slots));
    }
    Ok(Added::new(filter))
}
