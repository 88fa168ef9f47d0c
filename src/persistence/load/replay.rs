//! Runs a log's commands with the handlers that ran them first, a batch to a turn.

use std::sync::Arc;

use crate::clients::{Client, Mode};
use crate::commands::Args;
use crate::engine::{Lanes, Poster, Request, Source};
use crate::keyspace::Sequence;
use crate::persistence::aof::Batch;
use crate::scratch::Scratch;

pub struct Replayer {
    poster: Poster,
    clock: fn() -> u64,
    reply: Vec<u8>,
}

impl Replayer {
    pub fn new(poster: Poster, clock: fn() -> u64) -> Self {
        Self {
            poster: poster.replaying(),
            clock,
            reply: Vec::new(),
        }
    }

    /// A command that is refused is an error, since it once changed something. It gives the offset of
    /// the first such command and the cause, after running them all.
    pub fn run(
        &mut self,
        client: &Arc<Client>,
        batch: Batch,
        lanes: Lanes,
    ) -> Result<(), (u64, String)> {
        let (turn, engine) = self.poster.turn();
        let (mut replies, mut transaction) = (Vec::with_capacity(batch.commands.len()), None);
        for (index, logged) in batch.commands.iter().enumerate() {
            let mode = Mode {
                db: logged.db,
                ..Mode::default()
            };
            if logged.opens > 1 {
                transaction = Some((turn.plan.len(), index + logged.opens - 1));
                turn.plan.begin_transaction(
                    Some(logged.opens),
                    (None, None),
                    Source::default(),
                    mode,
                );
            }
            let request = Request {
                command: logged.command,
                args: &Args::new(
                    &batch.input,
                    &batch.spans[logged.spans.clone()],
                    &engine.router,
                ),
                source: Source {
                    first_span: logged.spans.start as u32,
                    spans: logged.spans.len() as u32,
                    ..Source::default()
                },
                mode,
            };
            let start = turn.plan.len();
            turn.plan.add_queued(client, request);
            replies.push(start..turn.plan.len());
            if let Some((begin, _)) = transaction.take_if(|(_, last)| *last == index) {
                turn.plan.end_transaction(begin);
            }
        }
        let steps = 0..turn.plan.len();
        (turn.inputs, turn.spans) = (vec![batch.input], batch.spans);
        self.finish_turn(lanes);
        self.poster.observe(client, steps, (self.clock)());
        self.poster.stats().commands.add(replies.len() as u64);

        let (plan, mut outcome) = (&mut self.poster.turn().0.plan, Ok(()));
        for (logged, steps) in batch.commands.iter().zip(replies) {
            plan.merge_up_to(steps.start, &mut self.reply);
            self.reply.clear();
            plan.merge_up_to(steps.end, &mut self.reply);
            if let (Some(error), Ok(())) = (self.reply.strip_prefix(b"-"), &outcome) {
                let (name, error) = (logged.command.name, error.trim_ascii().escape_ascii());
                outcome = Err((logged.offset, format!("'{name}' failed: {error}")));
            }
        }
        self.reply.reuse();
        self.poster.clear();
        if client.has_mail() {
            client.take_mail(Sequence(u64::MAX));
        }
        while self.poster.add_relief() {
            self.finish_turn(lanes);
            self.poster.clear();
        }
        outcome
    }

    fn finish_turn(&mut self, lanes: Lanes) {
        self.poster.post(lanes, self.clock);
        self.poster.wait_until(Poster::help);
        self.poster.wait_until(Poster::commit);
    }
}
