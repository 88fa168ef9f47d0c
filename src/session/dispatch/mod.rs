//! Checks one request, and adds it to the turn in the way that its table entry asks for.

mod control;
mod holding;
mod plain;
mod slots;
mod tracking;

use std::sync::Arc;

use arc_swap::Guard;

use self::control::is_queued;
use super::Blocked;
use super::hold::HoldCause;
use super::transaction::{Phase, Transaction};
use super::window::{MAX_SHARE, ShareWindow};
use crate::catalog::{Args, CommandSpec, Flags, Registry, Traits};
use crate::commands::checks::{Calls, Checks, Origin, Refusal, barred_when_plain};
use crate::commands::{Context, Handler, SessionHandler, Verb, entry_of, handler_of};
use crate::config::users::User;
use crate::engine::{Admission, Allowance, Engine, Plan, Presence, Request, Source, Tie};
use crate::lua::ProgramKind;
use crate::resp::{Error, FrameLimits, Outcome, ProtocolError, Reply};
use crate::state::StatusFlags;
use crate::state::clients::{Ending, Mode, Paused, Replies, UNAUTHENTICATED_BYTES};
use crate::state::cluster::Routes;

/// About what a shard holds for each key that a client is blocked on.
const AWAITED_KEY_BYTES: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// The connection's later commands depend on this one's result, and wait for the next turn.
    EndShare,
    /// Call [`Dispatch::exec`], which needs the turn's arguments to itself. This is the command's id.
    Exec(u16),
    /// The command has not been taken, and must be offered again in the next turn.
    Retry,
    /// Like `Retry`, but only after a while.
    Hold(HoldCause),
}

pub struct Dispatch<'a> {
    context: &'a Context<'a>,
    plan: &'a mut Plan,
    allowance: &'a mut Allowance,
    /// Set while a script is past `busy-reply-threshold`.
    busy_with: Option<ProgramKind>,
    transaction: &'a mut Transaction,
    blocked: &'a mut Option<Blocked>,
    window: &'a mut ShareWindow,
    registry: &'static Registry,
    engine: &'a Engine,
    /// The server's status when the connection's share began.
    status: StatusFlags,
    paused: Option<Paused>,
    /// Commands with any of these flags may not take the loop for plain requests. With `None`, no command
    /// may.
    barred: Option<Flags>,
    /// Set on a cluster node.
    routes: Option<Guard<Arc<Routes>>>,
    /// The client has sent READONLY to a replica that takes no writes.
    is_replica_read: bool,
    is_asking: bool,
    /// What the EXEC at hand must check when it runs.
    presence: Option<Box<Presence>>,
    /// The client's mode, which is read again after each command that may change it.
    mode: Mode,
    is_locked_out: bool,
    /// The client's user, unless that may do everything.
    restricted_user: Option<Guard<Arc<User>>>,
    is_tracking: bool,
    /// The loop for plain requests may be used: the client is not locked out, queueing, subscribed, tracking
    /// or silenced, and nothing in the server's status is in the way.
    is_ordinary: bool,
    /// Whether the command at hand goes unanswered.
    is_muted: bool,
    /// Where the connection's steps begin, and where they are to end.
    first_step: usize,
    last_step: usize,
    /// A command has been taken whose reply may be of any size.
    pub is_narrowed: bool,
}

impl<'a> Dispatch<'a> {
    #[inline]
    pub fn new(
        context: &'a Context,
        engine: &'a Engine,
        (plan, allowance, busy_with): (&'a mut Plan, &'a mut Allowance, Option<ProgramKind>),
        transaction: &'a mut Transaction,
        blocked: &'a mut Option<Blocked>,
        window: &'a mut ShareWindow,
    ) -> Self {
        let status = context.server.status.get();
        let mut dispatch = Self {
            first_step: plan.len(),
            last_step: plan.len() + MAX_SHARE,
            is_narrowed: false,
            window,
            context,
            plan,
            allowance,
            busy_with,
            transaction,
            blocked,
            registry: Registry::served(),
            engine,
            status,
            routes: context
                .config
                .cluster
                .is_enabled
                .then(|| context.server.routes.load()),
            is_replica_read: false,
            is_asking: false,
            presence: None,
            barred: None,
            paused: pause_for(context),
            mode: Mode::default(),
            is_locked_out: false,
            restricted_user: None,
            is_tracking: false,
            is_ordinary: true,
            is_muted: false,
        };
        dispatch.read_mode();
        dispatch
    }

    #[inline]
    pub fn frame_limits(&self) -> FrameLimits {
        match self.is_locked_out {
            true => FrameLimits::Unauthenticated,
            false => FrameLimits::Authenticated {
                max_bulk_len: self.context.config.data.max_string_len,
            },
        }
    }

    /// Queued commands and watched keys count as input that is waiting.
    pub fn has_room_for(&self, input: usize) -> bool {
        input + self.transaction.bytes() <= self.context.config.client_query_buffer_limit
    }

    /// Whether so much of one request is more than a client may send before AUTH.
    #[inline]
    pub fn is_too_much_before_auth(&self, bytes: usize) -> bool {
        self.is_locked_out && bytes > UNAUTHENTICATED_BYTES
    }

    /// Whether the connection's share of the turn has room for no more commands.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.plan.len() >= self.last_step
    }

    /// Ends the share sooner, because of a command at `step` whose reply may be of any size.
    #[inline]
    fn narrow(&mut self, step: usize, command: &CommandSpec) {
        self.last_step = self.last_step.min(step + self.window.steps_from(command));
        self.is_narrowed = true;
    }

    /// Checks and adds a request that [`Self::take_plain`] has not taken.
    #[inline(never)]
    pub fn command(&mut self, args: Args, source: Source) -> Flow {
        let args = &args;
        if self.is_too_much_before_auth(args.extent()) {
            return self.hang_up(ProtocolError::UnauthenticatedSize);
        }
        if self.context.client.is_at_barrier() {
            return Flow::Hold(HoldCause::Resource);
        }
        let mut presence = None;
        let mut checked = self
            .identify(args)
            .map_err(Refusal::from)
            .and_then(|command| {
                presence = self.check_state(command, args)?;
                Ok(command)
            });
        // Until FAILOVER has ended, the successor may still be a replica, or may never take over.
        if matches!(checked, Err(Refusal::Redirected(_)))
            && self.status.contains(StatusFlags::HANDING_OVER)
        {
            return Flow::Hold(HoldCause::Pause);
        }
        if let Ok(command) = checked {
            if self.status.contains(StatusFlags::STALLED) && self.needs_stalled_shard(command, args)
            {
                return Flow::Hold(HoldCause::Stall);
            }
            if let Some(routes) = self
                .routes
                .as_deref()
                .filter(|_| self.calls(command, args).any_has(Flags::RUNS_SCRIPT))
            {
                self.plan.script_routes = Some(Arc::clone(routes));
            }
            if self.is_paused(command, args) {
                return Flow::Hold(HoldCause::Pause);
            }
            match self.admit(command, args) {
                Admission::Granted if self.must_follow_share(command) => return Flow::Retry,
                Admission::Granted => {}
                Admission::Later if self.status.is_empty() && !self.plan.is_empty() => {
                    return Flow::Retry;
                }
                Admission::Later => return Flow::Hold(HoldCause::Resource),
                Admission::Refused(error) => {
                    self.release_leases(command, args);
                    checked = Err(error.into());
                }
            }
        }
        let first_step = self.plan.len();
        self.context.client.tracking.drop_spent_exception();
        self.is_muted = self.mode.replies != Replies::On;
        let is_skipped = self.mode.replies == Replies::SkipNext;
        if is_skipped {
            self.context
                .client
                .change_mode(|mode| mode.replies = Replies::On);
            self.read_mode();
        }
        if self.mode.subscribed {
            self.plan.follow_messages();
        }
        let flow = match checked {
            Ok(command) if self.is_to_be_queued(command) => {
                self.transaction.queue(command, args);
                self.answer(|reply| reply.status("QUEUED"))
            }
            Ok(command) => {
                if !command.has_small_reply {
                    self.narrow(first_step, command);
                }
                let request = Request {
                    command,
                    args,
                    source,
                    mode: self.mode,
                };
                match presence {
                    None => self.route(request),
                    Some(presence) => self.route_if_present(request, presence),
                }
            }
            Err(refusal) => self.refuse(args, refusal),
        };
        if self.is_asking {
            self.spend_asking(args);
        }
        if self.is_tracking {
            self.track_command(args, first_step);
        }
        if self.is_muted {
            let ends_silence = self.registry.identify(args).is_ok_and(|command| {
                let is_reset = matches!(handler_of(command), Handler::Control(Verb::Reset));
                (command.has(Traits::SWITCHES_REPLIES) && args.is(2, "on"))
                    || (is_reset && !is_skipped)
            });
            if !(ends_silence && self.mode.replies == Replies::On) {
                self.plan.mute(first_step);
            }
            self.is_muted = matches!(flow, Flow::Exec(_));
        }
        flow
    }

    #[inline(always)]
    fn identify(&self, args: &Args) -> Result<&'static CommandSpec, Error> {
        let command = self.registry.identify(args)?;
        self.note_last(command);
        if !command.accepts(args.len()) {
            return Err(Error::arity(command.name));
        }
        if self.is_locked_out && !command.flags.contains(Flags::NO_AUTH) {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        Ok(command)
    }

    #[inline(always)]
    fn note_last(&self, command: &CommandSpec) {
        self.context
            .client
            .activity
            .last_command
            .set(u64::from(command.id) + 1);
    }

    #[inline(always)]
    fn checks(&self) -> Checks<'_> {
        Checks {
            context: self.context,
            status: self.status,
            routes: self.routes.as_ref().map(|routes| &***routes),
            user: self.restricted_user.as_ref().map(|user| &***user),
            db: self.transaction.selected.unwrap_or(self.mode.db),
        }
    }

    /// The commands that a request will run: itself, or for EXEC those that are queued.
    #[inline]
    fn calls<'c>(&'c self, command: &'c CommandSpec, args: &Args<'c>) -> impl Calls<'c> {
        calls_of(self.transaction, command, args)
    }

    /// If the command's slot is moving, returns the keys that must be here when it runs.
    #[inline]
    fn check_state(
        &self,
        command: &CommandSpec,
        args: &Args,
    ) -> Result<Option<Box<Presence>>, Refusal> {
        let origin = Origin::Client {
            mode: self.mode,
            is_in_transaction: self.transaction.phase != Phase::Closed,
        };
        let unsettled = (self.checks()).check(command, args, self.calls(command, args), origin)?;
        if let Some(script) = self.busy_with {
            self.check_while_busy(script, command, args)?;
        }
        Ok(unsettled.and_then(|slot| self.presence_for(slot, command, args)))
    }

    #[inline]
    fn is_to_be_queued(&self, command: &CommandSpec) -> bool {
        self.transaction.phase != Phase::Closed && is_queued(command)
    }

    #[cold]
    fn route_if_present(&mut self, request: Request, presence: Box<Presence>) -> Flow {
        if matches!(handler_of(request.command), Handler::Control(_)) {
            self.presence = Some(presence);
            return self.route(request);
        }
        let begin = self.plan.len();
        self.plan
            .begin_transaction(None, (None, Some(presence)), Source::default(), self.mode);
        let flow = self.route(request);
        self.plan.end_transaction(begin);
        flow
    }

    #[inline(never)]
    fn route(&mut self, request: Request) -> Flow {
        let Request { command, args, .. } = request;
        let client = self.context.client;
        let handler = entry_of(command).handler_for(self.context, client, args);
        match handler {
            Handler::Control(verb) => self.control(verb, request),
            Handler::Session(handler) if command.has(Traits::CHANGES_PROTOCOL) => {
                self.change_protocol(handler, request)
            }
            Handler::Session(handler) | Handler::Container(_, Some(handler)) => {
                self.run_here(handler, request)
            }
            Handler::Script(handler) => {
                let flags = command.flags;
                let settings = &self.context.config.data;
                let has_room = flags.contains(Flags::RUNS_SCRIPT)
                    && !flags.contains(Flags::READONLY)
                    && matches!(
                        (self.allowance).admit(self.plan, args.extent(), self.engine, settings),
                        Admission::Granted
                    );
                self.plan.add_script(handler, client, request, has_room);
                Flow::Continue
            }
            Handler::Blocking(_) if !self.has_room_for(args.len() * AWAITED_KEY_BYTES) => {
                self.hang_up(ProtocolError::TooMuchInput)
            }
            Handler::Blocking(handler) if (command.may_wait)(args) => {
                let tie = self
                    .plan
                    .add_blocking(handler, client, request, self.engine);
                self.block(request, tie)
            }
            _ => match self.plan.add(handler, client, request) {
                // Only the handler knows whether it will leave its reply to another thread.
                true if matches!(handler, Handler::Server(_) | Handler::Service(_)) => {
                    self.block(request, None)
                }
                true => Flow::EndShare,
                false => Flow::Continue,
            },
        }
    }

    /// An operator's command that runs as soon as it is read must see the effects of the connection's
    /// earlier ones, such as their entries in the slow log. Nor may AUTH change the user of a script
    /// that was sent before it.
    fn must_follow_share(&self, command: &CommandSpec) -> bool {
        command.flags.intersects(Flags::ADMIN | Flags::ALLOW_BUSY)
            && matches!(
                handler_of(command),
                Handler::Session(_) | Handler::Control(Verb::Reset)
            )
            && !self.is_locked_out
            && self.plan.len() > self.first_step
    }

    /// Marks the connection as blocked, because the command may be answered later.
    fn block(&mut self, request: Request, tie: Option<Tie>) -> Flow {
        *self.blocked = Some(Blocked {
            _tie: tie,
            is_muted: self.is_muted,
            is_open_ended: request.command.flags.contains(Flags::BLOCKING),
            waiter: None,
        });
        Flow::EndShare
    }

    /// Runs HELLO or RESET. Pushes are encoded in the protocol that holds at their position, so for a client
    /// that may get pushes the change must have a position too.
    fn change_protocol(&mut self, handler: SessionHandler, request: Request) -> Flow {
        if !self.mode.subscribed && !self.context.client.tracking.may_receive() {
            return self.run_here(handler, request);
        }
        self.plan.follow_pushes(self.context.client);
        self.plan.add_session(handler, self.context.client, request);
        Flow::EndShare
    }

    fn run_here(&mut self, handler: SessionHandler, request: Request) -> Flow {
        let context = self.context;
        self.transaction.show_in(&context.client.activity);
        self.plan
            .answer_for(request, |reply| handler(context, *request.args, reply));
        self.paused = pause_for(context);
        self.read_mode();
        if self.mode.replies != Replies::On {
            self.plan.mute(self.plan.len() - 1);
        }
        if self.mode.ending == Ending::Open {
            Flow::Continue
        } else {
            Flow::EndShare
        }
    }

    #[inline]
    fn answer(&mut self, handler: impl FnOnce(Reply) -> Outcome) -> Flow {
        self.plan.answer(self.mode.protocol, handler);
        Flow::Continue
    }

    #[cold]
    fn refuse(&mut self, args: &Args, refusal: Refusal) -> Flow {
        // A web page can make a browser send HTTP to this port, with commands in the body.
        if args.is(0, "post") || args.is(0, "host:") {
            self.context
                .client
                .change_mode(|mode| mode.ending = Ending::Close);
            return Flow::EndShare;
        }
        let command = self.registry.identify(args).ok();
        let is_about_routing = refusal.is_about_routing();
        let mut error = refusal.for_client();
        if let Some(Handler::Control(Verb::Exec)) = command.map(handler_of) {
            self.discard();
            self.read_mode();
            // A client must see a redirection as it is, to follow it.
            if !is_about_routing {
                let cause = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
                error = Error::quoting("EXECABORT Transaction discarded because of: ", cause, "");
            }
        } else if self.transaction.phase != Phase::Closed {
            self.transaction.phase = Phase::Doomed;
        }
        let command = command.map(|command| command.id);
        self.context
            .poster
            .calls
            .note_rejection(command, error.text());
        self.answer(|_| Err(error))
    }

    /// Answers with the error, and closes the connection.
    #[cold]
    pub fn hang_up(&mut self, fault: ProtocolError) -> Flow {
        let context = self.context;
        (context.poster.input_overflows).add((fault == ProtocolError::TooMuchInput).into());
        let error = Error::from(fault);
        context.poster.calls.note_rejection(None, error.text());
        self.plan.refuse(error);
        context
            .client
            .change_mode(|mode| mode.ending = Ending::Close);
        self.transaction.close();
        Flow::EndShare
    }

    #[inline]
    fn read_mode(&mut self) {
        let client = self.context.client;
        self.mode = client.mode();
        self.is_locked_out = client.is_locked_out();
        self.restricted_user = client.is_restricted().then(|| client.user());
        self.is_tracking = client.tracking.is_on();
        if self.routes.is_some() {
            self.is_asking = client.activity.is_asking.get() > 0;
            self.is_replica_read = client.activity.reads_from_replica.get() > 0
                && self.status.contains(StatusFlags::READ_ONLY);
        }
        self.barred = barred_when_plain(self.status, client);
        self.is_ordinary = self.mode.replies == Replies::On
            && !self.is_asking
            && !self.is_locked_out
            && !self.is_tracking
            && !self.mode.subscribed
            && self.busy_with.is_none()
            && self.barred.is_some()
            && self.paused.is_none()
            && self.transaction.phase == Phase::Closed;
    }
}

#[inline]
fn calls_of<'c>(
    transaction: &'c Transaction,
    command: &'c CommandSpec,
    args: &Args<'c>,
) -> impl Calls<'c> + use<'c> {
    let runs_queue = transaction.phase == Phase::Queueing
        && matches!(handler_of(command), Handler::Control(Verb::Exec));
    let queued = transaction.queued(args.router());
    let queued = queued.take(if runs_queue { usize::MAX } else { 0 });
    queued.chain((!runs_queue).then_some((command, *args)))
}

/// The pause that is in force for the client. A replica is never paused, since it must go on acknowledging.
#[inline]
fn pause_for(context: &Context) -> Option<Paused> {
    let paused = context.server.clients.pause.at(context.now());
    paused.filter(|_| !context.client.peer.is_replica())
}
