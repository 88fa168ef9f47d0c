//! The commands that a session carries out itself: MULTI and its companions, and RESET.

use bytes::Bytes;

use super::{Dispatch, Flow};
use crate::catalog::{Args, CommandSpec, Traits};
use crate::commands::checks::authorize;
use crate::commands::{Handler, Verb, entry_of, handler_of, handler_that_checks, reset};
use crate::config::users::Site;
use crate::engine::{Request, Source};
use crate::resp::{Error, Span};
use crate::session::transaction::Phase;
use crate::state::clients::Replies;
use crate::store::keyspace::Router;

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
            Verb::Exec if self.transaction.phase == Phase::Queueing => {
                return Flow::Exec(request.command.id);
            }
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
        self.plan.add_stop_tracking(self.context.client);
        if self.mode.subscribed {
            self.plan.add_unsubscribe(self.context.client);
        }
        self.change_protocol(reset, request);
        // RESET ends CLIENT REPLY OFF in time for its own reply, even if its step has yet to run.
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
        let transaction = &mut *self.transaction;
        let plan = &mut *self.plan;
        let client = self.context.client;
        let mut source = Source {
            input: inputs.len() as u16,
            first_span: spans.len() as u32,
            ..Source::default()
        };
        let input = transaction.take_input();
        spans.extend_from_slice(&transaction.requests.spans);

        let begin = plan.len();
        let mut flow = Flow::Continue;
        plan.begin_transaction(
            Some(transaction.commands.len()),
            (transaction.take_watch(), self.presence.take()),
            exec,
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
                && let Err(denial) = authorize(self.context, command, args, Site::Multi)
            {
                let error = denial.error_at_exec();
                let calls = &self.context.poster.calls;
                calls.note_rejection(Some(command.id), error.text());
                plan.answer(mode.protocol, |_| Err(error));
                continue;
            }
            let handler = match rights_may_change {
                true => handler_that_checks(command),
                false => entry_of(command).handler_for(self.context, client, args),
            };
            rights_may_change |= command.may_change_rights()
                || (command.has(Traits::SELECTS_DATABASE) && client.user().limits_databases());
            if plan.add(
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
pub fn is_queued(command: &CommandSpec) -> bool {
    match handler_of(command) {
        Handler::Control(verb) => verb == Verb::Unwatch,
        _ => !command.has(Traits::NEVER_QUEUED),
    }
}
