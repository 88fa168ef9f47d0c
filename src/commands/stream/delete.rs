//! Deleting entries by ID.

use std::ops::Range;

use super::records::Removal;
use super::trim::references_named;
use super::{BOOKKEEPING, ids};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::stream::{Deletion, References, Stream};

const XDEL: Event = Event::stream("xdel").waking_nobody();
const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_DELETE)];

pub const COMMANDS: &[Command] = &[
    Command::write("xdel", -3, xdel)
        .fast()
        .keys(KEY)
        .doc("key id [id ...]", "Deletes entries from a stream."),
    Command::write("xdelex", -5, xdelex).fast().keys(KEY).doc(
        "key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
        "Deletes entries, with a choice about groups that still refer to them.",
    ),
    Command::write("xackdel", -6, xackdel)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE.union(KeyUse::DELETE))])
        .doc(
            "key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
            "Acknowledges entries for a group, and deletes them.",
        ),
];

fn xdel(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut stream = db.edit::<Stream>(args.key(1), XDEL)?;
    if !stream.exists() {
        return reply.count(0);
    }
    let ids = ids::all(args, 2..args.len())?;
    reply.count(stream.attempt(|stream| {
        let outcomes = ids.iter().map(|&id| stream.delete(id, References::Keep));
        outcomes
            .filter(|&outcome| outcome == Deletion::Deleted)
            .count()
    }))
}

fn xdelex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?;
    let (references, positions) = parse_options(args, 2)?;
    let Some(stream) = key.get() else {
        return all_missing(positions.len(), reply);
    };
    let ids = ids::all(args, positions)?;
    let is_pending = |&id| {
        stream
            .groups()
            .any(|(_, group)| group.delivery(id).is_some())
    };
    if references == References::Delete && ids.iter().any(is_pending) {
        // Dropping a reference is a change even where the entry itself is long gone.
        key.change();
    }
    let mut out = reply.array(ids.len());
    let mut removal = Removal::begin(&key);
    for &id in &ids {
        let deleted = key.attempt(|stream| {
            let outcome = stream.delete(id, references);
            out.int(code(outcome));
            outcome == Deletion::Deleted
        });
        if deleted {
            key.set_event(XDEL);
        }
        if let Some(removal) = &mut removal {
            removal.note(id, deleted);
        }
    }
    removal.inspect(|removal| removal.log(&mut key));
    out.done()
}

fn xackdel(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?.reading();
    let (references, positions) = parse_options(args, 3)?;
    let name = args.get(2);
    if key.get().and_then(|stream| stream.group(name)).is_none() {
        return all_missing(positions.len(), reply);
    }
    let ids = ids::all(args, positions)?;
    let mut out = reply.array(ids.len());
    let mut removal = Removal::begin(&key);
    for &id in &ids {
        let outcome = key.attempt(|stream| {
            let acknowledged = stream.with_group(name, |group, _| group.acknowledge(id))?;
            acknowledged.then(|| stream.delete(id, references))
        });
        if outcome == Some(Deletion::Deleted) {
            key.set_event(XDEL);
        }
        if let (Some(removal), Some(outcome)) = (&mut removal, outcome) {
            removal.note(id, outcome == Deletion::Deleted);
        }
        out.int(code(match outcome {
            None => Deletion::Missing,
            Some(Deletion::StillReferenced) => Deletion::StillReferenced,
            // An entry that was pending counts as deleted even if it had gone before.
            Some(_) => Deletion::Deleted,
        }));
    }
    removal.inspect(|removal| removal.log(&mut key));
    out.done()
}

/// The policy on references, and the positions of the IDs.
fn parse_options(args: Args, at: usize) -> Result<(References, Range<usize>), Error> {
    let mut references = None;
    let mut positions = None;
    let mut options = args.options(at);
    while let Some(option) = options.keyword() {
        if &*option == b"IDS" {
            let count = options.count(
                1,
                Error::new("ERR Number of IDs must be a positive integer"),
            )?;
            if count > options.remaining() {
                return Err(Error::new(
                    "ERR The `numids` parameter must match the number of arguments",
                ));
            }
            let end = options.position() + count;
            positions = Some(options.position()..end);
            options = args.options(end);
        } else if references
            .replace(references_named(&option).ok_or(Error::SYNTAX)?)
            .is_some()
        {
            return Err(Error::SYNTAX);
        }
    }
    Ok((
        references.unwrap_or_default(),
        positions.ok_or(Error::SYNTAX)?,
    ))
}

fn code(outcome: Deletion) -> i64 {
    match outcome {
        Deletion::Missing => -1,
        Deletion::Deleted => 1,
        Deletion::StillReferenced => 2,
    }
}

fn all_missing(count: usize, reply: Reply) -> Outcome {
    let mut out = reply.array(count);
    (0..count).for_each(|_| out.int(code(Deletion::Missing)));
    out.done()
}
