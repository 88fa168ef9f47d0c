//! A worker's readiness loop: read the ready connections, post their commands as one turn, help it
//! to its end, and send each connection its replies.

mod placement;
mod poller;
mod sockets;
mod stand_in;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::placement::{A_MOMENT, Inboxes, Links, Message};
pub use self::poller::Poller;
use self::sockets::{Room, Sockets};
pub use self::stand_in::StandIn;
use self::stand_in::Takeover;
use super::clock;
use crate::engine::{Engine, Poster};
use crate::keyspace::Millis;
use crate::sync::{Mutex, lock};

/// How long to keep polling after the last work. A client that answers within it is spared the
/// cost of waking a thread.
const SPIN: Duration = Duration::from_micros(50);

/// While work leads to more work, as a waiter that is served does, the poller is asked only this often.
const POLL_MICROS: u64 = 20;

pub struct Worker {
    index: usize,
    poster: Poster,
    /// It is never locked while a shard runs.
    sockets: Arc<Mutex<Sockets>>,
    takeover: Arc<Takeover>,
    /// The bell has rung since messages and alerts were last read.
    has_mail: bool,
    is_posted: bool,
    /// That of the sockets, as of the last turn.
    first_timer: Millis,
    now_micros: u64,
    polled_at: u64,
}

impl Worker {
    pub fn new(
        engine: Arc<Engine>,
        index: usize,
        poller: Poller,
        links: Links,
        stand_in: &mut StandIn,
    ) -> Self {
        let waker = poller.waker();
        let mut poster = Poster::new(engine, index);
        poster.turn().0.takes_loans = true;
        poster.turn().0.clock = Some(clock::now_micros);
        let sockets = Arc::new(Mutex::new(Sockets::new(index, poller, links)));
        Self {
            index,
            poster,
            takeover: stand_in.cover(Arc::clone(&sockets), waker),
            sockets,
            has_mail: true,
            is_posted: false,
            first_timer: Millis::MAX,
            now_micros: 0,
            polled_at: 0,
        }
    }

    /// Serves clients, with a slice of background work after each turn, and sleeps while there is nothing
    /// to do. It returns when it has slept until background work is due.
    pub fn serve(&mut self) {
        let mut last_work = Instant::now();
        let mut last_look = last_work;
        loop {
            let worked = self.step();
            let now = Instant::now();
            if worked {
                self.poster
                    .stats()
                    .busy_nanos
                    .add((now - last_look).as_nanos() as u64);
                last_work = now;
            }
            last_look = now;
            let until_tidy = self.until_tidy();
            if until_tidy == Some(Duration::ZERO) {
                self.tidy();
                last_look = Instant::now();
                continue;
            }
            if worked
                || now - last_work < SPIN
                || !self.poster.engine().bell(self.index).try_sleep()
            {
                continue;
            }
            lock(&self.sockets).wait(until_tidy);
            last_look = Instant::now();
            if until_tidy.is_some_and(|wait| last_look - now >= wait) {
                return;
            }
        }
    }

    /// How long until [`Self::tidy`] has work, as of the last look at the clock.
    fn until_tidy(&self) -> Option<Duration> {
        let due = Some(
            self.poster
                .tidy_due(self.now_micros / 1000)
                .min(self.first_timer),
        )
        .filter(|&due| due != Millis::MAX && !self.is_posted)?;
        Some(Duration::from_millis(
            due.saturating_sub(self.now_micros / 1000),
        ))
    }

    /// Queues the blocked connections whose time has come, and does a slice of the shards'
    /// background work if any is due.
    pub fn tidy(&mut self) {
        self.takeover.wait_out();
        self.now_micros = clock::now_micros();
        let (now, mut sockets) = (self.now_micros / 1000, lock(&self.sockets));
        sockets.fire_timers(now);
        self.first_timer = sockets.first_timer();
        if !self.is_posted && self.poster.tidy_due(now) <= now {
            self.poster.add_tidy();
            sockets.post(&mut self.poster);
            drop(sockets);
            self.is_posted = true;
            self.finish_turn();
        }
    }

    /// One round of the loop. Says whether anything was done.
    fn step(&mut self) -> bool {
        self.takeover.wait_out();
        let mut worked = self.answer_bell();
        let mut sockets = lock(&self.sockets);
        self.now_micros = clock::now_micros();
        let can_go_on = (self.has_mail || !sockets.ready.is_empty())
            && self.now_micros.abs_diff(self.polled_at) < POLL_MICROS;
        if self.is_posted || (sockets.before_poll == 0 && !can_go_on) {
            sockets.wait(Some(Duration::ZERO));
            self.polled_at = self.now_micros;
        }
        sockets.now_micros = self.now_micros;
        if !self.is_posted {
            // Connections come and go only between turns, which name them by their slots.
            if std::mem::take(&mut self.has_mail) {
                sockets.read_mail(&self.poster);
                worked = true;
            }
            worked |= sockets.accept(&self.poster);
            let mut room = Room::new(&self.poster);
            while sockets.gather_one(&mut self.poster, &mut room) {
                if self.poster.engine().bell(self.index).has_rung() {
                    sockets.was_taken_over = false;
                    drop(sockets);
                    self.has_mail |= self.poster.answer_bell();
                    sockets = lock(&self.sockets);
                    if sockets.was_taken_over {
                        break;
                    }
                }
            }
            self.is_posted = sockets.post_gathered(&mut self.poster);
            worked |= self.is_posted || self.has_mail;
        }
        drop(sockets);
        worked | self.finish_turn()
    }

    #[inline]
    fn answer_bell(&mut self) -> bool {
        let has_rung = self.poster.answer_bell();
        self.has_mail |= has_rung;
        has_rung
    }

    /// Helps the posted turn along, and if it ends sends its replies.
    fn finish_turn(&mut self) -> bool {
        if !self.is_posted || !self.poster.help() || !self.poster.commit() {
            return false;
        }
        let mut sockets = lock(&self.sockets);
        sockets.finish_turn(&mut self.poster);
        (self.first_timer, self.is_posted) = (sockets.first_timer(), false);
        true
    }
}
