//! Runs the commands that a script calls, with their ordinary handlers, on the shards that it holds.

use crate::catalog::{Args, CommandSpec, Flags, KeyUse, Registry, Traits};
use crate::commands::checks::{Checks, Origin, Refusal, ScriptRights, Writes};
use crate::commands::connection::selected;
use crate::commands::in_place::run_in_place;
use crate::commands::{Context, Handler, entry_of, tracked_reads};
use crate::lua::Host;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply, StoredRequests, write_reply};
use crate::state::cluster::{Misplaced, Unsettled};
use crate::state::diagnostics::{Call, CalledBy};
use crate::stats::Stopwatch;
use crate::store::keyspace::{Db, DbIndex, Destinations, Exists, Router};

pub struct Caller<'a, 'd> {
    context: &'a Context<'a>,
    db: &'a mut Db<'d>,
    router: &'a Router,
    selected: DbIndex,
    pub rights: ScriptRights,
}

impl<'a, 'd> Caller<'a, 'd> {
    #[inline]
    pub fn new(
        context: &'a Context,
        db: &'a mut Db<'d>,
        router: &'a Router,
        writes: Writes,
    ) -> Self {
        db.exec().is_in_script = true;
        Self {
            selected: db.index(),
            context,
            db,
            router,
            rights: ScriptRights {
                writes,
                slot: None,
                may_cross_slots: true,
                unchecked_bytes: 0,
            },
        }
    }

    #[inline]
    pub fn finish(mut self) {
        self.set_destinations(Destinations::all());
        self.db.exec().is_in_script = false;
    }

    #[inline]
    fn check(&mut self, command: &CommandSpec, args: &Args) -> Result<(), Refusal> {
        let context = self.context;
        let client = self.context.client;
        let user = client.is_restricted().then(|| client.user());
        let checks = Checks {
            context,
            status: context.server.status.get(),
            routes: context.routes,
            user: user.as_ref().map(|user| &***user),
            db: self.selected,
        };
        let origin = Origin::Script(&mut self.rights, self.db);
        let unsettled = checks.check(command, args, std::iter::once((command, *args)), origin)?;
        if context.is_confined && self.db.shards().len() < context.config.shards {
            self.check_confinement(command, args)?;
        }
        if let Some(slot) = unsettled {
            self.check_presence(&slot, command, args)?;
        }
        if command.flags.contains(Flags::WRITE) {
            self.rights.writes = Writes::Allowed;
            let first_shard = self.db.shards()[0].id();
            (context.server.scripting.running_on(first_shard)).begin_writing()?;
        }
        Ok(())
    }

    /// Stands behind the proof that a script needs only the shards of its keys.
    #[inline]
    fn check_confinement(&mut self, command: &CommandSpec, args: &Args) -> Result<(), Error> {
        let mut is_held = command.has(Traits::CONFINED);
        command.for_each_key(args, |at, usage| {
            is_held &= usage.contains(KeyUse::NOT_KEY) || self.db.holds(args.address(at).shard());
        });
        is_held.then_some(()).ok_or(Error::new(
            "ERR the script has left the keys that it was proven to use. Please report this fault.",
        ))
    }

    /// A script cannot be redirected half way, so a key of a moving slot that is not here is an error.
    #[cold]
    fn check_presence(
        &mut self,
        slot: &Unsettled,
        command: &CommandSpec,
        args: &Args,
    ) -> Result<(), Refusal> {
        let mut present = 0;
        let mut missing = 0;
        command.for_each_key(args, |at, _| match self.db.check::<Exists>(args.key(at)) {
            Ok(Some(_)) => present += 1,
            _ => missing += 1,
        });
        let outcome = slot.judge(present, missing);
        outcome.map_err(|error| Refusal::Misplaced(Misplaced::Elsewhere(error)))
    }

    #[inline]
    fn execute(&mut self, command: &CommandSpec, args: Args, reply: Reply) -> Outcome {
        let context = self.context;
        let entry = entry_of(command);
        let handler = match entry.read_only_handler {
            Some(handler) if self.rights.writes == Writes::Forbidden => handler,
            _ => entry.handler_for(context, context.client, &args),
        };
        match handler {
            // A script selects a database for itself, and not for its client.
            _ if command.has(Traits::SELECTS_DATABASE) => {
                self.selected = selected(&args, self.db.settings())?;
                reply.ok()
            }
            Handler::Container(_, None) => Err(WRONG_ARITY),
            _ => run_in_place(context, self.db, command, handler, args, reply),
        }
    }

    #[inline]
    fn observe(&self, call: &Call) {
        let context = self.context;
        let diagnostics = &self.context.server.diagnostics;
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
        if call.nanos >= diagnostics.threshold(context.config) {
            if call.command.is_monitored() {
                diagnostics
                    .monitors
                    .show_from(&context.observation(), call, CalledBy::Script);
            }
            diagnostics.note_duration(call, context.config, context.now());
        }
    }
}

const NO_ROOM: Error = Error::new("ERR not enough memory for the reply (lua-memory-limit)");
const WRONG_ARITY: Error = Error::new("ERR Wrong number of args calling Redis command from script");

impl Host for Caller<'_, '_> {
    fn call(&mut self, request: &StoredRequests, protocol: Protocol, out: &mut Vec<u8>) {
        let args = Args::new(&request.bytes, &request.spans, self.router);
        let calls = &self.context.poster.calls;
        let found = Registry::served().identify(&args).ok();
        let checked = match found {
            None => Err(Error::new("ERR Unknown Redis command called from script")),
            Some(command) if !command.accepts(args.len()) => Err(WRONG_ARITY),
            Some(command) => {
                (self.check(command, &args).map(|()| command)).map_err(Refusal::for_script)
            }
        };
        let command = match checked {
            Ok(command) => command,
            Err(error) => {
                calls.note_rejection(found.map(|command| command.id), error.text());
                return Encoder::new(out, protocol).error(&error);
            }
        };
        let selected = self.selected;
        let mut stopwatch = Stopwatch::start();
        self.db.select(selected);
        let room = self.context.lua_memory_limit();
        let blame_lua = |error: Error| {
            if error == Error::REPLY_TOO_LARGE {
                NO_ROOM
            } else {
                error
            }
        };
        if let Some(error) = write_reply(out, protocol, |reply| {
            self.execute(command, args, reply.within(room))
                .map_err(blame_lua)
        }) {
            calls.note_failure(Some(command.id), error.text());
        }
        self.db.select(selected);
        tracked_reads::note_reads(self.db, command, &args);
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
            Ok(command) if command.accepts(args.len()) => Ok(self
                .context
                .client
                .check_rights(self.selected, command, &args)
                .is_ok()),
            Ok(_) => Err(Error::new(
                "ERR Wrong number of args for redis.acl_check_cmd()",
            )),
            Err(_) => Err(Error::new(
                "ERR Invalid command passed to redis.acl_check_cmd()",
            )),
        }
    }

    fn set_destinations(&mut self, destinations: Destinations) {
        if let Some(effects) = &mut self.db.exec().effects {
            effects.destinations = destinations;
        }
    }

    fn random_seed(&mut self) -> u32 {
        self.db.rng().u32(..)
    }
}
