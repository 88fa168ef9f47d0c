//! Runs a lane's steps on the shards that it needs, and after each command what follows from it:
//! waiters are served and keyspace events published.

mod kinds;

use std::collections::VecDeque;

use super::output::LaneOutput;
use super::plan::Lane;
use super::reply_room::{Excess, ReplyRoom};
use super::step::{Step, StepKind};
use super::timer::Timer;
use super::{Engine, Turn, invalidation, waiters};
use crate::catalog::{Args, Flags, Registry};
use crate::commands::{announce, tracked_reads};
use crate::primitives::sync::lock;
use crate::primitives::time::Position;
use crate::resp::{Error, Outcome, Reply};
use crate::state::StepContext;
use crate::state::clients::Mode;
use crate::stats::WorkerStats;
use crate::store::keyspace::{BATCH, Db, ExpiryMode, Hint, Keyspace, look_ahead};

/// The clock is read again once steps have taken this long since the last reading.
const STALE_CLOCK_NANOS: u64 = 1_000_000;
/// A transaction or a script is told its turn's time, so that TIME agrees with what has expired. After a
/// stall it is told a time that is at most this old, or a lock that it dated by TIME would be over already.
const MOST_LAG_MICROS: u64 = 100_000;

/// The transaction whose steps are running.
#[derive(Default)]
struct Transaction {
    /// The places of its first step, and after its last.
    begin: u32,
    end: u32,
    is_aborted: bool,
    /// The machine had no memory for the reply of the step that has just run.
    is_starved: bool,
    /// The client's mode, once a command within it may have changed that.
    mode: Option<Mode>,
}

struct Execution<'a> {
    engine: &'a Engine,
    turn: &'a Turn,
    poster: &'a WorkerStats,
    timer: Timer<'a>,
    db: Db<'a>,
    output: &'a mut LaneOutput,
    room: ReplyRoom<'a>,
    transaction: Transaction,
    /// The time at which the running step, or its transaction, began.
    now_micros: u64,
    clock_read_at: u64,
    background_nanos: u64,
    /// Where to look for the next step that has a [`StepKind`].
    next_kind: usize,
    worker: usize,
    /// The watchdog has been told that this lane may be slow.
    is_watched: bool,
}

/// Returns the nanoseconds that the steps took, without those of background work.
pub fn run(
    engine: &Engine,
    worker: usize,
    turn: &Turn,
    lane: &Lane,
    shards: &mut [Box<Keyspace>],
) -> u64 {
    if lane.steps.is_empty() {
        return 0;
    }
    let mut output = lock(&lane.output);
    let poster = engine.server.stats.poster(worker);
    let tracks_latency = turn.config.monitoring.latency_tracking;
    let mut execution = Execution {
        poster,
        timer: Timer::start(lane, &turn.plan.steps, &poster.calls, tracks_latency),
        engine,
        turn,
        db: Db::new(
            shards,
            &turn.config.data,
            turn.now_micros / 1000 - turn.setback,
        ),
        output: &mut output,
        room: ReplyRoom::new(turn, &engine.server.stats),
        transaction: Transaction::default(),
        now_micros: 0,
        clock_read_at: 0,
        background_nanos: 0,
        worker,
        is_watched: false,
        next_kind: 0,
    };
    execution.db.follow_setback(turn.setback);
    execution.read_clock();
    execution.db.share(&engine.server.stats);
    execution.check_for_listeners();
    let exec = execution.db.exec();
    // Deleting an expired key needs a place in the log. Without one, the key is hidden until the wheel comes to it.
    exec.expiry_mode = match turn.log_end.is_some() && lane.is_read_only {
        true => ExpiryMode::Nothing,
        false => (engine.server).expiry_mode(&turn.config, turn.now_micros / 1000),
    };
    exec.keeps_writes_local = engine.server.keeps_writes_local();
    let long_strings = &mut execution.db.exec().long_strings;
    long_strings.adoptable.extend_from_slice(&turn.adoptable);
    // MONITOR and the hot keys need each reply's full size, so nothing is borrowed while they are on.
    long_strings.borrowed = (turn.may_borrow && !turn.is_observed).then(VecDeque::new);
    if turn.log_end.is_some() {
        execution.db.exec().effects = Some(std::mem::take(&mut execution.output.effects));
    }
    for (first, batch) in (0..).step_by(BATCH).zip(lane.steps.chunks(BATCH)) {
        let hints = if batch.len() > 1 {
            execution.prefetch(batch)
        } else {
            [Hint::NONE; BATCH]
        };
        for (index, (&place, hint)) in (first..).zip(batch.iter().zip(hints)) {
            let step = &turn.plan.steps[place as usize];
            if place < execution.transaction.end || step.source.tag.needs_care() || turn.is_observed
            {
                execution.step_with_care(index, place, step, hint);
                continue;
            }
            execution.step(place, step, hint);
            if execution.db.exec().has_consequences() {
                execution.follow_up(place);
            }
        }
        execution.timer.lap(first + batch.len(), execution.output);
        execution.catch_up_after(batch[batch.len() - 1]);
    }
    if execution.db.exec().tracking.has_changes {
        let step_context = execution.step_context(lane.steps[lane.steps.len() - 1]);
        invalidation::send_broadcasts(&step_context, &mut execution.db);
    }
    execution.output.borrowed = execution
        .db
        .exec()
        .long_strings
        .borrowed
        .take()
        .unwrap_or_default();
    execution.db.report_samples();
    if execution.is_watched {
        engine.end_slow_lane(worker);
    }
    turn.note_replies(execution.output.bytes());
    let background_nanos = execution.background_nanos;
    if let Some(effects) = execution.db.exec().effects.take() {
        output.effects = effects;
    }
    output.nanos - background_nanos
}

impl<'a> Execution<'a> {
    #[inline]
    fn read_clock(&mut self) {
        self.now_micros = self.turn.read_clock();
        self.clock_read_at = self.output.nanos;
        self.db.run_at(self.now_micros / 1000 - self.turn.setback);
    }

    #[inline]
    fn check_for_listeners(&mut self) {
        let clients = &self.engine.server.clients;
        self.db.set_events_heard(clients.has_event_listeners());
    }

    /// A TTL counts from when its command runs, however slow the steps before it were. Time stands still
    /// within a transaction.
    #[inline]
    fn catch_up_after(&mut self, place: u32) {
        if self.output.nanos - self.clock_read_at >= STALE_CLOCK_NANOS
            && place + 1 >= self.transaction.end
        {
            self.read_clock();
        }
    }

    #[inline(never)]
    fn prefetch(&self, batch: &[u32]) -> [Hint; BATCH] {
        look_ahead(batch.iter().map(|&place| {
            let step = &self.turn.plan.steps[place as usize];
            (
                self.db.shard(step.address.shard()).database(step.db),
                step.address.hash(),
            )
        }))
    }

    #[inline(always)]
    fn step(&mut self, place: u32, step: &Step, hint: Hint) {
        self.room.reach(place, self.output.bytes());
        self.db.select(step.db);
        self.db.set_touch(step.touch());
        if let Some(effects) = &mut self.db.exec().effects {
            effects.begin_step(place);
        }
        if let Some(handler) = step.handler {
            let args = self.args(step, hint);
            self.reply(step, |db, reply| handler(db, args, reply));
        } else if let Some(step_kind) = self.turn.plan.next_step_kind(place, &mut self.next_kind) {
            self.step_kind(step_kind, place, step, hint);
        }
        if self.db.is_logging() {
            self.log_as_sent(step);
        }
    }

    #[inline(never)]
    fn log_as_sent(&mut self, step: &Step) {
        if step.source.spans > 0 {
            let args = self.args(step, Hint::NONE);
            self.db.log_as_sent(step.db, args.real_words());
        }
    }

    /// The slower path, for a step of a transaction or of a tracking client, or one that is timed by itself.
    /// `index` is the step's index in the lane.
    #[inline(never)]
    fn step_with_care(&mut self, index: usize, place: u32, step: &Step, hint: Hint) {
        let is_in_transaction = place < self.transaction.end;
        if is_in_transaction && self.transaction.is_aborted {
            if self.turn.plan.replies_from_shard(place) {
                self.output
                    .record(step.protocol(), |reply| reply.encoder().done());
            }
            self.timer.skip(index + 1, self.output);
        } else {
            if !self.is_watched && step.source.tag.may_be_slow() {
                self.is_watched = true;
                let shards = self.db.all_shards().map(Keyspace::id).collect();
                self.engine.begin_slow_lane(self.worker, shards);
            }
            let is_alone = step.source.tag.is_timed_alone() || self.turn.is_observed;
            if is_alone {
                self.timer.lap(index, self.output);
            }
            let mode = self.transaction.mode.filter(|_| is_in_transaction);
            if step.source.tag.is_tracked() {
                self.db.exec().tracking.tracker = self.turn.plan.tracker(place);
            }
            self.step(place, &mode.map_or(*step, |mode| step.in_mode(mode)), hint);
            if self.db.exec().tracking.tracker.is_some() {
                self.end_tracked_step(step);
            }
            if self.transaction.is_starved && is_in_transaction {
                self.abort_if_unwritten(place);
            }
            if is_alone {
                let nanos = self.timer.lap(index + 1, self.output);
                self.note_background_step(place, step, nanos);
                self.catch_up_after(place);
                if place + 1 >= self.transaction.end {
                    self.engine.note_progress(self.worker);
                }
            }
        }
        if place + 1 >= self.transaction.end && self.db.exec().has_consequences() {
            self.follow_up(place);
        }
    }

    fn end_tracked_step(&mut self, step: &Step) {
        if let Some(id) = step.source.tag.command() {
            let command = Registry::by_id(id);
            let args = self.args(step, Hint::NONE);
            match step.source.tag.is_piece() {
                true => tracked_reads::note_piece(&mut self.db, command, &args),
                false => tracked_reads::note_reads(&mut self.db, command, &args),
            }
        }
        self.db.exec().tracking.tracker = None;
    }

    #[inline]
    fn note_background_step(&mut self, place: u32, step: &Step, nanos: u64) {
        if step.source.tag.command().is_none() {
            let name = match self.turn.plan.step_kind(place) {
                Some(StepKind::Maintain) => "expire-cycle",
                Some(StepKind::Evict(..)) => "eviction-cycle",
                _ => return,
            };
            self.background_nanos += nanos;
            let diagnostics = &self.engine.server.diagnostics;
            diagnostics.note_event(name, nanos, &self.turn.config, self.now_micros / 1000);
        }
    }

    /// Adds the reply of a step's command.
    #[inline(always)]
    fn reply(&mut self, step: &Step, handler: impl FnOnce(&mut Db<'a>, Reply) -> Outcome) {
        if let Some(error) = self.output.record(step.protocol(), |reply| {
            handler(&mut self.db, reply.within(self.room.end))
        }) {
            if error == Error::REPLY_TOO_LARGE {
                match self.room.note_excess() {
                    Excess::Refused => {}
                    Excess::OverClientLimit => return,
                    Excess::OutOfMemory => return self.transaction.is_starved = true,
                }
            }
            self.poster
                .calls
                .note_failure(step.source.tag.command(), error.text());
        }
    }

    /// A transaction whose client will not be sent what it has read must not go on to delete that. One
    /// that may have written already must finish, to stay atomic.
    #[cold]
    fn abort_if_unwritten(&mut self, place: u32) {
        let steps = &self.turn.plan.steps[self.transaction.begin as usize + 1..=place as usize];
        let mut commands = steps.iter().filter_map(|step| step.source.tag.command());
        self.transaction.is_starved = false;
        self.transaction.is_aborted = commands.all(|id| {
            Registry::get().all()[usize::from(id)]
                .flags
                .contains(Flags::READONLY)
        });
    }

    #[inline(never)]
    fn follow_up(&mut self, place: u32) {
        let step_context = self.step_context(place);
        self.db.evict_after_overshoot();
        invalidation::send(&step_context, &mut self.db);
        waiters::serve_ready(&step_context, &mut self.db, &self.engine.router);
        invalidation::send(&step_context, &mut self.db);
        let notices = &mut self.db.exec().notices;
        if !notices.is_empty() {
            announce(&step_context, notices.drain(..));
        }
    }

    #[inline(always)]
    fn args(&self, step: &Step, hint: Hint) -> Args<'a> {
        let input = &self.turn.inputs[step.source.input as usize];
        let spans = &self.turn.spans[step.source.span_range()];
        Args::new(input, spans, &self.engine.router).with_routed_key(
            step.key_at(),
            step.address,
            hint,
        )
    }

    /// Everything that a transaction does has the position of its last step.
    fn step_context(&self, place: u32) -> StepContext<'a> {
        StepContext {
            server: &self.engine.server,
            config: &self.turn.config,
            poster: self.poster,
            now_micros: (self.turn.now_micros).max(self.now_micros.saturating_sub(MOST_LAG_MICROS)),
            position: Position {
                sequence: self.turn.sequence,
                step: place.max(self.transaction.end.saturating_sub(1)),
            },
        }
    }
}
