//! XINFO: the state of a stream, its groups and their consumers.

use super::entries::{write_entries, write_entry};
use super::group::{bad_subcommand, no_group};
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::{Command, Handler};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::stream::{Consumer, Delivery, EntryLog, Group, Stream, StreamId};

const KEY: &[KeySpec] = &[KeySpec::at(2, KeyUse::RO_ACCESS)];

pub const COMMANDS: &[Command] =
    &[
        Command::new("xinfo", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Describes streams, groups and consumers."),
    ];

const SUBCOMMANDS: &[Command] = &[
    Command::read("xinfo|stream", -3, stream)
        .keys(KEY)
        .doc("key [FULL [COUNT count]]", "Describes a stream."),
    Command::read("xinfo|groups", 3, groups)
        .keys(KEY)
        .doc("key", "Describes a stream's groups."),
    Command::read("xinfo|consumers", 4, consumers)
        .keys(KEY)
        .tips(&[Tip::RandomOutput])
        .doc("key group", "Describes a group's consumers."),
    Command::help("xinfo|help"),
];

/// The number of pairs that [`write_totals`] writes.
const TOTALS: usize = 13;

/// Begins a pair of a map; the caller writes its value.
fn field<'e, 'a>(out: &'e mut Encoder<'a>, name: &str) -> &'e mut Encoder<'a> {
    out.bulk(name.as_bytes());
    out
}

fn open<'a>(db: &'a mut Db, args: Args) -> Result<&'a Stream, Error> {
    db.get::<Stream>(args.key(2))?.ok_or(Error::NO_SUCH_KEY)
}

fn stream(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    const DEFAULT_COUNT: usize = 10;

    let now = db.now();
    let stream = open(db, args)?;
    let most = match args.len() {
        3 => return summary(stream, now, reply),
        4 if args.is(3, "full") => DEFAULT_COUNT,
        6 if args.is(3, "full") && args.is(4, "count") => match args.int(5)? {
            ..0 => DEFAULT_COUNT,
            0 => usize::MAX,
            count => count as usize,
        },
        _ => return Err(bad_subcommand(args, "XINFO")),
    };
    let log = stream.log();
    let mut out = reply.map(TOTALS + 2);
    write_totals(&mut out, stream, now);
    write_entries(field(&mut out, "entries"), log.after(StreamId::MIN), most);
    field(&mut out, "groups").array(stream.groups().len());
    for (name, group) in stream.groups() {
        out.map(8);
        field(&mut out, "name").bulk(name);
        write_progress(&mut out, group, log);
        write_group_in_full(&mut out, group, most);
    }
    out.done()
}

fn summary(stream: &Stream, now: u64, reply: Reply) -> Outcome {
    let mut out = reply.map(TOTALS + 3);
    write_totals(&mut out, stream, now);
    field(&mut out, "groups").count(stream.groups().len());
    let log = stream.log();
    for (name, entry) in [("first-entry", log.first()), ("last-entry", log.last())] {
        match entry {
            Some(entry) => write_entry(field(&mut out, name), entry),
            None => field(&mut out, name).null(),
        }
    }
    out.done()
}

fn write_totals(out: &mut Encoder, stream: &Stream, now: u64) {
    let log = stream.log();
    let idempotency = stream.idempotency();
    let history = log.history();
    field(out, "length").count(log.len());
    // The nodes hang from one spine, which clients see as a tree of one level.
    field(out, "radix-tree-keys").count(log.node_count());
    field(out, "radix-tree-nodes").count(log.node_count() + 1);
    field(out, "last-generated-id").bulk(&history.last_id.text());
    field(out, "max-deleted-entry-id").bulk(&history.max_deleted_id.text());
    field(out, "entries-added").int(history.entries_added.cast_signed());
    field(out, "recorded-first-entry-id").bulk(&log.first_id().text());
    field(out, "idmp-duration").count(idempotency.window().seconds);
    field(out, "idmp-maxsize").count(idempotency.window().ids);
    field(out, "pids-tracked").count(idempotency.tracked(now).count());
    field(out, "iids-tracked").count(idempotency.tracked(now).sum());
    field(out, "iids-added").int(idempotency.added.cast_signed());
    field(out, "iids-duplicates").int(idempotency.duplicates.cast_signed());
}

/// Writes three pairs of a map: how far a group has read.
fn write_progress(out: &mut Encoder, group: &Group, log: &EntryLog) {
    field(out, "last-delivered-id").bulk(&group.cursor.last_id.text());
    let entries_read = group.cursor.entries_read.map(u64::cast_signed);
    for (name, count) in [
        ("entries-read", entries_read),
        ("lag", group.cursor.lag(log)),
    ] {
        match count {
            Some(count) => field(out, name).int(count),
            None => field(out, name).null(),
        }
    }
}

/// Writes four pairs of a map: a group's pending entries and consumers.
fn write_group_in_full(out: &mut Encoder, group: &Group, most: usize) {
    field(out, "pel-count").count(group.pending_len());
    field(out, "nacked-count").count(group.released_len());
    field(out, "pending").array(group.pending_len().min(most));
    for (id, delivery) in group.pending_from(StreamId::MIN).take(most) {
        out.array(4);
        out.bulk(&id.text());
        out.bulk(group.holder(delivery));
        write_time_and_count(out, delivery);
    }
    field(out, "consumers").array(group.consumers().len());
    for consumer in group.consumers() {
        write_consumer_in_full(out, group, consumer, most);
    }
}

fn write_consumer_in_full(out: &mut Encoder, group: &Group, consumer: &Consumer, most: usize) {
    out.map(5);
    field(out, "name").bulk(consumer.name());
    field(out, "seen-time").int(consumer.seen_time.cast_signed());
    field(out, "active-time").int(consumer.active_time.map_or(-1, u64::cast_signed));
    field(out, "pel-count").count(consumer.pending_len());
    field(out, "pending").array(consumer.pending_len().min(most));
    for (id, delivery) in group.pending_of(consumer, StreamId::MIN).take(most) {
        out.array(3);
        out.bulk(&id.text());
        write_time_and_count(out, delivery);
    }
}

fn write_time_and_count(out: &mut Encoder, delivery: Delivery) {
    out.int(delivery.time.cast_signed());
    out.int(delivery.count.cast_signed());
}

fn groups(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let stream = open(db, args)?;
    let mut out = reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        out.map(6);
        field(&mut out, "name").bulk(name);
        field(&mut out, "consumers").count(group.consumers().len());
        field(&mut out, "pending").count(group.pending_len());
        write_progress(&mut out, group, stream.log());
    }
    out.done()
}

fn consumers(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.now();
    let since = |time| now.saturating_sub(time).cast_signed();
    let group = open(db, args)?.group(args.get(3));
    let group = group.ok_or_else(|| no_group(args.get(2), args.get(3)))?;
    let mut out = reply.array(group.consumers().len());
    for consumer in group.consumers() {
        out.map(4);
        field(&mut out, "name").bulk(consumer.name());
        field(&mut out, "pending").count(consumer.pending_len());
        field(&mut out, "idle").int(since(consumer.seen_time));
        field(&mut out, "inactive").int(consumer.active_time.map_or(-1, since));
    }
    out.done()
}
