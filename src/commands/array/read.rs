//! Reading an array's elements and its size. A missing key reads as an array of holes.

use smallvec::SmallVec;

use super::{
    READ, check_limit, parse_index, parse_span, reply_with_index, write_element, write_index,
};
use crate::catalog::Args;
use crate::commands::Command;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::Collection;
use crate::store::types::array::{Array, MAX_INDEX, SliceTotals, Span};

/// The most positions that ARGETRANGE gives. They may all be holes, so the data does not limit them.
const MAX_POSITIONS: u64 = 1_000_000;

pub const COMMANDS: &[Command] = &[
    Command::read("arget", 3, arget)
        .fast()
        .keys(READ)
        .doc("key index", "Returns the value at an index."),
    Command::read("armget", -3, armget).fast().keys(READ).doc(
        "key index [index ...]",
        "Returns the values at several indexes.",
    ),
    Command::read("argetrange", 4, argetrange).keys(READ).doc(
        "key start end",
        "Returns what is at each index of a range, with a null for each hole.",
    ),
    Command::read("arscan", -4, arscan).keys(READ).doc(
        "key start end [LIMIT count]",
        "Returns the elements in a range, with their indexes.",
    ),
    Command::read("arlastitems", -3, arlastitems)
        .keys(READ)
        .doc(
            "key count [REV]",
            "Returns what is at the last positions that the cursor has passed.",
        ),
    Command::read("arlen", 2, arlen)
        .fast()
        .keys(READ)
        .doc("key", "Returns the index after an array's last element."),
    Command::read("arcount", 2, arcount)
        .fast()
        .keys(READ)
        .doc("key", "Counts the elements of an array."),
    Command::read("arnext", 2, arnext)
        .fast()
        .keys(READ)
        .doc("key", "Returns the index that ARINSERT would use next."),
    Command::read("arinfo", -2, arinfo)
        .keys(READ)
        .doc("key [FULL]", "Describes an array and its slices."),
];

fn arget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let array = db.get::<Array>(args.key(1))?;
    let index = parse_index(args.get(2))?;
    reply.bulk_or_null(array.and_then(|array| array.get(index)))
}

fn armget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let array = db.get::<Array>(args.key(1))?;
    let indexes = args.from(2).map(parse_index);
    let indexes = indexes.collect::<Result<SmallVec<[_; 16]>, _>>()?;
    array.inspect(|it| it.prefetch_elements(indexes.iter().copied()));
    let mut out = reply.array(indexes.len());
    for index in indexes {
        out.bulk_or_null(array.and_then(|array| array.get(index)));
    }
    out.done()
}

fn argetrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let span = parse_span(&args, 2)?;
    reply_with_positions(db, args, reply, |_| match span.width() {
        ..=MAX_POSITIONS => Ok([span]),
        _ => Err(format!("ERR range exceeds maximum of {MAX_POSITIONS} items").into()),
    })
}

fn arlastitems(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let count @ 1.. = args.int(2).or(Err(Error::new("ERR invalid COUNT")))? else {
        return reply.array(0).done();
    };
    let is_reversed = match args.len() {
        3 => false,
        4 if args.is(3, "REV") => true,
        4 => return Err(Error::SYNTAX),
        _ => return Err(Error::arity("arlastitems")),
    };
    reply_with_positions(db, args, reply, |array| {
        let [older, newer] = array.last_positions(count.cast_unsigned().min(array.len() as u64));
        Ok(match is_reversed {
            true => [newer.reversed(), older.reversed()],
            false => [older, newer],
        })
    })
}

/// Replies with what is at each index of the spans that `choose` gives.
fn reply_with_positions<const N: usize>(
    db: &mut Db,
    args: Args,
    reply: Reply,
    choose: impl FnOnce(&Array) -> Result<[Span; N], Error>,
) -> Outcome {
    let slicing = db.slicing();
    let mut empty = None;
    let array = db.get::<Array>(args.key(1))?;
    let array = array.unwrap_or_else(|| empty.insert(Array::default()));
    let spans = choose(array)?;
    let count = spans.iter().map(|span| span.width() as usize).sum();
    let mut out = reply.array(count);
    if slicing.applies(count, array.len()) {
        let array = array.clone();
        return db.reply_in_slices(out, |out| async move {
            let positions = spans.map(|span| array.positions(span)).into_iter();
            let write = |out: &mut Encoder, value: Option<&[u8]>| out.bulk_or_null(value);
            out.write_all(positions.flatten(), count, write).await;
        });
    }
    for span in spans.into_iter().filter(|span| span.width() > 0) {
        (array.positions(span)).for_each(|value| out.bulk_or_null(value));
    }
    out.done()
}

fn arscan(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let span = parse_span(&args, 2)?;
    let limit = match args.len() {
        4 => usize::MAX,
        6 if args.is(4, "LIMIT") => check_limit(args.int(5)?)?,
        6 => return Err(Error::SYNTAX),
        _ => return Err(Error::arity("arscan")),
    };
    let slicing = db.slicing();
    let Some(array) = db.get::<Array>(args.key(1))? else {
        return reply.array(0).done();
    };
    let count = array.count(span, limit);
    let mut out = reply.array(count);
    if count > 0 && slicing.applies(count, array.len()) {
        let array = array.clone();
        return db.reply_in_slices(out, |out| async move {
            let elements = array.elements(span).take(count);
            out.write_all(elements, count, write_element).await;
        });
    }
    (array.elements(span).take(count)).for_each(|element| write_element(&mut out, element));
    out.done()
}

fn arlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply_with_index(reply, db.get::<Array>(args.key(1))?.map_or(0, Array::end))
}

fn arcount(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(db.get::<Array>(args.key(1))?.map_or(0, Array::len))
}

fn arnext(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let array = db.get::<Array>(args.key(1))?;
    match array.map_or(0, |array| array.cursor) {
        cursor @ ..=MAX_INDEX => reply_with_index(reply, cursor),
        _ => reply.null(),
    }
}

/// The fields are Redis's. Those from `slices` on describe this server's slices.
fn arinfo(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let is_full = args.len() == 3 && args.is(2, "FULL");
    if args.len() > 2 && !is_full {
        return Err(Error::SYNTAX);
    }
    let slice_size = db.limits().array_slice_size;
    let array = db.get::<Array>(args.key(1))?.ok_or(Error::NO_SUCH_KEY)?;
    let next = Some(array.cursor).filter(|&cursor| cursor <= MAX_INDEX);
    let mut out = reply.map(if is_full { 12 } else { 7 });
    out.field("count").count(array.len());
    write_index(out.field("len"), array.end());
    write_index(out.field("next-insert-index"), next.unwrap_or(0));
    out.field("slices").count(array.slice_count());
    out.field("directory-size").count(array.slice_count());
    out.field("super-dir-entries").count(0);
    out.field("slice-size").count(slice_size);
    if is_full {
        let [dense, sparse] = array.slice_totals();
        let mean = |of: SliceTotals| of.elements as f64 / of.slices.max(1) as f64;
        out.field("dense-slices").count(dense.slices);
        out.field("sparse-slices").count(sparse.slices);
        out.field("avg-dense-size").double(mean(dense));
        (out.field("avg-dense-fill")).double(dense.slices.min(1) as f64);
        out.field("avg-sparse-size").double(mean(sparse));
    }
    out.done()
}
