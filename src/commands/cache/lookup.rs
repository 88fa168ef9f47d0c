//! CACHE.GET and CACHE.MGET, which read keys so that only one caller loads each that is missing.

use std::sync::LazyLock;

use super::leases::{lease_span, span};
use crate::catalog::{Args, Categories, CommandSpec, Flags, KeySpec, KeyUse, Options, Registry};
use crate::commands::{Command, Handler};
use crate::primitives::time::{Deadline, Millis};
use crate::resp::Encoder;
use crate::resp::{Error, Outcome, Reply};
use crate::state::StepContext;
use crate::state::clients::Client;
use crate::store::keyspace::{Db, Key, LeaseHold, Str, StrLen, Token, Wait};

const DEFAULT_LEASE: Millis = 10_000;

const GET_WITH_LEASE: Handler =
    Handler::Blocking(|db, args, reply| get(db, args, reply, Caller::Loader));
const GET_WITHOUT_LEASE: Handler =
    Handler::Blocking(|db, args, reply| get(db, args, reply, Caller::Reader));
const MGET_WITH_LEASES: Handler =
    Handler::Keys(|db, args, reply| get_many(db, args, reply, Caller::Loader));
const MGET_WITHOUT_LEASES: Handler =
    Handler::Keys(|db, args, reply| get_many(db, args, reply, Caller::Reader));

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
            "key [LEASE milliseconds] [WAIT milliseconds] [REFRESH milliseconds] [BACKOFF] [STALE]",
            "Returns a status, a string and a token. Of the callers that miss, one gets a lease to load it.",
        ),
    Command::new("cache.mget", -3, MGET_WITH_LEASES)
        .handler_chosen_by(|context, client, args| {
            let mut keys = args.from(2).take(key_count(args).unwrap_or(0));
            match keys.all(|key| can_fill(context, client, key)) {
                true => MGET_WITH_LEASES,
                false => MGET_WITHOUT_LEASES,
            }
        })
        .in_read_only_scripts(MGET_WITHOUT_LEASES)
        .flags(Flags::READONLY)
        .categories(Categories::STRING)
        .keys(&[KeySpec::counted(1, 1, KeyUse::RO_ACCESS)])
        .doc(
            "numkeys key [key ...] [LEASE milliseconds] [REFRESH milliseconds] [BACKOFF] [STALE]",
            "Returns what CACHE.GET would for each key, without waiting.",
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

/// What the caller has asked for.
struct Lookup {
    caller: Caller,
    lease: Millis,
    wait: Option<Millis>,
    refresh: Millis,
    /// The caller knows the status `backoff`. Others are told `busy`.
    knows_backoff: bool,
    /// The caller knows the status `stale`. Others find the key missing.
    knows_stale: bool,
}

impl Lookup {
    fn parse(mut options: Options, caller: Caller, command: &str) -> Result<Self, Error> {
        let mut lookup = Self {
            caller,
            lease: DEFAULT_LEASE,
            wait: None,
            refresh: 0,
            knows_backoff: false,
            knows_stale: false,
        };
        while let Some(option) = options.keyword() {
            match &*option {
                b"LEASE" => lookup.lease = lease_span(&mut options, command)?,
                b"WAIT" => lookup.wait = Some(span(&mut options, 0, command)?),
                b"REFRESH" => lookup.refresh = span(&mut options, 0, command)?,
                b"BACKOFF" => lookup.knows_backoff = true,
                b"STALE" => lookup.knows_stale = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(lookup)
    }

    /// Gives a lease on a key that has no claim, if the caller could store the value.
    fn lease(&self, db: &mut Db, key: Key) -> Result<Option<Token>, Error> {
        let may_lease = self.caller == Caller::Loader
            && db.check_memory().is_ok()
            && db.has_room_in_group(key.name);
        let until = Deadline(db.now() + self.lease);
        may_lease.then(|| db.grant_lease(key, until)).transpose()
    }

    /// Writes the answer for one key, unless the caller is to wait for it.
    fn answer(&self, db: &mut Db, key: Key, out: &mut Encoder) -> Result<(), Error> {
        let now = db.now();
        let is_ageing = |deadline: Deadline| deadline.0 < now + self.refresh;
        let mut token = None;
        if self.refresh > 0
            && db.deadline_of(key).is_some_and(is_ageing)
            && db.hold_on(key).is_none()
        {
            db.check::<StrLen>(key)?;
            token = self.lease(db, key)?;
        }
        // A waiter's miss has been counted already.
        let is_waiter = db.exec().is_serving_waiter;
        if (!is_waiter || db.check::<StrLen>(key)?.is_some())
            && let Some(string) = db.get::<Str>(key)?
        {
            let status = if token.is_some() { "refresh" } else { "hit" };
            write_answer(out, status, Some(string), token);
            return Ok(());
        }
        if self.knows_stale && db.has_stale_value(key) {
            if db.hold_on(key).is_none() {
                token = self.lease(db, key)?;
            }
            write_answer(out, "stale", db.get_stale_value(key), token);
            return Ok(());
        }
        let wait = self.wait.filter(|&wait| wait > 0);
        let status = match db.hold_on(key) {
            None => {
                token = self.lease(db, key)?;
                "miss"
            }
            Some(LeaseHold::Absent) => "absent",
            Some(LeaseHold::Backoff) if self.knows_backoff => "backoff",
            Some(LeaseHold::Lease)
                if wait.is_some_and(|it| db.ask_to_wait(wait_until(now + it))) =>
            {
                let stats = db.shard(key.address.shard()).stats();
                stats.leases.waits.add((!is_waiter).into());
                return Ok(());
            }
            Some(LeaseHold::Lease | LeaseHold::Backoff) => "busy",
        };
        write_answer(out, status, None, token);
        Ok(())
    }
}

fn write_answer(out: &mut Encoder, status: &str, value: Option<&[u8]>, token: Option<Token>) {
    out.array(3);
    out.status(status);
    out.bulk_or_null(value);
    match token {
        // The token is sent as text, since some clients would round a number of this size.
        Some(token) => out.bulk_int(token.0),
        None => out.null(),
    }
}

/// Waits on the key. No retry time is needed, since the end of a lease wakes the key's waiters.
fn wait_until(deadline: Millis) -> Wait {
    Wait {
        wakes_on_delete: true,
        on_timeout: |reply| {
            let mut out = reply.encoder();
            write_answer(&mut out, "busy", None, None);
            out.done()
        },
        ..Wait::new(1..2, "string", Some(Deadline(deadline)))
    }
}

fn get(db: &mut Db, args: Args, reply: Reply, caller: Caller) -> Outcome {
    let lookup = Lookup::parse(args.options(2), caller, "cache.get")?;
    let mut out = reply.encoder();
    lookup.answer(db, args.key(1), &mut out)?;
    out.done()
}

fn key_count(args: &Args) -> Result<usize, Error> {
    match args.count(1, 1, Error::new("ERR numkeys should be greater than 0"))? {
        count if count <= args.len() - 2 => Ok(count),
        _ => Err(Error::new(
            "ERR Number of keys can't be greater than number of args",
        )),
    }
}

/// A key that gives an error has that in its own place, so the caller still learns of its leases on the others.
fn get_many(db: &mut Db, args: Args, reply: Reply, caller: Caller) -> Outcome {
    let count = key_count(&args)?;
    let lookup = Lookup::parse(args.options(2 + count), caller, "cache.mget")?;
    if lookup.wait.is_some() {
        return Err(Error::new(
            "ERR CACHE.MGET cannot WAIT, because it may hold leases that others wait for",
        ));
    }
    let mut out = reply.array(count);
    for key in args.keys(2..2 + count) {
        if let Err(error) = lookup.answer(db, key, &mut out) {
            out.error(&error);
        }
    }
    out.done()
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
