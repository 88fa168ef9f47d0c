//! Reading ranges of entries, and how every command replies with one.

use super::ids;
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::Collection;
use crate::store::types::stream::{Entries, Stream, StreamEntry};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

pub const COMMANDS: &[Command] = &[
    Command::read("xlen", 2, xlen)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO)])
        .doc("key", "Returns the number of entries in a stream."),
    Command::read("xrange", -4, xrange).keys(KEY).doc(
        "key start end [COUNT count]",
        "Returns the entries between two IDs, oldest first.",
    ),
    Command::read("xrevrange", -4, xrevrange).keys(KEY).doc(
        "key end start [COUNT count]",
        "Returns the entries between two IDs, newest first.",
    ),
];

#[derive(Clone, Copy)]
enum Order {
    OldestFirst,
    NewestFirst,
}

#[inline]
pub fn write_entry(out: &mut Encoder, entry: StreamEntry) {
    out.array(2);
    write_id_and_fields(out, entry);
}

#[inline]
pub fn write_id_and_fields(out: &mut Encoder, entry: StreamEntry) {
    out.bulk(&entry.id.text());
    out.array(2 * entry.field_count());
    for (name, value) in entry.fields() {
        out.bulk(name);
        out.bulk(value);
    }
}

/// An array of the first `most` entries.
pub fn write_entries(out: &mut Encoder, entries: Entries, most: usize) {
    let count = entries.count_up_to(most);
    out.array(count);
    entries
        .take(count)
        .for_each(|entry| write_entry(out, entry));
}

fn xlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(db.get::<Stream>(args.key(1))?.map_or(0, Stream::len))
}

fn xrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    range(db, args, Order::OldestFirst, reply)
}

fn xrevrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    range(db, args, Order::NewestFirst, reply)
}

fn range(db: &mut Db, args: Args, order: Order, reply: Reply) -> Outcome {
    let interval = match order {
        Order::OldestFirst => ids::interval(args.get(2), args.get(3))?,
        Order::NewestFirst => ids::interval(args.get(3), args.get(2))?,
    };
    let mut most = usize::MAX;
    let mut options = args.options(4);
    while let Some(option) = options.keyword() {
        if &*option != b"COUNT" {
            return Err(Error::SYNTAX);
        }
        most = options.int()?.max(0) as usize;
    }
    let slicing = db.slicing();
    let Some(stream) = db.get::<Stream>(args.key(1))? else {
        return reply.array(0).done();
    };
    let entries = stream.log().range(interval.clone());
    if slicing.applies(most.min(stream.len()), 0)
        && let count = entries.count_up_to(most)
        && slicing.applies(count, stream.len())
    {
        let log = stream.log().clone();
        return db.reply_in_slices(reply.array(count), |out| async move {
            let entries = log.range(interval);
            match order {
                Order::OldestFirst => out.write_all(entries.take(count), count, write_entry).await,
                Order::NewestFirst => {
                    out.write_all(entries.rev().take(count), count, write_entry)
                        .await
                }
            }
        });
    }
    let mut out = reply.encoder();
    match order {
        _ if most == 0 => out.null_array(),
        Order::OldestFirst => write_entries(&mut out, entries, most),
        Order::NewestFirst => {
            out.array(entries.count_up_to(most));
            for entry in entries.rev().take(most) {
                write_entry(&mut out, entry);
            }
        }
    }
    out.done()
}
