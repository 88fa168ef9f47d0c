//! Changing the inside of a list.

use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::commands::indices::{resolve_index, resolve_range};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::Collection;
use crate::store::types::list::{End, List};

pub const COMMANDS: &[Command] = &[
    Command::write("lset", 4, lset)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
        .doc("key index element", "Replaces the element at an index."),
    Command::write("linsert", 5, linsert)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_INSERT)])
        .doc(
            "key <BEFORE | AFTER> pivot element",
            "Adds an element beside the first that equals the pivot.",
        ),
    Command::write("lrem", 4, lrem)
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc(
            "key count element",
            "Removes occurrences of an element: all, the first few or the last few.",
        ),
    Command::write("ltrim", 4, ltrim)
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc(
            "key start stop",
            "Keeps only the elements between two indices.",
        ),
];

fn lset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let limits = db.limits();
    let is_replaying = db.is_replaying();
    let mut list = db.edit::<List>(args.key(1), Event::list("lset"))?;
    let len = list.get().ok_or(Error::NO_SUCH_KEY)?.len();
    // Valkey keeps only the low 32 bits of the index, and logs the command as it was sent.
    let index = args.int(2)?;
    let index = if is_replaying {
        (index as i32).into()
    } else {
        index
    };
    let index = resolve_index(index, len).ok_or(Error::new("ERR index out of range"))?;
    list.change().set(index, args.get(3), limits);
    reply.ok()
}

fn linsert(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let offset = match &*Keyword::new(args.get(2)) {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let limits = db.limits();
    let mut key = db.edit::<List>(args.key(1), Event::list("linsert"))?;
    let Some(list) = key.get() else {
        return reply.count(0);
    };
    let Some(pivot) = list.position(args.get(3), End::Front) else {
        return reply.int(-1);
    };
    let list = key.change();
    list.insert(pivot + offset, args.get(4), limits);
    reply.count(list.len())
}

fn lrem(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (from, most) = match args.int_within(2, -i64::MAX..=i64::MAX)? {
        0 => (End::Front, usize::MAX),
        count @ 1.. => (End::Front, count as usize),
        count => (End::Back, count.unsigned_abs() as usize),
    };
    let limits = db.limits();
    let mut list = db.edit::<List>(args.key(1), Event::list("lrem"))?;
    if !list.exists() {
        return reply.count(0);
    }
    reply.count(list.attempt(|list| list.remove(args.get(3), from, most, limits)))
}

fn ltrim(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let first = args.int(2)?;
    let last = args.int(3)?;
    let limits = db.limits();
    let mut key = db.edit::<List>(args.key(1), Event::list("ltrim"))?;
    if key.exists() {
        // Redis announces a trim even when it keeps everything.
        let list = key.change();
        let kept = resolve_range(first, last, list.len());
        let keeps_all = kept.len() == list.len();
        list.trim(kept, limits);
        if keeps_all {
            key.log_nothing();
        }
    }
    reply.ok()
}
