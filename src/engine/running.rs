//! Takes shards out of their mailboxes and along their routes through a turn's lanes.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use smallvec::SmallVec;

use super::joined::NextMove;
use super::plan::{FIRST, Lane, LaneId};
use super::{Engine, Shards, Ticket, Turn, execution};
use crate::primitives::sync::lock;
use crate::store::keyspace::{Keyspace, ShardId};

/// What a shard has yet to do in a turn: this lane, and the rest of its route.
pub struct Part {
    pub turn: Arc<Turn>,
    pub lane: LaneId,
}

impl Part {
    pub fn may_be_slow(&self) -> bool {
        self.turn.plan.may_be_slow()
    }
}

/// Mailboxes that a thread has yet to drain, each up to a ticket.
type Visits = SmallVec<[(ShardId, Option<Ticket>); 8]>;

impl Engine {
    /// Has `worker` run what is ready in a shard's mailbox, up to a ticket. If that completes a rendezvous, it also
    /// takes those shards further, unless other threads get to them first. If it leaves a part
    /// that `accepts` refuses, the shard's home is woken.
    pub(super) fn drain(
        &self,
        worker: usize,
        shard: ShardId,
        last: Option<Ticket>,
        accepts: impl Fn(&Part) -> bool,
    ) {
        let mut visits = Visits::new();
        let mut next = Some((shard, last));
        while let Some((shard, last)) = next {
            let mailbox = &self.shards[shard.index()].mailbox;
            mailbox.drain(last, &accepts, |keyspace, part| {
                self.run_part(worker, keyspace, part, &mut visits)
            });
            next = visits.pop();
        }
    }

    /// Returns the shard, unless it has been lent to a rendezvous.
    fn run_part(
        &self,
        worker: usize,
        mut keyspace: Box<Keyspace>,
        Part { turn, mut lane }: Part,
        visits: &mut Visits,
    ) -> Option<Box<Keyspace>> {
        let id = keyspace.id();
        let lanes = &turn.plan.lanes;
        if self.shards[id.index()].home != worker {
            self.server.stats.poster(worker).helped_parts.add(1);
        }
        while lanes[usize::from(lane)].shards == 1 && !lanes.is_whole() {
            self.run_lane(worker, &turn, lane, std::slice::from_mut(&mut keyspace));
            let Some(next) = lanes.route(id).after(lane) else {
                self.finish(worker, turn);
                return Some(keyspace);
            };
            lane = next;
        }
        self.lend(worker, keyspace, Part { turn, lane }, visits);
        None
    }

    /// Lends a shard to a rendezvous. The thread that brings the last shard runs it.
    fn lend(&self, worker: usize, keyspace: Box<Keyspace>, part: Part, visits: &mut Visits) {
        let Part { turn, lane } = part;
        let lanes = &turn.plan.lanes;
        let mut lent = lock(&lanes[usize::from(lane)].lent);
        lent.push(keyspace);
        if lent.len() < lanes[usize::from(lane)].shards {
            drop(lent);
            return self.finish(worker, turn);
        }
        lent.sort_unstable_by_key(|keyspace| keyspace.id());
        if lanes.is_whole() {
            let shards = std::mem::take(&mut *lent);
            drop(lent);
            return self.lead(worker, shards, turn);
        }
        self.run_lane(worker, &turn, lane, &mut lent);
        for keyspace in lent.drain(..) {
            let id = keyspace.id();
            let shard = &self.shards[id.index()];
            let route = lanes.route(id);
            let Some(lane) = route.after(lane) else {
                shard.mailbox.hand_back(keyspace);
                continue;
            };
            turn.unfinished.fetch_add(1, Relaxed);
            let turn = Arc::clone(&turn);
            shard.mailbox.resume(keyspace, Part { turn, lane });
            visits.push((id, Some(route.ticket)));
            if shard.home != worker {
                self.wakeup(shard.home).wake_if_running();
            }
        }
        drop(lent);
        self.finish(worker, turn);
    }

    /// Runs a turn that has all shards, and then its followers.
    pub(super) fn lead(&self, worker: usize, mut shards: Shards, mut turn: Arc<Turn>) {
        let leader = turn.sequence;
        loop {
            self.run_lane(worker, &turn, FIRST, &mut shards);
            let next_move = lock(&self.order).joined.after(leader, shards);
            self.finish(worker, turn);
            match next_move {
                NextMove::Run(next, kept) => (turn, shards) = (next, kept),
                NextMove::HandBack(shards) => return self.hand_back(shards),
                NextMove::Rest => return,
            }
        }
    }

    #[inline]
    fn run_lane(&self, worker: usize, turn: &Turn, lane: LaneId, shards: &mut [Box<Keyspace>]) {
        let lane = &turn.plan.lanes[usize::from(lane)];
        lane.begin();
        let nanos = execution::run(self, worker, turn, lane, shards);
        if turn.log_end.is_some() {
            self.note_records(turn, lane, shards);
        }
        self.owe_background(turn, nanos, shards);
        if let [keyspace] = shards {
            keyspace.stats().steps.add(lane.steps.len() as u64);
        } else {
            let stats = self.server.stats.poster(worker);
            stats.rendezvous.add(1);
            stats.rendezvous_steps.add(lane.steps.len() as u64);
        }
        shards
            .iter_mut()
            .for_each(|keyspace| self.publish(keyspace));
        lane.finish();
    }

    /// Has the lane's replies wait for the last records of its shards, which may be its own.
    fn note_records(&self, turn: &Turn, lane: &Lane, shards: &[Box<Keyspace>]) {
        let has_records = !lock(&lane.output).effects.is_empty();
        assert!(
            !has_records || !lane.is_read_only,
            "a command that only reads leaves no record"
        );
        for keyspace in shards {
            let logged_before = &self.shards[keyspace.id().index()].logged_before;
            if let Some(ticket) = turn.log_ticket.filter(|_| has_records) {
                logged_before.store(ticket.next());
            }
            lane.await_records(logged_before.load());
        }
    }

    pub(super) fn hand_back(&self, shards: Shards) {
        for keyspace in shards {
            self.shards[keyspace.id().index()]
                .mailbox
                .hand_back(keyspace);
        }
    }

    /// Tells the other threads what they need to know of a shard that has just run.
    fn publish(&self, keyspace: &mut Keyspace) {
        let shard = &self.shards[keyspace.id().index()];
        let due = keyspace.publish();
        let was_due = shard.due.load(Relaxed);
        if due != was_due {
            shard.due.store(due, Relaxed);
        }
        if due < was_due {
            self.wakeup(shard.home).wake();
        }
        if keyspace.is_full() != shard.is_full.load(Relaxed) {
            match shard.is_full.fetch_not(Relaxed) {
                true => self.full_shards.fetch_sub(1, Relaxed),
                false => self.full_shards.fetch_add(1, Relaxed),
            };
        }
    }

    /// Gives up one part's reference to its turn.
    fn finish(&self, worker: usize, turn: Arc<Turn>) {
        let poster = turn.worker;
        let was_last = turn.unfinished.fetch_sub(1, AcqRel) == 1;
        drop(turn);
        if was_last && poster != worker {
            self.wakeup(poster).wake();
        }
    }
}
