//! What would limit a server with more cores than this machine has: `cargo bench --bench model`.
//!
//! It times the real engine with no sockets, at up to 64 shards, on one thread and then on two. What the
//! second thread adds to each turn's time is the price of shared cache lines. The rates that follow from
//! those figures are modelled, and docs/performance.md has the assumptions.

use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Barrier};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use shardine::engine::{Engine, Poster};
use shardine::session::Session;
use support::{encode_command, new_engine, new_session, run_session_turn};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SHARDS: [usize; 4] = [2, 8, 32, 64];
const KEYS: usize = 100_000;
const ROUND: Duration = Duration::from_millis(60);
const ROUNDS: usize = 7;
const NOW_MICROS: u64 = 1_800_000_000_000_000;
/// The kernel's part of a read and its send, from the profile of the load test's `get-p64`.
const EXCHANGE_NANOS: f64 = 6200.0;
/// From `cargo bench --bench posting`.
const LOCK_NANOS: f64 = 130.0;

/// What all cores must take one at a time, besides the posting lock.
#[derive(Clone, Copy, PartialEq)]
enum Serial {
    Nothing,
    /// Writing the turn's records.
    Log,
    /// Running it, since it meets on most shards.
    Rendezvous,
}

struct Work {
    name: &'static str,
    /// Commands are separated by semicolons, and their words by spaces.
    operation: &'static str,
    pipeline: usize,
    /// Operations in a turn.
    turn: usize,
    serial: Serial,
}

const SCRIPT: &str = "EVAL return(redis.call('get',KEYS[1])) 1 KEY";

#[rustfmt::skip]
const WORKS: [Work; 6] = [
    Work { name: "GET, no pipeline", operation: "GET KEY", pipeline: 1, turn: 16, serial: Serial::Nothing },
    Work { name: "GET, pipeline 64", operation: "GET KEY", pipeline: 64, turn: 512, serial: Serial::Nothing },
    Work { name: "SET with the AOF, pipeline 64", operation: "SET KEY value", pipeline: 64, turn: 512, serial: Serial::Log },
    Work { name: "EXEC of two SETs, pipeline 16", operation: "MULTI;SET KEY value;SET KEY value;EXEC", pipeline: 16, turn: 64, serial: Serial::Rendezvous },
    Work { name: "A script, no pipeline", operation: SCRIPT, pipeline: 1, turn: 1, serial: Serial::Rendezvous },
    Work { name: "A script, pipeline 16", operation: SCRIPT, pipeline: 16, turn: 16, serial: Serial::Rendezvous },
];

struct Worker {
    poster: Poster,
    session: Session,
    replies: Vec<u8>,
}

impl Worker {
    fn new(engine: &Arc<Engine>, index: usize) -> Self {
        Self {
            poster: Poster::new(Arc::clone(engine), index),
            session: new_session(&engine.server),
            replies: Vec::new(),
        }
    }

    fn serve(&mut self, input: &[u8]) {
        self.replies.clear();
        self.session.input().extend_from_slice(input);
        while self.session.is_runnable() {
            self.poster.take_wakeup();
            // A worker that waits for another spins, as the server's do under load.
            run_session_turn(
                &mut self.poster,
                &mut self.session,
                NOW_MICROS,
                &mut self.replies,
                |_| {},
            );
        }
        assert_ne!(self.replies[0], b'-');
    }

    /// The median of rounds' nanoseconds for a turn.
    fn time(&mut self, turns: &[Vec<u8>], barrier: &Barrier) -> f64 {
        let mut turns = turns.iter().cycle();
        median(|| {
            barrier.wait();
            let start = Instant::now();
            let mut count = 0;
            while start.elapsed() < ROUND {
                turns.by_ref().take(8).for_each(|turn| self.serve(turn));
                count += 8;
            }
            start.elapsed().as_nanos() as f64 / f64::from(count)
        })
    }
}

fn median(mut measure: impl FnMut() -> f64) -> f64 {
    let mut figures = [(); ROUNDS].map(|()| measure());
    figures.sort_by(f64::total_cmp);
    figures[ROUNDS / 2]
}

fn input(operation: &str, keys: impl Iterator<Item = usize>, count: usize) -> Vec<u8> {
    let mut keys = keys.map(|number| format!("key:{number:012}"));
    let mut input = Vec::new();
    for command in operation
        .split(';')
        .cycle()
        .take(count * operation.split(';').count())
    {
        let word = |word| {
            if word == "KEY" {
                keys.next().unwrap()
            } else {
                String::from(word)
            }
        };
        encode_command(
            &mut input,
            &command.split(' ').map(word).collect::<Vec<_>>(),
        );
    }
    input
}

/// For a cache line to go from one core to the other.
fn line_nanos(cores: [core_affinity::CoreId; 2]) -> f64 {
    const TRIPS: u64 = 100_000;
    median(|| {
        let ball = &AtomicU64::new(0);
        let start = Instant::now();
        thread::scope(|scope| {
            for (side, core) in (0..).zip(cores) {
                scope.spawn(move || {
                    core_affinity::set_for_current(core);
                    for count in (side..TRIPS).step_by(2) {
                        while ball.load(Acquire) != count {}
                        ball.store(count + 1, Release);
                    }
                });
            }
        });
        start.elapsed().as_nanos() as f64 / TRIPS as f64
    })
}

fn append_nanos(records: &[u8]) -> f64 {
    let mut file = tempfile::tempfile().unwrap();
    median(|| {
        let start = Instant::now();
        (0..100).for_each(|_| file.write_all(records).unwrap());
        start.elapsed().as_nanos() as f64 / 100.0
    })
}

fn main() {
    let all = core_affinity::get_core_ids().unwrap_or_default();
    let &cores = all.first_chunk().expect("two cores are needed");
    let line = line_nanos(cores);
    println!("A cache line takes {line:.0} ns to cross between cores.\n");
    println!(
        "| Work | Shards | ns a turn, one thread | Two | Lines shared an operation | Modelled M ops/s, a core a shard | Limit |"
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
    for work in &WORKS {
        let mut random = fastrand::Rng::with_seed(1);
        let mut turn = |_| {
            input(
                work.operation,
                std::iter::repeat_with(|| random.usize(..KEYS)),
                work.turn,
            )
        };
        let turns: Vec<_> = (0..KEYS / work.turn).map(&mut turn).collect();
        for shards in SHARDS {
            let engine = new_engine(shards, vec![Waker::noop().clone(); 2], 1);
            let mut workers = [0, 1].map(|index| Worker::new(&engine, index));
            workers[0].serve(&input("SET KEY value", 0..KEYS, KEYS));
            let alone = workers[0].time(&turns, &Barrier::new(1));
            let barrier = &Barrier::new(2);
            let turns = &turns;
            let together = thread::scope(|scope| {
                let threads = workers.iter_mut().zip(cores).map(|(worker, core)| {
                    scope.spawn(move || {
                        core_affinity::set_for_current(core);
                        worker.time(turns, barrier)
                    })
                });
                let threads: Vec<_> = threads.collect();
                2.0 / threads
                    .into_iter()
                    .map(|thread| 1.0 / thread.join().unwrap())
                    .sum::<f64>()
            });
            // Two threads whose turns meet take it in turns, so each holds the shards for half the time at most.
            let (own, serial, limit) = match work.serial {
                Serial::Nothing => (together, LOCK_NANOS, "the posting lock"),
                Serial::Log => (together, append_nanos(&turns[0]), "writing the log"),
                Serial::Rendezvous => (
                    (together / 2.0).max(alone),
                    together / 2.0,
                    "one rendezvous at a time",
                ),
            };
            let operations = work.turn as f64;
            let parallel =
                (own + EXCHANGE_NANOS * operations / work.pipeline as f64) / shards as f64;
            println!(
                "| {} | {shards} | {alone:.0} | {together:.0} | {} | {:.2} | {} |",
                work.name,
                match work.serial {
                    Serial::Rendezvous => "–".into(),
                    _ => format!("{:.1}", (together - alone) / line / operations),
                },
                1e3 * operations / parallel.max(serial),
                if serial > parallel { limit } else { "cores" },
            );
        }
    }
}
