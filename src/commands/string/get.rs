//! Reading and writing whole strings.

use crate::commands::{Args, Command, Flags, Handler, KeySpec, KeyUse, Merge};
use crate::keyspace::{Any, Db, Event, Str};
use crate::resp::{Outcome, Reply};

pub const COMMANDS: &[Command] = &[
    Command::read("get", 2, get)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc("key", "Returns a string."),
    Command::new("mget", -2, Handler::Split(mget, Merge::Array))
        .flags(Flags::READONLY)
        .fast()
        .keys(&[KeySpec::range(1, -1, 1, KeyUse::RO_ACCESS)])
        .doc(
            "key [key ...]",
            "Returns several strings, with a null for each key that holds none.",
        ),
    Command::new("mset", -3, Handler::Split(mset, Merge::Ok))
        .flags(Flags::WRITE)
        .denyoom()
        .keys(&[KeySpec::range(1, -1, 2, KeyUse::OW_UPDATE)])
        .doc(
            "key value [key value ...]",
            "Stores several strings at once.",
        ),
];

fn get(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.bulk_or_null(db.get::<Str>(args.key(1))?)
}

fn mget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.bulk_or_null(db.get::<Str>(args.key(0)).unwrap_or(None))
}

fn mset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.edit::<Any>(args.key(0), Event::string("set"))?
        .put_string(args.get(1), None);
    reply.ok()
}
