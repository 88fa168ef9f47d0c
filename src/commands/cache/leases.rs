//! Reading a key so that one caller loads it, and filling it only if nothing was written meanwhile.

use std::sync::LazyLock;

use crate::catalog::{Args, Categories, CommandSpec, Flags, KeySpec, KeyUse, Options, Registry};
use crate::commands::string::{Lifetime, Unit};
use crate::commands::{Command, Handler};
use crate::primitives::number::parse_int;
use crate::primitives::time::{Deadline, Millis};
use crate::resp::{Error, Outcome, Reply};
use crate::state::StepContext;
use crate::state::clients::Client;
use crate::store::keyspace::{
    Any, Db, Event, LeaseHold, MAX_JITTER_PERCENT, Str, StrLen, Token, Wait,
};

const DEFAULT_LEASE: Millis = 10_000;
/// A longer LEASE is cut down to ten minutes, so that a loader that dies cannot block a key for good.
const MAX_LEASE: Millis = 600_000;
/// The longest duration, chosen so that a deadline fits in a signed integer.
const MAX_SPAN: i64 = i64::MAX / 2;

const GET_WITH_LEASE: Handler =
    Handler::Blocking(|db, args, reply| get(db, args, reply, Caller::Loader));
const GET_WITHOUT_LEASE: Handler =
    Handler::Blocking(|db, args, reply| get(db, args, reply, Caller::Reader));

pub const COMMANDS: &[Command] = &[
    Command::new("cache.get", -2, GET_WITH_LEASE)
        .handler_chosen_by(|context, client, args| match can_fill(context, client, args.get(1)) {
            true => GET_WITH_LEASE,
            false => GET_WITHOUT_LEASE,
        })
        .in_read_only_scripts(GET_WITHOUT_LEASE)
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Loader,
    /// A client whose CACHE.SET would be refused. It gets no lease, which would only hold up other callers.
    Reader,
}

/// Whether this server would take the client's CACHE.SET of the key, memory aside.
fn can_fill(context: &StepContext, client: &Client, key: &[u8]) -> bool {
    // `rename-command` may have taken the command away.
    static FILL: LazyLock<Option<&CommandSpec>> = LazyLock::new(|| {
        Registry::served()
            .offered()
            .find(|command| command.name == "cache.set")
    });
    FILL.is_some_and(|fill| {
        !client.is_restricted() || client.user().surely_allows(client.mode().db, fill, key)
    }) && context.server.status.check_writable().is_ok()
}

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
        // The token is sent as text, since some clients would round a number of this size.
        Some(token) => out.bulk_int(token.0),
        None => out.null(),
    }
    out.done()
}

fn busy(reply: Reply) -> Outcome {
    answer(reply, "busy", None, None)
}

fn get(db: &mut Db, args: Args, reply: Reply, caller: Caller) -> Outcome {
    let mut lease = DEFAULT_LEASE;
    let mut wait = 0;
    let mut refresh = 0;
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        match &*option {
            b"LEASE" => lease = span(&mut options, 1, "cache.get")?,
            b"WAIT" => wait = span(&mut options, 0, "cache.get")?,
            b"REFRESH" => refresh = span(&mut options, 0, "cache.get")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let key = args.key(1);
    let now = db.now();
    let until = Deadline(now + lease.min(MAX_LEASE));
    let may_lease = |db: &mut Db| {
        caller == Caller::Loader && db.check_memory().is_ok() && db.check_group(key.name, 1).is_ok()
    };
    let is_ageing = |deadline: Deadline| deadline.0 < now + refresh;
    if refresh > 0
        && db.deadline_of(key).is_some_and(is_ageing)
        && db.hold_on(key).is_none()
        && may_lease(db)
    {
        db.check::<StrLen>(key)?;
        let token = db.grant_lease(key, until)?;
        return answer(reply, "refresh", db.get::<Str>(key)?, Some(token));
    }
    // A waiter's miss has been counted already.
    let is_waiter = db.exec().is_serving_waiter;
    if (!is_waiter || db.check::<StrLen>(key)?.is_some())
        && let Some(string) = db.get::<Str>(key)?
    {
        return answer(reply, "hit", Some(string), None);
    }
    match db.hold_on(key) {
        None if may_lease(db) => answer(reply, "miss", None, Some(db.grant_lease(key, until)?)),
        None => answer(reply, "miss", None, None),
        Some(LeaseHold::Absent) => answer(reply, "absent", None, None),
        Some(LeaseHold::Lease) if wait > 0 && db.ask_to_wait(wait_until(now + wait)) => {
            let stats = db.shard(key.address.shard()).stats();
            stats.leases.waits.add((!is_waiter).into());
            reply.encoder().done()
        }
        Some(LeaseHold::Lease) => busy(reply),
    }
}

/// Waits on the key. No retry time is needed, since the end of a lease wakes the key's waiters.
fn wait_until(deadline: Millis) -> Wait {
    Wait {
        wakes_on_delete: true,
        on_timeout: busy,
        ..Wait::new(1..2, "string", Some(Deadline(deadline)))
    }
}

/// Ends the command's lease, and says whether it was valid. A malformed token is invalid, and no error.
fn redeem(db: &mut Db, args: &Args) -> bool {
    parse_int(args.get(2))
        .is_some_and(|token| db.redeem_lease(args.key(1), Token(token.cast_unsigned())))
}

fn set(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut lifetime = Lifetime::Unstated;
    let mut percent = None;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::{Protocol, StoredRequests, write_reply};
    use crate::store::keyspace::{Keyspace, Router, Settings, ShardId};

    #[test]
    fn no_lease_lasts_longer_than_ten_minutes() {
        let router = Router::new(1, [1, 2, 3, 4]);
        let settings = Settings::default();
        let mut shards = [Box::new(Keyspace::new(
            ShardId(0),
            router.clone(),
            Default::default(),
        ))];
        let mut request = StoredRequests::default();
        for word in ["cache.get", "key", "lease", "99999999999"] {
            request.push(word.as_bytes());
        }
        for (now, status) in [(1, "+miss"), (600_001, "+busy"), (600_002, "+miss")] {
            let mut db = Db::new(&mut shards, &settings, now);
            let mut out = Vec::new();
            let args = Args::new(&request.bytes, &request.spans, &router);
            write_reply(&mut out, Protocol::Resp2, |reply| {
                get(&mut db, args, reply, Caller::Loader)
            });
            assert!(String::from_utf8(out).unwrap().contains(status), "at {now}");
        }
    }
}
