//! Checks one request, and adds it to the turn in the way that its table entry asks for.

use crate::clients::{Ending, Mode, Replies};
use crate::commands::{Args, Context, Flags, Handler, Registered, Registry};
use crate::engine::{Engine, Plan, Request, Source};
use crate::resp::{Error, FrameLimits};

/// Room for a few requests of the size that a client may send before AUTH.
const UNAUTHENTICATED_INPUT: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// The connection's later commands depend on this one's result, and wait for the next turn.
    EndShare,
}

pub struct Dispatch<'a> {
    context: &'a Context<'a>,
    plan: &'a mut Plan,
    registry: &'static Registry,
    /// Commands with any of these flags are refused for lack of memory.
    refused: Flags,
    /// The client's, read again after each command that may change it.
    mode: Mode,
    is_locked_out: bool,
}

impl<'a> Dispatch<'a> {
    #[inline]
    pub fn new(context: &'a Context, engine: &Engine, plan: &'a mut Plan) -> Self {
        let mut dispatch = Self {
            context,
            plan,
            registry: Registry::get(),
            refused: if engine.is_full() {
                Flags::DENYOOM
            } else {
                Flags::empty()
            },
            mode: Mode::default(),
            is_locked_out: false,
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

    pub fn input_limit(&self) -> usize {
        match self.is_locked_out {
            true => UNAUTHENTICATED_INPUT,
            false => self.context.config.client_query_buffer_limit,
        }
    }

    #[inline]
    pub fn steps(&self) -> usize {
        self.plan.len()
    }

    #[inline(always)]
    pub fn command(&mut self, args: &Args, source: Source) -> Flow {
        if self.mode.replies != Replies::On {
            return self.command_without_reply(args, source);
        }
        self.run(args, source)
    }

    #[cold]
    fn command_without_reply(&mut self, args: &Args, source: Source) -> Flow {
        let first_step = self.plan.len();
        if self.mode.replies == Replies::SkipNext {
            self.context
                .client
                .change_mode(|mode| mode.replies = Replies::On);
            self.read_mode();
        }
        let flow = self.run(args, source);
        let turns_replies_on = args.is(0, "reset") || (args.is(0, "client") && args.is(1, "reply"));
        if !(turns_replies_on && self.mode.replies == Replies::On) {
            self.plan.mute(first_step);
        }
        flow
    }

    #[inline(always)]
    fn run(&mut self, args: &Args, source: Source) -> Flow {
        let command = match self.check(args) {
            Ok(command) => command,
            Err(error) => return self.refuse(args, error),
        };
        let request = Request {
            command,
            args,
            source,
            mode: self.mode,
        };
        // Comparing first is quicker than the jump table of a full match.
        if let Handler::Keys(handler) = command.handler {
            self.plan.add_keyed(handler, request);
            return Flow::Continue;
        }
        self.route(request)
    }

    #[inline(always)]
    fn check(&self, args: &Args) -> Result<&'static Registered, Error> {
        let command = self.registry.identify(args)?;
        self.context
            .client
            .activity
            .last_command
            .set(u64::from(command.id) + 1);
        if !command.accepts(args.len()) {
            return Err(Error::arity(command.name));
        }
        if self.is_locked_out && !command.flags.contains(Flags::NO_AUTH) {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        if command.flags.intersects(self.refused) {
            return Err(Error::new(
                "OOM command not allowed when a shard has no room for more keys.",
            ));
        }
        Ok(command)
    }

    #[inline(never)]
    fn route(&mut self, request: Request) -> Flow {
        let (context, plan) = (self.context, &mut *self.plan);
        match request.command.handler {
            Handler::Keys(handler) => plan.add_keyed(handler, request),
            Handler::Split(handler, merge) => plan.add_split(handler, merge, request),
            Handler::Keyspace(handler) => plan.add_keyspace(handler, request),
            Handler::Session(handler) | Handler::Container(_, Some(handler)) => {
                plan.answer(request.mode.protocol, |reply| {
                    handler(context, *request.args, reply)
                });
                self.read_mode();
                if self.mode.replies != Replies::On {
                    self.plan.mute(self.plan.len() - 1);
                }
            }
            Handler::Container(_, None) => plan.refuse(Error::arity(request.command.name)),
            Handler::Server(handler) => {
                plan.add_server(handler, context.client, request);
                return Flow::EndShare;
            }
        }
        if self.mode.ending == Ending::Open {
            Flow::Continue
        } else {
            Flow::EndShare
        }
    }

    #[cold]
    fn refuse(&mut self, args: &Args, error: Error) -> Flow {
        // A web page can make a browser send HTTP to this port, with commands in the body.
        if args.is(0, "post") || args.is(0, "host:") {
            self.context
                .client
                .change_mode(|mode| mode.ending = Ending::Close);
            return Flow::EndShare;
        }
        self.plan.refuse(error);
        Flow::Continue
    }

    #[inline]
    fn read_mode(&mut self) {
        self.mode = self.context.client.mode();
        self.is_locked_out = self.context.config.has_password() && !self.mode.authenticated;
    }
}
