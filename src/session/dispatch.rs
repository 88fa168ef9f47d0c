//! Checks one request, and adds it to the turn in the way that its table entry asks for.

use super::is_locked_out;
use crate::clients::{Ending, Replies};
use crate::commands::{Args, Context, Flags, Handler, Registered, Registry};
use crate::engine::{Engine, Plan, Request, Source};
use crate::resp::Error;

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
}

impl<'a> Dispatch<'a> {
    #[inline]
    pub fn new(context: &'a Context, engine: &Engine, plan: &'a mut Plan) -> Self {
        Self {
            context,
            plan,
            registry: Registry::get(),
            refused: if engine.is_full() {
                Flags::DENYOOM
            } else {
                Flags::empty()
            },
        }
    }

    #[inline]
    pub fn steps(&self) -> usize {
        self.plan.len()
    }

    #[inline]
    pub fn command(&mut self, args: &Args, source: Source) -> Flow {
        let client = self.context.client;
        let (mode, first_step) = (client.mode(), self.plan.len());
        if mode.replies == Replies::SkipNext {
            client.change_mode(|mode| mode.replies = Replies::On);
        }
        let flow = match self.check(args) {
            Ok(command) => self.route(Request {
                command,
                args,
                source,
                mode,
            }),
            Err(error) => self.refuse(args, error),
        };
        let after = client.mode();
        let is_skipped = mode.replies == Replies::SkipNext && !turns_replies_on(args);
        if is_skipped || after.replies != Replies::On {
            self.plan.mute(first_step);
        }
        if after.ending == Ending::Open {
            flow
        } else {
            Flow::EndShare
        }
    }

    #[inline]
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
        if is_locked_out(self.context) && !command.flags.contains(Flags::NO_AUTH) {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        if command.flags.intersects(self.refused) {
            return Err(Error::new(
                "OOM command not allowed when a shard has no room for more keys.",
            ));
        }
        Ok(command)
    }

    #[inline]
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
            }
            Handler::Container(_, None) => plan.refuse(Error::arity(request.command.name)),
            Handler::Server(handler) => {
                plan.add_server(handler, context.client, request);
                return Flow::EndShare;
            }
        }
        Flow::Continue
    }

    #[cold]
    fn refuse(&mut self, args: &Args, error: Error) -> Flow {
        // A web page can make a browser send HTTP to this port, with commands in the body.
        if args.is(0, "post") || args.is(0, "host:") {
            self.context
                .client
                .change_mode(|mode| mode.ending = Ending::Close);
        } else {
            self.plan.refuse(error);
        }
        Flow::Continue
    }
}

/// These are answered even when the reply was to be skipped.
#[cold]
fn turns_replies_on(args: &Args) -> bool {
    args.is(0, "reset") || (args.is(0, "client") && args.is(1, "reply") && args.is(2, "on"))
}
