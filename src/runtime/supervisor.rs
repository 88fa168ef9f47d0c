//! The main thread's work. Ten times a second it samples the process and the workers, publishes the statistics,
//! and redistributes connections if the load calls for it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::ceilings::Ceilings;
use super::clock;
use super::packing::{Load, PERIOD, Packing};
use super::system::{self, Core};
use super::worker::{Inboxes, WorkerMessage};
use crate::config::Spread;
use crate::engine::Engine;
use crate::state::StatusFlags;
use crate::state::control::{ControlRequest, Stop};

/// Rates are averaged over this many samples, as Redis's are.
const RATE_SAMPLES: usize = 16;
/// The kernel's scheduling statistics are read only if some worker is busier than this.
const NOTABLE_LOAD: f64 = 0.2;

/// SIGXFSZ is caught so that exceeding the file size limit is an I/O error, and does not kill the process.
/// SIGHUP is ignored, as in Redis.
pub fn catch_signals() -> io::Result<Signals> {
    Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])
}

/// Has SIGTERM and SIGINT act as SHUTDOWN does.
pub fn forward_signals(mut signals: Signals, engine: Arc<Engine>) -> io::Result<()> {
    let forward = move || {
        for signal in signals
            .forever()
            .filter(|&signal| matches!(signal, SIGTERM | SIGINT))
        {
            let config = engine.server.config.current();
            let (reason, options) = match signal {
                SIGTERM => ("SIGTERM", &config.process.on_sigterm),
                _ => ("SIGINT", &config.process.on_sigint),
            };
            engine.server.control.ask(ControlRequest::Stop(Stop {
                reason,
                options: options.clone(),
                deferred: None,
            }));
        }
    };
    thread::Builder::new()
        .name("signals".into())
        .spawn(forward)
        .map(drop)
}

/// Has the workers look for idle clients, twice a second while there is a `timeout`.
pub fn enforce_timeout(engine: &Engine, inboxes: &Inboxes, last_check: &mut Instant) {
    let config = engine.server.config.current();
    if config.network.timeout > 0 && last_check.elapsed() >= 5 * PERIOD {
        *last_check = Instant::now();
        for worker in 0..config.workers() {
            inboxes.send(
                worker,
                WorkerMessage::CloseIdle(config.network.timeout * 1000),
            );
        }
    }
}

/// A worker's running totals.
#[derive(Clone, Copy, Default)]
struct Times {
    busy: Duration,
    delayed: Option<Duration>,
    core_idle: Option<Duration>,
}

pub struct Supervisor {
    engine: Arc<Engine>,
    inboxes: Inboxes,
    cores: Vec<Core>,
    packing: Packing,
    /// The workers that connections are currently spread over.
    dealt: Arc<[usize]>,
    sampled_at: Instant,
    times: Vec<Times>,
    /// How many commands had run at the last sample of the workers' loads.
    commands: u64,
    /// Recent samples of the totals whose rates are published.
    totals: VecDeque<(Instant, [u64; 7])>,
    accept_failures: u64,
    ceilings: Ceilings,
}

impl Supervisor {
    pub fn new(engine: Arc<Engine>, inboxes: Inboxes, cores: Vec<Core>) -> Self {
        clock::start_watching(&engine.server.stats);
        Self {
            engine,
            inboxes,
            times: vec![Times::default(); cores.len()],
            commands: 0,
            cores,
            packing: Packing::new(vec![0]),
            dealt: Arc::new([]),
            sampled_at: Instant::now(),
            totals: VecDeque::new(),
            accept_failures: 0,
            ceilings: Ceilings::new(),
        }
    }

    /// Keeps sampling until an event arrives, and returns it. `meanwhile` runs after each sample. The result is
    /// `None` if `meanwhile` returns false or the channel is closed.
    pub fn run_until<T>(
        &mut self,
        events: &Receiver<T>,
        mut meanwhile: impl FnMut() -> bool,
    ) -> Option<T> {
        loop {
            match events.recv_timeout(PERIOD) {
                Err(RecvTimeoutError::Timeout) => self.sample(),
                event => return event.ok(),
            }
            if !meanwhile() {
                return None;
            }
        }
    }

    pub fn sample(&mut self) {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.sampled_at, now);
        clock::look();
        self.publish_memory(elapsed);
        self.publish_rates(now);
        self.deal(elapsed);
        self.limit_memory();
        let failures = self.engine.server.stats.workers[0].accept_failures.total();
        if std::mem::replace(&mut self.accept_failures, failures) != failures {
            self.inboxes.send(0, WorkerMessage::RetryAccept);
        }
    }

    fn limit_memory(&mut self) {
        let server = &self.engine.server;
        let config = self.engine.server.config.current();
        // Data that is being loaded is resident before it counts as used. The ceiling is therefore published as
        // if there were no `maxmemory`, so that it evicts nothing when the load ends.
        let maxmemory = match server.status.get().contains(StatusFlags::LOADING) {
            true => 0,
            false => config.data.eviction.maxmemory,
        };
        self.ceilings.publish(&server.stats, maxmemory);
        let now = clock::now_micros() / 1000;
        server.clients.enforce_all_limits(&config, now);
    }

    fn publish_memory(&self, elapsed: Duration) {
        let stats = &self.engine.server.stats;
        let process = &stats.process;
        system::sample_process(process);
        let used = stats.used_memory();
        if process.startup_bytes.get() == 0 {
            process.startup_bytes.set(used);
        }
        let peak = stats.peak_memory();
        if peak > process.dated_peak_bytes.get() {
            process.dated_peak_bytes.set(peak);
            (process.peak_second).set(stats.date_of_second(clock::now_micros() / 1_000_000));
        }
        let limit = self.engine.server.config.current().data.eviction.maxmemory as u64;
        if (1..used).contains(&limit) {
            let millis = elapsed.as_millis() as u64;
            process.over_limit_millis.add(millis);
            (process.over_limit_now_millis).set(process.over_limit_now_millis.get() + millis);
        } else {
            process.over_limit_now_millis.set(0);
        }
    }

    fn publish_rates(&mut self, now: Instant) {
        let stats = &self.engine.server.stats;
        let process = &stats.process;
        let replication = &self.engine.server.replication.counts;
        let totals = [
            stats.of_workers(|worker| worker.commands.total()),
            stats.of_workers(|worker| worker.input_bytes.total()),
            stats.of_workers(|worker| worker.output_bytes.total()),
            stats.of_workers(|worker| worker.turns.total()),
            stats.of_workers(|worker| worker.busy_nanos.total()),
            replication.input_bytes.total(),
            replication.output_bytes.total(),
        ];
        let rates = [
            &process.ops_per_second,
            &process.input_per_second,
            &process.output_per_second,
            &process.turns_per_second,
            &process.busy_nanos_per_second,
            &process.replication_input_per_second,
            &process.replication_output_per_second,
        ];
        if self.totals.len() == RATE_SAMPLES {
            self.totals.pop_front();
        }
        if let Some((then, earlier)) = self.totals.front() {
            for ((rate, total), earlier) in rates.iter().zip(totals).zip(earlier) {
                rate.set(((total - earlier) as f64 / (now - *then).as_secs_f64()) as u64);
            }
        }
        self.totals.push_back((now, totals));
    }

    fn deal(&mut self, elapsed: Duration) {
        let workers = self.cores.len();
        if self.engine.server.config.current().spread == Spread::Always {
            self.packing = Packing::new((0..workers).collect());
        } else if workers > 1 {
            let loads = self.measure_loads(elapsed);
            let server = &self.engine.server;
            let commands = server.stats.of_workers(|worker| worker.commands.total());
            let earlier = std::mem::replace(&mut self.commands, commands);
            let rate = (commands - earlier) as f64 / elapsed.as_secs_f64();
            self.packing.observe(&loads, server.clients.count(), rate);
        }
        if *self.dealt != *self.packing.active() {
            self.dealt = self.packing.active().into();
            self.engine
                .server
                .stats
                .process
                .active_workers
                .set(self.dealt.len() as u64);
            for worker in 0..workers {
                self.inboxes
                    .send(worker, WorkerMessage::Deal(Arc::clone(&self.dealt)));
            }
        }
    }

    fn measure_loads(&mut self, elapsed: Duration) -> Vec<Load> {
        let share = |before: Duration, after: Duration| {
            after.saturating_sub(before).div_duration_f64(elapsed)
        };
        let workers = &self.engine.server.stats.workers;
        let busy: Vec<_> = workers
            .iter()
            .map(|worker| Duration::from_nanos(worker.busy_nanos.total()))
            .collect();
        let is_loaded = self
            .times
            .iter()
            .zip(&busy)
            .any(|(before, &busy)| share(before.busy, busy) > NOTABLE_LOAD);
        let idle_times = if is_loaded {
            system::idle_times()
        } else {
            Default::default()
        };

        let mut loads = Vec::new();
        for ((times, core), busy) in self.times.iter_mut().zip(&self.cores).zip(busy) {
            let after = Times {
                busy,
                delayed: is_loaded.then(|| core.worker_delay()).flatten(),
                core_idle: match core.id {
                    Some(id) => idle_times.get(&id).copied(),
                    None => idle_times.values().copied().reduce(|sum, idle| sum + idle),
                },
            };
            let before = std::mem::replace(times, after);
            let known =
                |pair: Option<(_, _)>| pair.map_or(0.0, |(before, after)| share(before, after));
            loads.push(Load {
                busy: share(before.busy, after.busy),
                delayed: known(before.delayed.zip(after.delayed)),
                core_idle: known(before.core_idle.zip(after.core_idle)),
            });
        }
        loads
    }
}
