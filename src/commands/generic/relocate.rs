//! Moving and copying a value to another key or database. Its deadline and metadata go with it.

use crate::catalog::{Args, DatabaseUse, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::connection::parse_db_index;
use crate::primitives::time::Deadline;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, EventClass, Exists, Key, Metadata, Notice, Object};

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
        .databases(DatabaseUse::SelectedAndNamed(|args, at| {
            at > 3 && args.is(at - 1, "db")
        }))
        .doc(
            "source destination [DB destination-db] [REPLACE]",
            "Copies a value to another key.",
        ),
    Command::write("move", 3, move_to_db)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
        .databases(DatabaseUse::SelectedAndNamed(|_, at| at == 2))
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
    let from = args.key(1);
    let to = args.key(2);
    db.check::<Exists>(from)?.ok_or(Error::NO_SUCH_KEY)?;
    let is_free = db.check::<Exists>(to)?.is_none();
    if is_free {
        transfer(db, from, to)?;
    }
    reply.flag(is_free)
}

fn transfer(db: &mut Db, from: Key, to: Key) -> Result<(), Error> {
    let mut source = db
        .edit::<Any>(from, Event::generic("rename_from"))?
        .uncounted();
    if source.exists() && from.name == to.name {
        return Ok(());
    }
    let value = source.take().ok_or(Error::NO_SUCH_KEY)?;
    drop(source);
    arrive(
        db,
        to,
        Event::generic("rename_to"),
        value,
        Some("rename_from"),
    )
}

/// Stores a value that comes from another key. If it was moved, its removal has just been announced. Redis
/// announces the new key first, then the move, and last whatever was overwritten.
fn arrive(
    db: &mut Db,
    key: Key,
    event: Event,
    (object, deadline, metadata): (Object, Option<Deadline>, Metadata),
    departure: Option<&str>,
) -> Result<(), Error> {
    let notices = &db.exec().notices;
    let has_left = notices
        .last()
        .is_some_and(|last| Some(last.event.name) == departure);
    let first = notices.len() - usize::from(has_left);
    let mut target = db.edit::<Any>(key, event)?;
    target.adopt(object, deadline);
    target.set_blessed(false);
    target.put_metadata(&metadata);
    drop(target);
    order_arrival(&mut db.exec().notices[first..]);
    Ok(())
}

/// Puts the events of a value's arrival under a key in Redis's order.
pub(super) fn order_arrival(notices: &mut [Notice]) {
    notices.sort_by_key(|notice| match notice.event.class {
        EventClass::NEW => 1,
        EventClass::GENERIC if notice.event != Event::DEL => 2,
        EventClass::OVERWRITTEN | EventClass::TYPE_CHANGED => 3,
        // The expiry of an old value under the key comes first.
        _ => 0,
    });
}

fn copy(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut target_db = db.index();
    let mut replace = false;
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        match &*option {
            b"REPLACE" => replace = true,
            b"DB" => target_db = parse_db_index(options.value()?, db.settings())?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if target_db != db.index() {
        db.settings()
            .check_standalone("Copying to another database")?;
    }
    let from = args.key(1);
    let to = args.key(2);
    if target_db == db.index() && from.name == to.name {
        return Err(SAME_OBJECT);
    }
    let source_db = db.index();
    if db.inspect(from).is_none() {
        return reply.int(0);
    }
    db.select(target_db);
    if !replace && db.check::<Exists>(to)?.is_some() {
        return reply.int(0);
    }
    db.select(source_db);
    let source = db.edit::<Any>(from, Event::NONE)?;
    let value = (
        source.get().ok_or(Error::NO_SUCH_KEY)?.to_object(),
        source.deadline(),
        source.metadata(),
    );
    drop(source);
    db.has_room_in(to, value.0.heap_bytes())?;
    db.select(target_db);
    arrive(db, to, Event::generic("copy_to"), value, None)?;
    reply.int(1)
}

fn move_to_db(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.settings().check_standalone("MOVE")?;
    let key = args.key(1);
    let source_db = db.index();
    let target_db = parse_db_index(args.get(2), db.settings())?;
    if source_db == target_db {
        return Err(SAME_OBJECT);
    }
    db.select(target_db);
    if db.check::<Exists>(key)?.is_some() {
        return reply.int(0);
    }
    db.select(source_db);
    let Some(value) = db
        .edit::<Any>(key, Event::generic("move_from"))?
        .uncounted()
        .take()
    else {
        return reply.int(0);
    };
    db.select(target_db);
    arrive(db, key, Event::generic("move_to"), value, Some("move_from"))?;
    reply.int(1)
}
