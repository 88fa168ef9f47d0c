//! Starts a server's workers, which are the real ones, and holds what they share with the scenario.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use shardine::engine::Engine;
use shardine::runtime::worker::{Inboxes, Links, Watchdog, Worker, WorkerMessage};

use super::fibers::{self, Machine, below, one_in};
use super::platform::{Port, Simulated, WakeFlag};
use super::record::Record;
use super::recorder::Recorder;

pub struct Crew {
    pub engine: Arc<Engine>,
    pub port: Arc<Port>,
    pub record: RefCell<Record>,
    /// Turns that are under way, and connections with transcripts that have yet to leave.
    pub unfinished: Cell<usize>,
    inboxes: Arc<Inboxes<Simulated>>,
    workers: usize,
}

impl Crew {
    /// `wake_flags` are the wakers that the engine was made with.
    pub fn start(
        engine: Arc<Engine>,
        wake_flags: Vec<Arc<WakeFlag>>,
        machine: &Rc<Machine>,
    ) -> Rc<Self> {
        let (inboxes, receivers) = Inboxes::new(&engine, wake_flags.len());
        let crew = Rc::new(Self {
            engine,
            port: Arc::default(),
            record: RefCell::default(),
            unfinished: Cell::new(0),
            inboxes: Arc::new(inboxes),
            workers: wake_flags.len(),
        });
        // The inboxes hold the engine, so a strong reference from the engine would leak both.
        let inboxes = Arc::downgrade(&crew.inboxes);
        crew.engine.set_turn_barrier(Box::new(move || {
            let inboxes = inboxes.upgrade().unwrap();
            inboxes.ask_all(WorkerMessage::Acknowledge, Duration::MAX);
        }));
        let mut watchdog = Watchdog::new(Arc::clone(&crew.engine), Inboxes::clone(&crew.inboxes));
        for (index, (wake_flag, inbox)) in wake_flags.into_iter().zip(receivers).enumerate() {
            let recorder = Recorder::new(Rc::clone(&crew));
            let platform = Simulated::new(recorder, wake_flag, Arc::clone(&crew.port));
            let inboxes = Inboxes::clone(&crew.inboxes);
            let links = Links { inbox, inboxes };
            let mut worker = Worker::new(Arc::clone(&crew.engine), index, platform, links);
            watchdog.cover(&mut worker);
            fibers::spawn_on(machine, || worker.run());
        }
        fibers::spawn_on(machine, || watchdog.run());
        crew.inboxes
            .send(0, WorkerMessage::Listen(vec![Arc::clone(&crew.port)]));
        crew.move_connections();
        crew
    }

    /// Packs the connections onto one or two workers, or spreads them over all in a new order.
    pub fn move_connections(&self) {
        let mut active: Vec<_> = (0..self.workers).collect();
        fibers::rng().shuffle(&mut active);
        if one_in(3) {
            active.truncate(1 + below(2));
        }
        let active: Arc<[usize]> = active.into();
        for worker in 0..self.workers {
            self.inboxes
                .send(worker, WorkerMessage::Deal(Arc::clone(&active)));
        }
    }
}
