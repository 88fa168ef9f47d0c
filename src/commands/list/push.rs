//! Adding to the ends of a list.

use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::resp::{Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::Collection;
use crate::store::types::list::{End, List};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_INSERT)];
const SYNTAX: &str = "key element [element ...]";

pub const COMMANDS: &[Command] = &[
    Command::write("lpush", -3, lpush)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc(SYNTAX, "Adds elements to the head of a list."),
    Command::write("rpush", -3, rpush)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc(SYNTAX, "Adds elements to the tail of a list."),
    Command::write("lpushx", -3, lpushx)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc(SYNTAX, "Adds elements to the head of a list that exists."),
    Command::write("rpushx", -3, rpushx)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc(SYNTAX, "Adds elements to the tail of a list that exists."),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum IfMissing {
    Create,
    Skip,
}

pub fn push_event(end: End) -> Event {
    match end {
        End::Front => Event::list("lpush"),
        End::Back => Event::list("rpush"),
    }
}

fn lpush(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    push(db, args, End::Front, IfMissing::Create, reply)
}

fn rpush(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    push(db, args, End::Back, IfMissing::Create, reply)
}

fn lpushx(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    push(db, args, End::Front, IfMissing::Skip, reply)
}

fn rpushx(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    push(db, args, End::Back, IfMissing::Skip, reply)
}

#[inline]
fn push(db: &mut Db, args: Args, end: End, if_missing: IfMissing, reply: Reply) -> Outcome {
    let limits = db.limits();
    let mut key = db.edit::<List>(args.key(1), push_event(end))?;
    if if_missing == IfMissing::Skip && !key.exists() {
        return reply.count(0);
    }
    let list = key.change();
    list.push_all(end, args.from(2), limits);
    reply.count(list.len())
}
