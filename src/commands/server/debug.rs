//! DEBUG, for tests. It is off unless `enable-debug-command` says otherwise.

use std::time::Duration;

use super::{OPERATOR, digest};
use crate::catalog::{Args, Keyword};
use crate::commands::generic::{encoding_of, serialized_len};
use crate::commands::{Command, Context, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::control::{ControlRequest, ReloadSource};
use crate::store::keyspace::{Any, Db, Event, Slot, Usage};

pub const COMMANDS: &[Command] = &[Command::new("debug", -2, Handler::Server(debug))
    .flags(OPERATOR)
    .doc(
        "subcommand [argument ...]",
        "Aids tests, if `enable-debug-command` allows it. DEBUG HELP lists the subcommands.",
    )];

const HELP: &[&str] = &[
    "DEBUG <subcommand> [<argument> ...], where the subcommand is one of:",
    "COMPRESS-SHORT-VALUES",
    "    From now on, compression takes values of any length, even if they grow.",
    "DIGEST",
    "    Gives a digest of all keys and values.",
    "DIGEST-VALUE [key ...]",
    "    Gives a digest of each key's value.",
    "ERROR message",
    "    Replies with that error.",
    "INTERNAL_SECRET",
    "    Gives a short checksum of the secret with which a cluster's nodes log in to each other.",
    "LOADAOF",
    "    Replaces the data with what the AOF holds.",
    "LOG message",
    "    Writes to the log, as a warning.",
    "OBJECT key",
    "    Describes how a value is stored.",
    "POPULATE count [prefix [size]]",
    "    Creates those of the strings prefix:0 and on that do not exist.",
    "RELOAD [NOSAVE]",
    "    Saves the RDB, unless told not to, and replaces the data with what that holds.",
    "SET-ACTIVE-EXPIRE 0|1",
    "    With 0, an expired key is removed only when a command meets it.",
    "SLEEP seconds",
    "    Holds all shards for that long.",
];

/// About what a short key and its value take.
const BYTES_PER_KEY: usize = 48;

const NOT_ALLOWED: Error = Error::new(
    "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run \
     it from a local connection, otherwise you need to set this option in the configuration file, and \
     then restart the server.",
);

fn debug(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let is_local = context.client.endpoints.remote.is_local();
    if !context.config.process.debug_command.admits(is_local) {
        return Err(NOT_ALLOWED);
    }
    match (&*Keyword::new(args.get(1)), args.len()) {
        (b"COMPRESS-SHORT-VALUES", 2) => {
            (context.server).edit_config(|config| config.data.compression.shortest_value = 1);
            reply.ok()
        }
        (b"HELP", 2) => {
            let mut lines = reply.array(HELP.len());
            HELP.iter().for_each(|line| lines.status(line));
            lines.done()
        }
        (b"DIGEST", 2) => digest::of_all(db, reply),
        (b"DIGEST-VALUE", _) => {
            digest::of_values(db, (2..args.len()).map(|at| args.key(at)), reply)
        }
        (b"ERROR", 3) => Err(Error::quoting("", args.get(2), "")),
        (b"INTERNAL_SECRET", 2) => {
            let membership = context.server.membership.get().ok_or(Error::NO_CLUSTER)?;
            reply.count(Slot::of(&membership.view().secret().0).index())
        }
        (b"LOADAOF", 2) => reload(context, ReloadSource::Aof, reply),
        (b"RELOAD", 2) => reload(context, ReloadSource::NewRdb, reply),
        (b"RELOAD", 3) if args.is(2, "nosave") => reload(context, ReloadSource::OldRdb, reply),
        (b"RELOAD", _) => Err(Error::new(
            "ERR DEBUG RELOAD only supports the NOSAVE option.",
        )),
        (b"SET-ACTIVE-EXPIRE", 3) => {
            let is_on = args.int(2)? != 0;
            (context.server).edit_config(|config| config.data.expires_in_background = is_on);
            reply.ok()
        }
        (b"LOG", 3) => {
            tracing::warn!("DEBUG LOG: {}", args.get(2).escape_ascii());
            reply.ok()
        }
        (b"OBJECT", 3) => object(db, args, reply),
        (b"POPULATE", 3..=5) => populate(db, args, reply),
        (b"SLEEP", 3) => {
            let pause = Duration::try_from_secs_f64(args.double(2)?);
            std::thread::sleep(pause.or(Err(Error::NOT_POSITIVE))?);
            reply.ok()
        }
        _ => Err(args.subcommand_misuse()),
    }
}

fn reload(context: &Context, source: ReloadSource, reply: Reply) -> Outcome {
    if context.server.status.get().contains(StatusFlags::LOADING) {
        return Err(Error::LOADING);
    }
    let deferred = context.defer();
    let deferred = deferred.ok_or(Error::new(
        "ERR The data cannot be reloaded in a transaction",
    ))?;
    (context.server.control).ask(ControlRequest::Reload(source, deferred));
    reply.encoder().done()
}

fn object(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let meter = db.exec().meter();
    let limits = db.limits();
    let entry = db
        .inspect_quietly(args.key(2))
        .ok_or(Error::new("ERR no such key"))?;
    let usage = match meter.usage(entry.stamp()) {
        Usage::Frequency(counter) => format!("lfu_freq:{counter}"),
        _ => format!("lru_seconds_idle:{}", meter.idle_ms(entry.stamp()) / 1000),
    };
    reply.status(&format!(
        "Value refcount:1 encoding:{} serializedlength:{} {usage}",
        encoding_of(entry),
        entry.with_value(|value| serialized_len(value, limits)),
    ))
}

fn populate(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let count = args.count(2, 0, Error::NOT_POSITIVE)?;
    let prefix = args.optional(3).unwrap_or(b"key");
    let size = match args.len() {
        5 => args.int_within(4, 0..=db.settings().max_string_len as i64)? as usize,
        _ => 0,
    };
    db.has_room_for(count.saturating_mul(prefix.len() + size + BYTES_PER_KEY))?;
    for number in 0..count {
        let name = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size, 0);
        }
        let mut key = db.edit::<Any>(args.other_key(&name), Event::NONE)?;
        if !key.exists() {
            key.store_string(&value, None);
        }
    }
    reply.ok()
}
