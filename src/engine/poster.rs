//! A thread's side of the engine. A poster has one turn, which it uses again and again:
//!
//! 1. [`Poster::turn`] gives the turn to fill, and [`Poster::post`] posts it.
//!
//! 2. [`Poster::help`] and then [`Poster::commit`] are called until each says that it is done.
//!
//! 3. [`Poster::turn`] gives the turn again, to take the replies from, and [`Poster::clear`] empties it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::joined::Passage;
use super::log::Records;
use super::plan::{Cost, MessageRole};
use super::running::Part;
use super::{Engine, Lanes, Shards, Source, Ticket, Turn};
use crate::catalog::{Args, Registry};
use crate::primitives::threads;
use crate::primitives::time::{Millis, Position};
use crate::resp::Span;
use crate::state::clients::Client;
use crate::state::diagnostics::Call;
use crate::state::{ServiceThread, StatusFlags, StepContext};
use crate::stats::WorkerStats;
use crate::store::keyspace::{ExpiryMode, ShardId, TrackingLimit};

/// Which of a committed turn's replies may be sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sendable {
    All,
    /// The log cannot be written, so no write may be acknowledged or shown.
    Reads,
    /// The turn came after the last snapshot of a server that is stopping.
    Nothing,
}

pub struct Poster {
    engine: Arc<Engine>,
    worker: usize,
    turn: Arc<Turn>,
    /// How the posted turn gets to its shards.
    passage: Option<Passage<Shards>>,
    config_version: u64,
    home_shards: Vec<ShardId>,
    /// The home shard whose background work is due first, and when.
    next_maintenance: (Millis, ShardId),
    is_maintaining: bool,
    /// What the clock said for the last turn, which may be before that turn's time.
    last_reading: Millis,
    owes_eviction: bool,
    /// A shard that tracks more keys than `tracking-table-max-keys` allows it.
    crowded: Option<ShardId>,
    records: Records,
    /// What each step of the finished turn took, if the slow log or another observer may want to know.
    costs: Option<Vec<Cost>>,
    is_submitted: bool,
    has_ended_messages: bool,
    is_replaying: bool,
}

impl Poster {
    pub fn new(engine: Arc<Engine>, worker: usize) -> Self {
        let shards = (0..).map(ShardId).zip(&engine.shards);
        let home_shards = shards
            .filter(|(_, shard)| shard.home == worker)
            .map(|(id, _)| id)
            .collect();
        Self {
            config_version: engine.server.config.version(),
            turn: Arc::new(Turn::new(worker, &engine.server)),
            engine,
            worker,
            passage: None,
            home_shards,
            next_maintenance: (Millis::MAX, ShardId::default()),
            is_maintaining: false,
            last_reading: 0,
            owes_eviction: false,
            crowded: None,
            records: Records::default(),
            costs: None,
            is_submitted: false,
            has_ended_messages: false,
            is_replaying: false,
        }
    }

    pub fn for_service(engine: Arc<Engine>, service: ServiceThread) -> Self {
        let slot = engine.server.stats.workers.len() + service as usize;
        Self::new(engine, slot)
    }

    /// Makes this a poster of commands that come from an AOF or a primary.
    pub fn replaying(mut self) -> Self {
        // No configuration has the version that is set here, so the next turn reads it again.
        self.is_replaying = true;
        self.config_version = u64::MAX;
        self
    }

    /// Sleeps until the condition holds, and looks again whenever the thread is woken. Only a service thread
    /// may call it.
    pub fn wait_until(&mut self, is_done: fn(&mut Self) -> bool) {
        loop {
            self.take_wakeup();
            if is_done(self) {
                return;
            }
            self.sleep();
        }
    }

    /// Blocks a service thread until it is woken. Returns at once if a wake-up is pending.
    pub fn sleep(&mut self) {
        if self.engine.wakeup(self.worker).try_sleep() {
            let service = self.worker - self.engine.server.stats.workers.len();
            threads::receive(&self.engine.service_wakeups[service])
                .expect("the waker lives as long as the engine");
        }
    }

    #[inline]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    #[inline]
    pub fn stats(&self) -> &WorkerStats {
        self.engine.server.stats.poster(self.worker)
    }

    /// The turn, with the current configuration. It must not be called between posting the turn and the
    /// turn's end.
    #[inline]
    pub fn turn(&mut self) -> (&mut Turn, &Engine) {
        let turn = Arc::get_mut(&mut self.turn).expect("no shard has the turn");
        let version = self.engine.server.config.version();
        if version != self.config_version {
            self.config_version = version;
            turn.config = self.engine.server.config.current();
            if self.is_replaying {
                let mut config = turn.config.for_replay();
                // The loader refuses keys that are left in a database that no client can select.
                config.data.databases = crate::primitives::DATABASES;
                turn.config = Arc::new(config);
            }
            turn.allowance.revoke();
        }
        (turn, &self.engine)
    }

    /// `read_clock` gives microseconds since the Unix epoch.
    pub fn post(&mut self, lanes: Lanes, mut read_clock: impl FnMut() -> u64) {
        let (turn, engine) = self.turn();
        let calls = &engine.server.stats.poster(turn.worker).calls;
        turn.plan
            .count_answered(calls, turn.config.monitoring.latency_tracking);
        turn.is_observed = engine.server.diagnostics.threshold(&turn.config) == 0;
        let has_steps = turn.plan.has_work_for_shards();
        // A turn with no steps for the shards may still deliver pushes, which must wait for what came before.
        let must_wait = engine.log.is_on() || turn.plan.message_role == MessageRole::Follows;
        if !has_steps && (!must_wait || turn.busy_with.is_some()) {
            return;
        }
        assert!(turn.busy_with.is_none(), "no shard is free");
        if !turn.config.data.events.published().is_empty() {
            turn.plan.may_publish();
        }
        let ties = self.engine.ties.read(self.last_reading);
        if has_steps {
            let plan = &mut Arc::get_mut(&mut self.turn)
                .expect("no shard has the turn")
                .plan;
            if !ties.is_empty() {
                plan.meet_for_ties(&ties);
            }
            plan.seal(lanes);
        }
        let mut reading = 0;
        self.passage = Some(self.engine.admit(&mut self.turn, || {
            reading = read_clock();
            reading
        }));
        drop(ties);
        self.last_reading = reading / 1000;
        let turn = &self.turn;
        let engine = &self.engine;
        if let Some(Passage::Mailboxes(resting)) = &mut self.passage {
            engine.hand_back(resting.take().unwrap_or_default());
            for id in &turn.plan.lanes.shards {
                let shard = &engine.shards[id.index()];
                let route = turn.plan.lanes.route(*id);
                let part = Part {
                    turn: Arc::clone(turn),
                    lane: route.lanes[0],
                };
                shard.mailbox.deliver(route.ticket, part);
                if shard.home != self.worker {
                    engine.wakeup(shard.home).wake_if_running();
                }
            }
        }
        self.stats().turns.add(1);
        self.stats().turn_steps.record(turn.plan.len() as u64, 1);
    }

    /// Posts the turn, and returns once it is done and committed. `wait` is called whenever another thread must act
    /// first. This is for a thread that has nothing else to do: a worker polls its sockets between these steps.
    pub fn run_turn(
        &mut self,
        lanes: Lanes,
        read_clock: impl FnMut() -> u64,
        mut wait: impl FnMut(&mut Self),
    ) {
        self.post(lanes, read_clock);
        while !(self.help() && self.commit()) {
            wait(self);
            self.take_wakeup();
        }
    }

    /// Runs what it can of the posted turn, and says whether all of it is done. If not, another thread holds
    /// a shard, and this one will be woken when the turn ends.
    pub fn help(&mut self) -> bool {
        if let Some(Passage::Lead(shards)) = self
            .passage
            .take_if(|passage| matches!(passage, Passage::Lead(_)))
        {
            self.engine
                .lead(self.worker, shards, Arc::clone(&self.turn));
        }
        if !matches!(self.passage, Some(Passage::Mailboxes(_))) {
            return self.is_done();
        }
        // The worker's own shards come first, which gives the other workers time to come to theirs.
        for at_home in [true, false] {
            for &id in &self.turn.plan.lanes.shards {
                if (self.engine.shards[id.index()].home == self.worker) == at_home
                    && !self.is_done()
                {
                    let ticket = self.turn.plan.lanes.route(id).ticket;
                    self.engine.drain(self.worker, id, Some(ticket));
                }
            }
        }
        self.is_done()
    }

    /// Has a finished turn's messages released and its records logged, and says whether its replies may be
    /// taken. If not, this thread will be woken when they may.
    #[inline]
    pub fn commit(&mut self) -> bool {
        let has_messages =
            (self.turn.message_ticket).is_none_or(|ticket| self.release_messages(ticket));
        let is_logged = self
            .turn
            .log_ticket
            .is_none_or(|ticket| self.write_log(ticket));
        if is_logged {
            let server = &self.engine.server;
            let turn = &self.turn;
            server
                .replication
                .note_logged(turn.sequence, turn.now_micros / 1000, &server.clients);
        }
        is_logged && has_messages
    }

    /// Says whether the turn has no earlier message to wait for.
    fn release_messages(&mut self, ticket: Ticket) -> bool {
        let engine = &*self.engine;
        if !std::mem::replace(&mut self.has_ended_messages, true) {
            let wake = |poster| engine.wakeup(poster).wake();
            (engine.messages).end_turn(ticket, self.turn.sequence, &engine.server.clients, wake);
        }
        self.turn.plan.message_role != MessageRole::Follows
            || engine.messages.has_released(ticket, self.worker)
    }

    fn write_log(&mut self, ticket: Ticket) -> bool {
        let engine = &*self.engine;
        if !std::mem::replace(&mut self.is_submitted, true) {
            let turn = Arc::get_mut(&mut self.turn).expect("no shard has the turn");
            turn.plan.merge_records(&mut self.records);
            engine.log.submit(ticket, &mut self.records);
        }
        let write = |for_aof: &[u8], for_replicas: &[u8], has_messages| {
            let server = &engine.server;
            engine.append_to_aof(for_aof, has_messages);
            if server.replication.is_feeding() {
                server.replication.append(for_replicas, &server.clients);
            }
        };
        engine
            .log
            .write_up_to(ticket, self.worker, write, |poster| {
                engine.wakeup(poster).wake()
            })
    }

    /// Says whether the log is written up to just before this turn. Later turns wait until this one is
    /// committed.
    pub(super) fn reach_log(&mut self) -> bool {
        let ticket = self.turn.log_ticket;
        ticket.is_none_or(|ticket| self.engine.log.reach(ticket, self.worker))
    }

    #[inline]
    pub fn release(&self) -> Sendable {
        let status = &self.engine.server.status;
        match status.last_answered() {
            Some(last) if self.turn.plan.lanes.shards.is_empty() || self.turn.sequence > last => {
                Sendable::Nothing
            }
            _ if status.get().contains(StatusFlags::LOG_FAILED) => Sendable::Reads,
            _ => Sendable::All,
        }
    }

    /// Whether one of these steps of the finished turn may have read a change that the AOF has failed to take.
    #[cold]
    pub fn has_read_unlogged(&self, steps: Range<usize>) -> bool {
        let turn = &*self.turn;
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

    /// Shows the observers the commands of one client's steps in the finished turn.
    #[inline]
    pub fn observe(&mut self, client: &Client, steps: Range<usize>, now_micros: u64) {
        if self.costs.is_none() {
            let (turn, engine) = self.turn();
            let is_of_interest = turn.is_observed
                || turn.plan.nanos() >= engine.server.diagnostics.threshold(&turn.config);
            let plan = &mut turn.plan;
            let spans = &turn.spans;
            let request_bytes = |source: Source| Span::extent(&spans[source.span_range()]);
            self.costs = Some(if is_of_interest {
                plan.costs(request_bytes)
            } else {
                Vec::new()
            });
        }
        if let Some(costs) = self.costs.as_deref().filter(|costs| !costs.is_empty()) {
            self.show(client, steps, costs, now_micros);
        }
    }

    #[inline(never)]
    fn show(&self, client: &Client, steps: Range<usize>, costs: &[Cost], now_micros: u64) {
        let turn = &*self.turn;
        let server = &self.engine.server;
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
            };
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

    pub fn clear(&mut self) {
        self.is_submitted = false;
        self.has_ended_messages = false;
        self.passage = None;
        self.costs = None;
        let (turn, engine) = self.turn();
        turn.clear();
        let eviction = &turn.config.data.eviction;
        turn.allowance.end_turn(engine, eviction);
        let owes_eviction = eviction.evicts()
            && eviction.headroom(&engine.server.stats).debt() > 0
            && engine
                .server
                .expiry_mode(&turn.config, turn.now_micros / 1000)
                != ExpiryMode::Nothing;
        let crowded = TrackingLimit::new(&turn.config.data, &engine.server.stats).crowded_shard();
        self.owes_eviction = owes_eviction;
        self.crowded = crowded;
        if std::mem::take(&mut self.is_maintaining) {
            self.find_next_maintenance();
        }
    }

    /// If another thread has asked for attention, runs the home shards' mailboxes and returns true.
    #[inline]
    pub fn take_wakeup(&mut self) -> bool {
        let is_pending = self.engine.wakeup(self.worker).take();
        if is_pending {
            self.home_shards
                .iter()
                .for_each(|&id| self.engine.drain(self.worker, id, None));
            self.find_next_maintenance();
        }
        is_pending
    }

    /// When a home shard next has background work, by a clock that now says `now`. The thread is woken if
    /// that becomes sooner.
    #[inline]
    pub fn maintenance_due(&self, now: Millis) -> Millis {
        let due = self.next_maintenance.0;
        let turns_time = self.turn.now_micros / 1000;
        if self.owes_eviction || self.crowded.is_some() {
            0
        } else if now < turns_time && due <= turns_time + 1 {
            // The clock has been set back, and the turns' time stands still. A snapshot must go on.
            now + u64::from(now == self.last_reading)
        } else {
            due
        }
    }

    /// Adds a slice of background work to the turn.
    pub fn add_maintenance(&mut self) {
        if let Some(shard) = self.crowded {
            self.turn().0.plan.add_maintenance(shard);
        }
        if self.add_eviction_slice() && self.next_maintenance.0 > self.turn.now_micros / 1000 {
            return;
        }
        let shard = self.next_maintenance.1;
        self.turn().0.plan.add_maintenance(shard);
        // Among shards that are equally due, the next slice goes to another.
        self.home_shards.rotate_left(1);
        self.is_maintaining = true;
    }

    /// Adds a slice of eviction, and says whether any was owed.
    pub fn add_eviction_slice(&mut self) -> bool {
        if self.owes_eviction {
            let (turn, engine) = self.turn();
            turn.allowance
                .add_eviction_slice(&mut turn.plan, engine, &turn.config.data.eviction);
        }
        self.owes_eviction
    }

    fn find_next_maintenance(&mut self) {
        // Whatever is overdue counts as equally due, so that no shard starves another.
        let now = self.turn.now_micros / 1000;
        let due = |id: &ShardId| self.engine.shards[id.index()].due.load(Relaxed);
        let first = self.home_shards.iter().min_by_key(|id| due(id).max(now));
        self.next_maintenance = first.map_or(self.next_maintenance, |id| (due(id), *id));
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.engine.posters[self.worker].unfinished.load(Acquire) == 0
    }
}
