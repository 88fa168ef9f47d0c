//! A worker's connections, and its part in their turns. The worker locks them only while it is not
//! running shards, so that the watchdog can serve them during a slow command.
//!
//! Each function between a loop over connections and its system call is `#[inline(always)]`. A return between two sends
//! costs GET up to 8% of its rate on Zen 3, probably because the kernel's defences against speculation spoil its
//! prediction.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;

use super::passengers::Passengers;
use super::placement::{Connections, Links};
use super::platform::{Platform, Ready};
use crate::engine::{Lanes, Poster};
use crate::primitives::time::Millis;
use crate::runtime::connection::READ_BUFFER_SIZE;
use crate::session::{Session, Share};
use crate::stats::Stopwatch;

/// A turn takes no more connections once it has this many steps, bytes of input or expected bytes of
/// replies. Small turns stay in the cache, and let the first clients get on while the rest are served.
const TURN_STEPS: usize = 1024;
const TURN_INPUT: usize = 128 * 1024;
const TURN_REPLIES: usize = 4 << 20;
/// Each lane has a fixed cost, so turns grow by those sizes for every so many shards.
const SHARDS_PER_TURN_SIZE: usize = 16;
/// Turns may be this many times larger while each waits for the disk.
const SYNCED_TURN_SCALE: usize = 32;
/// The most connections in one turn. A step refers to its connection's input by a 16-bit index.
const TURN_SHARES: usize = 1 << 14;
/// How often a connection whose replies are withheld asks whether they may go.
const WITHHELD_MS: Millis = 20;

pub struct Sockets<P: Platform> {
    /// The index of the worker.
    pub(super) index: usize,
    pub(super) platform: P,
    pub(super) links: Links<P>,
    pub(super) listeners: Vec<P::Listener>,
    /// A listener may have connections waiting.
    pub(super) should_accept: bool,
    pub(super) connections: Connections<P>,
    /// The workers that connections are dealt to.
    pub(super) active: Arc<[usize]>,
    /// Some connections that are dealt to other workers are still here, because they were in a turn.
    pub(super) has_undealt: bool,
    pub(super) ready: VecDeque<usize>,
    /// How many of the ready connections are served before the poller is asked again.
    pub(super) before_poll: usize,
    /// The turn that is being gathered or is posted.
    pub(super) current: Passengers,
    /// The turns that are parked, in the order of the worker's own list.
    pub(super) parked: Vec<Passengers>,
    /// Closed connections that left something on the shards.
    pub(super) departed: Vec<Session>,
    /// The time at which each waiting connection must be served again, with its slot.
    pub(super) timers: BTreeSet<(Millis, usize)>,
    read_buffer: BytesMut,
    write_buffer: Vec<u8>,
    pub(super) now_micros: u64,
}

/// What a turn that is being gathered may still take.
pub(super) struct TurnBudget {
    steps: usize,
    input: usize,
    replies: usize,
}

impl TurnBudget {
    #[inline]
    pub fn new(poster: &Poster) -> Self {
        let is_synced = poster.engine().server.aof.syncs_always();
        let shards = poster.engine().router.shards();
        let scale = if is_synced {
            SYNCED_TURN_SCALE
        } else {
            shards.div_ceil(SHARDS_PER_TURN_SIZE)
        };
        Self {
            steps: TURN_STEPS * scale,
            input: TURN_INPUT * scale,
            replies: TURN_REPLIES,
        }
    }
}

impl<P: Platform> Sockets<P> {
    pub(super) fn new(index: usize, platform: P, links: Links<P>) -> Self {
        Self {
            index,
            listeners: Vec::new(),
            platform,
            links,
            should_accept: false,
            connections: Connections::new(),
            active: Arc::new([0]),
            has_undealt: false,
            ready: VecDeque::new(),
            before_poll: 0,
            current: Passengers::default(),
            parked: Vec::new(),
            departed: Vec::new(),
            timers: BTreeSet::new(),
            read_buffer: BytesMut::new(),
            write_buffer: Vec::new(),
            now_micros: 0,
        }
    }

    /// Waits in the poller, and notes what became ready.
    pub(super) fn wait(&mut self, timeout: Option<Duration>) {
        let events = self.platform.poll(timeout);
        let mut woke_at = None;
        for ready in events {
            match ready {
                Ready::Wakeup => {}
                Ready::Listener => self.should_accept = true,
                Ready::Connection { slot, readiness } => {
                    if let Some(connection) = self.connections.get(slot) {
                        connection.note_readiness(readiness);
                        if !std::mem::replace(&mut connection.is_queued, true) {
                            connection.waiting_since =
                                *woke_at.get_or_insert_with(Stopwatch::start);
                            self.ready.push_back(slot);
                        }
                    }
                }
            }
        }
        self.before_poll = self.ready.len();
    }

    pub(super) fn first_timer(&self) -> Millis {
        self.timers.first().map_or(Millis::MAX, |(due, _)| *due)
    }

    /// Queues the connections whose timers are due.
    pub(super) fn fire_timers(&mut self, now: Millis) {
        while let Some(&(due, slot)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.remove(&(due, slot));
            let connection = self.connections.get(slot);
            connection.expect("timers go with their connections").timer = Millis::MAX;
            self.enqueue(slot);
        }
    }

    /// Adds the next ready connection to the turn, and returns whether another may follow.
    #[inline(always)]
    pub(super) fn gather_one(&mut self, poster: &mut Poster, budget: &mut TurnBudget) -> bool {
        let Some(slot) = self.ready.pop_front() else {
            return false;
        };
        self.before_poll = self.before_poll.saturating_sub(1);
        let Some(connection) = self
            .connections
            .get(slot)
            .filter(|connection| connection.is_queued)
        else {
            return true;
        };
        connection.is_queued = false;
        if connection.is_in_turn {
            // It is looked at again when that turn ends.
            return true;
        }
        let input = connection.read(
            &mut self.read_buffer,
            &poster.engine().server,
            poster.stats(),
        );
        if connection.is_abandoned() {
            self.close(slot, poster);
            return true;
        }
        connection
            .session
            .collect_early(poster, &mut connection.held);
        self.platform
            .before_gather(connection, poster, self.now_micros);
        let share = connection.session.gather(poster, self.now_micros);
        self.platform.after_gather(connection, &share);
        budget.steps = budget.steps.saturating_sub(share.steps());
        budget.input = budget.input.saturating_sub(input);
        budget.replies = (budget.replies).saturating_sub(share.expected_bytes.unwrap_or(0));
        connection.is_in_turn = true;
        self.current.shares.push((slot, share));
        budget.steps > 0
            && budget.input > 0
            && budget.replies > 0
            && self.current.shares.len() < TURN_SHARES
            && !self.ready.is_empty()
    }

    /// Posts what has been gathered, with the departures, and returns whether there was anything.
    pub(super) fn post_gathered(&mut self, poster: &mut Poster) -> bool {
        let has_any = !self.departed.is_empty() || !self.current.shares.is_empty();
        for session in self.departed.drain(..) {
            self.platform.before_departure(&session);
            session.depart(poster);
        }
        if has_any {
            let (turn, engine) = poster.turn();
            let (connections, now) = (self.current.shares.len(), self.now_micros / 1000);
            turn.allowance
                .planner
                .note_connections(connections, engine, now);
            self.post(poster);
        }
        has_any
    }

    pub(super) fn post(&mut self, poster: &mut Poster) {
        // Splitting a turn among its shards pays only if other workers may want them meanwhile. Even those that
        // have no connections now may want them during a slow command.
        let (turn, engine) = poster.turn();
        let is_alone = engine.server.stats.workers.len() == 1
            || (*self.active == [self.index] && self.parked.is_empty() && !turn.plan.may_be_slow());
        let lanes = if is_alone {
            Lanes::Joined
        } else {
            Lanes::Split
        };
        self.platform.before_post(poster);
        poster.post(lanes, || {
            let now_micros = P::now_micros();
            self.platform.on_ordered(now_micros);
            now_micros
        });
        self.platform.after_post(poster);
        self.current.is_posted = true;
        self.current.turn = Some(poster.posted());
    }

    /// Sends the replies of a turn that is done and committed.
    pub(super) fn finish_turn(&mut self, poster: &mut Poster) {
        self.platform.after_commit(poster);
        let mut shares = std::mem::take(&mut self.current.shares);
        self.send_replies(shares.drain(..), poster);
        self.current.shares = shares;
        self.current.pass_barriers(&poster.engine().server.clients);
        poster.clear();
        if self.has_undealt {
            self.deal(Arc::clone(&self.active), poster);
        }
        // With the turn's input released, the next reads can start from the front again.
        _ = self.read_buffer.try_reclaim(READ_BUFFER_SIZE);
    }

    /// Takes the shares' replies from the poster's turn, and sends them.
    #[inline]
    pub(super) fn send_replies(
        &mut self,
        shares: impl Iterator<Item = (usize, Share)>,
        poster: &mut Poster,
    ) {
        let release = poster.release();
        for (slot, share) in shares {
            let connection = self
                .connections
                .get(slot)
                .expect("a connection stays during its turn");
            let may_hold = share.was_cut_short;
            let commands = share.commands;
            connection.is_in_turn = false;
            share.observe(&connection.session, poster, self.now_micros);
            let withholds = share.is_withheld(&mut connection.session, release, poster);
            connection.withheld_until = withholds.then(|| self.now_micros / 1000 + WITHHELD_MS);
            connection
                .session
                .collect(share, poster, &mut self.write_buffer);
            let borrowed = &mut poster.turn().0.borrowed;
            if !borrowed.is_empty() {
                connection.queue_with_borrowed(&mut self.write_buffer, borrowed);
            }
            if !(may_hold && connection.hold(&mut self.write_buffer)) {
                connection.write(&mut self.write_buffer, poster.stats());
            }
            self.platform.after_write(connection);
            let mut since = connection.waiting_since;
            poster.stats().request_nanos.record(since.lap(), commands);
            connection.waiting_since = since;
            let session = &connection.session;
            let (turn, engine) = poster.turn();
            let clients = &engine.server.clients;
            let now = self.now_micros / 1000;
            clients.enforce_limits(&session.client, &turn.config, now);
            if connection.due() != connection.timer {
                self.timers.remove(&(connection.timer, slot));
                connection.timer = connection.due();
                self.timers
                    .extend((connection.timer != Millis::MAX).then_some((connection.timer, slot)));
            }
            if connection.is_finished() {
                self.close(slot, poster);
            } else if connection.has_work() {
                self.enqueue(slot);
            }
        }
    }

    /// Notes that a slot has been taken off the ready queue.
    pub(super) fn unqueue(&mut self, slot: usize) {
        self.before_poll = self.before_poll.saturating_sub(1);
        if let Some(connection) = self.connections.get(slot) {
            connection.is_queued = false;
        }
    }

    pub(super) fn enqueue(&mut self, slot: usize) {
        if let Some(connection) = self.connections.get(slot)
            && !std::mem::replace(&mut connection.is_queued, true)
        {
            connection.waiting_since = Stopwatch::start();
            // A replica must keep up with all the others together.
            match connection.session.has_feed() {
                true => self.ready.push_front(slot),
                false => self.ready.push_back(slot),
            }
        }
    }
}
