//! Setting, reading and removing a key's deadline.

use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::primitives::time::{Deadline, Millis};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event};

const CHANGED: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_UPDATE)];
const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

const SECONDS: i64 = 1000;
const MILLISECONDS: i64 = 1;

pub const COMMANDS: &[Command] = &[
    Command::write("expire", -3, |db, args, reply| {
        expire(db, args, reply, SECONDS, db.now())
    })
    .fast()
    .keys(CHANGED)
    .doc(
        "key seconds [NX | XX | GT | LT]",
        "Makes a key expire after some seconds.",
    ),
    Command::write("pexpire", -3, |db, args, reply| {
        expire(db, args, reply, MILLISECONDS, db.now())
    })
    .fast()
    .keys(CHANGED)
    .doc(
        "key milliseconds [NX | XX | GT | LT]",
        "Makes a key expire after some milliseconds.",
    ),
    Command::write("expireat", -3, |db, args, reply| {
        expire(db, args, reply, SECONDS, 0)
    })
    .fast()
    .keys(CHANGED)
    .doc(
        "key unix-time-seconds [NX | XX | GT | LT]",
        "Makes a key expire at a Unix time in seconds.",
    ),
    Command::write("pexpireat", -3, |db, args, reply| {
        expire(db, args, reply, MILLISECONDS, 0)
    })
    .fast()
    .keys(CHANGED)
    .doc(
        "key unix-time-milliseconds [NX | XX | GT | LT]",
        "Makes a key expire at a Unix time in milliseconds.",
    ),
    Command::write("persist", 2, persist)
        .fast()
        .keys(CHANGED)
        .doc("key", "Removes a key's deadline."),
    Command::read("ttl", 2, |db, args, reply| {
        time_left(db, args, reply, SECONDS, db.now())
    })
    .fast()
    .keys(READ)
    .tips(&[Tip::RandomOutput])
    .doc("key", "Returns the seconds that a key has left."),
    Command::read("pttl", 2, |db, args, reply| {
        time_left(db, args, reply, MILLISECONDS, db.now())
    })
    .fast()
    .keys(READ)
    .tips(&[Tip::RandomOutput])
    .doc("key", "Returns the milliseconds that a key has left."),
    Command::read("expiretime", 2, |db, args, reply| {
        time_left(db, args, reply, SECONDS, 0)
    })
    .fast()
    .keys(READ)
    .doc("key", "Returns a key's deadline as a Unix time in seconds."),
    Command::read("pexpiretime", 2, |db, args, reply| {
        time_left(db, args, reply, MILLISECONDS, 0)
    })
    .fast()
    .keys(READ)
    .doc(
        "key",
        "Returns a key's deadline as a Unix time in milliseconds.",
    ),
];

#[derive(Default)]
struct Conditions {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
}

impl Conditions {
    fn parse(args: &Args) -> Result<Self, Error> {
        let mut given = Self::default();
        let mut options = args.options(3);
        while let Some(option) = options.keyword() {
            match &*option {
                b"NX" => given.nx = true,
                b"XX" => given.xx = true,
                b"GT" => given.gt = true,
                b"LT" => given.lt = true,
                _ => {
                    return Err(Error::quoting(
                        "ERR Unsupported option ",
                        options.last(),
                        "",
                    ));
                }
            }
        }
        if given.nx && (given.xx || given.gt || given.lt) {
            return Err(Error::new(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if given.gt && given.lt {
            return Err(Error::new(
                "ERR GT and LT options at the same time are not compatible",
            ));
        }
        Ok(given)
    }

    /// A key without a deadline counts as living forever.
    fn allow(&self, old: Option<Deadline>, new: Deadline) -> bool {
        match old {
            None => !self.xx && !self.gt,
            Some(old) => !self.nx && (!self.gt || new > old) && (!self.lt || new < old),
        }
    }
}

/// Sets a deadline from an argument that counts `unit` milliseconds from `origin`.
fn expire(db: &mut Db, args: Args, reply: Reply, unit: i64, origin: Millis) -> Outcome {
    let conditions = Conditions::parse(&args)?;
    let when = args
        .int(2)?
        .checked_mul(unit)
        .and_then(|span| span.checked_add(origin as i64));
    let name = || String::from_utf8_lossy(args.command()).to_lowercase();
    let when = when.ok_or_else(|| Error::invalid_expire_time(&name()))?;
    let mut deadline = Deadline(when.max(0).unsigned_abs());
    if origin != 0 {
        deadline = db.jittered(args.key(1), deadline);
    }
    // A TTL that is not positive is over at once, even if its origin is later than the turn's time.
    let is_due = db.is_due(deadline.0) || (when <= origin as i64 && !db.is_replaying());
    let mut key = db.edit::<Any>(args.key(1), Event::EXPIRE)?;
    if !key.exists() && is_due {
        key.remove();
    }
    if !key.exists() || !conditions.allow(key.deadline(), deadline) {
        return reply.int(0);
    }
    key.expire_at(deadline, is_due);
    reply.int(1)
}

fn persist(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Any>(args.key(1), Event::generic("persist"))?;
    let had_deadline = key.deadline().is_some();
    if had_deadline {
        key.set_deadline(None);
    }
    reply.flag(had_deadline)
}

/// Replies with the deadline, counted in `unit` milliseconds from `origin` and rounded to the nearest.
fn time_left(db: &mut Db, args: Args, reply: Reply, unit: i64, origin: Millis) -> Outcome {
    let unit = unit as u64;
    reply.int(
        match db.inspect(args.key(1)).map(|entry| entry.deadline()) {
            None => -2,
            Some(None) => -1,
            Some(Some(deadline)) => ((deadline.0.saturating_sub(origin) + unit / 2) / unit) as i64,
        },
    )
}
