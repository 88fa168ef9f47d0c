//! Replays the commands of a log with their ordinary handlers, one batch in each turn.

use std::sync::Arc;

use crate::catalog::{Args, Registry, Renames};
use crate::engine::{Lanes, Plan, Poster, Request, Source};
use crate::primitives::scratch::Scratch;
use crate::primitives::time::Sequence;
use crate::resp::Span;
use crate::services::persistence::aof::{LogBatch, drop_slots};
use crate::state::clients::{Client, Mode};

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

    /// Runs all the commands. Each succeeded when it was logged, so a failure is an error, which holds the
    /// offset of the first failed command and the cause.
    pub fn run(
        &mut self,
        client: &Arc<Client>,
        mut batch: LogBatch,
        lanes: Lanes,
    ) -> Result<(), (u64, String)> {
        let (turn, engine) = self.poster.turn();
        let logged_len = batch.input.len();
        if batch.has_other_names {
            use_own_names(&mut batch, &turn.config.renames);
        }
        let drops = std::mem::take(&mut batch.slot_drops).into_iter();
        let mut drops = drops.filter(|drop| drop.end <= logged_len).peekable();
        let mut add_drops = |plan: &mut Plan, commands: usize| {
            while let Some(drop) = drops.next_if(|drop| drop.after <= commands) {
                let router = engine.router.clone();
                plan.add_job(Box::new(move |_, db| drop_slots(db, &router, &drop.slots)));
            }
        };
        let mut replies = Vec::with_capacity(batch.commands.len());
        let mut transaction = None;
        for (index, logged) in batch.commands.iter().enumerate() {
            add_drops(&mut turn.plan, index);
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
        add_drops(&mut turn.plan, usize::MAX);
        let steps = 0..turn.plan.len();
        turn.inputs = vec![batch.input.clone()];
        turn.spans = std::mem::take(&mut batch.spans);
        self.poster.run_turn(lanes, self.clock, Poster::sleep);
        self.poster.observe(client, steps, (self.clock)());
        self.poster.stats().commands.add(replies.len() as u64);

        let turn = self.poster.turn().0;
        let mut outcome = Ok(());
        for (logged, steps) in batch.commands.iter().zip(replies) {
            turn.merge_up_to(steps.start, &mut self.reply);
            self.reply.clear();
            turn.merge_up_to(steps.end, &mut self.reply);
            if let (Some(error), Ok(())) = (self.reply.strip_prefix(b"-"), &outcome) {
                batch.spans.clone_from(&turn.spans);
                let command = batch.describe(logged);
                let error = error.trim_ascii().escape_ascii();
                outcome = Err((logged.offset, format!("{command} failed: {error}")));
            }
        }
        self.reply.reuse();
        self.poster.clear();
        if client.has_pushes() {
            client.take_pushes(Sequence(u64::MAX));
        }
        while self.poster.add_eviction_slice() || self.poster.add_compression_slice() {
            self.poster.run_turn(lanes, self.clock, Poster::sleep);
            self.poster.clear();
        }
        outcome
    }
}

/// Renames commands that were logged under another name to the names that this server's clients use, because
/// handlers recognise and log commands by those. A renamed command is copied to the end of the input.
#[cold]
fn use_own_names(batch: &mut LogBatch, renames: &Renames) {
    let mut input = None;
    for logged in &batch.commands {
        let spans = &mut batch.spans[logged.spans.clone()];
        let real = logged.command.name.split('|').next().unwrap_or_default();
        let written = spans[0].of(&batch.input);
        if Registry::real_name(written).eq_ignore_ascii_case(real.as_bytes()) {
            continue;
        }
        let own = Some(renames.name_of(real)).filter(|name| !name.is_empty());
        let input = input.get_or_insert_with(|| batch.input.to_vec());
        for (at, span) in spans.iter_mut().enumerate() {
            let start = input.len();
            input.extend_from_slice(match at {
                0 => own.unwrap_or(real.as_bytes()),
                _ => span.of(&batch.input),
            });
            *span = Span::new(start..input.len());
        }
    }
    if let Some(input) = input {
        batch.input = input.into();
    }
}
