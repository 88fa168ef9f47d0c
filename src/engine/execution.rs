//! Runs a lane's steps on the shards that it needs, and after each command what follows from it:
//! waiters are served and keyspace events published.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::output::LaneOutput;
use super::plan::Lane;
use super::reply_room::{Excess, ReplyRoom};
use super::step::{Presence, Step, StepKind, Watch};
use super::timer::Timer;
use super::{Engine, Turn, invalidation, waiters};
use crate::catalog::{Args, Flags, Registry};
use crate::commands::{SessionHandler, announce, blocking, run_with_broker, tracked_reads};
use crate::primitives::sync::lock;
use crate::primitives::time::Position;
use crate::resp::{Error, Outcome, Reply, write_reply};
use crate::state::clients::{Client, Mode, WaitEnd};
use crate::state::{StatusFlags, StepContext};
use crate::stats::WorkerStats;
use crate::store::keyspace::{
    Any, BATCH, Db, ExpiryMode, Hint, Keyspace, OwnedKey, Quota, Unfinished, look_ahead,
};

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
    exec.is_replica = engine.server.status.get().contains(StatusFlags::REPLICA);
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
        self.db.set_touch(step.touch);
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
                    .record(step.protocol, |reply| reply.encoder().done());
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
                Some(StepKind::Evict(_)) => "eviction-cycle",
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
        if let Some(error) = self.output.record(step.protocol, |reply| {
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

    #[inline(never)]
    fn step_kind(&mut self, step_kind: &StepKind, place: u32, step: &Step, hint: Hint) {
        let step_context = self.step_context(place);
        let router = &self.engine.router;
        match step_kind {
            StepKind::Server(handler, client) => {
                let mut context = step_context.with_client(client);
                let args = self.args(step, hint);
                context.may_defer = place >= self.transaction.end;
                self.reply(step, |db, reply| handler(&context, db, args, reply));
            }
            StepKind::Script(script) => {
                let mut context = step_context.with_client(&script.client);
                let args = self.args(step, hint);
                context.has_room = script.has_room;
                context.routes = script.routes.as_deref();
                context.digest = script.digest.as_ref();
                context.is_confined = script.is_confined;
                self.reply(step, |db, reply| {
                    (script.handler)(&context, db, args, reply)
                });
            }
            StepKind::Map(gathering) => {
                let args = self.args(step, hint);
                let shard = step.address.shard();
                let result = (gathering.work.map)(&mut self.db, shard, args);
                self.output
                    .record(step.protocol, |reply| reply.encoder().done());
                if let Some(results) = gathering.add(shard, result) {
                    let context = step_context.with_client(&gathering.client);
                    let mut out = Vec::new();
                    write_reply(&mut out, step.protocol, |reply| {
                        (gathering.work.reduce)(&context, results, args, reply)
                    });
                    gathering.reply.get_or_init(|| out);
                }
            }
            StepKind::Service(handler, client) => {
                let mut context = step_context.with_client(client);
                let args = self.args(step, hint);
                context.may_defer = place >= self.transaction.end;
                self.reply(step, |_, reply| handler(&context, args, reply));
            }
            StepKind::Session(handler, client) => {
                self.session_command(*handler, client, &step_context, step)
            }
            StepKind::Blocking(command, handler, client) => {
                let args = self.args(step, hint);
                let mut wait = None;
                self.reply(step, |db, reply| {
                    let mut outcome = None;
                    wait = db.allowing_wait(|db| outcome = Some(handler(db, args, reply)));
                    outcome.expect("the handler has run")
                });
                if let Some(wait) = wait {
                    waiters::begin(
                        &step_context,
                        &mut self.db,
                        client,
                        command,
                        &args,
                        wait,
                        step.protocol,
                    );
                }
            }
            StepKind::Begin {
                end,
                commands,
                watch,
                presence,
                is_aborted,
            } => {
                let has_changed = watch.as_ref().is_some_and(|watch| self.has_changed(watch));
                let placed = presence
                    .as_deref()
                    .map_or(Ok(()), |presence| self.find_all(presence));
                self.transaction = Transaction {
                    begin: place,
                    end: *end,
                    is_aborted: has_changed || placed.is_err(),
                    ..Transaction::default()
                };
                is_aborted.store(self.transaction.is_aborted, Relaxed);
                self.reply(step, |_, reply| match placed.map(|()| commands)? {
                    _ if has_changed => reply.null_array(),
                    Some(commands) => reply.array(*commands).done(),
                    None => reply.encoder().done(),
                });
            }
            StepKind::Watch(flag, key) => {
                // A key that has already expired must not count as a change when it is removed.
                let is_found = self.finds(key);
                self.db
                    .observers(key.borrow())
                    .watch(step.db, key.borrow(), flag, is_found);
            }
            StepKind::Unwatch(flag, key) => {
                _ = self
                    .db
                    .observers(key.borrow())
                    .unwatch(step.db, key.borrow(), flag)
            }
            StepKind::Timer(client) => {
                waiters::on_timer(&step_context, &mut self.db, router, client)
            }
            StepKind::StopWaiting(client) => {
                _ = blocking::release(&step_context, &mut self.db, client, WaitEnd::Timeout)
            }
            StepKind::Unsubscribe(client) => step_context
                .server
                .clients
                .broker_mut()
                .unsubscribe_from_all(client),
            StepKind::Maintain => self.in_background(|db| db.maintain(step.address.shard())),
            StepKind::Evict(Quota::Slice { bytes }) => {
                let mut left = *bytes;
                self.in_background(|db| db.evict_slice(step.address.shard(), &mut left));
            }
            StepKind::Evict(quota) => _ = self.db.evict(step.address.shard(), *quota),
            StepKind::Job(job) => {
                lock(job).take().expect("a step runs once")(&step_context, &mut self.db)
            }
        }
    }

    fn in_background(&mut self, mut slice: impl FnMut(&mut Db) -> Unfinished) {
        let owed = &self.engine.posters[self.turn.worker].owed;
        owed.spend(|| slice(&mut self.db));
    }

    fn session_command(
        &mut self,
        handler: SessionHandler,
        client: &Arc<Client>,
        step_context: &StepContext,
        step: &Step,
    ) {
        let command = Registry::by_id(step.source.tag.command().expect("it is a command's step"));
        let context = step_context.with_client(client);
        let args = self.args(step, Hint::NONE);
        let mode = client.mode();
        self.reply(step, |db, reply| {
            run_with_broker(&context, db, command, handler, args, reply)
        });
        self.check_for_listeners();
        // Unless this command changed the mode, do not use it: it may already be that of the connection's
        // later commands.
        if client.mode() != mode {
            self.transaction.mode = Some(client.mode());
        }
    }

    #[cold]
    fn find_all(&mut self, Presence { keys, slot }: &Presence) -> Result<(), Error> {
        let present = keys.iter().filter(|key| self.finds(key)).count();
        slot.judge(present, keys.len() - present)
    }

    fn finds(&mut self, key: &OwnedKey) -> bool {
        matches!(self.db.check::<Any>(key.borrow()), Ok(Some(_)))
    }

    /// Says whether any watched key has changed, and ends the watch.
    fn has_changed(&mut self, watch: &Watch) -> bool {
        let mut has_lost_any = false;
        for (index, key) in &watch.keys {
            // A key that has expired since has changed, even where it may not be removed, as on a replica.
            self.db.select(*index);
            let is_found = self.finds(key);
            let was_found =
                self.db
                    .observers(key.borrow())
                    .unwatch(*index, key.borrow(), &watch.flag);
            has_lost_any |= was_found && !is_found;
        }
        has_lost_any || watch.flag.is_raised()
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
