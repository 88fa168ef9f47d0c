//! Parts of strings. A missing key counts as the empty string.

use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, LENT_BYTES, Str, StrLen};

pub const COMMANDS: &[Command] = &[
    Command::read("strlen", 2, strlen)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO)])
        .doc("key", "Returns the length of a string."),
    Command::read("getrange", 4, getrange)
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc("key start end", "Returns part of a string."),
    Command::read("substr", 4, getrange)
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc("key start end", "The old name of GETRANGE."),
    Command::write("setrange", 4, setrange)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
        .doc(
            "key offset value",
            "Overwrites part of a string, padding it with zeros as needed.",
        ),
    Command::write("append", 3, append)
        .denyoom()
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_INSERT)])
        .doc("key value", "Adds to the end of a string."),
];

fn strlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(db.get::<StrLen>(args.key(1))?.unwrap_or(0))
}

fn getrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let first = args.int(2)?;
    let last = args.int(3)?;
    let string = db.get::<Str>(args.key(1))?.unwrap_or_default();
    if first < 0 && first > last {
        return reply.bulk(b"");
    }
    // Unlike a list's, an end that lies before the string still takes in the first byte.
    let resolve = |index: i64| match usize::try_from(index) {
        Ok(index) => index,
        Err(_) => string.len().saturating_sub(index.unsigned_abs() as usize),
    };
    let end = string.len().min(resolve(last) + 1);
    match resolve(first)..end {
        // A borrowed part keeps the whole string alive, so only a large part is borrowed.
        part if part.len() >= LENT_BYTES.max(string.len() / 2) => db.lend(args.key(1), part, reply),
        part => reply.bulk(string.get(part).unwrap_or_default()),
    }
}

fn setrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let offset = usize::try_from(args.int(2)?);
    let offset = offset.map_err(|_| Error::new("ERR offset is out of range"))?;
    let patch = args.get(3);
    let max_len = db.settings().max_string_len;
    let end = offset + patch.len();
    if !patch.is_empty() && end <= max_len {
        db.has_room_for_string(args.key(1), end)?;
    }
    let mut value = db.edit::<Str>(args.key(1), Event::string("setrange"))?;
    if patch.is_empty() {
        return reply.count(value.get().map_or(0, <[u8]>::len));
    }
    if end > max_len {
        return Err(Error::STRING_TOO_LONG);
    }
    value.change_part(offset..end, |string| {
        string[offset..end].copy_from_slice(patch)
    });
    reply.count(value.get().map_or(0, <[u8]>::len))
}

fn append(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let tail = args.get(2);
    let max_len = db.settings().max_string_len;
    let mut value = db.edit::<Str>(args.key(1), Event::string("append"))?;
    let Some(old_len) = value.get().map(<[u8]>::len) else {
        value.set(tail);
        return reply.count(tail.len());
    };
    let len = old_len + tail.len();
    if len > max_len {
        return Err(Error::STRING_TOO_LONG);
    }
    value.change_part(old_len..len, |string| {
        string[old_len..].copy_from_slice(tail)
    });
    reply.count(len)
}
