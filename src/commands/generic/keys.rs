//! Deleting keys, and asking whether they exist.

use crate::catalog::{Args, Flags, KeySpec, KeyUse, Merge, Traits};
use crate::commands::{Command, Handler};
use crate::resp::{Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Exists};

const DELETED: &[KeySpec] = &[KeySpec::range(1, -1, 1, KeyUse::RM_DELETE)];
const COUNTED: &[KeySpec] = &[KeySpec::range(1, -1, 1, KeyUse::RO)];

pub const COMMANDS: &[Command] = &[
    Command::new("del", -2, Handler::Split(del, Merge::Sum))
        .flags(Flags::WRITE)
        .keys(DELETED)
        .traits(Traits::BRIEF)
        .doc(
            "key [key ...]",
            "Deletes keys. Large values are freed in the background.",
        ),
    Command::new("unlink", -2, Handler::Split(del, Merge::Sum))
        .flags(Flags::WRITE)
        .fast()
        .keys(DELETED)
        .doc("key [key ...]", "Deletes keys, as DEL does."),
    Command::new("exists", -2, Handler::Split(exists, Merge::Sum))
        .flags(Flags::READONLY)
        .fast()
        .keys(COUNTED)
        .doc("key [key ...]", "Counts how many of the keys exist."),
    Command::new("touch", -2, Handler::Split(touch, Merge::Sum))
        .flags(Flags::READONLY)
        .fast()
        .keys(COUNTED)
        .doc(
            "key [key ...]",
            "Marks keys as used, and counts those that exist.",
        ),
    Command::read("type", 2, type_of)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO)])
        .doc("key", "Names the type of a key's value."),
];

fn del(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.tally(db.edit::<Any>(args.key(0), Event::DEL)?.delete())
}

fn exists(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.tally(db.inspect(args.key(0)).is_some())
}

fn touch(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.set_touch(crate::store::keyspace::Touch::Yes);
    reply.tally(db.get::<Exists>(args.key(0))?.is_some())
}

fn type_of(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.status(
        db.inspect(args.key(1))
            .map_or("none", |entry| entry.type_name()),
    )
}
