//! The CF commands, with RedisBloom's replies. As there, a change sends no keyspace event.

use std::ops::RangeInclusive;

use super::filter::{Cuckoo, Design};
use super::table::Item;
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::extensions::sketch::{INSERTED, READ, UPDATED, reply_with_fields};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Key, Stored};

pub const NOT_FOUND: Error = Error::new("ERR not found");
pub const EXISTS: Error = Error::new("ERR item exists");
pub const BAD_CAPACITY: Error = Error::new("Bad capacity");
pub const MAX_CAPACITY: i64 = 1 << 30;

pub const COMMANDS: &[Command] = &[
    Command::write("cf.reserve", -3, reserve).denyoom().fast().keys(INSERTED).doc(
        "key capacity [BUCKETSIZE bucketsize] [MAXITERATIONS maxiterations] [EXPANSION expansion]",
        "Creates an empty cuckoo filter.",
    ),
    Command::read("cf.exists", 3, |db, args, reply| {
        let filter = find(db, args);
        let mut out = reply.encoder();
        out.boolean(filter.is_some_and(|it| it.contains(Item::new(args.get(2)))));
        out.done()
    })
    .fast()
    .keys(READ)
    .doc("key item", "Says whether an item may be in a cuckoo filter."),
    Command::read("cf.mexists", -3, |db, args, reply| {
        let filter = find(db, args);
        let mut out = reply.array(args.len() - 2);
        for item in args.from(2) {
            out.boolean(filter.is_some_and(|it| it.contains(Item::new(item))));
        }
        out.done()
    })
    .fast()
    .keys(READ)
    .doc("key item [item ...]", "Says of each item whether it may be in a cuckoo filter."),
    Command::read("cf.count", 3, |db, args, reply| {
        reply.count(find(db, args).map_or(0, |it| it.count(Item::new(args.get(2)))))
    })
    .fast()
    .keys(READ)
    .doc("key item", "Estimates how many copies of an item a cuckoo filter holds."),
    Command::write("cf.del", 3, delete)
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc("key item", "Removes one copy of an item from a cuckoo filter."),
    Command::write("cf.compact", 2, compact)
        .keys(UPDATED)
        .doc("key", "Moves items to earlier sub-filters, and frees those that become empty."),
    Command::read("cf.info", 2, info)
        .fast()
        .keys(READ)
        .doc("key", "Describes a cuckoo filter."),
    Command::read("cf.debug", 2, debug)
        .fast()
        .keys(READ)
        .doc("key", "Describes a cuckoo filter in one line."),
];

/// To a lookup, a key of another type is an empty filter.
#[inline]
fn find<'a>(db: &'a mut Db, args: Args) -> Option<&'a Cuckoo> {
    db.get::<Cuckoo>(args.key(1)).ok().flatten()
}

/// The value of an option of CF.RESERVE, from the first place where it is given.
fn setting(args: Args, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>, Error> {
    let Some((_, text)) =
        (args.pairs(3)).find(|(word, _)| word.eq_ignore_ascii_case(name.as_bytes()))
    else {
        return Ok(None);
    };
    let (least, most) = (range.start(), range.end());
    match parse_int(text) {
        Some(number) if range.contains(&number) => Ok(Some(number)),
        Some(_) => Err(format!("{name}: value must be in the range [{least}, {most}]").into()),
        None => Err(format!("Couldn't parse {name}").into()),
    }
}

fn reserve(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    const OPTIONS: [&str; 3] = ["MAXITERATIONS", "BUCKETSIZE", "EXPANSION"];
    if args.len().is_multiple_of(2) {
        return Err(Error::arity("cf.reserve"));
    }
    let capacity = parse_int(args.get(2)).ok_or(BAD_CAPACITY)?;
    let usual = Design::default();
    let max_moves = setting(args, OPTIONS[0], 1..=65_535)?.map_or(usual.max_moves, |it| it as u16);
    let bucket_size = setting(args, OPTIONS[1], 1..=255)?.map_or(usual.bucket_size, |it| it as u8);
    let expansion = setting(args, OPTIONS[2], 0..=32_768)?.map_or(usual.expansion, |it| it as u16);
    if !(2 * i64::from(bucket_size)..=MAX_CAPACITY).contains(&capacity) {
        return Err(
            format!("Capacity must be in the range [2 * BUCKETSIZE, {MAX_CAPACITY}]").into(),
        );
    }
    // RedisBloom ignores an unknown option, so a Redis primary may send one.
    let is_known = |at| OPTIONS.iter().any(|name| args.is(at, name));
    if !db.is_replaying() && !(3..args.len()).step_by(2).all(is_known) {
        return Err(Error::SYNTAX);
    }
    if db.check::<Cuckoo>(args.key(1))?.is_some() {
        return Err(EXISTS);
    }
    let design = Design::new(capacity.cast_unsigned(), bucket_size, max_moves, expansion);
    create(db, args.key(1), design)?;
    reply.ok()
}

pub fn create(db: &mut Db, key: Key, design: Design) -> Result<(), Error> {
    let bytes = design.bytes_for(1);
    db.has_room_in(
        key,
        bytes.ok_or(Error::new("ERR Insufficient memory to create filter"))?,
    )?;
    db.edit::<Cuckoo>(key, Event::NONE)?
        .put(Cuckoo::new(design).into_object(), None);
    Ok(())
}

fn delete(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let edit = db.edit::<Cuckoo>(args.key(1), Event::NONE).ok();
    let mut edit = edit
        .filter(|edit| edit.exists())
        .ok_or(Error::new("Not found"))?;
    let mut out = reply.encoder();
    out.boolean(edit.attempt(|filter| filter.remove(Item::new(args.get(2)))));
    out.done()
}

fn compact(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let edit = db.edit::<Cuckoo>(args.key(1), Event::NONE).ok();
    let edit = edit.filter(|edit| edit.exists());
    edit.ok_or(Error::new("Cuckoo filter was not found"))?
        .change()
        .compact();
    reply.ok()
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let filter = db.get::<Cuckoo>(args.key(1))?.ok_or(NOT_FOUND)?;
    let (design, tables) = (filter.design, filter.tables());
    // The size is what RedisBloom would report. MEMORY USAGE has the size here.
    let size = 40 + tables.iter().map(|it| 16 + it.slots.len()).sum::<usize>();
    let fields = [
        ("Size", size as u64),
        ("Number of buckets", design.buckets),
        ("Number of filters", tables.len() as u64),
        ("Number of items inserted", filter.items),
        ("Number of items deleted", filter.removals),
        ("Bucket size", design.bucket_size.into()),
        ("Expansion rate", design.expansion.into()),
        ("Max iterations", design.max_moves.into()),
    ];
    reply_with_fields(reply, &fields)
}

fn debug(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let filter = db.get::<Cuckoo>(args.key(1))?.ok_or(NOT_FOUND)?;
    let design = filter.design;
    let line = format!(
        "bktsize:{} buckets:{} items:{} deletes:{} filters:{} max_iterations:{} expansion:{}",
        design.bucket_size,
        design.buckets,
        filter.items,
        filter.removals,
        filter.tables().len(),
        design.max_moves,
        design.expansion
    );
    reply.bulk(line.as_bytes())
}
