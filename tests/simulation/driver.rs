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

#[derive(Debug)]
pub struct Exchange {
    pub connection: usize,
    pub command: Command,
    pub reply: Value,
}

pub struct TurnRecord {
    /// A turn that needed no shard has no number of its own, and takes the last one issued.
    pub sequence: Sequence,
    /// What the clock said, if the engine asked it.
    pub clock_micros: Option<u64>,
    pub exchanges: Vec<Exchange>,
}

struct Connection {
    session: Session,
    worker: usize,
    is_in_turn: bool,
    /// Bytes that the client has sent and the server has yet to read.
    in_transit: Vec<u8>,
    unanswered: VecDeque<Command>,
}

impl Connection {
    fn is_ready_on(&self, worker: usize) -> bool {
        let has_input = !self.in_transit.is_empty() || self.session.is_runnable();
        self.worker == worker && !self.is_in_turn && has_input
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
            posted: None,
        };
        let connection = |_| Connection {
            session: new_session(&engine),
            worker: rng.usize(..shape.workers),
            is_in_turn: false,
            in_transit: Vec::new(),
            unanswered: VecDeque::new(),
        };
        Self {
            workers: slumbers.into_iter().enumerate().map(worker).collect(),
            connections: (0..shape.connections).map(connection).collect(),
            engine,
            rng,
            clock_micros: START_MICROS,
            last_sequence: Sequence::default(),
            history: Vec::new(),
        }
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
        connection.unanswered.push_back(command);
    }

    /// Has one worker take one step, or moves the clock or a connection.
    pub fn make_a_move(&mut self) {
        let worker = self.rng.usize(..self.workers.len());
        let connection = self.rng.usize(..self.connections.len());
        match self.rng.usize(..20) {
            0 | 1 => self.step_clock(),
            2 => self.connections[connection].worker = worker,
            _ if !self.rouse(worker) => {}
            3..=9 => self.gather(worker, connection),
            10..=12 => self.post(worker),
            13..=15 => self.help(worker),
            16 => _ = self.workers[worker].poster.answer_bell(),
            17 => self.tidy(worker),
            _ => self.try_sleep(worker),
        }
    }

    /// Runs the workers until all sleep, by when every command must have its reply.
    pub fn settle(&mut self) {
        for _ in 0..SETTLING_ROUNDS {
            let Some(worker) = self.any_awake() else {
                let stuck = self.workers.iter().any(|worker| worker.posted.is_some());
                assert!(!stuck, "all workers sleep while a turn is unfinished");
                let mut waiting = self.connections.iter().flat_map(|each| &each.unanswered);
                return assert_eq!(waiting.next(), None, "a command has no reply");
            };
            self.workers[worker].poster.answer_bell();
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
        let has_input = self.connections.iter().any(|each| each.is_ready_on(worker));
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
        self.workers[index].poster.answer_bell();
        self.help(index);
        let worker = &self.workers[index];
        let is_gathering = worker.posted.is_none() && !worker.shares.is_empty();
        if !is_gathering && !self.has_work(index) && self.engine.bell(index).try_sleep() {
            worker.slumber.0.store(true, Relaxed);
        }
    }

    fn gather(&mut self, worker: usize, index: usize) {
        let connection = &mut self.connections[index];
        if self.workers[worker].posted.is_some() || !connection.is_ready_on(worker) {
            return;
        }
        let most = self.rng.choice([3, 40, usize::MAX, usize::MAX]).unwrap();
        let length = self.rng.usize(1..=most).min(connection.in_transit.len());
        connection
            .session
            .input()
            .extend(connection.in_transit.drain(..length));
        let worker = &mut self.workers[worker];
        let share = connection
            .session
            .gather(&mut worker.poster, self.clock_micros);
        worker.shares.push((index, share));
        connection.is_in_turn = true;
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
            exchanges: Vec::new(),
        });
    }

    /// Helps the posted turn along, and if it ends records its replies.
    fn help(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let Some(mut turn) = worker.posted.take_if(|_| worker.poster.help()) else {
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
                turn.exchanges.push(Exchange {
                    connection: index,
                    reply: Value::read_from(&mut unread).expect("replies should be whole"),
                    command: connection
                        .unanswered
                        .pop_front()
                        .expect("a reply has a command"),
                });
            }
        }
        worker.poster.clear();
        self.history.push(turn);
    }
}
