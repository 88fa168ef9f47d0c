//! The commands that a session carries out itself: MULTI and its companions, and RESET.

use bytes::Bytes;

use super::{Dispatch, Flow};
use crate::acl::{self, Site};
use crate::clients::Replies;
use crate::commands::{Args, Handler, Registered, Registry, Verb, reset};
use crate::engine::{Request, Source};
use crate::keyspace::Router;
use crate::resp::{Error, Span};
use crate::session::transaction::Phase;

impl Dispatch<'_> {
    pub(super) fn control(&mut self, verb: Verb, request: Request) -> Flow {
        let args = request.args;
        let is_open = self.transaction.phase != Phase::Closed;
        let outcome = match verb {
            Verb::Multi if is_open => Err(Error::new("ERR MULTI calls can not be nested")),
            Verb::Multi => {
                self.transaction.phase = Phase::Queueing;
                Ok(())
            }
            Verb::Exec if !is_open => Err(Error::new("ERR EXEC without MULTI")),
            Verb::Exec if self.transaction.phase == Phase::Queueing => return Flow::Exec,
            Verb::Exec => {
                self.discard();
                Err(Error::new(
                    "EXECABORT Transaction discarded because of previous errors.",
                ))
            }
            Verb::Discard if !is_open => Err(Error::new("ERR DISCARD without MULTI")),
            Verb::Discard | Verb::Unwatch => {
                self.discard();
                Ok(())
            }
            Verb::Watch if is_open => Err(Error::new("ERR WATCH inside MULTI is not allowed")),
            Verb::Watch => {
                args.keys(1..args.len())
                    .for_each(|key| self.transaction.watch(self.mode.db, key, self.plan));
                Ok(())
            }
            Verb::Reset => return self.reset(request),
        };
        self.read_mode();
        self.plan
            .answer_for(request, |reply| outcome.and_then(|()| reply.ok()));
        Flow::Continue
    }

    fn reset(&mut self, request: Request) -> Flow {
        self.discard();
        self.plan.follow_invalidations(self.context.client);
        self.plan.add_stop_tracking(self.context.client);
        if self.mode.subscribed {
            self.plan.add_unsubscribe(self.context.client);
        }
        self.change_protocol(reset, request);
        // It ends CLIENT REPLY OFF in time for its own reply, even if it has yet to run.
        self.mode.replies = Replies::On;
        Flow::EndShare
    }

    pub(super) fn discard(&mut self) {
        self.transaction.close();
        self.transaction.unwatch(self.plan);
    }

    /// Adds the queued commands, whose arguments become one more of the turn's inputs.
    pub fn exec(
        &mut self,
        exec: Source,
        inputs: &mut Vec<Bytes>,
        spans: &mut Vec<Span>,
        router: &Router,
    ) -> Flow {
        let (transaction, plan, client) =
            (&mut *self.transaction, &mut *self.plan, self.context.client);
        let mut source = Source {
            input: inputs.len() as u16,
            first_span: spans.len() as u32,
            ..Source::default()
        };
        let input = transaction.take_input();
        spans.extend_from_slice(&transaction.requests.spans);

        let (begin, mut flow) = (plan.len(), Flow::Continue);
        plan.begin_transaction(
            Some(transaction.commands.len()),
            (transaction.take_watch(), self.presence.take()),
            exec.of(Registry::get().find(b"exec").expect("it is a command")),
            self.mode,
        );
        let mut rights_may_change = false;
        for &(command, len) in &transaction.commands {
            source = Source {
                first_span: source.first_span + source.spans,
                spans: len,
                ..source
            };
            let args = &Args::new(&input, &spans[source.span_range()], router);
            let mode = self.mode;
            if !rights_may_change
                && let Err(denial) = acl::authorize(self.context, command, args, Site::Multi)
            {
                let (error, calls) = (denial.error_at_exec(), &self.context.poster.calls);
                calls.note_rejection(Some(command.id), error.text());
                plan.answer(mode.protocol, |_| Err(error));
                continue;
            }
            let handler = match rights_may_change {
                true => command.handler_that_checks(),
                false => command.handler_for(self.context, client, args),
            };
            rights_may_change |= command.may_change_rights();
            if plan.add_queued_as(
                handler,
                client,
                Request {
                    command,
                    args,
                    source,
                    mode,
                },
            ) {
                flow = Flow::EndShare;
            }
        }
        plan.end_transaction(begin);
        inputs.push(input);
        if std::mem::take(&mut self.is_muted) {
            plan.mute(begin);
        }
        if self.is_tracking || flow == Flow::EndShare {
            self.track_transaction(begin, flow);
        }
        self.transaction.close();
        client.activity.is_asking.set(0);
        self.read_mode();
        flow
    }
}

/// Whether a command is queued inside MULTI, rather than run at once.
pub fn is_queued(command: &Registered) -> bool {
    match command.handler {
        Handler::Control(verb) => verb == Verb::Unwatch,
        Handler::Session(_) => command.name != "quit",
        _ => true,
    }
}
