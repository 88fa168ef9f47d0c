//! Simulates the real workers and engine on up to 64 cores, and checks the simulation against real threads on one
//! and two. `docs/performance.md` has the method. An argument selects the workloads whose names contain it.

mod chart;
mod platform;
mod time;
mod work;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use shardine::config::Setting;
use shardine::engine::{Engine, Poster};
use shardine::runtime::worker::{Connection, Inboxes, Links, Platform, Worker, WorkerMessage};
use shardine::services::control::ControlThread;
use shardine::session::Session;
use shardine::state::persistence::LocalDisk;
use support::{encode_command, exchange, new_engine, new_session, run_maintenance_turn};

use self::platform::{Client, SYSTEM_CALLS, Surroundings, WakeFlag};
use self::time::Totals;
use self::work::{KEYS, PIPELINE, RELEASE, Work, encode, key};

const WORKERS: [usize; 6] = [1, 2, 8, 16, 32, 64];
const CLIENTS_PER_WORKER: usize = 32;
/// A simulation lasts some periods of this many virtual nanoseconds, or of more on few cores.
const LEAST_PERIOD: u64 = 1_500_000;
const PERIODS: usize = 8;
const WARM_UP_PERIODS: usize = 3;
const REAL_RUN: Duration = Duration::from_millis(150);

struct Simulated {
    /// Operations a second.
    rate: f64,
    /// For each operation, the locks that moved between workers, and the real time of the work.
    moves: f64,
    work_nanos: f64,
}

/// A server with its data and its clients, whose workers have yet to start.
struct Rig {
    engine: Arc<Engine>,
    workers: Vec<Worker<Surroundings>>,
    is_over: Arc<AtomicBool>,
    /// The client that has loaded the data, and that may now be blocked.
    _session: Session,
    _folder: tempfile::TempDir,
}

impl Rig {
    fn new(work: &Work, pipelines: &Arc<[Vec<u8>]>, workers: usize, shards: usize) -> Self {
        let flags: Vec<Arc<WakeFlag>> = (0..workers).map(|_| Arc::default()).collect();
        let engine = new_engine(shards, flags.iter().cloned().map(Into::into).collect(), 1);
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        engine.server.edit_config(|config| {
            config.dir = folder.path().into();
            // Which commands are slow depends on the real clock.
            for (name, value) in work
                .directive
                .into_iter()
                .chain([("slowlog-log-slower-than", "-1")])
            {
                Setting::find(name.as_bytes())
                    .unwrap()
                    .set(config, value.as_bytes())
                    .unwrap();
            }
        });
        // It stays behind the virtual clocks, which start from zero in each run.
        let clock = || Surroundings::now_micros() - 3_600_000_000;
        let mut control = ControlThread::new(Arc::clone(&engine), Arc::new(LocalDisk), clock);
        let loading = std::thread::spawn(move || control.load().unwrap());
        // A new AOF begins with a snapshot, which needs the shards' background work.
        std::thread::scope(|scope| {
            for index in 0..workers {
                let (mut poster, loading) = (Poster::new(Arc::clone(&engine), index), &loading);
                scope.spawn(move || {
                    while !loading.is_finished() {
                        run_maintenance_turn(&mut poster, clock(), |_| std::thread::yield_now());
                        std::thread::yield_now();
                    }
                });
            }
        });

        let mut input = Vec::new();
        (0..KEYS).for_each(|number| encode(&mut input, &format!("SET {} {:032}", key(number), 0)));
        encode_command(&mut input, &["SCRIPT", "LOAD", RELEASE]);
        work.idler
            .into_iter()
            .for_each(|command| encode(&mut input, command));
        let mut session = new_session(&engine.server);
        exchange(
            &mut Poster::new(Arc::clone(&engine), 0),
            &mut session,
            &input,
            clock(),
        );

        let (inboxes, receivers) = Inboxes::new(&engine, workers);
        let is_over = Arc::<AtomicBool>::default();
        let worker = |(index, (wake_flag, inbox))| {
            inboxes.send(index, WorkerMessage::Deal((0..workers).collect()));
            for client in index * CLIENTS_PER_WORKER..(index + 1) * CLIENTS_PER_WORKER {
                let client = Client::new(Arc::clone(pipelines), client * 61);
                let connection = Connection::new(client, new_session(&engine.server));
                inboxes.send(index, WorkerMessage::Adopt(Box::new(connection)));
            }
            let surroundings = Surroundings {
                wake_flag,
                is_over: Arc::clone(&is_over),
                arrivals: Default::default(),
            };
            let inboxes = inboxes.clone();
            Worker::new(
                Arc::clone(&engine),
                index,
                surroundings,
                Links { inbox, inboxes },
            )
        };
        Self {
            workers: flags
                .into_iter()
                .zip(receivers)
                .enumerate()
                .map(worker)
                .collect(),
            engine,
            is_over,
            _session: session,
            _folder: folder,
        }
    }

    /// Each pipeline is taken in one read.
    fn operations(engine: &Engine) -> f64 {
        (engine
            .server
            .stats
            .of_workers(|worker| worker.reads.total()) as usize
            * PIPELINE) as f64
    }

    /// With `work_nanos`, real time is scaled so that the work for an operation takes that long.
    fn simulate(self, move_nanos: u64, work_nanos: Option<f64>) -> Simulated {
        let period = LEAST_PERIOD.max(10_000_000 / self.workers.len() as u64);
        let workers = self
            .workers
            .into_iter()
            .map(|worker| Box::new(|| worker.run()) as _);
        let marks = (1..=PERIODS as u64).map(|count| count * period);
        let mut periods = Vec::new();
        let mut earlier = 0.0;
        time::run(workers.collect(), move_nanos, marks, |totals| {
            let operations = Self::operations(&self.engine) - earlier;
            earlier += operations;
            periods.push((operations, totals));
            work_nanos.map_or(1.0, |nanos| {
                nanos * operations.max(1.0) / totals.work_nanos.max(1) as f64
            })
        });
        let measured = &periods[WARM_UP_PERIODS..];
        let operations: f64 = measured.iter().map(|(operations, _)| operations).sum();
        let for_each = |total: fn(&Totals) -> u64| {
            measured
                .iter()
                .map(|(_, totals)| total(totals))
                .sum::<u64>() as f64
                / operations
        };
        Simulated {
            rate: operations * 1e9 / (measured.len() as u64 * period) as f64,
            moves: for_each(|totals| totals.moves),
            work_nanos: for_each(|totals| totals.work_nanos),
        }
    }

    fn run_on_threads(self) -> f64 {
        let cores = core_affinity::get_core_ids().unwrap();
        for (worker, core) in self.workers.into_iter().zip(cores) {
            std::thread::spawn(move || {
                core_affinity::set_for_current(core);
                worker.run();
            });
        }
        let sample = |wait| {
            std::thread::sleep(wait);
            (Self::operations(&self.engine), Surroundings::instant())
        };
        let (before, after) = (sample(REAL_RUN / 5), sample(REAL_RUN));
        self.is_over.store(true, Relaxed);
        (after.0 - before.0) / (after.1 - before.1).as_secs_f64()
    }
}

fn median_of(runs: usize, mut run: impl FnMut() -> f64) -> f64 {
    let mut results: Vec<_> = (0..runs).map(|_| run()).collect();
    results.sort_by(f64::total_cmp);
    results[runs / 2]
}

/// What it costs to take a lock that another worker used last, with the data that comes with it. It is the time
/// that two real threads lose on 64 shards, beyond what a simulation with no such cost gives.
fn measure_move_nanos(work: &Work) -> u64 {
    let pipelines = work.pipelines();
    let rig = || Rig::new(work, &pipelines, 2, 64);
    let cost = median_of(9, || {
        let Simulated { rate, moves, .. } = rig().simulate(0, None);
        2e9 * (1.0 / rig().run_on_threads() - 1.0 / rate) / moves
    });
    cost.max(0.0) as u64
}

fn main() {
    let filter = std::env::args()
        .skip(1)
        .find(|word| !word.starts_with("--"));
    let mut all = work::all();
    let move_nanos = measure_move_nanos(&all[0]);
    let (reading, sending) = *SYSTEM_CALLS;
    println!("A read takes {reading} ns, and a send {sending} ns.");
    println!(
        "Moving a cache line takes {} ns, and a lock with its data {move_nanos} ns.\n",
        *time::LINE_NANOS
    );
    all.retain(|work| {
        filter
            .as_ref()
            .is_none_or(|filter| work.name.contains(filter))
    });

    let columns = WORKERS.map(|workers| workers.to_string()).join(" | ");
    println!("| Work | Million ops/s on {columns} | Real ÷ simulated on 1 | 2 |");
    println!("|---|{}", "--:|".repeat(WORKERS.len() + 2));
    let mut curves = Vec::new();
    for work in &all {
        let pipelines = work.pipelines();
        let rig = |workers| Rig::new(work, &pipelines, workers, workers);
        let rates = WORKERS.map(|workers| {
            // Two workers do the same work on as many shards, and barely crowd the caches.
            let on_two = || {
                Rig::new(work, &pipelines, 2, workers)
                    .simulate(move_nanos, None)
                    .work_nanos
            };
            rig(workers)
                .simulate(move_nanos, (workers > 2).then(on_two))
                .rate
        });
        let checks =
            [0, 1].map(|at| format!("{:.2}", rig(WORKERS[at]).run_on_threads() / rates[at]));
        let shown = rates.map(|rate| format!("{:.1}", rate / 1e6)).join(" | ");
        println!("| {} | {shown} | {} |", work.name, checks.join(" | "));
        curves.push((&work.name[..], WORKERS.into_iter().zip(rates).collect()));
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/cores.svg");
    chart::draw(path, &curves).unwrap();
    println!("\nThe chart is in {path}");
}
