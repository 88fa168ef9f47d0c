//! Counting, emptying and swapping whole databases.

use super::persistence::ask;
use crate::catalog::{Args, Categories, DatabaseUse, Flags, Tip};
use crate::commands::{Command, Context, Handler, MapReduce};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::control::ControlRequest;
use crate::store::keyspace::{Db, Flush, Settings};

const DESTRUCTIVE: Categories = Categories::KEYSPACE.union(Categories::DANGEROUS);

pub const COMMANDS: &[Command] = &[
    Command::new("dbsize", 1, Handler::MapReduce(&DBSIZE))
        .flags(Flags::READONLY)
        .fast()
        .categories(Categories::KEYSPACE)
        .tips(&[Tip::ToAllShards, Tip::MergeBySum])
        .doc("", "Counts the keys in the database."),
    Command::new("flushdb", -1, Handler::Keyspace(flushdb))
        .flags(Flags::WRITE)
        .categories(DESTRUCTIVE)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .doc("[ASYNC | SYNC]", "Deletes every key in the database."),
    Command::new("flushall", -1, Handler::Server(flushall))
        .flags(Flags::WRITE)
        .categories(DESTRUCTIVE)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .databases(DatabaseUse::All)
        .doc("[ASYNC | SYNC]", "Deletes every key in every database."),
    Command::new("swapdb", 3, Handler::Keyspace(swapdb))
        .flags(Flags::WRITE)
        .fast()
        .categories(DESTRUCTIVE)
        .databases(DatabaseUse::Named(|_, at| at > 0))
        .doc("index1 index2", "Swaps the contents of two databases."),
];

const DBSIZE: MapReduce = MapReduce {
    map: |db, shard, _| Box::new(db.served_keys(shard)),
    reduce: |_, counts, _, reply| {
        let counts = counts
            .iter()
            .flat_map(|count| count.downcast_ref::<usize>());
        reply.count(counts.sum())
    },
    reads_server: false,
};

pub fn flush_mode(args: &Args, settings: &Settings) -> Result<Flush, Error> {
    match args.len() {
        1 if settings.flushes_in_background => Ok(Flush::Background),
        1 => Ok(Flush::Now),
        2 if args.is(1, "sync") => Ok(Flush::Now),
        2 if args.is(1, "async") => Ok(Flush::Background),
        _ => Err(Error::SYNTAX),
    }
}

fn flushdb(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.flush(db.index(), flush_mode(&args, db.settings())?);
    db.invalidate_everything();
    reply.ok()
}

fn flushall(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.flush_all(flush_mode(&args, db.settings())?);
    db.invalidate_everything();
    if context.config.persistence.save.is_empty() {
        return reply.ok();
    }
    let changes = context.server.stats.changes();
    ask(
        context,
        |deferred| ControlRequest::Flushed { changes, deferred },
        reply,
        "OK",
    )
}

fn swapdb(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.settings().check_standalone("SWAPDB")?;
    let index = |at, error| {
        let number = parse_int(args.get(at)).filter(|&number| i32::try_from(number).is_ok());
        number
            .map(|number| db.settings().database(number))
            .ok_or(Error::new(error))
    };
    let first = index(1, "ERR invalid first DB index")?;
    let second = index(2, "ERR invalid second DB index")?;
    let (first, second) = first.zip(second).ok_or(Error::NO_SUCH_DB)?;
    db.swap(first, second);
    if first != second {
        db.invalidate_everything();
    }
    reply.ok()
}
