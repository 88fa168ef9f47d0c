//! Plays the runtime's part: workers, connections and the clock, one small move at a time. It knows
//! nothing of what commands mean. A sleeping worker moves only if it is woken, has input or has
//! background work due, so a lost wake-up shows as a turn that never ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;

use fastrand::Rng;
use shardine::engine::{Engine, Lanes, Poster};
use shardine::keyspace::Sequence;
use shardine::resp::Protocol;
use shardine::session::{Session, Share};

use crate::generator::Command;
use crate::support::{Value, encode_command, new_engine, new_session};

const START_MICROS: u64 = 1_800_000_000_000_000;
/// A server that is still busy after this many rounds without new input is in a loop.
const SETTLING_ROUNDS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Shape {
    pub shards: usize,
    pub workers: usize,
    pub connections: usize,
}

/// What a connection added to a turn.
pub enum Action {
    Run(Command),
    /// The timer of its blocked command went off.
    Timer,
}

pub struct TurnRecord {
    /// A turn that needed no shard has no number of its own, and takes the last one issued.
    pub sequence: Sequence,
    /// What the clock said, if the engine asked it.
    pub clock_micros: Option<u64>,
    pub actions: Vec<(usize, Action)>,
}

struct Connection {
    session: Session,
    worker: usize,
    is_in_turn: bool,
    /// Bytes that the client has sent and the server has yet to read.
    in_transit: Vec<u8>,
    untaken: VecDeque<Command>,
    received: Vec<Value>,
    is_alerted: bool,
}

impl Connection {
    fn is_ready_on(&self, worker: usize, clock_micros: u64) -> bool {
        let has_input = !self.in_transit.is_empty() || self.session.is_runnable();
        let is_due = self.session.due() <= clock_micros / 1000;
        self.worker == worker && !self.is_in_turn && (has_input || is_due || self.is_alerted)
    }
}

/// Whether a worker is asleep. Its waker clears it.
#[derive(Default)]
struct Slumber(AtomicBool);

impl Wake for Slumber {
    fn wake(self: Arc<Self>) {
        self.0.store(false, Relaxed);
    }
}

struct Worker {
    poster: Poster,
    slumber: Arc<Slumber>,
    shares: Vec<(usize, Share)>,
    actions: Vec<(usize, Action)>,
    posted: Option<TurnRecord>,
}

pub struct Driver {
    engine: Arc<Engine>,
    workers: Vec<Worker>,
    connections: Vec<Connection>,
    rng: Rng,
    clock_micros: u64,
    last_sequence: Sequence,
    history: Vec<TurnRecord>,
}

impl Driver {
    pub fn new(shape: Shape, mut rng: Rng) -> Self {
        let slumbers: Vec<Arc<Slumber>> = (0..shape.workers).map(|_| Arc::default()).collect();
        let wakers = slumbers.iter().cloned().map(Into::into).collect();
        let engine = new_engine(shape.shards, wakers, rng.u64(..));
        let worker = |(index, slumber)| Worker {
            poster: Poster::new(Arc::clone(&engine), index),
            slumber,
            shares: Vec::new(),
            actions: Vec::new(),
            posted: None,
        };
        let connection = |_| Connection {
            session: new_session(&engine),
            worker: 0,
            is_in_turn: false,
            in_transit: Vec::new(),
            untaken: VecDeque::new(),
            received: Vec::new(),
            is_alerted: false,
        };
        let mut driver = Self {
            workers: slumbers.into_iter().enumerate().map(worker).collect(),
            connections: (0..shape.connections).map(connection).collect(),
            engine,
            rng,
            clock_micros: START_MICROS,
            last_sequence: Sequence::default(),
            history: Vec::new(),
        };
        for index in 0..shape.connections {
            // Only in RESP3 may a subscriber go on sending commands.
            driver.connections[index]
                .session
                .client
                .change_mode(|mode| mode.protocol = Protocol::Resp3);
            driver.relocate(index, index % shape.workers);
        }
        driver
    }

    pub fn send(&mut self, connection: usize, command: Command) {
        let connection = &mut self.connections[connection];
        if self.rng.usize(..10) == 0 {
            connection
                .in_transit
                .extend((command.join(" ") + "\r\n").bytes());
        } else {
            encode_command(&mut connection.in_transit, &command);
        }
        connection.untaken.push_back(command);
    }

    /// Has one worker take one step, or moves the clock or a connection.
    pub fn make_a_move(&mut self) {
        let worker = self.rng.usize(..self.workers.len());
        let connection = self.rng.usize(..self.connections.len());
        match self.rng.usize(..20) {
            0 | 1 => self.step_clock(),
            2 => self.relocate(connection, worker),
            _ if !self.rouse(worker) => {}
            3..=9 => self.gather(worker, connection),
            10..=12 => self.post(worker),
            13..=15 => self.help(worker),
            16 => self.answer_bell(worker),
            17 => self.tidy(worker),
            _ => self.try_sleep(worker),
        }
    }

    /// Runs the workers until all sleep, by when only blocked connections may have commands left.
    pub fn settle(&mut self) {
        for _ in 0..SETTLING_ROUNDS {
            let Some(worker) = self.any_awake() else {
                let stuck = self.workers.iter().any(|worker| worker.posted.is_some());
                assert!(!stuck, "all workers sleep while a turn is unfinished");
                let free = self
                    .connections
                    .iter()
                    .filter(|each| !each.session.is_blocked());
                let mut waiting = free.flat_map(|each| &each.untaken);
                return assert_eq!(waiting.next(), None, "a command has no reply");
            };
            self.answer_bell(worker);
            self.tidy(worker);
            (0..self.connections.len()).for_each(|connection| self.gather(worker, connection));
            self.post(worker);
            self.try_sleep(worker);
        }
        panic!("the workers never come to rest");
    }

    /// Lets time pass, beyond the latest that the engine has seen, with no client at work.
    pub fn outwait(&mut self, millis: u64) {
        let readings = self.history.iter().filter_map(|turn| turn.clock_micros);
        self.clock_micros = readings.fold(self.clock_micros, u64::max) + millis * 1000;
        self.settle();
    }

    /// The finished turns, in the engine's order.
    pub fn history(&mut self) -> &[TurnRecord] {
        self.history
            .sort_by_key(|turn| (turn.sequence, turn.clock_micros.is_none()));
        &self.history
    }

    /// From the gauges, so that counting touches no key.
    pub fn stored_keys(&self) -> usize {
        let shards = self.engine.admin.stats.shards.iter();
        let databases = shards.flat_map(|shard| &shard.databases);
        databases.map(|db| db.keys.get() as usize).sum()
    }

    pub fn has_blocked_connection(&self) -> bool {
        self.connections
            .iter()
            .any(|each| each.session.is_blocked())
    }

    /// All that was sent to each connection.
    pub fn take_received(&mut self) -> Vec<Vec<Value>> {
        self.connections
            .iter_mut()
            .map(|each| std::mem::take(&mut each.received))
            .collect()
    }

    /// As in the runtime, a worker looks once at a connection that it is given.
    fn relocate(&mut self, index: usize, worker: usize) {
        let connection = &mut self.connections[index];
        connection.session.client.move_to(worker);
        (connection.worker, connection.is_alerted) = (worker, true);
    }

    fn answer_bell(&mut self, worker: usize) {
        if !self.workers[worker].poster.answer_bell() {
            return;
        }
        while let Some(id) = self.engine.admin.clients.next_alert(worker) {
            for each in self
                .connections
                .iter_mut()
                .filter(|each| each.worker == worker)
            {
                each.is_alerted |= each.session.client.id == id;
            }
        }
    }

    fn step_clock(&mut self) {
        let longest = self.rng.choice([500, 500, 3000, 3000, 40_000, 3_000_000]);
        let step = self.rng.u64(..longest.unwrap());
        match self.rng.usize(..8) {
            0 => self.clock_micros -= step,
            _ => self.clock_micros += step,
        }
    }

    fn is_tidy_due(&self, worker: usize) -> bool {
        self.workers[worker].poster.tidy_due() <= self.clock_micros / 1000
    }

    /// Whether the worker has anything to start a turn with.
    fn has_work(&self, worker: usize) -> bool {
        let has_input = self
            .connections
            .iter()
            .any(|each| each.is_ready_on(worker, self.clock_micros));
        self.workers[worker].posted.is_none() && (has_input || self.is_tidy_due(worker))
    }

    /// Wakes the worker if a socket or its timer would, and says whether it is awake.
    fn rouse(&mut self, worker: usize) -> bool {
        let is_asleep = &self.workers[worker].slumber.0;
        if self.has_work(worker) {
            is_asleep.store(false, Relaxed);
        }
        !is_asleep.load(Relaxed)
    }

    fn any_awake(&mut self) -> Option<usize> {
        let awake: Vec<_> = (0..self.workers.len())
            .filter(|&worker| self.rouse(worker))
            .collect();
        self.rng.choice(awake)
    }

    /// As in the runtime, a worker answers its bell and helps its turn before it sleeps.
    fn try_sleep(&mut self, index: usize) {
        self.answer_bell(index);
        self.help(index);
        let worker = &self.workers[index];
        let is_gathering = worker.posted.is_none() && !worker.shares.is_empty();
        if !is_gathering && !self.has_work(index) && self.engine.bell(index).try_sleep() {
            worker.slumber.0.store(true, Relaxed);
        }
    }

    fn gather(&mut self, worker: usize, index: usize) {
        let connection = &mut self.connections[index];
        if self.workers[worker].posted.is_some()
            || !connection.is_ready_on(worker, self.clock_micros)
        {
            return;
        }
        let most = self.rng.choice([3, 40, usize::MAX, usize::MAX]).unwrap();
        let length = self.rng.usize(1..=most).min(connection.in_transit.len());
        connection
            .session
            .input()
            .extend(connection.in_transit.drain(..length));
        let worker = &mut self.workers[worker];
        if connection.session.due() <= self.clock_micros / 1000 {
            worker.actions.push((index, Action::Timer));
        }
        let taken = |session: &Session| session.client.activity.commands.total() as usize;
        let before = taken(&connection.session);
        let share = connection
            .session
            .gather(&mut worker.poster, self.clock_micros);
        worker.shares.push((index, share));
        let commands = connection
            .untaken
            .drain(..taken(&connection.session) - before);
        worker
            .actions
            .extend(commands.map(|command| (index, Action::Run(command))));
        (connection.is_in_turn, connection.is_alerted) = (true, false);
    }

    fn tidy(&mut self, index: usize) {
        let is_due = self.is_tidy_due(index);
        let worker = &mut self.workers[index];
        if is_due && worker.posted.is_none() && worker.shares.is_empty() {
            worker.poster.add_tidy();
            self.post_turn(index);
        }
    }

    fn post(&mut self, index: usize) {
        let worker = &self.workers[index];
        if worker.posted.is_none() && !worker.shares.is_empty() {
            self.post_turn(index);
        }
    }

    fn post_turn(&mut self, index: usize) {
        let mut clock_micros = None;
        let lanes = if self.rng.u8(..4) == 0 {
            Lanes::Joined
        } else {
            Lanes::Split
        };
        let worker = &mut self.workers[index];
        worker
            .poster
            .post(lanes, || *clock_micros.insert(self.clock_micros));
        self.last_sequence.0 += u64::from(clock_micros.is_some());
        worker.posted = Some(TurnRecord {
            sequence: self.last_sequence,
            clock_micros,
            actions: std::mem::take(&mut worker.actions),
        });
    }

    /// Helps the posted turn along, and if it ends records its replies.
    fn help(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let Some(turn) = worker.posted.take_if(|_| worker.poster.help()) else {
            return;
        };
        if turn.clock_micros.is_some() {
            assert_eq!(worker.poster.turn().0.sequence(), turn.sequence);
        }
        for (index, share) in worker.shares.drain(..) {
            let connection = &mut self.connections[index];
            let mut output = Vec::new();
            connection
                .session
                .collect(share, &mut worker.poster, &mut output);
            connection.is_in_turn = false;
            let mut unread = &output[..];
            while !unread.is_empty() {
                connection
                    .received
                    .push(Value::read_from(&mut unread).expect("replies should be whole"));
            }
        }
        worker.poster.clear();
        self.history.push(turn);
    }
}
