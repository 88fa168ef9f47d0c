//! Setting, appending and deleting an array's elements. Every index is checked before the first change.

use smallvec::SmallVec;

use super::{INVALID_INDEX, parse_index, parse_span, reply_with_index};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::primitives::number::parse_unsigned;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Object};
use crate::store::types::array::{Array, Span};

const UPDATE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_UPDATE)];
const DELETE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_DELETE)];

pub const COMMANDS: &[Command] = &[
    Command::write("arset", -4, arset)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key index value [value ...]",
            "Stores values from an index on, and counts the holes that they fill.",
        ),
    Command::write("armset", -4, armset)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key index value [index value ...]",
            "Stores each value at its own index, and counts the holes that they fill.",
        ),
    Command::write("arinsert", -3, arinsert)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key value [value ...]",
            "Stores values at the cursor, and returns the last index used.",
        ),
    Command::write("arring", -4, arring)
        .denyoom()
        .keys(UPDATE)
        .doc(
            "key size value [value ...]",
            "Stores values at the cursor of a ring buffer, over the oldest ones.",
        ),
    Command::write("arseek", 3, arseek)
        .fast()
        .keys(UPDATE)
        .doc("key index", "Moves the cursor of ARINSERT and ARRING."),
    Command::write("ardel", -3, ardel).fast().keys(DELETE).doc(
        "key index [index ...]",
        "Deletes elements, and the key with the last of them.",
    ),
    Command::write("ardelrange", -4, ardelrange)
        .keys(DELETE)
        .doc(
            "key start end [start end ...]",
            "Deletes the elements in ranges of indexes.",
        ),
];

type Few<T> = SmallVec<[T; 8]>;

fn arset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (start, values) = (parse_index(args.get(2))?, args.from(3));
    let end = start.checked_add(values.len() as u64);
    let end = end.ok_or(Error::new("ERR array index overflow"))?;
    store(db, args, reply, "arset", (start..end).zip(values))
}

fn armset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity("armset"));
    }
    let elements = (args.pairs(2)).map(|(index, value)| Ok((parse_index(index)?, value)));
    let elements = elements.collect::<Result<Few<_>, Error>>()?;
    store(db, args, reply, "armset", elements.iter().copied())
}

#[inline]
fn store<'a>(
    db: &mut Db,
    args: Args,
    reply: Reply,
    event: &'static str,
    elements: impl Iterator<Item = (u64, &'a [u8])> + Clone,
) -> Outcome {
    let limits = db.limits();
    let mut edit = db.edit::<Array>(args.key(1), Event::array(event))?;
    let array = edit.change();
    if elements.size_hint().0 > 1 {
        array.prefetch_elements(elements.clone().map(|it| it.0));
    }
    let added = elements.filter(|&(index, value)| array.set(index, value, limits));
    reply.count(added.count())
}

fn arinsert(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (limits, values) = (db.limits(), args.from(2));
    let mut edit = db.edit::<Array>(args.key(1), Event::array("arinsert"))?;
    let start = edit.get().map_or(0, |array| array.cursor);
    let end = start.checked_add(values.len() as u64);
    let end = end.ok_or(Error::new("ERR insert index overflow"))?;
    let array = edit.change();
    for (index, value) in (start..end).zip(values) {
        array.set(index, value, limits);
    }
    array.cursor = end;
    reply_with_index(reply, end - 1)
}

fn arring(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let size = match args.int(2) {
        Ok(size @ 1..) => size.cast_unsigned(),
        Ok(_) => return Err(Error::new("ERR size must be positive")),
        Err(_) => return Err(Error::new("ERR invalid size")),
    };
    let limits = db.limits();
    let mut edit = db.edit::<Array>(args.key(1), Event::array("arring"))?;
    let ring = edit.change();
    let old = (ring.resized(size, limits)).map(|resized| std::mem::replace(ring, resized));
    let mut last = 0;
    for value in args.from(3) {
        last = ring.push_to_ring(size, value, limits);
    }
    if let Some(old) = old {
        edit.free_later(Object::Array(old));
    }
    reply_with_index(reply, last)
}

fn arseek(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let cursor = parse_unsigned(args.get(2)).ok_or(INVALID_INDEX)?;
    let mut edit = db.edit::<Array>(args.key(1), Event::array("arseek"))?;
    if edit.exists() {
        edit.change().cursor = cursor;
    }
    reply.flag(edit.exists())
}

fn ardel(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let indexes = args.from(2).map(parse_index);
    let spans = indexes.map(|index| index.map(|index| Span::between(index, index)));
    delete(db, args, reply, "ardel", spans)
}

fn ardelrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity("ardelrange"));
    }
    let spans = (2..args.len()).step_by(2).map(|at| parse_span(&args, at));
    delete(db, args, reply, "ardelrange", spans)
}

fn delete(
    db: &mut Db,
    args: Args,
    reply: Reply,
    event: &'static str,
    spans: impl Iterator<Item = Result<Span, Error>>,
) -> Outcome {
    let spans = spans.collect::<Result<Few<_>, _>>()?;
    let limits = db.limits();
    let mut edit = db.edit::<Array>(args.key(1), Event::array(event))?;
    if !edit.exists() {
        return reply.count(0);
    }
    let mut deleted = 0;
    for span in spans {
        let mut unused = None;
        deleted += edit.attempt(|array| {
            let count;
            (count, unused) = array.remove(span, limits);
            count
        });
        if let Some(unused) = unused {
            edit.free_later(Object::Array(unused));
        }
    }
    reply.count(deleted)
}
