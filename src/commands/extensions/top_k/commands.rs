//! The TOPK commands, with RedisBloom's replies. As there, a change sends no keyspace event.

use super::decay::Decay;
use super::heavy_keeper::TopK;
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::sketch::{Grid, INSERTED, MAX_BYTES, READ, UPDATED};
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Exists, Stored};

const NO_KEY: Error = Error::new("TopK: key does not exist");
const MAX_INCREMENT: i64 = 100_000;
/// The run of spaces is in the module's reply too.
const BAD_INCREMENT: Error = Error::new(concat!(
    "TopK: increment must be an integer greater or equal to 0",
    "                            and smaller or equal to 100,000"
));

pub const COMMANDS: &[Command] = &[
    Command::write("topk.reserve", -3, reserve)
        .denyoom()
        .fast()
        .keys(INSERTED)
        .doc(
            "key topk [width depth decay]",
            "Creates a sketch that finds the most frequent items.",
        ),
    Command::write("topk.add", -3, add)
        .denyoom()
        .keys(UPDATED)
        .doc(
            "key item [item ...]",
            "Counts items, and returns those that they expel from the list.",
        ),
    Command::write("topk.incrby", -4, increment)
        .denyoom()
        .keys(UPDATED)
        .doc(
            "key item increment [item increment ...]",
            "Adds to the counts of items, and returns those that they expel from the list.",
        ),
    Command::read("topk.query", -3, |db, args, reply| {
        answer_each(db, args, reply, |sketch, item, out| {
            out.boolean(sketch.is_leader(item))
        })
    })
    .keys(READ)
    .doc(
        "key item [item ...]",
        "Says of each item whether it is among the most frequent.",
    ),
    Command::read("topk.count", -3, |db, args, reply| {
        answer_each(db, args, reply, |sketch, item, out| {
            out.int(sketch.estimate(item).into())
        })
    })
    .keys(READ)
    .doc("key item [item ...]", "Estimates the counts of items."),
    Command::read("topk.list", -2, list)
        .keys(READ)
        .doc("key [WITHCOUNT]", "Lists the most frequent items."),
    Command::read("topk.info", 2, info)
        .fast()
        .keys(READ)
        .doc("key", "Describes a top-k sketch."),
];

fn reserve(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !matches!(args.len(), 3 | 6) {
        return Err(Error::arity("topk.reserve"));
    }
    let key = args.key(1);
    if db.check::<Exists>(key)?.is_some() {
        return Err(Error::new("TopK: key already exists"));
    }
    let size = |at, error| {
        let number = parse_int(args.get(at)).filter(|it| (1..=u32::MAX.into()).contains(it));
        number.map(i64::cast_unsigned).ok_or(Error::new(error))
    };
    let k = size(2, "TopK: invalid k")? as usize;
    let (width, depth, decay) = match args.optional(5) {
        None => (8, 7, Some(0.9)),
        Some(decay) => (
            size(3, "TopK: invalid width")?,
            size(4, "TopK: invalid depth")?,
            parse_double(decay).filter(|&base| Decay::is_base(base)),
        ),
    };
    let decay = decay.ok_or(Error::new(
        "TopK: invalid decay value. must be '<= 1' & '> 0'",
    ))?;
    let grid = Grid::new(width, depth)
        .filter(|&grid| TopK::heap_bytes_for(k, grid) <= MAX_BYTES)
        .ok_or(Error::new(
            "ERR Insufficient memory to create topk data structure",
        ))?;
    db.has_room_in(key, TopK::heap_bytes_for(k, grid))?;
    db.edit::<TopK>(key, Event::NONE)?
        .put(TopK::new(k, grid, decay).into_object(), None);
    reply.ok()
}

fn add(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<TopK>(args.key(1), Event::NONE)?;
    if !edit.exists() {
        return Err(NO_KEY);
    }
    let sketch = edit.change();
    let mut out = reply.array(args.len() - 2);
    for item in args.from(2) {
        out.bulk_or_null(sketch.add(item, 1).as_deref());
    }
    out.done()
}

/// The pairs before a bad increment take effect, and the error is the last item of the reply.
fn increment(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity("topk.incrby"));
    }
    let mut edit = db.edit::<TopK>(args.key(1), Event::NONE)?;
    if !edit.exists() {
        return Err(NO_KEY);
    }
    let parse = |text| parse_int(text).filter(|it| (0..=MAX_INCREMENT).contains(it));
    let first_bad = args.pairs(2).position(|(_, text)| parse(text).is_none());
    let mut out = reply.array(first_bad.map_or(args.len() / 2 - 1, |at| at + 1));
    for (item, text) in args.pairs(2) {
        let Some(increment) = parse(text) else {
            out.error(&BAD_INCREMENT);
            break;
        };
        out.bulk_or_null(edit.change().add(item, increment as u32).as_deref());
    }
    out.done()
}

#[inline]
fn answer_each(
    db: &mut Db,
    args: Args,
    reply: Reply,
    answer: impl Fn(&TopK, &[u8], &mut Encoder),
) -> Outcome {
    let sketch = db.get::<TopK>(args.key(1))?.ok_or(NO_KEY)?;
    let mut out = reply.array(args.len() - 2);
    args.from(2).for_each(|item| answer(sketch, item, &mut out));
    out.done()
}

fn list(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("topk.list"));
    }
    // The module takes any beginning of the keyword.
    let is_keyword = |word: &[u8]| {
        (b"WITHCOUNT".get(..word.len())).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    if !args.optional(2).is_none_or(is_keyword) {
        return Err(Error::new("WITHCOUNT keyword expected"));
    }
    let ranking = db
        .get::<TopK>(args.key(1))?
        .ok_or(NO_KEY)?
        .leaders
        .ranking();
    let has_counts = args.len() == 3;
    let mut out = reply.array(ranking.len() * (1 + usize::from(has_counts)));
    for (item, count) in ranking {
        out.bulk(item);
        if has_counts {
            out.int(count.into());
        }
    }
    out.done()
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let sketch = db.get::<TopK>(args.key(1))?.ok_or(NO_KEY)?;
    let mut out = reply.map(4);
    for (name, size) in [
        ("k", sketch.leaders.len()),
        ("width", sketch.grid.width()),
        ("depth", sketch.grid.depth()),
    ] {
        out.status(name);
        out.count(size);
    }
    out.status("decay");
    out.double(sketch.decay.base);
    out.done()
}
