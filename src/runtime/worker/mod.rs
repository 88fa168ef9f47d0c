//! A worker's readiness loop: read the ready connections, post their commands as one turn, help it
//! to its end, and send each connection its replies.

mod busy_responder;
mod placement;
mod platform;
mod poller;
mod sockets;

use std::sync::Arc;
use std::time::Duration;

pub use self::busy_responder::BusyResponder;
use self::busy_responder::Takeover;
pub use self::placement::{A_MOMENT, Inboxes, Links, WorkerMessage};
pub use self::platform::{Accept, Platform, Readiness, Ready, Stream, TurnObserver};
pub use self::poller::Poller;
use self::sockets::{Sockets, TurnBudget};
pub use super::connection::Connection;
use crate::engine::{Engine, Poster};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;

/// While work leads to more work, as when a blocked client is served, the poller is asked only this often.
const POLL_MICROS: u64 = 20;

pub struct Worker<P: Platform = Poller> {
    index: usize,
    poster: Poster,
    /// The worker never holds this lock while it runs a shard.
    sockets: Arc<Mutex<Sockets<P>>>,
    takeover: Arc<Takeover>,
    /// The worker has been woken since it last read its messages and alerts.
    has_messages: bool,
    is_posted: bool,
    /// The earliest of the connections' timers, as of the last turn.
    first_timer: Millis,
    now_micros: u64,
    polled_at: u64,
}

impl<P: Platform> Worker<P> {
    pub fn new(engine: Arc<Engine>, index: usize, platform: P, links: Links<P>) -> Self {
        let mut poster = Poster::new(engine, index);
        poster.turn().0.may_borrow = true;
        poster.turn().0.clock = P::COMMAND_CLOCK;
        let sockets = Arc::new(Mutex::new(Sockets::new(index, platform, links)));
        Self {
            index,
            poster,
            takeover: Arc::default(),
            sockets,
            has_messages: true,
            is_posted: false,
            first_timer: Millis::MAX,
            now_micros: 0,
            polled_at: 0,
        }
    }

    /// The whole loop, for a thread that has no executor.
    pub fn run(mut self) {
        loop {
            self.serve();
            self.maintain();
        }
    }

    /// Serves clients, with a slice of background work after each turn, and sleeps while there is nothing
    /// to do. It returns when it has slept until background work is due.
    pub fn serve(&mut self) {
        let mut last_work = P::instant();
        let mut last_reading = last_work;
        loop {
            let worked = self.step();
            let now = P::instant();
            if worked {
                self.poster
                    .stats()
                    .busy_nanos
                    .add((now - last_reading).as_nanos() as u64);
                last_work = now;
            }
            last_reading = now;
            let until_maintenance = self.until_maintenance();
            if until_maintenance == Some(Duration::ZERO) {
                self.maintain();
                last_reading = P::instant();
                continue;
            }
            if worked
                || now - last_work < P::SPIN
                || !self.poster.engine().wakeup(self.index).try_sleep()
            {
                continue;
            }
            lock(&self.sockets).wait(until_maintenance);
            last_reading = P::instant();
            if until_maintenance.is_some_and(|wait| last_reading - now >= wait) {
                return;
            }
        }
    }

    /// How long until [`Self::maintain`] has work, as of the last reading of the clock.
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

    /// Queues the connections whose timers are due, and does a slice of the shards'
    /// background work if any is due.
    pub fn maintain(&mut self) {
        self.takeover.wait_out();
        self.now_micros = P::now_micros();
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

    /// One round of the loop. Returns whether anything was done.
    fn step(&mut self) -> bool {
        self.takeover.wait_out();
        let mut worked = self.take_wakeup();
        let mut sockets = lock(&self.sockets);
        self.now_micros = P::now_micros();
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
            let mut budget = TurnBudget::new(&self.poster);
            while sockets.gather_one(&mut self.poster, &mut budget) {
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
