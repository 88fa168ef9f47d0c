//! The commands that add items to a cuckoo filter. Whether an item makes the filter grow is known only by
//! trying, so memory is checked in the middle of a command.

use super::commands::{BAD_CAPACITY, MAX_CAPACITY, NOT_FOUND, create};
use super::filter::{Cuckoo, Design};
use super::table::Item;
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::sketch::INSERTED;
use crate::primitives::number::parse_int;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::store::keyspace::{Db, Event};

/// A filter with this many tables refuses every command that adds. It is RedisBloom's `cf-max-expansions`.
const MAX_EXPANSIONS: usize = 32;
const INSERT_SYNTAX: &str = "key [CAPACITY capacity] [NOCREATE] ITEMS item [item ...]";

pub const COMMANDS: &[Command] = &[
    Command::write("cf.add", 3, |db, args, reply| {
        add(db, args, reply, Copies::Many)
    })
    .denyoom()
    .keys(INSERTED)
    .doc(
        "key item",
        "Adds an item to a cuckoo filter, even if it is there already.",
    ),
    Command::write("cf.addnx", 3, |db, args, reply| {
        add(db, args, reply, Copies::One)
    })
    .denyoom()
    .keys(INSERTED)
    .doc(
        "key item",
        "Adds an item to a cuckoo filter, unless it seems to be there.",
    ),
    Command::write("cf.insert", -4, |db, args, reply| {
        insert(db, args, reply, Copies::Many)
    })
    .denyoom()
    .keys(INSERTED)
    .doc(
        INSERT_SYNTAX,
        "Adds items to a cuckoo filter, which is created if need be.",
    ),
    Command::write("cf.insertnx", -4, |db, args, reply| {
        insert(db, args, reply, Copies::One)
    })
    .denyoom()
    .keys(INSERTED)
    .doc(
        INSERT_SYNTAX,
        "Adds those items that do not seem to be in a cuckoo filter.",
    ),
];

/// How many copies of an item the filter may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Copies {
    One,
    Many,
}

enum Insertion {
    Stored,
    Present,
    /// The filter has no space, and cannot grow.
    Full(Error),
}

/// Adds the items from the argument `first` on, and gives `answer` the outcome for each. `design` is for a missing key.
///
/// If `maxmemory` keeps the filter from growing, that item and all later ones are refused. A replica has no such
/// limit, so it is sent only the earlier ones.
#[inline]
fn add_items(
    db: &mut Db,
    args: Args,
    first: usize,
    copies: Copies,
    design: Option<Design>,
    mut answer: impl FnMut(Insertion),
) -> Result<(), Error> {
    let key = args.key(1);
    let mut edit = db.edit::<Cuckoo>(key, Event::NONE)?;
    match edit.get().map(|filter| filter.tables().len()) {
        Some(MAX_EXPANSIONS..) => return Err(Error::new("Maximum expansions reached")),
        Some(_) => {}
        None => {
            drop(edit);
            create(db, key, design.ok_or(NOT_FOUND)?)?;
            edit = db.edit::<Cuckoo>(key, Event::NONE)?;
        }
    }
    for at in first..args.len() {
        let item = Item::new(args.get(at));
        if copies == Copies::One && edit.get().is_some_and(|filter| filter.contains(item)) {
            answer(Insertion::Present);
            continue;
        }
        if !edit.attempt(|filter| filter.insert(item)) {
            let bytes = match growth(edit.get().ok_or(NOT_FOUND)?) {
                Ok(bytes) => bytes,
                Err(error) => {
                    answer(Insertion::Full(error));
                    continue;
                }
            };
            drop(edit);
            if let Err(refusal) = db.has_room_in(key, bytes) {
                if at == first {
                    return Err(refusal);
                }
                db.log(|record| _ = record.words(args.real_words().take(at)));
                (at..args.len()).for_each(|_| answer(Insertion::Full(refusal.clone())));
                return Ok(());
            }
            edit = db.edit::<Cuckoo>(key, Event::NONE)?;
            let filter = edit.change();
            filter.grow();
            filter.insert(item);
        }
        answer(Insertion::Stored);
    }
    Ok(())
}

fn growth(filter: &Cuckoo) -> Result<usize, Error> {
    filter
        .growth()
        .ok_or(Error::new(match filter.design.expansion {
            0 => "Filter is full",
            _ => "ERR Insufficient memory",
        }))
}

fn add(db: &mut Db, args: Args, reply: Reply, copies: Copies) -> Outcome {
    let mut outcome = Insertion::Present;
    add_items(db, args, 2, copies, Some(Design::default()), |it| {
        outcome = it
    })?;
    let mut out = reply.encoder();
    match outcome {
        Insertion::Stored => out.boolean(true),
        Insertion::Present => out.boolean(false),
        Insertion::Full(error) => return Err(error),
    }
    out.done()
}

/// Returns the place of the first item, and the design for a missing key.
fn insert_options(args: Args, command: &str) -> Result<(usize, Option<Design>), Error> {
    let mut design = Design::default();
    let mut creates = true;
    let mut options = args.options(2);
    // RedisBloom knows an option by its first letter, so a Redis primary may send any such word.
    while let Ok(option) = options.value() {
        match option.first().map(u8::to_ascii_uppercase) {
            Some(b'I') => break,
            Some(b'N') => creates = false,
            Some(b'C') => {
                let text = options.value().map_err(|_| Error::arity(command))?;
                let capacity = parse_int(text).ok_or(BAD_CAPACITY)?;
                if !(4..=MAX_CAPACITY).contains(&capacity) {
                    let range = format!("[cf-bucket-size * 2, {MAX_CAPACITY}]");
                    return Err(format!("Capacity must be in the range {range}").into());
                }
                let Design {
                    bucket_size,
                    max_moves,
                    expansion,
                    ..
                } = design;
                design = Design::new(capacity.cast_unsigned(), bucket_size, max_moves, expansion);
            }
            _ => return Err(Error::new("Unknown argument received")),
        }
    }
    match options.remaining() {
        0 => Err(Error::arity(command)),
        _ => Ok((options.position(), creates.then_some(design))),
    }
}

fn insert(db: &mut Db, args: Args, reply: Reply, copies: Copies) -> Outcome {
    let command = match copies {
        Copies::One => "cf.insertnx",
        Copies::Many => "cf.insert",
    };
    let (first, design) = insert_options(args, command)?;
    let mut out = reply.array(args.len() - first);
    add_items(db, args, first, copies, design, |insertion| {
        write_insertion(&mut out, &insertion, copies);
    })?;
    out.done()
}

#[inline]
fn write_insertion(out: &mut Encoder, insertion: &Insertion, copies: Copies) {
    let number = match insertion {
        Insertion::Stored => 1,
        Insertion::Present => 0,
        Insertion::Full(_) => -1,
    };
    if copies == Copies::Many && out.protocol() == Protocol::Resp3 {
        out.boolean(number == 1);
    } else {
        out.int(number);
    }
}
