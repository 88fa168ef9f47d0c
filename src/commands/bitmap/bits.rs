//! Single bits, ranges of bits and whole bitmaps. A missing key counts as the empty string.

use std::ops::Range;

use super::records::log_bitop;
use super::{READ, SETBIT, bit_offset};
use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Object, Str};
use crate::store::types::bitmap::{self, Operation};

pub const COMMANDS: &[Command] = &[
    Command::read("getbit", 3, getbit)
        .fast()
        .keys(READ)
        .doc("key offset", "Returns one bit of a string."),
    Command::write("setbit", 4, setbit)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
        .doc(
            "key offset value",
            "Sets or clears one bit, and returns what it was.",
        ),
    Command::read("bitcount", -2, bitcount).keys(READ).doc(
        "key [start end [BYTE | BIT]]",
        "Counts the bits that are set.",
    ),
    Command::read("bitpos", -3, bitpos).keys(READ).doc(
        "key bit [start [end [BYTE | BIT]]]",
        "Finds the first bit that is set, or clear.",
    ),
    Command::write("bitop", -4, bitop)
        .denyoom()
        .keys(&[
            KeySpec::at(2, KeyUse::OW_UPDATE),
            KeySpec::range(3, -1, 1, KeyUse::RO_ACCESS),
        ])
        .doc(
            "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destination key [key ...]",
            "Stores the result of a bitwise operation between strings.",
        ),
];

fn getbit(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let offset = bit_offset(db, args.get(2), 1)?;
    let bytes = db.get::<Str>(args.key(1))?.unwrap_or_default();
    reply.flag(bitmap::get(bytes, offset))
}

fn setbit(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let offset = bit_offset(db, args.get(2), 1)?;
    let new = match args.get(3) {
        b"0" => false,
        b"1" => true,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    let len = offset / 8 + 1;
    db.has_room_for_string(args.key(1), len)?;
    let mut value = db.edit::<Str>(args.key(1), SETBIT)?;
    let bytes = value.get().unwrap_or_default();
    let old = bitmap::get(bytes, offset);
    if old != new || bytes.len() < len {
        value.change_part(len - 1..len, |bytes| bitmap::set(bytes, offset, new));
    }
    reply.flag(old)
}

/// The size in bits of the unit that an optional argument names.
fn unit(args: &Args, at: usize) -> Result<usize, Error> {
    if args.len() <= at || args.is(at, "BYTE") {
        Ok(8)
    } else if args.is(at, "BIT") {
        Ok(1)
    } else {
        Err(Error::SYNTAX)
    }
}

/// The bits of the units from `first` to `last`. An end before the string stands for its first unit.
fn resolve_bits(bytes: &[u8], first: i64, last: i64, unit: usize) -> Range<usize> {
    let len = bytes.len() * 8 / unit;
    let resolve = |index: i64| match usize::try_from(index) {
        Ok(index) => index,
        Err(_) => len.saturating_sub(index.unsigned_abs() as usize),
    };
    let end = len.min(resolve(last) + 1);
    resolve(first).min(end) * unit..end * unit
}

fn bitcount(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (first, last) = match args.len() {
        2 => (0, -1),
        4 | 5 => (args.int(2)?, args.int(3)?),
        _ => return Err(Error::SYNTAX),
    };
    let unit = unit(&args, 4)?;
    let bytes = db.get::<Str>(args.key(1))?.unwrap_or_default();
    if first < 0 && first > last {
        return reply.count(0);
    }
    reply.count(bitmap::count(bytes, resolve_bits(bytes, first, last, unit)))
}

fn bitpos(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let wanted = match args.int(2)? {
        0 => false,
        1 => true,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    if args.len() > 6 {
        return Err(Error::SYNTAX);
    }
    let index = |at| (at < args.len()).then(|| args.int(at)).transpose();
    let first = index(3)?;
    let unit = unit(&args, 5)?;
    let last = index(4)?;
    let Some(bytes) = db.get::<Str>(args.key(1))? else {
        return reply.int(if wanted { -1 } else { 0 });
    };
    let bits = resolve_bits(bytes, first.unwrap_or(0), last.unwrap_or(-1), unit);
    match bitmap::position(bytes, bits.clone(), wanted) {
        Some(bit) => reply.count(bit),
        // With no end given, the search goes on into the zeros after the string.
        None if !wanted && last.is_none() && !bits.is_empty() => reply.count(bits.end),
        None => reply.int(-1),
    }
}

fn operation(name: &[u8], sources: usize) -> Result<Operation, Error> {
    let name = Keyword::new(name);
    let operation = match &*name {
        b"AND" => Operation::And,
        b"OR" => Operation::Or,
        b"XOR" => Operation::Xor,
        b"NOT" => Operation::Not,
        b"DIFF" => Operation::Diff,
        b"DIFF1" => Operation::Diff1,
        b"ANDOR" => Operation::AndOr,
        b"ONE" => Operation::One,
        _ => return Err(Error::SYNTAX),
    };
    let demand = match operation {
        Operation::Not if sources > 1 => " must be called with a single source key.",
        Operation::Diff | Operation::Diff1 | Operation::AndOr if sources < 2 => {
            " must be called with at least two source keys."
        }
        _ => return Ok(operation),
    };
    Err(Error::quoting("ERR BITOP ", &name, demand))
}

fn bitop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let operation = operation(args.get(1), args.len() - 3)?;
    let sources = db.get_all::<Str>(args.keys(3..args.len()))?;
    let result = operation.apply(sources.into_iter().map(Option::unwrap_or_default));
    let len = result.len();
    if len == 0 {
        db.edit::<Any>(args.key(2), Event::DEL)?.delete();
        return reply.count(0);
    }
    let result = Object::String(result);
    db.destination(args.key(2), Event::string("set"), &result)?
        .put(result, None);
    if db.is_logging() {
        log_bitop(db, args, operation);
    }
    reply.count(len)
}
