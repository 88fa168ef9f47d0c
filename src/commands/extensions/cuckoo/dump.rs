//! CF.SCANDUMP and CF.LOADCHUNK, which copy a filter in pieces, in RedisBloom's format.

use super::commands::{EXISTS, NOT_FOUND};
use super::filter::{Cuckoo, Design};
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::sketch::{HeaderReader, READ, UPDATED, locate, write_chunk};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Key, Stored};

const HEADER_BYTES: usize = 38;
const BAD_CURSOR: Error = Error::new("Invalid position");

pub const COMMANDS: &[Command] = &[
    Command::read("cf.scandump", 3, scan_dump).keys(READ).doc(
        "key iterator",
        "Returns the next piece of a cuckoo filter, for CF.LOADCHUNK.",
    ),
    Command::write("cf.loadchunk", 4, load_chunk)
        .denyoom()
        .keys(UPDATED)
        .doc(
            "key iterator data",
            "Restores a piece that CF.SCANDUMP returned.",
        ),
];

fn header(filter: &Cuckoo) -> Vec<u8> {
    let design = filter.design;
    let tables = filter.tables().len() as u64;
    let long = [filter.items, design.buckets, filter.removals, tables].map(u64::to_le_bytes);
    let short = [
        design.bucket_size.into(),
        design.max_moves,
        design.expansion,
    ]
    .map(u16::to_le_bytes);
    [long.as_flattened(), short.as_flattened()].concat()
}

/// Returns a filter without its tables, and how many it should have.
fn parse_header(mut header: HeaderReader) -> Option<(Cuckoo, usize)> {
    let (items, buckets) = (header.number(8)?, header.number(8)?);
    let (removals, tables) = (header.number(8)?, header.number(8)?);
    let design = Design {
        buckets,
        bucket_size: header.number(2)?.try_into().ok()?,
        max_moves: header.number(2)? as u16,
        expansion: header.number(2)? as u16,
    };
    let filter = Cuckoo::without_tables(design, items, removals);
    (design.is_possible() && tables > 0).then_some((filter, tables as usize))
}

fn scan_dump(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let cursor = parse_int(args.get(2)).filter(|&cursor| cursor >= 0);
    let cursor = cursor.ok_or(BAD_CURSOR)?;
    let filter = db.get::<Cuckoo>(args.key(1))?.ok_or(NOT_FOUND)?;
    let tables = filter.tables();
    let mut out = reply.array(2);
    // As in RedisBloom, an empty filter's dump is empty.
    match locate(tables.iter().map(|table| &table.slots), cursor) {
        Some((number, offset)) if filter.items > 0 => {
            write_chunk(&mut out, &tables[number].slots, offset, cursor);
        }
        None if cursor == 0 && filter.items > 0 => {
            out.int(1);
            out.bulk(&header(filter));
        }
        _ => {
            out.int(0);
            out.null();
        }
    }
    out.done()
}

fn load_chunk(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, data) = (args.key(1), args.get(3));
    let cursor = parse_int(args.get(2)).filter(|&cursor| cursor != 0);
    let cursor = cursor.ok_or(BAD_CURSOR)?;
    if cursor == 1 {
        load_header(db, key, data)?;
        return reply.ok();
    }
    let mut edit = db.edit::<Cuckoo>(key, Event::NONE)?;
    let tables = edit.get().ok_or(NOT_FOUND)?.tables();
    let start = cursor.saturating_sub(data.len() as i64);
    let (number, offset) = locate(tables.iter().map(|table| &table.slots), start)
        .filter(|&(number, offset)| (1..=tables[number].slots.len() - offset).contains(&data.len()))
        .ok_or(Error::new("Couldn't load chunk!"))?;
    edit.change().slots_mut(number).overwrite(offset, data);
    reply.ok()
}

fn load_header(db: &mut Db, key: Key, header: &[u8]) -> Result<(), Error> {
    const IMPOSSIBLE: Error = Error::new("Couldn't create filter!");
    if db.check::<Cuckoo>(key)?.is_some() {
        return Err(EXISTS);
    }
    if header.len() != HEADER_BYTES {
        return Err(Error::new("Invalid header"));
    }
    let (mut filter, tables) = parse_header(HeaderReader(header)).ok_or(IMPOSSIBLE)?;
    db.has_room_in(key, filter.design.bytes_for(tables).ok_or(IMPOSSIBLE)?)?;
    (0..tables).for_each(|_| filter.grow());
    db.edit::<Cuckoo>(key, Event::NONE)?
        .put(filter.into_object(), None);
    Ok(())
}
