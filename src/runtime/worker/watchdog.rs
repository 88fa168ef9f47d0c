//! Serves the clients of a worker whose thread is in a slow command. This thread never runs a shard, so it is never
//! stuck itself.
//!
//! It sends the replies that are ready in that worker's turns, and moves the worker's other connections to workers
//! that are free. Once a script passes `busy-reply-threshold`, it takes over the sockets of all workers. It then
//! answers BUSY to all but the few commands that need no shard, of which SCRIPT KILL is one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::sockets::{Sockets, TurnBudget};
use super::{Inboxes, Platform, Poller, Worker, WorkerMessage};
use crate::engine::{Engine, Poster};
use crate::lua::ProgramKind;
use crate::primitives::sync::Mutex;
use crate::primitives::threads;
use crate::state::ServiceThread;

/// How often it looks for a stall while commands that may be slow are running. Otherwise it sleeps.
const SURVEY_PERIOD: Duration = Duration::from_millis(4);
/// How often it serves the sockets of a worker that is stuck.
const SERVING_PERIOD: Duration = Duration::from_millis(1);

/// Tells the workers to keep off their sockets.
#[derive(Default)]
pub struct Takeover(AtomicBool);

impl Takeover {
    #[inline]
    pub fn wait_out(&self) {
        while self.0.load(Relaxed) {
            threads::sleep(SERVING_PERIOD);
        }
    }
}

pub struct Watchdog<P: Platform = Poller> {
    poster: Poster,
    inboxes: Inboxes<P>,
    takeover: Arc<Takeover>,
    workers: Vec<Arc<Mutex<Sockets<P>>>>,
    /// Connections have been moved away from the workers that they are dealt to.
    has_moved_any: bool,
}

impl<P: Platform> Watchdog<P> {
    pub fn new(engine: Arc<Engine>, inboxes: Inboxes<P>) -> Self {
        Self {
            poster: Poster::for_service(engine, ServiceThread::Watchdog),
            inboxes,
            takeover: Arc::default(),
            workers: Vec::new(),
            has_moved_any: false,
        }
    }

    /// Call this for each worker, in order.
    pub fn cover(&mut self, worker: &mut Worker<P>) {
        self.workers.push(Arc::clone(&worker.sockets));
        worker.takeover = Arc::clone(&self.takeover);
    }

    pub fn run(mut self) {
        loop {
            let has_begun_any = self.poster.take_wakeup();
            let survey = self.poster.engine().survey_stalls(P::now_micros());
            let busy_with = survey
                .has_slow_lane
                .then(|| self.script_past_threshold())
                .flatten();
            self.set_takeover(busy_with.is_some());
            match busy_with {
                Some(kind) => self.answer_busy(kind),
                None => self.relieve(&survey.stuck),
            }
            if busy_with.is_some() || !survey.stuck.is_empty() {
                threads::sleep(SERVING_PERIOD);
            } else if has_begun_any || survey.has_slow_lane {
                threads::sleep(SURVEY_PERIOD);
            } else {
                self.poster.sleep();
            }
        }
    }

    fn script_past_threshold(&self) -> Option<ProgramKind> {
        let server = &self.poster.engine().server;
        let threshold =
            Duration::from_millis(server.config.current().scripting.busy_reply_threshold);
        let running = server.scripting.running().map(|(_, progress)| progress);
        let longest = running.max_by_key(|progress| progress.elapsed)?;
        (!threshold.is_zero() && longest.elapsed >= threshold).then_some(longest.kind)
    }

    fn set_takeover(&self, is_on: bool) {
        if self.takeover.0.swap(is_on, Relaxed) != is_on {
            if is_on {
                tracing::warn!(
                    "A script has passed busy-reply-threshold, so other clients get BUSY"
                );
            }
            (0..self.workers.len()).for_each(|worker| self.poster.engine().wakeup(worker).wake());
        }
    }

    fn relieve(&mut self, stuck: &[usize]) {
        if stuck.is_empty() {
            return self.deal_again();
        }
        let free: Vec<_> = (0..self.workers.len())
            .filter(|worker| !stuck.contains(worker))
            .collect();
        for sockets in stuck.iter().filter_map(|&worker| self.workers.get(worker)) {
            // A worker that holds its sockets is no longer stuck.
            let Ok(mut sockets) = sockets.try_lock() else {
                continue;
            };
            sockets.catch_up(&mut self.poster);
            while !free.is_empty()
                && let Some(slot) = sockets.ready.pop_front()
            {
                sockets.unqueue(slot);
                sockets.send_away(slot, Some(free[slot % free.len()]), &self.poster);
                self.has_moved_any = true;
            }
        }
        // That worker runs the lanes which the stuck ones would have run.
        if let Some(&worker) = free.first() {
            self.poster.engine().wakeup(worker).wake();
        }
    }

    fn deal_again(&mut self) {
        if std::mem::take(&mut self.has_moved_any) {
            (0..self.workers.len())
                .for_each(|worker| self.inboxes.send(worker, WorkerMessage::DealAgain));
        }
    }

    fn answer_busy(&mut self, kind: ProgramKind) {
        self.poster.turn().0.busy_with = Some(kind);
        for mut sockets in self.workers.iter().flat_map(|sockets| sockets.try_lock()) {
            sockets.catch_up(&mut self.poster);
            sockets.serve_without_shards(&mut self.poster);
        }
    }
}

impl<P: Platform> Sockets<P> {
    /// Does what the worker does between turns, and leaves the connections that have work in the ready queue.
    fn catch_up(&mut self, poster: &mut Poster) {
        self.now_micros = P::now_micros();
        self.release_early(poster);
        self.wait(Some(Duration::ZERO));
        self.read_messages(poster);
        self.accept(poster);
        self.fire_timers(self.now_micros / 1000);
        // The worker must look at all this when it is back.
        poster.engine().wakeup(self.index).wake();
    }

    /// Runs one turn for the ready connections that need no shard.
    fn serve_without_shards(&mut self, poster: &mut Poster) {
        let own = std::mem::take(&mut self.current);
        let is_free = |slot: &usize| {
            let connection = self.connections.get(*slot);
            connection.is_some_and(|connection| connection.session.needs_no_shard())
        };
        let (free, waiting): (Vec<_>, Vec<_>) = self.ready.drain(..).partition(is_free);
        self.ready.extend(free);
        let mut budget = TurnBudget::new(poster);
        while self.gather_one(poster, &mut budget) {}
        self.post(poster);
        self.current.turn = None;
        self.finish_turn(poster);
        self.ready.extend(waiting);
        self.current = own;
    }
}
