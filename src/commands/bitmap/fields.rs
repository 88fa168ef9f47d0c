//! BITFIELD: integers packed into a string. Every operation is parsed before the first is run.

use smallvec::SmallVec;

use super::{READ, SETBIT, bit_offset};
use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Str};
use crate::store::types::bitmap::{Field, Overflow, Sign};

pub const COMMANDS: &[Command] = &[
    Command::write("bitfield", -2, bitfield)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE.union(KeyUse::VARIABLE_FLAGS))])
        .key_finder(find_key)
        .doc(
            "key [GET encoding offset | SET encoding offset value | INCRBY encoding offset increment \
             | OVERFLOW <WRAP | SAT | FAIL> ...]",
            "Reads, sets and increments integers of any width within a string.",
        ),
    Command::read("bitfield_ro", -2, bitfield_ro)
        .fast()
        .keys(READ)
        .doc("key [GET encoding offset ...]", "Reads integers of any width within a string."),
];

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Increment(i64, Overflow),
}

type Steps = SmallVec<[(Field, Action); 8]>;

fn find_key(args: &Args, found: &mut dyn FnMut(usize, KeyUse)) {
    let writes = (2..args.len()).any(|at| args.is(at, "SET") || args.is(at, "INCRBY"));
    found(
        1,
        if writes {
            KeyUse::RW_ACCESS_UPDATE
        } else {
            KeyUse::RO_ACCESS
        },
    );
}

#[inline]
fn parse(db: &Db, args: &Args, steps: &mut Steps) -> Result<(), Error> {
    let mut overflow = Overflow::Wrap;
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        let action: fn(i64, Overflow) -> Action = match (&*option, options.remaining()) {
            (b"GET", 2..) => {
                steps.push((
                    parse_field(db, options.value()?, options.value()?)?,
                    Action::Get,
                ));
                continue;
            }
            (b"OVERFLOW", 1..) => {
                overflow = parse_overflow(options.value()?)?;
                continue;
            }
            (b"SET", 3..) => Action::Set,
            (b"INCRBY", 3..) => Action::Increment,
            _ => return Err(Error::SYNTAX),
        };
        let field = parse_field(db, options.value()?, options.value()?)?;
        steps.push((field, action(options.int()?, overflow)));
    }
    Ok(())
}

fn parse_overflow(name: &[u8]) -> Result<Overflow, Error> {
    match &*Keyword::new(name) {
        b"WRAP" => Ok(Overflow::Wrap),
        b"SAT" => Ok(Overflow::Saturate),
        b"FAIL" => Ok(Overflow::Fail),
        _ => Err(Error::new("ERR Invalid OVERFLOW type specified")),
    }
}

#[inline]
fn parse_field(db: &Db, encoding: &[u8], offset: &[u8]) -> Result<Field, Error> {
    let parts = encoding
        .split_first()
        .map(|(letter, digits)| (letter, parse_int(digits)));
    let (sign, width) = match parts {
        Some((b'i', Some(width @ 1..=64))) => (Sign::Signed, width as u32),
        Some((b'u', Some(width @ 1..=63))) => (Sign::Unsigned, width as u32),
        _ => {
            return Err(Error::new(
                "ERR Invalid bitfield type. Use something like i16 u8. \
                 Note that u64 is not supported but i64 is.",
            ));
        }
    };
    let offset = match offset {
        [b'#', index @ ..] => bit_offset(db, index, width)?,
        _ => bit_offset(db, offset, 1)?,
    };
    Ok(Field {
        sign,
        width,
        offset,
    })
}

/// How long the string must be for the steps that write, if any does.
fn written_len(steps: &Steps) -> Option<usize> {
    let writes = steps
        .iter()
        .filter(|(_, action)| !matches!(action, Action::Get));
    writes.map(|(field, _)| field.end_byte()).max()
}

fn bitfield_ro(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut steps = Steps::new();
    parse(db, &args, &mut steps)?;
    if written_len(&steps).is_some() {
        return Err(Error::new(
            "ERR BITFIELD_RO only supports the GET subcommand",
        ));
    }
    read_fields(db, args, reply, &steps)
}

fn read_fields(db: &mut Db, args: Args, reply: Reply, steps: &Steps) -> Outcome {
    let bytes = db.get::<Str>(args.key(1))?.unwrap_or_default();
    let mut out = reply.array(steps.len());
    steps
        .iter()
        .for_each(|(field, _)| out.int(field.read(bytes)));
    out.done()
}

fn bitfield(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut steps = Steps::new();
    parse(db, &args, &mut steps)?;
    let Some(len) = written_len(&steps) else {
        return read_fields(db, args, reply, &steps);
    };
    db.has_room_for_string(args.key(1), len)?;
    let mut value = db.edit::<Str>(args.key(1), Event::NONE.unwatched())?;
    // The string grows even if every write is then refused, though no event announces that.
    let grows = value.get().map_or(0, <[u8]>::len) < len;
    if grows {
        value.change_part(len..len, |_| {});
    }
    let mut out = reply.array(steps.len());
    for &(field, action) in &steps {
        let old = field.read(value.get().unwrap_or_default());
        let new = match action {
            Action::Get => {
                out.int(old);
                continue;
            }
            // To an unsigned field, a negative value is a very large one.
            Action::Set(given, overflow) if field.sign == Sign::Unsigned => {
                field.fit(given.cast_unsigned().into(), overflow)
            }
            Action::Set(given, overflow) => field.fit(given.into(), overflow),
            Action::Increment(step, overflow) => {
                field.fit(i128::from(old) + i128::from(step), overflow)
            }
        };
        let Some(new) = new else {
            out.null();
            continue;
        };
        if grows || new != old {
            value.change_part(field.offset / 8..field.end_byte(), |bytes| {
                field.write(bytes, new)
            });
            value.set_event(SETBIT);
        }
        out.int(if matches!(action, Action::Set(..)) {
            old
        } else {
            new
        });
    }
    out.done()
}
