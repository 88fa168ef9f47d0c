//! What the holder of a lease may do with it: fill the key if nothing was written meanwhile, ask for more time, or
//! give up.

use crate::catalog::{Args, Categories, KeySpec, KeyUse, Options};
use crate::commands::Command;
use crate::commands::string::{Lifetime, Unit};
use crate::primitives::number::parse_int;
use crate::primitives::time::{Deadline, Millis};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{
    Any, Db, Event, LeaseHold, MAX_GRACE, MAX_JITTER_PERCENT, Token, check_tags,
};

/// A longer lease or backoff is cut down to ten minutes, so that one caller cannot block a key for good.
const MAX_LEASE: Millis = 600_000;
/// The longest duration, chosen so that a deadline fits in a signed integer.
const MAX_SPAN: i64 = i64::MAX / 2;

pub const COMMANDS: &[Command] = &[
    Command::write("cache.set", -4, set)
        .denyoom()
        .spending_lease(token)
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::OW_UPDATE)])
        .doc(
            "key token value [EX seconds | PX milliseconds] [JITTER percent] [STALE milliseconds] [TAGS tag [tag ...]]",
            "Stores a string if the lease is still valid.",
        ),
    Command::write("cache.extend", 4, extend)
        .fast()
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::OW_UPDATE)])
        .doc("key token milliseconds", "Makes a lease that is still valid last this long from now."),
    Command::write("cache.release", -3, release)
        .fast()
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc(
            "key token [ABSENT milliseconds [TAGS tag [tag ...]] | BACKOFF milliseconds]",
            "Gives a lease up, and may tell callers for a while that there is no such thing, or not to load it.",
        ),
];

/// The milliseconds that follow an option.
pub(super) fn span(options: &mut Options, least: i64, command: &str) -> Result<Millis, Error> {
    match options.int()? {
        span if (least..=MAX_SPAN).contains(&span) => Ok(span.cast_unsigned()),
        _ => Err(Error::invalid_expire_time(command)),
    }
}

pub(super) fn lease_span(options: &mut Options, command: &str) -> Result<Millis, Error> {
    Ok(span(options, 1, command)?.min(MAX_LEASE))
}

pub(super) fn grace(options: &mut Options, command: &str) -> Result<Millis, Error> {
    Ok(span(options, 1, command)?.min(MAX_GRACE))
}

/// A malformed token is invalid, and no error.
fn token(args: &Args) -> Option<Token> {
    parse_int(args.get(2)).map(|token| Token(token.cast_unsigned()))
}

/// Ends the command's lease, and says whether it was valid. The arguments from `first_tag` on are the result's tags.
fn redeem(db: &mut Db, args: &Args, first_tag: usize) -> Result<bool, Error> {
    check_tags(args.from(first_tag))?;
    Ok(token(args).is_some_and(|it| db.redeem_lease(args.key(1), it, args.from(first_tag))))
}

fn set(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut lifetime = Lifetime::Unstated;
    let (mut percent, mut stale_for, mut first_tag) = (None, None, args.len());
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
            (b"STALE", _) => stale_for = Some(grace(&mut options, "cache.set")?),
            (b"TAGS", _) if options.remaining() > 0 => {
                first_tag = args.len() - options.remaining();
                break;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let key = args.key(1);
    let deadline = match (lifetime.deadline(db.now(), "cache.set")?, percent) {
        (None, Some(_)) => return Err(Error::new("ERR JITTER needs EX or PX")),
        (None, _) if stale_for.is_some() => return Err(Error::new("ERR STALE needs EX or PX")),
        (Some(deadline), Some(percent)) => Some(db.lengthened(deadline, percent)),
        (deadline, None) => lifetime.jittered(db, key, deadline),
    };
    if !redeem(db, &args, first_tag)? {
        return reply.flag(false);
    }
    let mut value = db.edit::<Any>(key, Event::string("set"))?;
    if deadline.is_some() {
        value.add_event(Event::EXPIRE);
    }
    value.store_string(args.get(3), deadline);
    if first_tag < args.len() {
        value.add_tags(args.from(first_tag))?;
    }
    stale_for.inspect(|&grace| value.set_grace(grace));
    value.log_metadata();
    reply.flag(true)
}

fn extend(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let until = Deadline(db.now() + lease_span(&mut args.options(3), "cache.extend")?);
    reply.flag(token(&args).is_some_and(|token| db.extend_lease(args.key(1), token, until)))
}

fn release(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    const NAME: &str = "cache.release";
    let first_tag = args.len().min(6);
    let mark = match args.len() {
        3 => None,
        len @ (5 | 7..) if args.is(3, "absent") && (len == 5 || args.is(5, "tags")) => {
            Some((LeaseHold::Absent, span(&mut args.options(4), 1, NAME)?))
        }
        5 if args.is(3, "backoff") => {
            Some((LeaseHold::Backoff, lease_span(&mut args.options(4), NAME)?))
        }
        _ => return Err(Error::SYNTAX),
    };
    let is_valid = redeem(db, &args, first_tag)?;
    if let Some((mark, span)) = mark.filter(|_| is_valid) {
        if mark == LeaseHold::Absent {
            // After a refresh the old value may still be there, and it is wrong now.
            db.edit::<Any>(args.key(1), Event::DEL)?.delete();
        }
        let until = Deadline(db.now() + span);
        db.mark(args.key(1), (mark, until), args.from(first_tag));
    }
    reply.flag(is_valid)
}
