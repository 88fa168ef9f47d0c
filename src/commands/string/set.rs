//! Storing whole strings.

use super::condition::Comparison;
use super::set_options::{Dialect, Lifetime, SetOptions, Unit};
use crate::catalog::{Args, Flags, KeySpec, KeyUse, Keyword, Merge, Tip, Traits};
use crate::commands::{Command, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Exists, Key, Kind, Str, StrLen};

const SET: Event = Event::string("set");

pub const COMMANDS: &[Command] = &[
    Command::write("set", -3, set)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE.union(KeyUse::VARIABLE_FLAGS))])
        .key_finder(set_key)
        .traits(Traits::BRIEF).doc(
            "key value [NX | XX | IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest] [GET] \
             [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
            "Stores a string in place of whatever the key held.",
        ),
    Command::write("setnx", 3, msetnx)
        .denyoom()
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::OW_INSERT)])
        .doc("key value", "Stores a string if the key does not exist."),
    Command::write("setex", 4, setex)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::OW_UPDATE)])
        .traits(Traits::BRIEF).doc("key seconds value", "Stores a string for some seconds."),
    Command::write("psetex", 4, psetex)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::OW_UPDATE)])
        .traits(Traits::BRIEF).doc("key milliseconds value", "Stores a string for some milliseconds."),
    Command::write("getset", 3, getset)
        .denyoom()
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
        .doc("key value", "Stores a string and returns the old one."),
    Command::new("mset", -3, Handler::Split(mset, Merge::Ok))
        .flags(Flags::WRITE)
        .denyoom()
        .keys(&[KeySpec::range(1, -1, 2, KeyUse::OW_UPDATE)])
        .traits(Traits::BRIEF).doc("key value [key value ...]", "Stores several strings at once."),
    Command::write("msetnx", -3, msetnx)
        .denyoom()
        .keys(&[KeySpec::range(1, -1, 2, KeyUse::OW_INSERT)])
        .doc("key value [key value ...]", "Stores several strings if none of the keys exists."),
    Command::write("msetex", -4, msetex)
        .denyoom()
        .keys(&[KeySpec::counted(1, 2, KeyUse::OW_UPDATE)])
        .tips(&[Tip::SplitByKeys, Tip::AllSucceeded]).doc(
            "numkeys key value [key value ...] [NX | XX] \
             [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
            "Stores several strings with one time to live, all or none.",
        ),
];

fn set(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() == 3 {
        db.edit::<Any>(args.key(1), SET)?
            .put_string(args.get(2), None);
        return reply.ok();
    }
    let options = SetOptions::parse(args.options(3), Dialect::Set)?;
    store(db, args.key(1), args.get(2), options, "set", reply)
}

fn set_key(args: &Args, found: &mut dyn FnMut(usize, KeyUse)) {
    let mut usage = KeyUse::OW_UPDATE;
    for word in args.from(3).map(Keyword::new) {
        if &*word == b"GET" {
            return found(1, KeyUse::RW_ACCESS_UPDATE);
        }
        if Comparison::named(&word).is_some() {
            usage = KeyUse::RW_UPDATE;
        }
    }
    found(1, usage);
}

fn setex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    store_for(db, args, Unit::Seconds, "setex", reply)
}

fn psetex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    store_for(db, args, Unit::Millis, "psetex", reply)
}

#[inline]
fn store_for(db: &mut Db, args: Args, unit: Unit, command: &str, reply: Reply) -> Outcome {
    let options = SetOptions {
        lifetime: Lifetime::Limited(unit, args.get(2)),
        ..SetOptions::default()
    };
    store(db, args.key(1), args.get(3), options, command, reply)
}

fn getset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let options = SetOptions {
        returns_old: true,
        ..SetOptions::default()
    };
    store(db, args.key(1), args.get(2), options, "getset", reply)
}

#[inline]
fn store(
    db: &mut Db,
    key: Key,
    string: &[u8],
    options: SetOptions,
    command: &str,
    reply: Reply,
) -> Outcome {
    let deadline = options.lifetime.deadline(db.now(), command)?;
    let deadline = options.lifetime.jittered(db, key, deadline);
    let is_due = deadline.is_some_and(|deadline| db.is_due(deadline.0));
    if options.returns_old {
        db.get::<StrLen>(key)?;
    }
    let mut value = db.edit::<Any>(key, SET)?;
    let mut allowed = options.must_exist != Some(!value.exists());
    if let Some(condition) = options.condition {
        allowed = allowed && condition.holds_for(value.get())?;
    }
    let replied = match (options.returns_old, allowed) {
        (true, true) => reply
            .unbounded()
            .bulk_or_null(value.get().and_then(Str::view)),
        (true, false) => reply.bulk_or_null(value.get().and_then(Str::view)),
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    };
    let deadline = match deadline {
        _ if !allowed => return replied,
        Some(_) if is_due => {
            value.set_event(Event::DEL);
            value.delete();
            return replied;
        }
        Some(_) => {
            value.add_event(Event::EXPIRE);
            deadline
        }
        None if options.lifetime == Lifetime::Keep => value.deadline(),
        None => None,
    };
    value.store_string(string, deadline);
    replied
}

fn mset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    db.edit::<Any>(args.key(0), SET)?
        .store_string(args.get(1), None);
    reply.encoder().done()
}

fn msetnx(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Error::arity("msetnx"));
    }
    let options = SetOptions {
        must_exist: Some(false),
        ..SetOptions::default()
    };
    store_all(db, args, 1..args.len(), options, reply)
}

fn msetex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    const BAD_COUNT: Error = Error::new("ERR invalid numkeys value");

    let count = args.count(1, 1, BAD_COUNT)?;
    if i32::try_from(count).is_err() {
        return Err(BAD_COUNT);
    }
    let end = 2 + 2 * count;
    if end > args.len() {
        return Err(Error::new("ERR wrong number of key-value pairs"));
    }
    let dialect = match db.is_replaying() {
        true => Dialect::LoggedMSetEx,
        false => Dialect::MSetEx,
    };
    let options = SetOptions::parse(args.options(end), dialect)?;
    store_all(db, args, 2..end, options, reply)
}

/// Stores the keys and values that alternate in `pairs`, unless any key fails NX or XX.
#[inline]
fn store_all(
    db: &mut Db,
    args: Args,
    pairs: std::ops::Range<usize>,
    options: SetOptions,
    reply: Reply,
) -> Outcome {
    let deadline = options.lifetime.deadline(db.now(), "msetex")?;
    let positions = pairs.step_by(2);
    if let Some(must_exist) = options.must_exist {
        for at in positions.clone() {
            if db.check::<Exists>(args.key(at))?.is_some() != must_exist {
                return reply.flag(false);
            }
        }
    }
    for at in positions {
        let key = args.key(at);
        let deadline = options.lifetime.jittered(db, key, deadline);
        let mut value = db.edit::<Any>(key, SET)?;
        if deadline.is_some() {
            // Redis announces these in the opposite order to SET's.
            value.set_event(Event::EXPIRE);
            value.add_event(SET);
        }
        let kept = value
            .deadline()
            .filter(|_| options.lifetime == Lifetime::Keep);
        value.store_string(args.get(at + 1), deadline.or(kept));
    }
    reply.flag(true)
}
