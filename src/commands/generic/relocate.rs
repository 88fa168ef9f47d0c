//! Moving and copying a value to another key or database. Its deadline goes with it.

use crate::commands::connection::parse_db_index;
use crate::commands::{Args, Command, KeySpec, KeyUse};
use crate::keyspace::{Any, Db, Event, Key};
use crate::resp::{Error, Outcome, Reply};

const SOURCE: KeySpec = KeySpec::at(1, KeyUse::RW_ACCESS_DELETE);
const SAME_OBJECT: Error = Error::new("ERR source and destination objects are the same");

pub const COMMANDS: &[Command] = &[
    Command::write("rename", 3, rename)
        .keys(&[SOURCE, KeySpec::at(2, KeyUse::OW_UPDATE)])
        .doc(
            "key newkey",
            "Renames a key, replacing any that has the new name.",
        ),
    Command::write("renamenx", 3, renamenx)
        .fast()
        .keys(&[SOURCE, KeySpec::at(2, KeyUse::OW_INSERT)])
        .doc("key newkey", "Renames a key, unless the new name is taken."),
    Command::write("copy", -3, copy)
        .denyoom()
        .keys(&[
            KeySpec::at(1, KeyUse::RO_ACCESS),
            KeySpec::at(2, KeyUse::OW_UPDATE),
        ])
        .doc(
            "source destination [DB destination-db] [REPLACE]",
            "Copies a value to another key.",
        ),
    Command::write("move", 3, move_to_db)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
        .doc(
            "key db",
            "Moves a key to another database, unless it exists there.",
        ),
];

fn rename(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    transfer(db, args.key(1), args.key(2))?;
    reply.ok()
}

fn renamenx(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (from, to) = (args.key(1), args.key(2));
    db.check::<Any>(from)?.ok_or(Error::NO_SUCH_KEY)?;
    let is_free = db.check::<Any>(to)?.is_none();
    if is_free {
        transfer(db, from, to)?;
    }
    reply.flag(is_free)
}

fn transfer(db: &mut Db, from: Key, to: Key) -> Result<(), Error> {
    let mut source = db.edit::<Any>(from, Event::generic("rename_from"))?;
    if source.exists() && from.name == to.name {
        return Ok(());
    }
    let (object, deadline) = source.take().ok_or(Error::NO_SUCH_KEY)?;
    drop(source);
    db.edit::<Any>(to, Event::generic("rename_to"))?
        .put(object, deadline);
    Ok(())
}

fn copy(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (mut target_db, mut replace) = (db.index(), false);
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        match &*option {
            b"REPLACE" => replace = true,
            b"DB" => target_db = parse_db_index(options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let (from, to) = (args.key(1), args.key(2));
    if target_db == db.index() && from.name == to.name {
        return Err(SAME_OBJECT);
    }
    let source_db = db.index();
    db.select(target_db);
    if !replace && db.check::<Any>(to)?.is_some() {
        return reply.int(0);
    }
    db.select(source_db);
    let Some(source) = db.inspect(from) else {
        return reply.int(0);
    };
    let (object, deadline) = (source.value().to_object(), source.deadline());
    db.select(target_db);
    db.edit::<Any>(to, Event::generic("copy_to"))?
        .put(object, deadline);
    reply.int(1)
}

fn move_to_db(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, source_db, target_db) = (args.key(1), db.index(), parse_db_index(args.get(2))?);
    if source_db == target_db {
        return Err(SAME_OBJECT);
    }
    db.select(target_db);
    if db.check::<Any>(key)?.is_some() {
        return reply.int(0);
    }
    db.select(source_db);
    let Some((object, deadline)) = db.edit::<Any>(key, Event::generic("move_from"))?.take() else {
        return reply.int(0);
    };
    db.select(target_db);
    db.edit::<Any>(key, Event::generic("move_to"))?
        .put(object, deadline);
    reply.int(1)
}
