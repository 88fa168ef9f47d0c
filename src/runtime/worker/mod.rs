//! A worker's readiness loop: read the ready connections, post their commands as one turn, help it
//! to its end, and send each connection its replies.

mod placement;
mod poller;

use std::collections::{BTreeSet, VecDeque};

use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;

use self::placement::Connections;
pub use self::placement::{Inboxes, Links, Message};
pub use self::poller::Poller;
use self::poller::Ready;
use super::clock;
use super::connection::SHARED_SIZE;
use super::listener::Listener;

use crate::engine::{Engine, Lanes, Poster, Release};
use crate::keyspace::Millis;
use crate::metrics::Stopwatch;
use crate::session::{Session, Share};

/// A turn takes no more connections once it has this many replies or bytes of input. Small turns
/// stay in the cache, and let the first clients get on while the rest are served.
const TURN_STEPS: usize = 1024;
const TURN_INPUT: usize = 128 * 1024;
/// Turns may be this many times larger while each waits for the disk.
const SYNCED_TURN_SCALE: usize = 32;
/// Steps name their input in 16 bits.
const TURN_SHARES: usize = 1 << 14;
/// How long to keep polling after the last work. A client that answers within it is spared the
/// cost of waking a thread.
const SPIN: Duration = Duration::from_micros(50);
/// How long to wait in the poller before sleeping through the executor, which is slower to wake.
const NAP: Duration = Duration::from_millis(10);

/// How often a connection whose replies are withheld asks whether they may go.
const WITHHELD_MS: Millis = 20;

pub struct Worker {
    index: usize,
    poster: Poster,
    poller: Poller,
    links: Links,
    listeners: Vec<Listener>,
    /// A listener may have connections waiting.
    should_accept: bool,
    /// The bell has rung since messages and alerts were last read.
    has_mail: bool,
    connections: Connections,
    /// The workers that connections are dealt to.
    active: Arc<[usize]>,
    ready: VecDeque<usize>,
    /// How many of the ready connections are served before the poller is asked again.
    before_poll: usize,
    /// The connections in the turn that is being gathered or is posted.
    shares: Vec<(usize, Share)>,
    /// Closed connections that left something on the shards.
    departed: Vec<Session>,
    /// When blocked connections are next due a look, with their slots.
    timers: BTreeSet<(Millis, usize)>,
    is_posted: bool,
    read_buffer: BytesMut,
    write_buffer: Vec<u8>,
    now_micros: u64,
}

impl Worker {
    pub fn new(engine: Arc<Engine>, index: usize, poller: Poller, links: Links) -> Self {
        Self {
            index,
            poster: Poster::new(engine, index),
            listeners: Vec::new(),
            poller,
            links,
            should_accept: false,
            has_mail: true,
            connections: Connections::default(),
            active: Arc::new([0]),
            ready: VecDeque::new(),
            before_poll: 0,
            shares: Vec::new(),
            departed: Vec::new(),
            timers: BTreeSet::new(),
            is_posted: false,
            read_buffer: BytesMut::new(),
            write_buffer: Vec::new(),
            now_micros: 0,
        }
    }

    pub fn poller_fd(&self) -> RawFd {
        self.poller.as_raw_fd()
    }

    /// Serves clients for as long as they keep it busy, with a slice of background work after each
    /// turn. Afterwards nothing happens until the poller is readable, or [`Self::until_tidy`] has passed.
    pub fn serve(&mut self) {
        let mut last_work = Instant::now();
        let mut last_look = last_work;
        let mut has_napped = false;
        loop {
            let worked = self.step();
            let now = Instant::now();
            if worked {
                self.poster
                    .stats()
                    .busy_nanos
                    .add((now - last_look).as_nanos() as u64);
                (last_work, has_napped) = (now, false);
            }
            last_look = now;
            let until_tidy = self.until_tidy();
            if until_tidy == Some(Duration::ZERO) {
                self.tidy();
                (last_look, has_napped) = (Instant::now(), false);
                continue;
            }
            if worked
                || now - last_work < SPIN
                || !self.poster.engine().bell(self.index).try_sleep()
            {
                continue;
            }
            if has_napped {
                return;
            }
            self.wait(Some(until_tidy.map_or(NAP, |wait| wait.min(NAP))));
            (last_look, has_napped) = (Instant::now(), true);
        }
    }

    /// Waits in the poller, and notes what became ready.
    pub fn wait(&mut self, timeout: Option<Duration>) {
        let (events, mut found) = (self.poller.poll(timeout), None);
        for ready in events {
            match ready {
                Ready::Bell => {}
                Ready::Listener => self.should_accept = true,
                Ready::Connection(slot, event) => {
                    if let Some(connection) = self.connections.get(slot) {
                        connection.note(event);
                        if !std::mem::replace(&mut connection.is_queued, true) {
                            connection.waiting_since = *found.get_or_insert_with(Stopwatch::start);
                            self.ready.push_back(slot);
                        }
                    }
                }
            }
        }
        self.before_poll = self.ready.len();
    }

    /// How long until [`Self::tidy`] has work, as of the last look at the clock.
    pub fn until_tidy(&self) -> Option<Duration> {
        let first_timer = self.timers.first().map_or(Millis::MAX, |(due, _)| *due);
        let due = Some(self.poster.tidy_due().min(first_timer))
            .filter(|&due| due != Millis::MAX && !self.is_posted)?;
        Some(Duration::from_millis(
            due.saturating_sub(self.now_micros / 1000),
        ))
    }

    /// Queues the blocked connections whose time has come, and does a slice of the shards'
    /// background work if any is due.
    pub fn tidy(&mut self) {
        self.now_micros = clock::now_micros();
        let now = self.now_micros / 1000;
        while let Some(&(due, slot)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.remove(&(due, slot));
            self.connections
                .get(slot)
                .expect("timers go with their connections")
                .timer = Millis::MAX;
            self.enqueue(slot);
        }
        if !self.is_posted && self.poster.tidy_due() <= now {
            self.poster.add_tidy();
            self.post();
            self.finish_turn();
        }
    }

    /// Makes the poller readable.
    pub fn rouse(&self) {
        self.poster.engine().bell(self.index).ring();
    }

    /// One round of the loop. Says whether anything was done.
    fn step(&mut self) -> bool {
        if self.before_poll == 0 || self.is_posted {
            self.wait(Some(Duration::ZERO));
        }
        self.now_micros = clock::now_micros();
        let mut worked = self.answer_bell();
        if !self.is_posted {
            // Connections come and go only between turns, which name them by their slots.
            worked |= self.read_mail() | self.accept() | self.gather();
        }
        worked | self.finish_turn()
    }

    #[inline]
    fn answer_bell(&mut self) -> bool {
        let has_rung = self.poster.answer_bell();
        self.has_mail |= has_rung;
        has_rung
    }

    fn gather(&mut self) -> bool {
        let (mut steps, mut input) = (0, 0);
        let is_synced = self.poster.engine().admin.storage.syncs_always();
        let scale = if is_synced { SYNCED_TURN_SCALE } else { 1 };
        while steps < TURN_STEPS * scale
            && input < TURN_INPUT * scale
            && self.shares.len() < TURN_SHARES
            && let Some(slot) = self.ready.pop_front()
        {
            self.before_poll = self.before_poll.saturating_sub(1);
            self.answer_bell();
            let Some(connection) = self
                .connections
                .get(slot)
                .filter(|connection| connection.is_queued)
            else {
                continue;
            };
            connection.is_queued = false;
            let (admin, stats) = (&self.poster.engine().admin, self.poster.stats());
            input += connection.read(&mut self.read_buffer, admin, stats);
            if connection.is_abandoned() {
                self.close(slot);
                continue;
            }
            let share = connection.session.gather(&mut self.poster, self.now_micros);
            steps += share.steps();
            self.shares.push((slot, share));
        }
        let has_departures = !self.departed.is_empty();
        self.departed
            .drain(..)
            .for_each(|session| session.depart(&mut self.poster));
        if has_departures || !self.shares.is_empty() {
            self.post();
        }
        self.is_posted || self.has_mail
    }

    fn post(&mut self) {
        // Splitting a turn among its shards pays only if other workers may want them meanwhile.
        let lanes = if *self.active == [self.index] {
            Lanes::Joined
        } else {
            Lanes::Split
        };
        self.poster.post(lanes, clock::now_micros);
        self.is_posted = true;
    }

    /// Helps the posted turn along, and if it ends sends its replies.
    fn finish_turn(&mut self) -> bool {
        if !self.is_posted || !self.poster.help() || !self.poster.commit() {
            return false;
        }
        let release = self.poster.release();
        let mut shares = std::mem::take(&mut self.shares);
        for (slot, share) in shares.drain(..) {
            let connection = self
                .connections
                .get(slot)
                .expect("a connection stays during its turn");
            let (may_hold, commands) = (share.was_cut_short, share.commands);
            share.observe(&connection.session, &mut self.poster, self.now_micros);
            let withholds = match release {
                Release::All => false,
                Release::Reads => {
                    connection.withheld_until.is_some() || share.has_written(&mut self.poster)
                }
                Release::Nothing => true,
            };
            connection.withheld_until = withholds.then(|| self.now_micros / 1000 + WITHHELD_MS);
            connection
                .session
                .collect(share, &mut self.poster, &mut self.write_buffer);
            if !(may_hold && connection.hold(&mut self.write_buffer)) {
                connection.write(&mut self.write_buffer, self.poster.stats());
            }
            let mut since = connection.waiting_since;
            self.poster
                .stats()
                .request_nanos
                .record(since.lap(), commands);
            connection.waiting_since = since;
            let (session, (turn, engine)) = (&connection.session, self.poster.turn());
            if !session.backlog.is_empty()
                || session.client.activity.over_soft_limit_since.get() > 0
            {
                engine.admin.clients.enforce_output_limit(
                    &session.client,
                    0,
                    &turn.config,
                    self.now_micros / 1000,
                );
            }
            if connection.due() != connection.timer {
                self.timers.remove(&(connection.timer, slot));
                connection.timer = connection.due();
                self.timers
                    .extend((connection.timer != Millis::MAX).then_some((connection.timer, slot)));
            }
            if connection.is_finished() {
                self.close(slot);
            } else if connection.has_work() {
                self.enqueue(slot);
            }
        }
        self.shares = shares;
        self.poster.clear();
        self.is_posted = false;
        // With the turn's input released, the next reads can start from the front again.
        _ = self.read_buffer.try_reclaim(SHARED_SIZE);
        true
    }

    fn enqueue(&mut self, slot: usize) {
        if let Some(connection) = self.connections.get(slot)
            && !std::mem::replace(&mut connection.is_queued, true)
        {
            connection.waiting_since = Stopwatch::start();
            self.ready.push_back(slot);
        }
    }
}
