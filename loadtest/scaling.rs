//! shardine's rate with more and more workers, on as many cores as this machine has, and whether it
//! spreads and packs by itself.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use support::{Client, HANG_TIMEOUT, Launch, Server};

use crate::cases::GET;
use crate::cases::scripts::{LIBRARY, SOURCES};
use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::Fleet;
use crate::generator::{Generator, Waiting, fill};
use crate::options::Options;
use crate::process::run_on;
use crate::report::{table, verdict, with_commas};
use crate::scanner::Expect::{self, Any, Array, Integer, Status};
use crate::statistics::Spread;
use crate::workload::{Dataset, Placement, Workload};

/// It takes tens of microseconds, so its client needs no core of its own.
const SORT: (&str, Expect) = ("SORT_RO <key> DESC LIMIT 0 3", Array);
/// There are enough keys for each shard to get about the same number.
const HEAVY: Workload = Workload {
    dataset: Dataset::new("SADD <key> 0.<score>", 1024).members(1000),
    operation: &[SORT],
    connections: 16,
    pipeline: 16,
    ..GET
};

struct Mix {
    name: &'static str,
    workload: Workload,
    args: &'static [&'static str],
    /// A command in which one more client stays blocked.
    idler: Option<&'static str>,
    /// For two workers against one.
    target: f64,
}

const fn mix(
    name: &'static str,
    operation: &'static [(&'static str, Expect)],
    pipeline: usize,
) -> Mix {
    Mix {
        name,
        workload: Workload {
            operation,
            pipeline,
            ..HEAVY
        },
        args: &[],
        idler: None,
        target: 1.7,
    }
}

/// Seven heavy reads, and then this command.
const fn among_reads(command: &'static str, expect: Expect) -> [(&'static str, Expect); 8] {
    [SORT, SORT, SORT, SORT, SORT, SORT, SORT, (command, expect)]
}

#[rustfmt::skip]
const MIXES: &[Mix] = &[
    Mix { target: 1.8, ..mix("Heavy reads alone", &[SORT], 16) },
    Mix {
        args: &["--appendonly", "yes"],
        target: 1.8,
        ..mix("With writes and the AOF", &among_reads("SET other:<key> <value>", Status), 2)
    },
    Mix { idler: Some("BRPOP a b c d 0"), ..mix("Beside an idle BRPOP of four keys", &[SORT], 16) },
    Mix { idler: Some("BLMOVE a b LEFT RIGHT 0"), ..mix("Beside an idle BLMOVE", &[SORT], 16) },
    Mix {
        args: &["--notify-keyspace-events", "KEA"],
        ..mix("With writes and keyspace events", &among_reads("SET other:<key> <value>", Status), 2)
    },
    mix("With SCANs", &among_reads("SCAN 0", Any), 2),
    mix("With a lock's release script", &among_reads("EVALSHA <release> 1 lock:<key> token", Integer), 2),
    mix("With PUBLISH", &among_reads("PUBLISH channel <value>", Integer), 2),
    mix("With COPY across shards", &among_reads("COPY from:<key> to:<key>", Integer), 2),
    mix("All in scripts that write one key", &[("EVALSHA <rewrite> 1 <key>", Integer)], 16),
    mix("All in functions that write one key", &[("FCALL rewrite 1 <key>", Integer)], 16),
    mix("All in one-key transactions", &[("MULTI", Status), (SORT.0, Status), ("EXEC", Array)], 16),
];

/// A server with a worker on each of its cores, and as many client threads.
struct Rig {
    _server: Server,
    _idler: Option<Client>,
    clients: Vec<Generator>,
    client_cores: Vec<usize>,
}

impl Rig {
    fn new(fleet: &Fleet, workers: usize, mix: &Mix, options: &Options) -> Result<Self> {
        let workload = &mix.workload;
        let (own, spare) = fleet.cores().split_at(workers);
        run_on(own)?;
        let launch = Launch::new(fleet.shardine()).args(&["--spread", "always"]);
        let server = launch.args(mix.args).start()?;
        let client_cores = if spare.is_empty() { own } else { spare };
        run_on(client_cores)?;
        fill(server.address(), &workload.dataset)?;
        let mut control = server.client();
        for (_, source) in SOURCES {
            control.call(&["SCRIPT", "LOAD", source]);
        }
        control.call(&["FUNCTION", "LOAD", LIBRARY]);
        let idler = mix.idler.map(|command| {
            control.send(&command.split(' ').collect::<Vec<_>>());
            control
        });
        let connect =
            |seed| Generator::connect(&Endpoint::plain(&server), workload, Waiting::Block, seed);
        Ok(Self {
            clients: (options.seed..)
                .take(workers)
                .map(connect)
                .collect::<Result<_>>()?,
            client_cores: client_cores.into(),
            _server: server,
            _idler: idler,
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
    let light = Mix {
        workload: GET.pipeline(64),
        ..mix("GET, pipeline 64", &[], 64)
    };
    for (mix, most) in MIXES
        .iter()
        .map(|mix| (mix, cores))
        .chain([(&light, cores / 2)])
    {
        let name = mix.name;
        progress.set_message(name);
        let counts: Vec<_> = (1..=most)
            .filter(|count| count.is_power_of_two() || *count == most)
            .collect();
        let rigs = counts
            .iter()
            .map(|&workers| Rig::new(fleet, workers, mix, options));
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
            let met = (most == cores && *workers == 2)
                .then(|| format!("{}× {}", mix.target, verdict(gain >= mix.target)));
            rows.push(vec![
                name.into(),
                workers.to_string(),
                with_commas(rate),
                format!("{gain:.2}×"),
                met.unwrap_or_default(),
            ]);
        }
    }
    let curve = table(
        &["Work", "Workers", "ops/s", "Of one worker's", "Target, met"],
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
