//! A server with its data and its clients, which can run on virtual time or on real threads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use shardine::config::Setting;
use shardine::engine::{Engine, JobPoster, Logging, Poster};
use shardine::runtime::packing::{self, Load, Packing};
use shardine::runtime::worker::{Connection, Inboxes, Links, Platform, Worker, WorkerMessage};
use shardine::services::control::ControlThread;
use shardine::session::Session;
use shardine::state::ServiceThread;
use shardine::state::replication::Stage;
use support::{encode_command, exchange, new_engine, new_session, run_maintenance_turn};

use crate::disk::TimedDisk;
use crate::platform::{Client, Surroundings, WakeFlag};
use crate::time::{self, Totals};
use crate::work::{KEYS, PIPELINE, RELEASE, Work, encode, key};

const CLIENTS_PER_WORKER: usize = 32;
/// A simulation lasts some periods of this many virtual nanoseconds, or of more on few cores.
const LEAST_PERIOD: u64 = 1_500_000;
const PERIODS: usize = 8;
const WARM_UP_PERIODS: usize = 3;
const REAL_RUN: Duration = Duration::from_millis(150);

pub struct Simulated {
    /// Operations a second.
    pub rate: f64,
    /// For each operation, the locks that moved between workers, and the real time of the work.
    pub moves: f64,
    pub work_nanos: f64,
}

/// Its workers have yet to start.
pub struct Rig {
    engine: Arc<Engine>,
    workers: Vec<Worker<Surroundings>>,
    inboxes: Inboxes<Surroundings>,
    clients: Vec<Connection<Surroundings>>,
    is_over: Arc<AtomicBool>,
    /// The client that has loaded the data, and that may now be blocked.
    _session: Session,
}

/// It stays behind the virtual clocks, which start from zero in each run.
fn setup_clock() -> u64 {
    Surroundings::now_micros() - 3_600_000_000
}

impl Rig {
    pub fn new(work: &Work, pipelines: &Arc<[Vec<u8>]>, workers: usize, shards: usize) -> Self {
        let flags: Vec<Arc<WakeFlag>> = (0..workers).map(|_| Arc::default()).collect();
        let engine = new_engine(shards, flags.iter().cloned().map(Into::into).collect(), 1);
        engine.server.edit_config(|config| {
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
        let disk = Arc::new(TimedDisk {
            bytes_per_second: work.disk_bytes_per_second,
        });
        let mut control = ControlThread::new(Arc::clone(&engine), disk, setup_clock);
        let loading = std::thread::spawn(move || control.load().unwrap());
        // A new AOF begins with a snapshot, which needs the shards' background work.
        std::thread::scope(|scope| {
            for index in 0..workers {
                let (mut poster, loading) = (Poster::new(Arc::clone(&engine), index), &loading);
                scope.spawn(move || {
                    while !loading.is_finished() {
                        run_maintenance_turn(&mut poster, setup_clock(), |_| {
                            std::thread::yield_now()
                        });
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
            setup_clock(),
        );

        let (inboxes, receivers) = Inboxes::new(&engine, workers);
        let is_over = Arc::<AtomicBool>::default();
        let client = |number| {
            let client = Client::new(Arc::clone(pipelines), number * 61);
            Connection::new(client, new_session(&engine.server))
        };
        let mut clients: Vec<_> = (0..workers * CLIENTS_PER_WORKER).map(client).collect();
        clients.extend(work.has_replica.then(|| attach_replica(&engine)));
        let worker = |(index, (wake_flag, inbox))| {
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
            inboxes,
            clients,
            is_over,
            _session: session,
        }
    }

    /// Deals the clients to the first few workers, and returns each worker's loop.
    fn start(&mut self, active: usize) -> Vec<Box<dyn FnOnce() + Send>> {
        self.deal(&Vec::from_iter(0..active));
        for (index, client) in self.clients.drain(..).enumerate() {
            (self.inboxes).send(index % active, WorkerMessage::Adopt(Box::new(client)));
        }
        let workers = self.workers.drain(..);
        workers
            .map(|worker| Box::new(|| worker.run()) as _)
            .collect()
    }

    fn deal(&self, active: &[usize]) {
        for worker in 0..self.engine.server.stats.workers.len() {
            self.inboxes
                .send(worker, WorkerMessage::Deal(active.into()));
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
    pub fn simulate(mut self, move_nanos: u64, work_nanos: Option<f64>) -> Simulated {
        let period = LEAST_PERIOD.max(10_000_000 / self.workers.len() as u64);
        let workers = self.start(self.workers.len());
        let marks = (1..=PERIODS as u64).map(|count| count * period);
        let mut periods = Vec::new();
        let mut earlier = 0.0;
        time::run(workers, move_nanos, marks, |totals| {
            let operations = Self::operations(&self.engine) - earlier;
            earlier += operations;
            periods.push((operations, totals));
            work_nanos.map_or(1.0, |nanos| totals.scale_for(nanos, operations))
        });
        let replication = &self.engine.server.replication;
        assert!(
            !replication.is_feeding() || replication.counts.output_bytes.total() > 0,
            "the replica is sent the stream"
        );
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

    /// Gives the time, the number of active workers and the rate, just before each of the packing's first
    /// decisions and a little after the last.
    pub fn simulate_spreading(
        mut self,
        move_nanos: u64,
        work_nanos: f64,
    ) -> Vec<(f64, usize, f64)> {
        const STEP: Duration = Duration::from_millis(5);
        let end = 2 * packing::PERIOD + 4 * STEP;
        let times = (1..)
            .map(|count| count * STEP)
            .take_while(|&time| time <= end);
        let marks = times.map(|time| time.as_nanos() as u64);
        let workers = self.start(1);
        let server = &self.engine.server;
        let mut packing = Packing::new(vec![0]);
        let mut busy_nanos = vec![0; workers.len()];
        let (mut now, mut earlier) = (Duration::ZERO, 0.0);
        let mut course = Vec::new();
        time::run(workers, move_nanos, marks, |totals| {
            now += STEP;
            let operations = Self::operations(&self.engine) - earlier;
            earlier += operations;
            let rate = operations / STEP.as_secs_f64();
            let is_due = now.as_nanos().is_multiple_of(packing::PERIOD.as_nanos());
            if is_due || now == end {
                course.push((now.as_secs_f64(), packing.active().len(), rate));
            }
            if is_due {
                let workers = server.stats.workers.iter().zip(&mut busy_nanos);
                let loads = workers.map(|(stats, earlier)| {
                    let total = stats.busy_nanos.total();
                    let busy = Duration::from_nanos(total - std::mem::replace(earlier, total));
                    let busy = busy.div_duration_f64(packing::PERIOD);
                    Load {
                        busy,
                        delayed: 0.0,
                        core_idle: 1.0 - busy,
                    }
                });
                packing.observe(&loads.collect::<Vec<_>>(), server.clients.count(), rate);
                self.deal(packing.active());
            }
            totals.scale_for(work_nanos, operations)
        });
        course
    }

    pub fn run_on_threads(mut self) -> f64 {
        let cores = core_affinity::get_core_ids().unwrap();
        for (worker, core) in self.start(self.workers.len()).into_iter().zip(cores) {
            std::thread::spawn(move || {
                core_affinity::set_for_current(core);
                worker();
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

/// A replica that is in sync, and takes the stream as fast as it is sent.
fn attach_replica(engine: &Arc<Engine>) -> Connection<Surroundings> {
    let session = new_session(&engine.server);
    let client = &session.client;
    client.peer.greet(|greeting| greeting.is_shardine = true);
    let replication = &engine.server.replication;
    let attach = |()| {
        replication.set_feeding(true);
        replication.change(|state| {
            state.history.keep();
            let follower = state.followers.attach(client, 0);
            follower.stage = Stage::Online;
            follower.cursor = Some(0);
        });
    };
    let mut poster = JobPoster::new(Arc::clone(engine), ServiceThread::Control, setup_clock);
    poster.run_job_with_log(Logging::On, |_, _| (), attach);
    Connection::new(Client::new(Arc::new([]), 0), session)
}
