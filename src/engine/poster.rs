//! A thread's side of the engine. A poster uses its turn again and again:
//!
//! 1. [`Poster::turn`] gives the turn to fill, and [`Poster::post`] posts it.
//!
//! 2. [`Poster::help`] and then [`Poster::commit`] are called until each says that it is done.
//!
//! 3. [`Poster::turn`] gives the turn again, to take the replies from, and [`Poster::clear`] empties it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::running::Part;
use super::{Engine, Flight, Lanes, PostedTurn, Turn, eviction};
use crate::primitives::threads;
use crate::primitives::time::{Millis, Sequence};
use crate::state::{ServiceThread, StatusFlags};
use crate::stats::WorkerStats;
use crate::store::keyspace::{ExpiryMode, ShardId, TrackingLimit};

/// The background work of a stalled shard is put off by this much at a time.
const STALLED_RETRY: Millis = 5;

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
    pub(super) engine: Arc<Engine>,
    worker: usize,
    pub(super) flight: Flight,
    home_shards: Vec<ShardId>,
    /// The home shard whose background work is due first, and when.
    next_maintenance: (Millis, ShardId),
    /// The latest time of this poster's turns.
    last_time: Millis,
    /// What the clock said for the last turn, which may be before that turn's time.
    last_reading: Millis,
    owes_eviction: bool,
    /// A shard that tracks more keys than `tracking-table-max-keys` allows it.
    crowded: Option<ShardId>,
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
            flight: Flight::new(worker, &engine.server),
            engine,
            worker,
            home_shards,
            next_maintenance: (Millis::MAX, ShardId::default()),
            last_time: 0,
            last_reading: 0,
            owes_eviction: false,
            crowded: None,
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
        self.flight.config_version = u64::MAX;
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

    /// The index of the worker, or after those of the service thread.
    pub fn index(&self) -> usize {
        self.worker
    }

    #[inline]
    pub fn stats(&self) -> &WorkerStats {
        self.engine.server.stats.poster(self.worker)
    }

    /// The turn, with the current configuration. It must not be called between posting the turn and the
    /// turn's end.
    #[inline]
    pub fn turn(&mut self) -> (&mut Turn, &Engine) {
        let version = self.engine.server.config.version();
        let is_stale = std::mem::replace(&mut self.flight.config_version, version) != version;
        let turn = self.flight.turn();
        if is_stale {
            turn.config = self.engine.server.config.current();
            if self.is_replaying {
                let mut config = turn.config.for_replay();
                // The loader refuses keys that are left in a database that no client can select.
                config.data.databases = crate::store::keyspace::DbIndex::COUNT;
                turn.config = Arc::new(config);
            }
            turn.allowance.follow_config(&self.engine.server.stats);
        }
        (turn, &self.engine)
    }

    /// `read_clock` gives microseconds since the Unix epoch.
    pub fn post(&mut self, lanes: Lanes, mut read_clock: impl FnMut() -> u64) {
        self.turn();
        let mut reading = self.last_reading;
        self.flight
            .post(&self.engine, lanes, self.last_reading, || {
                let now_micros = read_clock();
                reading = now_micros / 1000;
                now_micros
            });
        self.last_reading = reading;
        self.last_time = self.last_time.max(self.flight.turn.now_micros / 1000);
    }

    /// The sequence number of the turn, or of an earlier one if this needed no place in the order.
    pub fn sequence(&self) -> Sequence {
        self.flight.turn.sequence
    }

    /// Lets other threads look at the posted turn.
    #[inline]
    pub fn posted(&self) -> PostedTurn {
        PostedTurn(Arc::clone(&self.flight.turn))
    }

    /// Goes on with another flight, and leaves the present one in its place.
    pub fn swap(&mut self, flight: &mut Flight) {
        std::mem::swap(&mut self.flight, flight);
    }

    /// Puts the posted turn aside, and begins an empty one.
    pub fn park(&mut self) -> Flight {
        let mut flight = Flight::new(self.worker, &self.engine.server);
        flight.turn().may_borrow = self.flight.turn.may_borrow;
        flight.turn().clock = self.flight.turn.clock;
        self.swap(&mut flight);
        self.stats().parked_turns.add(1);
        flight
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
    #[inline]
    pub fn help(&mut self) -> bool {
        self.flight.help(&self.engine)
    }

    /// Has a finished turn's messages released and its records logged, and says whether its replies may be
    /// taken. If not, this thread will be woken when they may.
    #[inline]
    pub fn commit(&mut self) -> bool {
        self.flight.commit(&self.engine)
    }

    /// Says whether the log is written up to just before this turn. Later turns wait until this one is
    /// committed.
    pub(super) fn reach_log(&mut self) -> bool {
        self.flight.turn.log_ticket.is_none_or(|ticket| {
            let is_reached = self.engine.write_log(ticket, self.worker);
            if is_reached {
                self.engine.log.select_again();
            }
            is_reached
        })
    }

    #[inline]
    pub fn release(&self) -> Sendable {
        let status = &self.engine.server.status;
        match status.last_answered() {
            Some(last)
                if self.flight.turn.plan.lanes.shards.is_empty()
                    || self.flight.turn.sequence > last =>
            {
                Sendable::Nothing
            }
            _ if status.get().contains(StatusFlags::LOG_FAILED) => Sendable::Reads,
            _ => Sendable::All,
        }
    }

    pub fn clear(&mut self) {
        self.flight.clear();
        let (turn, engine) = self.turn();
        turn.allowance.end_turn(engine, &turn.config.data.eviction);
        let owes_eviction = eviction::debt(engine, &turn.config.data).is_some()
            && engine
                .server
                .expiry_mode(&turn.config, turn.now_micros / 1000)
                != ExpiryMode::Nothing;
        let crowded = TrackingLimit::new(&turn.config.data, &engine.server.stats).crowded_shard();
        self.owes_eviction = owes_eviction;
        self.crowded = crowded;
        if std::mem::take(&mut self.flight.is_maintaining) {
            self.find_next_maintenance();
        }
    }

    /// If another thread has asked for attention, runs the home shards' mailboxes and returns true.
    #[inline]
    pub fn take_wakeup(&mut self) -> bool {
        self.take_wakeup_for(|_| true)
    }

    /// As [`Self::take_wakeup`], for a worker that has gathered commands and has yet to post them. It leaves what may
    /// be slow, and the wake-up then stays pending.
    pub fn take_wakeup_while_gathering(&mut self) -> bool {
        self.take_wakeup_for(|part| !part.may_be_slow())
    }

    #[inline]
    fn take_wakeup_for(&mut self, accepts: impl Fn(&Part) -> bool) -> bool {
        let engine = &*self.engine;
        let is_pending = engine.wakeup(self.worker).take();
        if is_pending {
            let drain = |id| engine.drain(self.worker, id, None, &accepts);
            // The homes of other shards may be stuck in a slow command.
            let is_worker = self.worker < engine.server.stats.workers.len();
            match is_worker && engine.server.status.get().contains(StatusFlags::STALLED) {
                true => (0..engine.shards.len() as u16).map(ShardId).for_each(drain),
                false => self.home_shards.iter().copied().for_each(drain),
            }
            self.find_next_maintenance();
        }
        is_pending
    }

    /// When a home shard next has background work, by a clock that now says `now`. The thread is woken if
    /// that becomes sooner.
    #[inline]
    pub fn maintenance_due(&self, now: Millis) -> Millis {
        let due = self.next_maintenance.0;
        let turns_time = self.last_time;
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
        self.flight.is_maintaining = true;
        if let Some(shard) = self.crowded {
            self.turn().0.plan.add_maintenance(shard);
        }
        if self.add_eviction_slice() && self.next_maintenance.0 > self.last_time {
            return;
        }
        let shard = self.next_maintenance.1;
        self.turn().0.plan.add_maintenance(shard);
        // Among shards that are equally due, the next slice goes to another.
        self.home_shards.rotate_left(1);
    }

    /// Adds a slice of eviction, and says whether any was owed.
    pub fn add_eviction_slice(&mut self) -> bool {
        if self.owes_eviction {
            let (turn, engine) = self.turn();
            (turn.allowance.planner).add_slice(&mut turn.plan, engine, &turn.config.data);
        }
        self.owes_eviction
    }

    /// Adds a slice of compression if memory is over its limit, and says whether it did. That is for commands
    /// from a primary, which are never refused or held back.
    pub fn add_compression_slice(&mut self) -> bool {
        let (turn, engine) = self.turn();
        let settings = &turn.config.data;
        settings.eviction.headroom(&engine.server.stats).free < 0
            && (turn.allowance.planner).add_compression(&mut turn.plan, engine, settings)
    }

    fn find_next_maintenance(&mut self) {
        // Whatever is overdue counts as equally due, so that no shard starves another.
        let now = self.last_time;
        let due = |id: &ShardId| self.engine.shards[id.index()].due.load(Relaxed);
        let first = self.home_shards.iter().min_by_key(|id| due(id).max(now));
        self.next_maintenance = first.map_or(self.next_maintenance, |id| (due(id), *id));
    }

    /// Makes sure that no background work is due on a shard that a slow command holds.
    #[inline]
    pub fn put_off_stalled(&mut self, now: Millis) {
        if let Some(stalled) = self.engine.stalled_shards() {
            let due = |&id: &ShardId| match stalled.contains(id) {
                true => (now + STALLED_RETRY, id),
                false => (self.engine.shards[id.index()].due.load(Relaxed), id),
            };
            let first = self
                .home_shards
                .iter()
                .map(due)
                .min_by_key(|(due, _)| now.max(*due));
            self.next_maintenance = first.unwrap_or(self.next_maintenance);
            self.crowded.take_if(|id| stalled.contains(*id));
        }
    }
}
