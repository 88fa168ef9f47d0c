//! Strings as numbers. A missing key counts as zero.

use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::primitives::number::{LongDouble, parse_int};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Key, Str};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)];

pub const COMMANDS: &[Command] = &[
    Command::write("incr", 2, incr)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc("key", "Adds one to an integer."),
    Command::write("decr", 2, decr)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc("key", "Takes one from an integer."),
    Command::write("incrby", 3, incrby)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc("key increment", "Adds to an integer."),
    Command::write("decrby", 3, decrby)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc("key decrement", "Takes from an integer."),
    Command::write("incrbyfloat", 3, incrbyfloat)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc("key increment", "Adds to a floating-point number."),
];

fn incr(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    add(db, args.key(1), 1, reply)
}

fn decr(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    add(db, args.key(1), -1, reply)
}

fn incrby(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    add(db, args.key(1), args.int(2)?, reply)
}

fn decrby(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let step = args.int(2)?.checked_neg();
    let step = step.ok_or(Error::new("ERR decrement would overflow"))?;
    add(db, args.key(1), step, reply)
}

fn add(db: &mut Db, key: Key, step: i64, reply: Reply) -> Outcome {
    let mut value = db.edit::<Str>(key, Event::string("incrby"))?;
    let old = value
        .get()
        .map_or(Some(0), parse_int)
        .ok_or(Error::NOT_INTEGER)?;
    let sum = old.checked_add(step).ok_or(Error::OVERFLOW)?;
    value.set(itoa::Buffer::new().format(sum).as_bytes());
    reply.int(sum)
}

fn incrbyfloat(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut value = db.edit::<Str>(args.key(1), Event::string("incrbyfloat"))?;
    let parse = |text| LongDouble::parse(text).ok_or(Error::NOT_FLOAT);
    let old = value.get().map_or(Ok(LongDouble::ZERO), parse)?;
    let sum = old.checked_add(parse(args.get(2))?);
    let sum = sum.ok_or(Error::new("ERR increment would produce NaN or Infinity"))?;
    let mut text = Vec::with_capacity(48);
    sum.push_text(&mut text);
    value.set(&text);
    value.log_string(&text, value.deadline());
    value.log_metadata();
    reply.bulk(&text)
}
