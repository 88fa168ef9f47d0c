//! Runs the commands that a script calls, with their ordinary handlers, on the shards that it holds.

use smallvec::SmallVec;

use crate::acl::{self, Site};
use crate::cluster::{Need, Routes};
use crate::commands::connection::selected;
use crate::commands::in_place::run_split;
use crate::commands::{
    Args, Context, Flags, Handler, Registered, Registry, announce, invalidation,
};
use crate::keyspace::{Any, Db, DbIndex, Destinations, Router, Slot};
use crate::monitoring::{Call, Origin};
use crate::obstacles::Obstacles;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply, StoredRequests, write_reply};
use crate::scripting::Host;
use crate::stats::Stopwatch;

/// A script that has written goes on past `maxmemory`, but after this many bytes of arguments it makes
/// sure that the machine has room.
const UNCHECKED_BYTES: usize = 256 * 1024;
/// About what a key takes beyond its arguments.
const BYTES_PER_CALL: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    Forbidden,
    /// The first may yet be refused for the state of the server.
    Unchecked,
    Allowed,
}

pub struct Caller<'a, 'd> {
    context: &'a Context<'a>,
    db: &'a mut Db<'d>,
    router: &'a Router,
    writes: Writes,
    selected: DbIndex,
    unchecked_bytes: usize,
    /// On a cluster node, that of the keys so far.
    pub slot: Option<Slot>,
    pub may_cross_slots: bool,
}

impl<'a, 'd> Caller<'a, 'd> {
    #[inline]
    pub fn new(
        context: &'a Context,
        db: &'a mut Db<'d>,
        router: &'a Router,
        writes: Writes,
    ) -> Self {
        db.moment().is_in_script = true;
        Self {
            selected: db.index(),
            context,
            db,
            router,
            writes,
            unchecked_bytes: 0,
            slot: None,
            may_cross_slots: true,
        }
    }

    #[inline]
    pub fn finish(mut self) {
        self.set_destinations(Destinations::all());
        self.db.moment().is_in_script = false;
    }

    #[inline]
    fn check(&mut self, command: &Registered, args: &Args) -> Result<(), Error> {
        if command.flags.contains(Flags::NOSCRIPT) {
            return Err(Error::new(
                "ERR This Redis command is not allowed from script",
            ));
        }
        acl::authorize(self.context, command, args, Site::Lua)
            .map_err(|denial| denial.error_in_script())?;
        if self.writes == Writes::Forbidden && command.is_logged() {
            return Err(Error::new(
                "ERR Write commands are not allowed from read-only scripts.",
            ));
        }
        if !command.flags.contains(Flags::STALE)
            && self
                .context
                .admin
                .storage
                .obstacles()
                .contains(Obstacles::STALE)
        {
            return Err(Error::new(
                "ERR Can not execute the command on a stale replica",
            ));
        }
        if let Some(routes) = self.context.routes {
            self.check_slot(routes, command, args)?;
        }
        if !command.flags.contains(Flags::WRITE) {
            return Ok(());
        }
        if self.writes == Writes::Unchecked {
            self.context.check_writable(self.db)?;
        }
        if command.flags.contains(Flags::DENYOOM) {
            if self.writes == Writes::Unchecked {
                self.context.check_memory(self.db)?;
            }
            self.unchecked_bytes += args.extent() + BYTES_PER_CALL;
            if self.unchecked_bytes > UNCHECKED_BYTES {
                self.db.check_ceiling()?;
                self.unchecked_bytes = 0;
            }
        }
        self.writes = Writes::Allowed;
        self.context.admin.scripting.running.begin_writing()
    }

    /// A script cannot be redirected half way, so a key that is not here is an error.
    #[inline(never)]
    fn check_slot(
        &mut self,
        routes: &Routes,
        command: &Registered,
        args: &Args,
    ) -> Result<(), Error> {
        const CROSSED: Error =
            Error::new("ERR Script attempted to access keys that do not hash to the same slot");
        let mut keys = SmallVec::<[usize; 8]>::new();
        command.for_each_key(args, |at, _| keys.push(at));
        let mut slots = keys.iter().map(|&at| Slot::of(args.get(at)));
        let Some(slot) = slots.next() else {
            return Ok(());
        };
        let is_own = *self.slot.get_or_insert(slot) == slot;
        if slots.any(|other| other != slot) || !(is_own || self.may_cross_slots) {
            return Err(CROSSED);
        }
        // It would not have started on a slot that is being imported, but for ASKING.
        let need = Need {
            is_asking: is_own,
            ..Need::of(self.context.client, self.context.config).and(command)
        };
        let placed = routes.place(slot, need).and_then(|unsettled| {
            let is_here = |at: &&usize| matches!(self.db.check::<Any>(args.key(**at)), Ok(Some(_)));
            let present = unsettled.iter().flat_map(|_| &keys).filter(is_here).count();
            unsettled.map_or(Ok(()), |slot| slot.judge(present, keys.len() - present))
        });
        placed.map_err(|error| match error.text().starts_with(b"CLUSTERDOWN") {
            true => Error::new("ERR Script attempted to access a key while the cluster is down"),
            false => Error::new("ERR Script attempted to access a non local key in a cluster node"),
        })
    }

    #[inline]
    fn execute(&mut self, command: &Registered, args: Args, reply: Reply) -> Outcome {
        let (context, db) = (self.context, &mut *self.db);
        let handler = match command.read_only_handler {
            Some(handler) if self.writes == Writes::Forbidden => handler,
            _ => command.handler_for(context, context.client, &args),
        };
        match handler {
            Handler::Keys(handler) | Handler::Blocking(handler) | Handler::Keyspace(handler) => {
                handler(db, args, reply)
            }
            Handler::Split(handler, merge) => run_split(db, command, (handler, merge), args, reply),
            Handler::Server(handler) => handler(context, db, args, reply),
            Handler::Session(_) if command.name == "select" => {
                self.selected = selected(&args, db.settings())?;
                reply.ok()
            }
            Handler::Session(handler)
            | Handler::Broker(handler)
            | Handler::Container(_, Some(handler)) => {
                // Events come before a message that the script goes on to publish.
                if !db.moment().notices.is_empty() {
                    announce(context, db.moment().notices.drain(..));
                }
                handler(context, args, reply).inspect(|_| context.pass_on_message(db, &args))
            }
            Handler::Container(_, None) => Err(WRONG_ARITY),
            Handler::Script(_) | Handler::Subscription(_) | Handler::Control(_) => {
                unreachable!("no script may call these")
            }
        }
    }

    #[inline]
    fn observe(&self, call: &Call) {
        let (context, observatory) = (self.context, &self.context.admin.observatory);
        let tracked = context
            .config
            .monitoring
            .latency_tracking
            .then_some(call.nanos);
        context
            .poster
            .calls
            .note_calls(call.command.id, 1, call.nanos, tracked);
        context.poster.commands.add(1);
        context.client.activity.commands.add(1);
        if call.nanos >= observatory.threshold(context.config) {
            if call.command.is_monitored() {
                observatory
                    .monitors
                    .show_from(context, call, Origin::Script);
            }
            observatory.note_duration(call, context.config, context.now());
        }
    }
}

const NO_ROOM: Error = Error::new("ERR not enough memory for the reply (lua-memory-limit)");
const WRONG_ARITY: Error = Error::new("ERR Wrong number of args calling Redis command from script");

impl Host for Caller<'_, '_> {
    fn call(&mut self, request: &StoredRequests, protocol: Protocol, out: &mut Vec<u8>) {
        let (args, calls) = (
            Args::new(&request.bytes, &request.spans, self.router),
            &self.context.poster.calls,
        );
        let found = Registry::served().identify(&args).ok();
        let checked = match found {
            None => Err(Error::new("ERR Unknown Redis command called from script")),
            Some(command) if !command.accepts(args.len()) => Err(WRONG_ARITY),
            Some(command) => self.check(command, &args).map(|()| command),
        };
        let command = match checked {
            Ok(command) => command,
            Err(error) => {
                calls.note_rejection(found.map(|command| command.id), error.text());
                return Encoder::new(out, protocol).error(&error);
            }
        };
        let (selected, mut stopwatch) = (self.selected, Stopwatch::start());
        self.db.select(selected);
        let room = self.context.lua_memory_limit();
        let blame_lua = |error: Error| {
            if error.text() == Error::REPLY_TOO_LARGE.text() {
                NO_ROOM
            } else {
                error
            }
        };
        if write_reply(out, protocol, |reply| {
            self.execute(command, args, reply.within(room))
                .map_err(blame_lua)
        }) {
            calls.note_failure(Some(command.id), &out[1..]);
        }
        self.db.select(selected);
        invalidation::note_reads(self.db, command, &args);
        self.db.log_as_sent(selected, args.real_words());
        self.observe(&Call {
            nanos: stopwatch.lap(),
            reply_bytes: out.len(),
            ..Call::untimed(self.context.client, command, args, selected)
        });
    }

    fn may_call(&mut self, request: &StoredRequests) -> Result<bool, Error> {
        let args = Args::new(&request.bytes, &request.spans, self.router);
        match Registry::served().identify(&args) {
            Ok(command) if command.accepts(args.len()) => {
                Ok(acl::check(self.context.client, command, &args).is_ok())
            }
            Ok(_) => Err(Error::new(
                "ERR Wrong number of args for redis.acl_check_cmd()",
            )),
            Err(_) => Err(Error::new(
                "ERR Invalid command passed to redis.acl_check_cmd()",
            )),
        }
    }

    fn set_destinations(&mut self, destinations: Destinations) {
        if let Some(effects) = &mut self.db.moment().effects {
            effects.destinations = destinations;
        }
    }

    fn random_seed(&mut self) -> u32 {
        self.db.rng().u32(..)
    }
}
