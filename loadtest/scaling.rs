//! shardine's rate with more and more workers, on as many cores as this machine has, and whether it
//! spreads and packs by itself.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use support::{HANG_TIMEOUT, Launch, Server};

use crate::cases::GET;
use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::Fleet;
use crate::generator::{Generator, Waiting, fill};
use crate::options::Options;
use crate::process::run_on;
use crate::report::{table, verdict, with_commas};
use crate::scanner::Expect::Array;
use crate::statistics::Spread;
use crate::workload::{Dataset, Placement, Workload};

/// For two workers on heavy work.
const TARGET: f64 = 1.6;
/// It takes tens of microseconds, so its client needs no core of its own.
const HEAVY: Workload = Workload {
    dataset: Dataset::new("SADD <key> 0.<score>", 256).members(1000),
    operation: &[("SORT_RO <key> DESC LIMIT 0 3", Array)],
    connections: 16,
    pipeline: 16,
    ..GET
};

/// A server with a worker on each of its cores, and as many client threads.
struct Rig {
    _server: Server,
    clients: Vec<Generator>,
    client_cores: Vec<usize>,
}

impl Rig {
    fn new(fleet: &Fleet, workers: usize, workload: &Workload, options: &Options) -> Result<Self> {
        let (own, spare) = fleet.cores().split_at(workers);
        run_on(own)?;
        let launch = Launch::new(fleet.shardine()).args(&["--spread", "always"]);
        let server = launch.start()?;
        let client_cores = if spare.is_empty() { own } else { spare };
        run_on(client_cores)?;
        fill(server.address(), &workload.dataset)?;
        let connect =
            |seed| Generator::connect(&Endpoint::plain(&server), workload, Waiting::Block, seed);
        Ok(Self {
            clients: (options.seed..)
                .take(workers)
                .map(connect)
                .collect::<Result<_>>()?,
            client_cores: client_cores.into(),
            _server: server,
        })
    }

    fn rate(&mut self, duration: Duration) -> Result<f64> {
        run_on(&self.client_cores)?;
        let start = Instant::now();
        let operations = thread::scope(|scope| {
            let threads: Vec<_> = (self.clients.iter_mut())
                .map(|client| scope.spawn(|| client.run(duration)))
                .collect();
            let counts = threads
                .into_iter()
                .map(|thread| Ok(thread.join().expect("it does not panic")?.operations));
            counts.sum::<Result<u64>>()
        })?;
        Ok(operations as f64 / start.elapsed().as_secs_f64())
    }
}

pub fn measure(fleet: &mut Fleet, options: &Options, progress: &ProgressBar) -> Result<String> {
    fleet.stop();
    let mut rows = Vec::new();
    let cores = fleet.cores().len();
    // GET's clients need as many cores as the server.
    for (name, workload, most) in [
        ("SORT_RO of 1,000", HEAVY, cores),
        ("GET, pipeline 64", GET.pipeline(64), cores / 2),
    ] {
        progress.set_message(name);
        let counts: Vec<_> = (1..=most)
            .filter(|count| count.is_power_of_two() || *count == most)
            .collect();
        let rigs = counts
            .iter()
            .map(|&workers| Rig::new(fleet, workers, &workload, options));
        let mut rigs: Vec<_> = rigs.collect::<Result<_>>()?;
        let round = |_| {
            rigs.iter_mut()
                .map(|rig| rig.rate(options.round_time()))
                .collect()
        };
        let rounds: Vec<Vec<f64>> = (0..options.rounds()).map(round).collect::<Result<_>>()?;
        for (at, workers) in counts.iter().enumerate() {
            let rate = Spread::of(rounds.iter().map(|round| round[at])).median;
            let gain = Spread::of(rounds.iter().map(|round| round[at] / round[0])).median;
            let met = (most == cores && *workers == 2).then(|| verdict(gain >= TARGET));
            rows.push(vec![
                name.into(),
                workers.to_string(),
                with_commas(rate),
                format!("{gain:.2}×"),
                met.unwrap_or_default(),
            ]);
        }
    }
    let met = format!("{TARGET}× met");
    let curve = table(
        &["Work", "Workers", "ops/s", "Of one worker's", &met],
        &rows,
    );
    Ok(format!("{curve}\n{}\n", packing(fleet, options)?))
}

fn packing(fleet: &Fleet, options: &Options) -> Result<String> {
    let server = fleet.start(0, Placement::Defaults, |launch| launch)?;
    fill(server.address(), &HEAVY.dataset)?;
    let mut control = Control::of(&server)?;
    let mut client = Generator::connect(
        &Endpoint::plain(&server),
        &HEAVY,
        Waiting::Block,
        options.seed,
    )?;
    let mut seconds_until = |is_spread, meanwhile: &mut dyn FnMut() -> Result<()>| {
        let start = Instant::now();
        while (control.number("server", "shardine_active_workers")? > 1) != is_spread {
            ensure!(
                start.elapsed() < HANG_TIMEOUT,
                "the number of active workers did not change"
            );
            meanwhile()?;
        }
        Ok(start.elapsed().as_secs_f64())
    };
    let rest = &mut || {
        thread::sleep(Duration::from_millis(10));
        Ok(())
    };
    seconds_until(false, rest)?;
    let spread = seconds_until(true, &mut || client.run(options.round_time()).map(drop))?;
    let packed = seconds_until(false, rest)?;
    Ok(format!(
        "With all defaults, the heavy work had a second worker within {spread:.1} s, and {packed:.1} s after it there was one again."
    ))
}
