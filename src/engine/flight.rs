//! A turn on its way from being posted to being committed. A poster works on one flight at a time, and may put a
//! late one aside to gather another.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::joined::Passage;
use super::plan::{Cost, MessageRole, TimeShares};
use super::running::Part;
use super::{Engine, Lanes, Logging, Shards, Ticket, Turn};
use crate::primitives::sync::lock;
use crate::primitives::time::{Millis, Sequence};
use crate::state::persistence::Records;
use crate::state::{ServerState, StatusFlags};

pub struct Flight {
    pub(super) turn: Arc<Turn>,
    /// How the posted turn gets to its shards. A turn that needed no place in the order has none.
    passage: Option<Passage<Shards>>,
    pub(super) config_version: u64,
    records: Records,
    /// What each step of the finished turn took, if the slow log or another observer may want to know.
    pub(super) costs: Option<Vec<Cost>>,
    /// It is up to date once `costs` is set.
    pub(super) time_shares: TimeShares,
    pub(super) is_maintaining: bool,
}

impl Flight {
    pub(super) fn new(worker: usize, server: &ServerState) -> Self {
        let config_version = server.config.version();
        Self::of(Turn::new(worker, server), config_version)
    }

    pub(super) fn of(turn: Turn, config_version: u64) -> Self {
        Self {
            turn: Arc::new(turn),
            passage: None,
            config_version,
            records: Records::default(),
            costs: None,
            time_shares: TimeShares::default(),
            is_maintaining: false,
        }
    }

    /// Whether the turn is one of background work.
    pub fn is_maintaining(&self) -> bool {
        self.is_maintaining
    }

    #[inline]
    pub(super) fn turn(&mut self) -> &mut Turn {
        Arc::get_mut(&mut self.turn).expect("no shard has the turn")
    }

    /// `now` need only be recent. `read_clock` gives microseconds since the Unix epoch.
    pub(super) fn post(
        &mut self,
        engine: &Engine,
        lanes: Lanes,
        now: Millis,
        read_clock: impl FnOnce() -> u64,
    ) {
        let turn = self.turn();
        let worker = turn.worker;
        let stats = engine.server.stats.poster(worker);
        (turn.plan).count_answered(&stats.calls, turn.config.monitoring.latency_tracking);
        turn.is_observed = engine.server.diagnostics.threshold(&turn.config) == 0;
        let has_log = engine.log.is_on();
        let has_steps = turn.plan.has_work_for_shards();
        // A turn with no steps for the shards may still deliver pushes, which must wait for what came before.
        let must_wait =
            (has_log && turn.plan.follows_log) || turn.plan.message_role == MessageRole::Follows;
        if !has_steps && (!must_wait || turn.busy_with.is_some()) {
            turn.horizon = Sequence(if has_log { 0 } else { u64::MAX });
            return;
        }
        assert!(turn.busy_with.is_none(), "no shard is free");
        if !turn.config.data.events.published().is_empty() {
            turn.plan.may_publish();
        }
        let ties = engine.ties.read(now);
        let libraries = turn.plan.secure_functions(&engine.server.scripting);
        if has_steps {
            if !ties.is_empty() {
                turn.plan.meet_for_ties(&ties);
            }
            turn.plan.seal(lanes);
            if has_log {
                turn.plan.find_read_only_lanes();
            }
        }
        let passage = self
            .passage
            .insert(engine.admit(&mut self.turn, read_clock));
        drop((ties, libraries));
        let turn = &self.turn;
        if let Passage::Mailboxes(resting) = passage {
            engine.hand_back(resting.take().unwrap_or_default());
            for &id in &turn.plan.lanes.shards {
                let shard = &engine.shards[id.index()];
                let route = turn.plan.lanes.route(id);
                let part = Part {
                    turn: Arc::clone(turn),
                    lane: route.lanes[0],
                };
                shard.mailbox.deliver(route.ticket, part);
                if shard.home != worker {
                    engine.wakeup(shard.home).wake_if_running();
                }
            }
        }
        stats.turns.add(1);
        stats.turn_steps.record(turn.plan.len() as u64, 1);
    }

    pub(super) fn help(&mut self, engine: &Engine) -> bool {
        let worker = self.turn.worker;
        let is_lead = |passage: &mut _| matches!(passage, Passage::Lead(_));
        if let Some(Passage::Lead(shards)) = self.passage.take_if(is_lead) {
            self.passage = Some(Passage::Follow);
            engine.lead(worker, shards, Arc::clone(&self.turn));
        }
        if matches!(self.passage, Some(Passage::Mailboxes(_))) && !self.is_done() {
            let lanes = &self.turn.plan.lanes;
            // The worker's own shards come first, which gives the other workers time to come to theirs.
            for at_home in [true, false] {
                for &id in &lanes.shards {
                    if (engine.shards[id.index()].home == worker) == at_home
                        && !lanes.has_begun_last(id)
                    {
                        engine.drain(worker, id, Some(lanes.route(id).ticket), |_| true);
                    }
                }
            }
        }
        self.is_done()
    }

    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.turn.unfinished.load(Acquire) == 0
    }

    #[inline]
    pub(super) fn commit(&mut self, engine: &Engine) -> bool {
        if self.passage.is_none() {
            return true;
        }
        // A thread that has just finished a part lets go of the turn with its next instruction.
        while Arc::strong_count(&self.turn) > 1 {
            std::thread::yield_now();
        }
        let turn = Arc::get_mut(&mut self.turn).expect("no shard has the turn");
        engine.end_messages(turn);
        if let Some(ticket) = turn.log_ticket {
            if !std::mem::replace(turn.is_submitted.get_mut(), true) {
                turn.plan.merge_records(&mut self.records);
                // The checksum is made here, where other posters can make theirs at the same time.
                if turn.config.persistence.appendonly && !self.records.bytes.is_empty() {
                    engine.server.aof.seal(&mut self.records);
                    if turn.config.persistence.aof_timestamps {
                        self.records.second = engine
                            .server
                            .stats
                            .date_of_second(turn.now_micros / 1_000_000);
                    }
                }
                engine.log.submit(ticket, turn.sequence, &mut self.records);
            }
            // Even if this turn need not wait, others may have been waiting for its ticket.
            engine.write_log(ticket.next(), turn.worker);
        }
        turn.horizon = Sequence(u64::MAX);
        if turn.plan.message_role == MessageRole::Follows {
            let ticket = turn
                .message_ticket
                .expect("a turn that follows messages has a ticket");
            if !engine.messages.has_released(ticket, turn.worker) {
                return false;
            }
            turn.horizon = turn.sequence;
        }
        if let Some(end) = turn.log_end {
            let awaited = match turn.plan.follows_log {
                true => end,
                false => turn.plan.lanes.awaited_records(),
            };
            if !engine.write_log(awaited, turn.worker) {
                return false;
            }
            turn.horizon = engine.log.horizon(end, turn.sequence);
        }
        if turn.horizon >= turn.sequence {
            let server = &engine.server;
            (server.replication).note_logged(
                turn.sequence,
                turn.now_micros / 1000,
                &server.clients,
            );
        }
        true
    }

    pub(super) fn clear(&mut self) {
        self.passage = None;
        self.costs = None;
        self.turn().clear();
    }
}

impl Engine {
    /// Gives a turn its place in the order: a sequence number, the time, and a ticket for each of its shards
    /// if it goes through the mailboxes. Its parts are delivered afterwards, outside the lock.
    fn admit(&self, shared: &mut Arc<Turn>, read_clock: impl FnOnce() -> u64) -> Passage<Shards> {
        let turn = Arc::get_mut(shared).expect("no shard has the turn");
        let may_write = turn.plan.lanes.may_write();
        let mut order = lock(&self.order);
        order.sequence.0 += 1;
        order.now_micros = order.now_micros.max(read_clock());
        turn.sequence = order.sequence;
        turn.now_micros = order.now_micros;
        turn.setback = self.server.stats.process.clock_setback.get();
        if self.log.is_on() || turn.logging.turns_on() {
            turn.log_ticket = may_write.then(|| order.log_ticket.issue());
            turn.log_end = Some(order.log_ticket);
        }
        if turn.plan.message_role != MessageRole::Silent {
            turn.message_ticket = Some(order.message_ticket.issue());
        }
        if turn.logging != Logging::Unchanged {
            self.log.switch(turn.logging);
        }
        let passage = match turn.plan.lanes.shards.is_empty() {
            true => Passage::Mailboxes(None),
            false if turn.plan.lanes.is_whole() => order.joined.join(turn.sequence),
            false => order.joined.disband(),
        };
        *turn.unfinished.get_mut() = 1;
        match passage {
            Passage::Mailboxes(_) => {
                *turn.unfinished.get_mut() = turn.plan.lanes.shards.len();
                turn.plan.lanes.issue_tickets(&mut order.tickets);
            }
            Passage::Lead(_) => {}
            Passage::Follow => order.joined.enlist(Arc::clone(shared)),
        }
        passage
    }

    /// Notes that a turn will publish nothing more. Only the first call does anything.
    #[inline]
    pub(super) fn end_messages(&self, turn: &Turn) {
        if let Some(ticket) = turn.message_ticket
            && !turn.has_ended_messages.swap(true, Relaxed)
        {
            let wake = |poster| self.wakeup(poster).wake();
            (self.messages).end_turn(ticket, turn.sequence, &self.server.clients, wake);
        }
    }

    /// Says whether the records of the tickets before `end` are written, and writes them if it can. If the answer
    /// is no, the poster will be woken later.
    pub(super) fn write_log(&self, end: Ticket, poster: usize) -> bool {
        let write = |turns: &mut [Records]| {
            let server = &self.server;
            self.append_to_aof(turns);
            if server.replication.is_feeding() {
                server.replication.append(turns, &server.clients);
                server.count_replicated(turns);
            }
            server.slot_moves.tap.append(turns);
        };
        (self.log).write_before(end, poster, write, |poster| self.wakeup(poster).wake())
    }

    /// Appends records to the AOF, and remembers their keys if that fails.
    #[inline]
    fn append_to_aof(&self, turns: &mut [Records]) {
        let aof = &self.server.aof;
        let status = &self.server.status;
        let had_failed = status.get().contains(StatusFlags::LOG_FAILED);
        aof.append(turns);
        let flags = status.get();
        // What a replica shows is in its primary's log.
        if flags.contains(StatusFlags::LOG_FAILED) && !flags.contains(StatusFlags::REPLICA) {
            if !had_failed {
                aof.unlogged.clear();
            }
            let last_turn = lock(&self.order).sequence;
            for records in turns {
                aof.unlogged.add(&records.bytes, last_turn, &self.router);
            }
        }
    }
}
