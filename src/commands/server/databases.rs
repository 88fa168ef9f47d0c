//! Counting, emptying and swapping whole databases.

use super::persistence::ask;
use crate::commands::{Args, Categories, Command, Context, Flags, Handler};
use crate::keyspace::{Database, Db, DbIndex, Flush};
use crate::number::parse_int;
use crate::persistence::Request;
use crate::resp::{Error, Outcome, Reply};

const DESTRUCTIVE: Categories = Categories::KEYSPACE.union(Categories::DANGEROUS);

pub const COMMANDS: &[Command] = &[
    Command::new("dbsize", 1, Handler::Keyspace(dbsize))
        .flags(Flags::READONLY)
        .fast()
        .categories(Categories::KEYSPACE)
        .doc("", "Counts the keys in the database."),
    Command::new("flushdb", -1, Handler::Keyspace(flushdb))
        .flags(Flags::WRITE)
        .categories(DESTRUCTIVE)
        .doc("[ASYNC | SYNC]", "Deletes every key in the database."),
    Command::new("flushall", -1, Handler::Server(flushall))
        .flags(Flags::WRITE)
        .categories(DESTRUCTIVE)
        .doc("[ASYNC | SYNC]", "Deletes every key in every database."),
    Command::new("swapdb", 3, Handler::Keyspace(swapdb))
        .flags(Flags::WRITE)
        .fast()
        .categories(DESTRUCTIVE)
        .doc("index1 index2", "Swaps the contents of two databases."),
];

fn dbsize(db: &mut Db, _: Args, reply: Reply) -> Outcome {
    reply.count(db.parts(db.index()).map(Database::len).sum())
}

pub fn flush_mode(args: &Args) -> Result<Flush, Error> {
    match args.len() {
        1 => Ok(Flush::Now),
        2 if args.is(1, "sync") => Ok(Flush::Now),
        2 if args.is(1, "async") => Ok(Flush::Background),
        _ => Err(Error::SYNTAX),
    }
}

fn flushdb(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.flush(db.index(), flush_mode(&args)?);
    db.invalidate_everything();
    reply.ok()
}

fn flushall(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mode = flush_mode(&args)?;
    DbIndex::all().for_each(|index| db.flush(index, mode));
    db.invalidate_everything();
    if context.config.persistence.save.is_empty() {
        return reply.ok();
    }
    let changes = context.admin.stats.changes();
    ask(
        context,
        |promise| Request::Flushed { changes, promise },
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
