//! Reading whole strings.

use super::set_options::{Dialect, Lifetime, SetOptions};
use crate::catalog::{Args, Flags, KeySpec, KeyUse, Merge};
use crate::commands::{Command, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Key, LENT_BYTES, Str};

pub const COMMANDS: &[Command] = &[
    Command::read("get", 2, get)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc("key", "Returns a string."),
    Command::new("mget", -2, Handler::Split(mget, Merge::Array))
        .flags(Flags::READONLY)
        .fast()
        .keys(&[KeySpec::range(1, -1, 1, KeyUse::RO_ACCESS)])
        .doc("key [key ...]", "Returns several strings, with a null for each key that holds none."),
    Command::write("getdel", 2, getdel)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_DELETE)])
        .doc("key", "Returns a string and deletes its key."),
    Command::write("getex", -2, getex)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
        .doc(
            "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST]",
            "Returns a string, and sets or clears its time to live.",
        ),
];

fn get(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    give(db, args.key(1), reply, |_| Err(Error::WRONG_TYPE))
}

fn mget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    give(db, args.key(0), reply, |reply| reply.null())
}

#[inline(always)]
fn give(db: &mut Db, key: Key, reply: Reply, on_other_type: fn(Reply) -> Outcome) -> Outcome {
    match db.get::<Str>(key) {
        Ok(Some(string)) if string.len() >= LENT_BYTES => {
            let whole = 0..string.len();
            db.lend(key, whole, reply)
        }
        Ok(string) => reply.bulk_or_null(string),
        Err(_) => on_other_type(reply),
    }
}

fn getdel(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let Some(string) = db.get::<Str>(args.key(1))? else {
        db.invalidate(args.key(1));
        return reply.null();
    };
    let replied = reply.unbounded().bulk(string);
    db.edit::<Any>(args.key(1), Event::DEL)?.delete();
    replied
}

fn getex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.now();
    let lifetime = SetOptions::parse(args.options(2), Dialect::GetEx)?.lifetime;
    let Some(string) = db.get::<Str>(args.key(1))? else {
        return reply.null();
    };
    let deadline = lifetime.deadline(now, "getex")?;
    let replied = reply.bulk(string);
    if lifetime == Lifetime::Unstated {
        return replied;
    }
    let deadline = lifetime.jittered(db, args.key(1), deadline);
    let is_due = deadline.is_some_and(|deadline| db.is_due(deadline.0));
    let mut value = db.edit::<Any>(args.key(1), Event::EXPIRE)?;
    match deadline {
        Some(deadline) => value.expire_at(deadline, is_due),
        None if value.deadline().is_some() => {
            value.set_event(Event::generic("persist"));
            value.set_deadline(None);
            value.log_on_key("PERSIST", |_| {});
        }
        None => {}
    }
    replied
}
