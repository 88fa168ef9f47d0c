//! OBJECT: how a value is stored, and when it was last used.

use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::table::DataHandler;
use crate::commands::{Command, Handler};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Entry, Kind, Order, Str, Value};

pub const COMMANDS: &[Command] =
    &[
        Command::new("object", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Inspects how values are stored."),
    ];

const SUBCOMMANDS: &[Command] = &[
    inspection(
        "object|encoding",
        encoding,
        "Names a value's encoding, in Redis's terms.",
    ),
    inspection(
        "object|freq",
        frequency,
        "Returns a key's LFU counter under an LFU policy, or its rank from 0 to 7 under `allkeys-adaptive`.",
    ),
    inspection(
        "object|idletime",
        idle_time,
        "Returns the seconds since a key was last used.",
    ),
    inspection(
        "object|refcount",
        references,
        "Returns 1, since keys share no values.",
    ),
    Command::help("object|help"),
];

const fn inspection(name: &'static str, handler: DataHandler, summary: &'static str) -> Command {
    const KEY: &[KeySpec] = &[KeySpec::at(2, KeyUse::RO)];
    Command::read(name, 3, handler)
        .keys(KEY)
        .tips(&[Tip::RandomOutput])
        .doc("key", summary)
}

fn encoding(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let entry = db.inspect_quietly(args.key(2));
    reply.bulk_or_null(entry.map(|entry| encoding_of(entry).as_bytes()))
}

pub fn encoding_of(entry: Entry) -> &'static str {
    entry.with_value(|value| {
        let of_collection = value.collection_encoding();
        of_collection.unwrap_or_else(|| string_encoding(entry, value))
    })
}

/// What Redis would call this string. Here all strings are stored as text.
fn string_encoding(entry: Entry, value: Value) -> &'static str {
    const EMBEDDED_KEY_AND_STRING: usize = 41;
    match Str::view(value).filter(|_| !entry.was_edited()) {
        Some(string) if parse_int(string).is_some() => "int",
        Some(string) if entry.key().len() + string.len() <= EMBEDDED_KEY_AND_STRING => "embstr",
        _ => "raw",
    }
}

fn frequency(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let meter = db.exec().meter();
    let order = db.settings().eviction.order();
    match db.inspect_quietly(args.key(2)) {
        Some(entry) if order == Order::Lfu => reply.int(meter.frequency(entry.stamp()).into()),
        Some(entry) if order == Order::Adaptive => reply.count(meter.rank(entry.stamp())),
        Some(_) => Err(untracked("not selected, access frequency")),
        None => reply.null(),
    }
}

fn idle_time(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let meter = db.exec().meter();
    let is_counted = db.settings().eviction.order() == Order::Lfu;
    match db.inspect_quietly(args.key(2)) {
        Some(_) if is_counted => Err(untracked("selected, idle time")),
        Some(entry) => reply.int((meter.idle_ms(entry.stamp()) / 1000) as i64),
        None => reply.null(),
    }
}

fn untracked(what: &str) -> Error {
    Error::from(format!(
        "ERR An LFU maxmemory policy is {what} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

fn references(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    match db.inspect_quietly(args.key(2)) {
        Some(_) => reply.int(1),
        None => reply.null(),
    }
}
