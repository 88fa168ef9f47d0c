//! A worker's readiness loop: read the ready connections, post their commands as one turn, help it
//! to its end, and send each connection its replies.

mod passengers;
mod placement;
mod platform;
mod poller;
mod sockets;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

pub use self::placement::{A_MOMENT, Inboxes, Links, WorkerMessage};
pub use self::platform::{Accept, Platform, Readiness, Ready, Stream, TurnObserver};
pub use self::poller::Poller;
use self::sockets::{Sockets, TurnBudget};
use self::watchdog::Takeover;
pub use self::watchdog::Watchdog;
pub use super::connection::Connection;
use crate::engine::{Engine, Flight, Poster};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;

/// While work leads to more work, as when a blocked client is served, the poller is asked only this often.
const POLL_MICROS: u64 = 20;
/// A turn that has waited this long for other threads is parked, so that the worker's other clients are served.
const LATE: Duration = Duration::from_millis(2);
const MOST_PARKED: usize = 64;
/// A worker that waits for its turn polls this many times longer than an idle one, since it may yet be able to help.
const WAITING_SPINS: u32 = 10;
/// A worker with work due later looks at the clock this often, in case that has been set forward.
const LONGEST_SLEEP: Millis = 1000;

pub struct Worker<P: Platform = Poller> {
    index: usize,
    poster: Poster,
    /// The worker never holds this lock while it runs a shard.
    sockets: Arc<Mutex<Sockets<P>>>,
    takeover: Arc<Takeover>,
    /// The worker has been woken since it last read its messages and alerts.
    has_messages: bool,
    /// When the poster's turn was posted, if it has not ended.
    posted_at: Option<P::Instant>,
    parked: Vec<Flight>,
    /// When the worker last looked for replies that are ready in its parked turns.
    released_at: Option<P::Instant>,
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
            posted_at: None,
            parked: Vec::new(),
            released_at: None,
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
            let spin = P::SPIN
                * if self.posted_at.is_some() {
                    WAITING_SPINS
                } else {
                    1
                };
            // A thread that is woken on this core would have to wait for the spinning to end.
            let engine = self.poster.engine();
            if worked
                || (now - last_work < spin && !engine.server.awaits_cluster_threads())
                || !engine.wakeup(self.index).try_sleep()
            {
                continue;
            }
            let mut sockets = lock(&self.sockets);
            // The watchdog may have polled just now, and so have consumed the event of a wake-up.
            if !self.poster.engine().wakeup(self.index).is_pending() {
                sockets.wait(until_maintenance);
            }
            drop(sockets);
            last_reading = P::instant();
            if until_maintenance.is_some_and(|wait| last_reading - now >= wait) {
                return;
            }
        }
    }

    /// How long the worker may sleep before [`Self::maintain`] or a late turn needs it, as of the last reading of the clock.
    fn until_maintenance(&self) -> Option<Duration> {
        let due = Some(self.maintenance_due().min(self.first_timer))
            .filter(|&due| due != Millis::MAX && self.posted_at.is_none());
        let wait = due.map(|due| {
            Duration::from_millis(
                due.saturating_sub(self.now_micros / 1000)
                    .min(LONGEST_SLEEP),
            )
        });
        // Nothing wakes the worker when a turn becomes late, or when only some of its lanes finish.
        let has_turn = self.posted_at.is_some() || !self.parked.is_empty();
        wait.into_iter().chain(has_turn.then_some(LATE)).min()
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
        self.poster.put_off_stalled(now);
        if self.posted_at.is_none() && self.maintenance_due() <= now {
            self.poster.add_maintenance();
            sockets.post(&mut self.poster);
            drop(sockets);
            self.posted_at = Some(P::instant());
            self.finish_posted();
        }
    }

    /// While a turn of background work is parked, no other is posted.
    fn maintenance_due(&self) -> Millis {
        match self.parked.iter().any(Flight::is_maintaining) {
            true => Millis::MAX,
            false => self.poster.maintenance_due(self.now_micros / 1000),
        }
    }

    /// One round of the loop. Returns whether anything was done.
    fn step(&mut self) -> bool {
        self.takeover.wait_out();
        let mut worked = self.poster.take_wakeup();
        self.has_messages |= worked;
        let mut sockets = lock(&self.sockets);
        self.now_micros = P::now_micros();
        let can_go_on = (self.has_messages || !sockets.ready.is_empty())
            && self.now_micros.abs_diff(self.polled_at) < POLL_MICROS;
        if self.posted_at.is_some() || (sockets.before_poll == 0 && !can_go_on) {
            sockets.wait(Some(Duration::ZERO));
            self.polled_at = self.now_micros;
        }
        sockets.now_micros = self.now_micros;
        if self.posted_at.is_none() {
            if std::mem::take(&mut self.has_messages) {
                sockets.read_messages(&self.poster);
                self.first_timer = sockets.first_timer();
                worked = true;
            }
            worked |= sockets.accept(&self.poster);
            let mut budget = TurnBudget::new(&self.poster);
            let mut may_help = true;
            while sockets.gather_one(&mut self.poster, &mut budget) {
                if may_help && self.poster.engine().wakeup(self.index).is_pending() {
                    drop(sockets);
                    self.has_messages |= self.poster.take_wakeup_while_gathering();
                    // If it is pending again already, something was probably left that this would only leave again.
                    may_help = !self.poster.engine().wakeup(self.index).is_pending();
                    sockets = lock(&self.sockets);
                }
            }
            if sockets.post_gathered(&mut self.poster) {
                self.posted_at = Some(P::instant());
            }
            worked |= self.posted_at.is_some() || self.has_messages;
        }
        drop(sockets);
        worked | self.finish_posted() | (!self.parked.is_empty() && self.tend_parked())
    }

    /// Helps the posted turn along. If it ends this sends its replies, and if it is late this parks it.
    fn finish_posted(&mut self) -> bool {
        let Some(posted_at) = self.posted_at else {
            return false;
        };
        if !self.finish_turn(None) {
            if P::instant() - posted_at < LATE || self.parked.len() == MOST_PARKED {
                return false;
            }
            self.parked.push(self.poster.park());
            let mut sockets = lock(&self.sockets);
            let passengers = std::mem::take(&mut sockets.current);
            sockets.parked.push(passengers);
        }
        self.posted_at = None;
        true
    }

    /// Helps the poster's turn along, and if it ends sends its replies. `parked` is the turn's place among the
    /// parked ones, if it is one of them.
    fn finish_turn(&mut self, parked: Option<usize>) -> bool {
        if !self.poster.help() {
            return false;
        }
        lock(&self.sockets).passengers(parked).turn = None;
        let is_committed = self.poster.commit();
        let sockets = &mut *lock(&self.sockets);
        if !is_committed {
            sockets.passengers(parked).turn = Some(self.poster.posted());
            return false;
        }
        let current =
            parked.map(|at| std::mem::replace(&mut sockets.current, sockets.parked.remove(at)));
        sockets.finish_turn(&mut self.poster);
        if let Some(current) = current {
            sockets.current = current;
        }
        self.first_timer = sockets.first_timer();
        true
    }

    /// Ends the parked turns that can end, and sends whatever replies are ready in the others.
    #[cold]
    fn tend_parked(&mut self) -> bool {
        let before = self.parked.len();
        let mut at = 0;
        while at < self.parked.len() {
            self.poster.swap(&mut self.parked[at]);
            let has_ended = self.finish_turn(Some(at));
            self.poster.swap(&mut self.parked[at]);
            match has_ended {
                true => drop(self.parked.remove(at)),
                false => at += 1,
            }
        }
        if self
            .released_at
            .is_none_or(|then| P::instant() - then >= LATE / 2)
        {
            self.released_at = Some(P::instant());
            let mut sockets = lock(&self.sockets);
            sockets.release_early(&mut self.poster);
            self.first_timer = sockets.first_timer();
            self.has_messages |= !sockets.ready.is_empty() || !sockets.departed.is_empty();
        }
        self.parked.len() < before || (self.has_messages && self.posted_at.is_none())
    }
}
