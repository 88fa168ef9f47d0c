//! The BF commands, with RedisBloom's replies. As there, a change sends no keyspace event.

use super::classic::{Classic, dump};
use super::options::{insert_options, reserve_options};
use super::{Bloom, Design, Refusal};
use crate::catalog::{Args, Keyword};
use crate::commands::Command;
use crate::commands::extensions::sketch::{INSERTED, READ};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Key, Stored};

pub const NOT_FOUND: Error = Error::new("ERR not found");

pub const COMMANDS: &[Command] = &[
    Command::write("bf.reserve", -4, reserve)
        .denyoom()
        .fast()
        .keys(INSERTED)
        .doc(
            "key error-rate capacity [EXPANSION expansion] [NONSCALING]",
            "Creates an empty Bloom filter.",
        ),
    Command::write("bf.add", 3, add)
    .denyoom()
    .fast()
    .keys(INSERTED)
    .doc("key item", "Adds an item to a filter, and says whether it was new."),
    Command::write("bf.madd", -3, |db, args, reply| {
        add_several(db, args, 2, Some(Design::default()), reply)
    })
    .denyoom()
    .fast()
    .keys(INSERTED)
    .doc("key item [item ...]", "Adds several items to a filter."),
    Command::write("bf.insert", -4, insert)
        .denyoom()
        .fast()
        .keys(INSERTED)
        .doc(
            "key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] \
             ITEMS item [item ...]",
            "Adds items to a filter, which is created with these settings if need be.",
        ),
    Command::read("bf.exists", 3, |db, args, reply| {
        exists(db, args, reply.encoder())
    })
    .fast()
    .keys(READ)
    .doc("key item", "Says whether an item may have been added to a filter."),
    Command::read("bf.mexists", -3, |db, args, reply| {
        exists(db, args, reply.array(args.len() - 2))
    })
    .fast()
    .keys(READ)
    .doc("key item [item ...]", "Says of each item whether it may have been added."),
    Command::read("bf.info", -2, info).fast().keys(READ).doc(
        "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
        "Describes a filter.",
    ),
    Command::read("bf.card", 2, |db, args, reply| {
        reply.int(db.get::<Bloom>(args.key(1))?.map_or(0, Bloom::item_count).cast_signed())
    })
    .fast()
    .keys(READ)
    .doc("key", "Counts the items that a filter has taken for new."),
];

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(match refusal {
            Refusal::Full => "ERR non scaling filter is full",
            Refusal::TooLarge => "ERR problem inserting into filter",
        })
    }
}

fn reserve(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let design = reserve_options(db, args)?;
    if db.check::<Bloom>(args.key(1))?.is_some() {
        return Err(Error::new("ERR item exists"));
    }
    create(db, args.key(1), design, 0)?;
    reply.ok()
}

/// Stores a new filter, if `maxmemory` allows for it and its first items.
///
/// The filter is logged as BF.LOADCHUNK with its header. So any other command that creates a filter in shardine's
/// own AOF was logged by a version that made the blocked layout. That version did not log an item which seemed to be
/// present already, so only a filter with the very same bits is sure to have all the items.
fn create(db: &mut Db, key: Key, design: Design, items: usize) -> Result<(), Error> {
    const TOO_LARGE: Error = Error::new("ERR Insufficient memory to create filter");
    if db.settings().replays_own_aof {
        let filter = Bloom::blocked(design).or(Err(TOO_LARGE))?;
        db.edit::<Bloom>(key, Event::NONE)?
            .put(filter.into_object(), None);
        return Ok(());
    }
    db.has_room_in(key, Classic::bytes_for(design, items).ok_or(TOO_LARGE)?)?;
    let filter = Classic::new(design).ok_or(TOO_LARGE)?;
    let mut edit = db.edit::<Bloom>(key, Event::NONE)?;
    edit.log_on_key("BF.LOADCHUNK", |record| {
        _ = record.int(1).word(dump::header(&filter))
    });
    edit.put(Bloom::Classic(filter).into_object(), None);
    Ok(())
}

fn insert(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (first, design) = insert_options(db, args)?;
    add_several(db, args, first, design, reply)
}

fn add(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut out = reply.encoder();
    add_items(db, args, 2, Some(Design::default()), &mut out)?;
    out.done()
}

fn add_several(
    db: &mut Db,
    args: Args,
    first: usize,
    design: Option<Design>,
    reply: Reply,
) -> Outcome {
    let mut out = reply.encoder();
    let mut added = Ok(0);
    out.counted(Encoder::array, |out| {
        added = add_items(db, args, first, design, out);
        *added.as_ref().unwrap_or(&0)
    });
    added.and_then(|_| out.done())
}

/// Answers for each item up to the first that the filter refuses, and says how many that is. Memory
/// is checked beforehand, so the outcome depends only on the filter and the command can be logged as
/// it was sent.
#[inline]
fn add_items(
    db: &mut Db,
    args: Args,
    first: usize,
    design: Option<Design>,
    out: &mut Encoder,
) -> Result<usize, Error> {
    let key = args.key(1);
    let count = args.len() - first;
    let mut edit = db.edit::<Bloom>(key, Event::NONE)?;
    let growth = edit.get().map(|filter| filter.growth_for(count));
    if growth != Some(0) {
        drop(edit);
        if let Some(growth) = growth {
            db.has_room_in(key, growth)?;
        } else {
            create(db, key, design.ok_or(NOT_FOUND)?, count)?;
            db.log(|record| _ = record.words(args.real_words()));
        }
        edit = db.edit::<Bloom>(key, Event::NONE)?;
    }
    let (answered, _) = edit.attempt(|filter| {
        let mut has_changed = false;
        for (before, item) in args.from(first).enumerate() {
            match filter.insert(item) {
                Ok(is_new) => {
                    out.boolean(is_new);
                    has_changed |= is_new;
                }
                Err(refusal) => {
                    out.error(&refusal.into());
                    return (before + 1, has_changed);
                }
            }
        }
        (count, has_changed)
    });
    Ok(answered)
}

/// To a lookup, a key of another type is an empty filter.
#[inline]
fn exists(db: &mut Db, args: Args, mut out: Encoder) -> Outcome {
    let filter = db.get::<Bloom>(args.key(1)).ok().flatten();
    for item in args.from(2) {
        out.boolean(filter.is_some_and(|filter| filter.contains(item)));
    }
    out.done()
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("bf.info"));
    }
    let filter = db.get::<Bloom>(args.key(1))?.ok_or(NOT_FOUND)?;
    let summary = filter.summary();
    let statistics = [
        ("CAPACITY", "Capacity", Some(summary.capacity)),
        ("SIZE", "Size", Some(summary.size as u64)),
        ("FILTERS", "Number of filters", Some(summary.layers as u64)),
        (
            "ITEMS",
            "Number of items inserted",
            Some(filter.item_count()),
        ),
        (
            "EXPANSION",
            "Expansion rate",
            summary.expansion.map(u64::from),
        ),
    ];
    let write = |out: &mut Encoder, statistic: Option<u64>| match statistic {
        Some(statistic) => out.int(statistic.cast_signed()),
        None => out.null(),
    };
    let mut out = reply.encoder();
    if let Some(asked) = args.optional(2).map(Keyword::new) {
        let found = statistics
            .iter()
            .find(|(name, ..)| name.as_bytes() == &*asked);
        let (_, label, statistic) = found.ok_or(Error::new("Invalid information value"))?;
        out.lone_field(label);
        write(&mut out, *statistic);
        return out.done();
    }
    out.map(statistics.len());
    for (_, label, statistic) in statistics {
        out.status(label);
        write(&mut out, statistic);
    }
    out.done()
}
