//! Serves clients while a script runs long. The script may be on any worker's thread, and the others
//! may be waiting for its shards, so a thread of its own takes over all their sockets. It answers BUSY to
//! all but the few commands that need no shard, of which SCRIPT KILL is one.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use super::sockets::{Sockets, TurnBudget};
use super::{Poller, Worker};
use crate::engine::{Engine, Poster};
use crate::primitives::sync::{Mutex, lock};
use crate::runtime::clock;
use crate::session::Session;
use crate::state::ServiceThread;

/// Once a script has run this long, the workers stop posting, because a posted command can no longer get BUSY.
const SLOW: Duration = Duration::from_millis(100);
const PERIOD: Duration = Duration::from_millis(1);

/// Tells the workers to keep off their sockets.
#[derive(Default)]
pub struct Takeover(AtomicBool);

impl Takeover {
    #[inline]
    pub fn wait_out(&self) {
        while self.0.load(Relaxed) {
            thread::sleep(PERIOD);
        }
    }
}

pub struct BusyResponder {
    poster: Poster,
    takeover: Arc<Takeover>,
    workers: Vec<(Arc<Mutex<Sockets<Poller>>>, Waker)>,
}

impl BusyResponder {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            poster: Poster::for_service(engine, ServiceThread::BusyResponder),
            takeover: Arc::default(),
            workers: Vec::new(),
        }
    }

    /// Has this thread stand in for the worker during long scripts.
    pub fn cover(&mut self, worker: &mut Worker) {
        let waker = lock(&worker.sockets).platform.waker();
        self.workers.push((Arc::clone(&worker.sockets), waker));
        worker.takeover = Arc::clone(&self.takeover);
    }

    pub fn start(mut self) -> io::Result<()> {
        let watch = move || loop {
            let threshold = self.threshold();
            thread::sleep(if threshold.is_zero() {
                SLOW
            } else {
                threshold.min(SLOW)
            });
            self.answer_during_long_script();
        };
        thread::Builder::new()
            .name("busy-responder".into())
            .spawn(watch)
            .map(drop)
    }

    fn threshold(&self) -> Duration {
        let config = self.poster.engine().server.config.current();
        Duration::from_millis(config.scripting.busy_reply_threshold)
    }

    /// Returns once no script is running long.
    fn answer_during_long_script(&mut self) {
        let mut number = None;
        let mut is_announced = false;
        loop {
            let threshold = self.threshold();
            let running = self.poster.engine().server.scripting.running();
            let is_long = |elapsed| !threshold.is_zero() && elapsed >= threshold.min(SLOW);
            let progress = running
                .map(|(_, progress)| progress)
                .max_by_key(|progress| progress.elapsed)
                .filter(|progress| is_long(progress.elapsed));
            let Some(progress) =
                progress.filter(|now| *number.get_or_insert(now.number) == now.number)
            else {
                break;
            };
            if !self.takeover.0.swap(true, Relaxed) {
                self.wake_workers();
            }
            if progress.elapsed >= threshold {
                if !std::mem::replace(&mut is_announced, true) {
                    tracing::warn!("A script has run for {threshold:?}, so other clients get BUSY");
                }
                self.poster.turn().0.busy_with = Some(progress.kind);
                for mut sockets in self
                    .workers
                    .iter()
                    .flat_map(|(sockets, _)| sockets.try_lock())
                {
                    sockets.serve_without_shards(&mut self.poster);
                }
            }
            thread::sleep(PERIOD);
        }
        if self.takeover.0.swap(false, Relaxed) {
            self.wake_workers();
        }
    }

    /// Also calls each poller's waker, because this thread may have consumed the event of an earlier wake-up.
    fn wake_workers(&self) {
        for (index, (_, waker)) in self.workers.iter().enumerate() {
            self.poster.engine().wakeup(index).wake();
            waker.wake_by_ref();
        }
    }
}

impl Sockets<Poller> {
    /// Runs one turn for the ready connections, except those in the worker's own turn and those that need a shard.
    fn serve_without_shards(&mut self, poster: &mut Poster) {
        let own_shares = std::mem::take(&mut self.shares);
        let dealt = std::mem::replace(&mut self.active, Arc::new([self.index]));
        self.now_micros = clock::now_micros();
        self.wait(Some(Duration::ZERO));
        self.accept(poster);
        let is_free = |slot: &usize| {
            let session = self
                .connections
                .get(*slot)
                .map(|connection| &connection.session);
            session.is_some_and(Session::needs_no_shard)
                && own_shares.iter().all(|(own, _)| own != slot)
        };
        let (free, waiting): (Vec<_>, Vec<_>) = self.ready.drain(..).partition(is_free);
        self.ready.extend(free);
        let mut budget = TurnBudget::new(poster);
        while self.gather_one(poster, &mut budget) {}
        self.post(poster);
        self.finish_turn(poster);
        self.ready.extend(waiting);
        self.shares = own_shares;
        self.active = dealt;
        self.was_taken_over = true;
    }
}
