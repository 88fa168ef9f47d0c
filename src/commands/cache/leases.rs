//! Reading a key so that one caller loads it, and filling it only if nothing was written meanwhile.

use crate::commands::string::{Lifetime, Unit};
use crate::commands::{Args, Categories, Command, Flags, Handler, KeySpec, KeyUse, Options};
use crate::keyspace::{
    Any, Db, Deadline, Event, Hold, MAX_JITTER_PERCENT, Millis, Str, Token, Wait,
};
use crate::number::parse_int;
use crate::resp::{Error, Outcome, Reply};

const DEFAULT_LEASE: Millis = 10_000;
/// Leaves a deadline within a signed integer.
const MAX_SPAN: i64 = i64::MAX / 2;

pub const COMMANDS: &[Command] = &[
    Command::new("cache.get", -2, Handler::Blocking(get))
        .flags(Flags::READONLY.union(Flags::BLOCKING))
        .waiting_only_if(|args| (2..args.len()).any(|at| args.is(at, "wait")))
        .fast()
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc(
            "key [LEASE milliseconds] [WAIT milliseconds] [REFRESH milliseconds]",
            "Returns a status, a string and a token. Of the callers that miss, one gets a lease to load it.",
        ),
    Command::write("cache.set", -4, set)
        .denyoom()
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::OW_UPDATE)])
        .doc(
            "key token value [EX seconds | PX milliseconds] [JITTER percent]",
            "Stores a string if the lease is still valid.",
        ),
    Command::write("cache.release", -3, release)
        .fast()
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc(
            "key token [ABSENT milliseconds]",
            "Gives a lease up, and with ABSENT tells callers for a while that there is no such thing.",
        ),
];

/// The milliseconds that follow an option.
fn span(options: &mut Options, least: i64, command: &str) -> Result<Millis, Error> {
    match options.int()? {
        span if (least..=MAX_SPAN).contains(&span) => Ok(span.cast_unsigned()),
        _ => Err(Error::invalid_expire_time(command)),
    }
}

fn answer(reply: Reply, status: &str, value: Option<&[u8]>, token: Option<Token>) -> Outcome {
    let mut out = reply.array(3);
    out.status(status);
    out.bulk_or_null(value);
    match token {
        // Text, since some clients would round a number of this size.
        Some(token) => out.bulk_int(token.0),
        None => out.null(),
    }
    out.done()
}

fn busy(reply: Reply) -> Outcome {
    answer(reply, "busy", None, None)
}

fn get(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (mut lease, mut wait, mut refresh) = (DEFAULT_LEASE, 0, 0);
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        match &*option {
            b"LEASE" => lease = span(&mut options, 1, "cache.get")?,
            b"WAIT" => wait = span(&mut options, 0, "cache.get")?,
            b"REFRESH" => refresh = span(&mut options, 0, "cache.get")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let (key, now) = (args.key(1), db.now());
    let until = Deadline(now + lease);
    let is_ageing = |deadline: Deadline| deadline.0 < now + refresh;
    if refresh > 0 && db.deadline_of(key).is_some_and(is_ageing) && db.hold_on(key).is_none() {
        db.check::<Str>(key)?;
        let token = db.grant_lease(key, until)?;
        return answer(reply, "refresh", db.get::<Str>(key)?, Some(token));
    }
    // A waiter's miss has been counted already.
    let is_waiter = db.moment().is_serving_waiter;
    if (!is_waiter || db.check::<Str>(key)?.is_some())
        && let Some(string) = db.get::<Str>(key)?
    {
        return answer(reply, "hit", Some(string), None);
    }
    match db.hold_on(key) {
        None => answer(reply, "miss", None, Some(db.grant_lease(key, until)?)),
        Some(Hold::Absent) => answer(reply, "absent", None, None),
        Some(Hold::Lease) if wait > 0 && db.ask_to_wait(wait_until(now + wait)) => {
            let stats = db.shard(key.address.shard()).stats();
            stats.leases.waits.add((!is_waiter).into());
            reply.encoder().done()
        }
        Some(Hold::Lease) => busy(reply),
    }
}

/// It needs no time to retry at, since the end of a lease wakes the key's waiters.
fn wait_until(deadline: Millis) -> Wait {
    Wait {
        is_wary: true,
        on_timeout: busy,
        ..Wait::new(1..2, "string", Some(Deadline(deadline)))
    }
}

/// Text that is no token is only a lease that is not valid.
fn redeem(db: &mut Db, args: &Args) -> bool {
    parse_int(args.get(2))
        .is_some_and(|token| db.redeem_lease(args.key(1), Token(token.cast_unsigned())))
}

fn set(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (mut lifetime, mut percent) = (Lifetime::Unstated, None);
    let mut options = args.options(4);
    while let Some(option) = options.keyword() {
        match (&*option, lifetime) {
            (b"EX", Lifetime::Unstated) => {
                lifetime = Lifetime::Limited(Unit::Seconds, options.value()?);
            }
            (b"PX", Lifetime::Unstated) => {
                lifetime = Lifetime::Limited(Unit::Millis, options.value()?);
            }
            (b"JITTER", _) => {
                percent = Some(options.int_within(0..=MAX_JITTER_PERCENT.into())? as u8);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let key = args.key(1);
    let deadline = match (lifetime.deadline(db.now(), "cache.set")?, percent) {
        (None, Some(_)) => return Err(Error::new("ERR JITTER needs EX or PX")),
        (Some(deadline), Some(percent)) => Some(db.lengthened(deadline, percent)),
        (deadline, None) => lifetime.jittered(db, key, deadline),
    };
    if !redeem(db, &args) {
        return reply.flag(false);
    }
    let mut value = db.edit::<Any>(key, Event::string("set"))?;
    if deadline.is_some() {
        value.add_event(Event::EXPIRE);
    }
    value.store_string(args.get(3), deadline);
    reply.flag(true)
}

fn release(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let absence = match args.len() {
        3 => None,
        5 if args.is(3, "absent") => Some(span(&mut args.options(4), 1, "cache.release")?),
        _ => return Err(Error::SYNTAX),
    };
    let is_valid = redeem(db, &args);
    if let Some(absence) = absence.filter(|_| is_valid) {
        // After a refresh the old value may still be there, and it is wrong now.
        db.edit::<Any>(args.key(1), Event::DEL)?.delete();
        db.mark_absent(args.key(1), Deadline(db.now() + absence));
    }
    reply.flag(is_valid)
}
