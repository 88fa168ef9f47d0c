//! Looks back at the commands of a finished turn: for the command logs, MONITOR and the hot keys, and to see what
//! they have read while the AOF is failing.

use std::ops::Range;

use super::plan::Cost;
use super::{Poster, Source};
use crate::catalog::{Args, Registry};
use crate::commands::script_flags;
use crate::lua::ScriptFlags;
use crate::primitives::time::Position;
use crate::resp::Span;
use crate::state::clients::Client;
use crate::state::diagnostics::Call;
use crate::state::{ServerState, StepContext};

impl Poster {
    /// Whether one of these steps of the finished turn may have read a change that the AOF has failed to take.
    #[cold]
    pub fn has_read_unlogged(&self, steps: Range<usize>) -> bool {
        let turn = &*self.flight.turn;
        let engine = &*self.engine;
        turn.plan.steps[steps].iter().any(|step| {
            let Source { input, tag, .. } = step.source;
            match tag.command().filter(|_| step.source.spans > 0) {
                None => false,
                Some(_) if tag.is_piece() => {
                    engine.server.aof.unlogged.has_key(step.address.hash())
                }
                Some(id) => {
                    let spans = &turn.spans[step.source.span_range()];
                    let args = Args::new(&turn.inputs[usize::from(input)], spans, &engine.router);
                    engine
                        .server
                        .aof
                        .unlogged
                        .may_show(Registry::by_id(id), &args)
                }
            }
        })
    }

    /// Charges a client with the time of its steps in the finished turn, and shows the observers their commands.
    #[inline]
    pub fn observe(&mut self, client: &Client, steps: Range<usize>, now_micros: u64) {
        if self.flight.costs.is_none() {
            let mut shares = std::mem::take(&mut self.flight.time_shares);
            let nanos = self.turn().0.plan.share_time(&mut shares);
            self.flight.time_shares = shares;
            let (turn, engine) = self.turn();
            let plan = &mut turn.plan;
            let spans = &turn.spans;
            let logs = &turn.config.monitoring;
            let is_of_interest = turn.is_observed
                || nanos >= engine.server.diagnostics.threshold(&turn.config)
                || plan.may_have_request_of(logs.large_requests.least(), &turn.inputs, spans)
                || plan.may_have_reply_of(logs.large_replies.least());
            let request_bytes = |source: Source| Span::extent(&spans[source.span_range()]);
            self.flight.costs = Some(if is_of_interest {
                plan.costs(request_bytes)
            } else {
                Vec::new()
            });
        }
        let nanos = self.flight.time_shares.nanos_of(steps.clone());
        client.activity.cpu_nanos.add(nanos);
        if let Some(costs) = self
            .flight
            .costs
            .as_deref()
            .filter(|costs| !costs.is_empty())
        {
            self.show(client, steps, costs, now_micros);
        }
    }

    #[inline(never)]
    fn show(&self, client: &Client, steps: Range<usize>, costs: &[Cost], now_micros: u64) {
        let turn = &*self.flight.turn;
        let server = &self.engine.server;
        let slot_stats = &server.diagnostics.slot_stats;
        // The slot and the place of the last command that had keys.
        let mut last = None;
        for timed in turn.plan.timed(steps, costs) {
            let input = &turn.inputs[usize::from(timed.source.input)];
            let spans = &turn.spans[timed.source.span_range()];
            let call = Call {
                client,
                command: Registry::by_id(timed.command),
                args: Args::new(input, spans, &self.engine.router),
                db: timed.db,
                nanos: timed.nanos,
                reply_bytes: timed.reply_bytes,
                sliced_body: timed.sliced_body.as_deref(),
            };
            if slot_stats.is_on() {
                let slot = call.command.slot_of(&call.args);
                last = slot.map(|slot| (slot, timed.places.0)).or(last);
                match (slot, last) {
                    (Some(_), _) if may_cross_slots(server, &call) => {}
                    (Some(slot), _) => slot_stats.note(slot, &call),
                    (None, Some((slot, place))) if timed.places.0 < place => {
                        slot_stats.note_transaction(slot, &call)
                    }
                    _ => {}
                }
            }
            let position = Position {
                sequence: turn.sequence,
                step: timed.places.1 as u32,
            };
            let context = StepContext {
                server,
                config: &turn.config,
                poster: self.stats(),
                now_micros,
                position,
            };
            server.diagnostics.observe(&context.observation(), &call);
        }
    }
}

/// Whether the command is a script that has asked to use the keys of any slot, and so counts for none.
fn may_cross_slots(server: &ServerState, call: &Call) -> bool {
    call.command.program.is_some() && {
        let flags = script_flags(&server.scripting, call.command, &call.args);
        flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)
            && !flags.contains(ScriptFlags::UNDECLARED)
    }
}
