//! A worker's readiness loop: read the ready connections, post their commands as one turn, help it
//! to its end, and send each connection its replies.

mod busy_responder;
mod placement;
mod poller;
mod sockets;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::busy_responder::BusyResponder;
use self::busy_responder::Takeover;
pub use self::placement::{A_MOMENT, Inboxes, Links, WorkerMessage};
pub use self::poller::Poller;
use self::sockets::{Sockets, TurnBudget};
use super::clock;
use crate::engine::{Engine, Poster};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;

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
    has_messages: bool,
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
        busy_responder: &mut BusyResponder,
    ) -> Self {
        let waker = poller.waker();
        let mut poster = Poster::new(engine, index);
        poster.turn().0.may_borrow = true;
        poster.turn().0.clock = Some(clock::now_micros);
        let sockets = Arc::new(Mutex::new(Sockets::new(index, poller, links)));
        Self {
            index,
            poster,
            takeover: busy_responder.cover(Arc::clone(&sockets), waker),
            sockets,
            has_messages: true,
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
            let until_maintenance = self.until_maintenance();
            if until_maintenance == Some(Duration::ZERO) {
                self.maintain();
                last_look = Instant::now();
                continue;
            }
            if worked
                || now - last_work < SPIN
                || !self.poster.engine().wakeup(self.index).try_sleep()
            {
                continue;
            }
            lock(&self.sockets).wait(until_maintenance);
            last_look = Instant::now();
            if until_maintenance.is_some_and(|wait| last_look - now >= wait) {
                return;
            }
        }
    }

    /// How long until [`Self::maintain`] has work, as of the last look at the clock.
    fn until_maintenance(&self) -> Option<Duration> {
        let due = Some(
            self.poster
                .maintenance_due(self.now_micros / 1000)
                .min(self.first_timer),
        )
        .filter(|&due| due != Millis::MAX && !self.is_posted)?;
        Some(Duration::from_millis(
            due.saturating_sub(self.now_micros / 1000),
        ))
    }

    /// Queues the blocked connections whose time has come, and does a slice of the shards'
    /// background work if any is due.
    pub fn maintain(&mut self) {
        self.takeover.wait_out();
        self.now_micros = clock::now_micros();
        let now = self.now_micros / 1000;
        let mut sockets = lock(&self.sockets);
        sockets.fire_timers(now);
        self.first_timer = sockets.first_timer();
        if !self.is_posted && self.poster.maintenance_due(now) <= now {
            self.poster.add_maintenance();
            sockets.post(&mut self.poster);
            drop(sockets);
            self.is_posted = true;
            self.finish_turn();
        }
    }

    /// One round of the loop. Says whether anything was done.
    fn step(&mut self) -> bool {
        self.takeover.wait_out();
        let mut worked = self.take_wakeup();
        let mut sockets = lock(&self.sockets);
        self.now_micros = clock::now_micros();
        let can_go_on = (self.has_messages || !sockets.ready.is_empty())
            && self.now_micros.abs_diff(self.polled_at) < POLL_MICROS;
        if self.is_posted || (sockets.before_poll == 0 && !can_go_on) {
            sockets.wait(Some(Duration::ZERO));
            self.polled_at = self.now_micros;
        }
        sockets.now_micros = self.now_micros;
        if !self.is_posted {
            // Connections come and go only between turns, which name them by their slots.
            if std::mem::take(&mut self.has_messages) {
                sockets.read_messages(&self.poster);
                worked = true;
            }
            worked |= sockets.accept(&self.poster);
            let mut room = TurnBudget::new(&self.poster);
            while sockets.gather_one(&mut self.poster, &mut room) {
                if self.poster.engine().wakeup(self.index).is_pending() {
                    sockets.was_taken_over = false;
                    drop(sockets);
                    self.has_messages |= self.poster.take_wakeup();
                    sockets = lock(&self.sockets);
                    if sockets.was_taken_over {
                        break;
                    }
                }
            }
            self.is_posted = sockets.post_gathered(&mut self.poster);
            worked |= self.is_posted || self.has_messages;
        }
        drop(sockets);
        worked | self.finish_turn()
    }

    #[inline]
    fn take_wakeup(&mut self) -> bool {
        let is_pending = self.poster.take_wakeup();
        self.has_messages |= is_pending;
        is_pending
    }

    /// Helps the posted turn along, and if it ends sends its replies.
    fn finish_turn(&mut self) -> bool {
        if !self.is_posted || !self.poster.help() || !self.poster.commit() {
            return false;
        }
        let mut sockets = lock(&self.sockets);
        sockets.finish_turn(&mut self.poster);
        self.first_timer = sockets.first_timer();
        self.is_posted = false;
        true
    }
}
