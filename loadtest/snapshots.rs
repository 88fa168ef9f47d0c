//! What a snapshot costs: the time to save and to load it, and the memory and the stalls that a
//! background save adds under load. Files go to the temporary folder, which `TMPDIR` sets.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use support::{Server, Value};
use tempfile::TempDir;

use crate::cases::SNAPSHOT_STRINGS;
use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::{Fleet, each_server};
use crate::generator::{Generator, Waiting, fill};
use crate::options::Options;
use crate::process::family_bytes;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::statistics::Trio;
use crate::workload::{Dataset, Duty, Limit, Placement, SnapshotCase, SnapshotMeasure, Workload};

/// How long the load runs between two looks at the snapshot's progress.
const SLICE: Duration = Duration::from_millis(20);
/// Reading a process's page tables takes milliseconds of the client's core.
const MEMORY_SAMPLING: Duration = Duration::from_millis(40);
const LONGEST_SNAPSHOT: Duration = Duration::from_secs(600);

pub fn measure(
    case: &SnapshotCase,
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Vec<Cost>> {
    let bench = Bench {
        strings: options.resize(SNAPSHOT_STRINGS),
        limit: case.limit,
        options,
        progress,
    };
    match case.measure {
        SnapshotMeasure::Save(placement) => bench.save(fleet, placement),
        SnapshotMeasure::Load => bench.load(fleet),
        SnapshotMeasure::Overhead(workload) => bench.under(workload, fleet, Bench::overhead),
        SnapshotMeasure::Stall(workload) => bench.under(workload, fleet, Bench::stall),
    }
}

struct Bench<'a> {
    strings: Dataset,
    limit: Limit,
    options: &'a Options,
    progress: &'a ProgressBar,
}

impl Bench<'_> {
    fn rounds<T: Default>(&self, measure: impl FnMut(usize) -> Result<T>) -> Result<Vec<Trio<T>>> {
        shuffled(
            self.options.long_rounds(),
            self.options,
            self.progress,
            measure,
        )
    }

    fn seconds(&self, job: &str, rounds: &[Trio<Duration>]) -> Cost {
        let unit = format!("s to {job} {} keys", self.strings.keys);
        Cost::of_rounds(unit, rounds, Duration::as_secs_f64, self.limit)
    }

    fn save(&self, fleet: &mut Fleet, placement: Placement) -> Result<Vec<Cost>> {
        let servers = fleet.holding(self.strings, placement, Duty::None)?;
        let rounds = self.rounds(|server| {
            let mut control = Control::of(&servers[server])?;
            let start = Instant::now();
            control.run("SAVE")?;
            Ok(start.elapsed())
        })?;
        let sizes = each_server(|server| {
            Ok(servers[server].dir().join("dump.rdb").metadata()?.len() as f64 / 1e6)
        })?;
        let size = Cost::new("MB of file", sizes, Limit::None);
        Ok(vec![self.seconds("save", &rounds), size])
    }

    /// Each server loads the file that it wrote, from the page cache.
    fn load(&self, fleet: &mut Fleet) -> Result<Vec<Cost>> {
        let servers = fleet.holding(self.strings, Placement::Defaults, Duty::None)?;
        let folders = each_server(|server| {
            Control::of(&servers[server])?.run("SAVE")?;
            let folder = TempDir::new()?;
            let [from, to] = [servers[server].dir(), folder.path()].map(|dir| dir.join("dump.rdb"));
            std::fs::rename(from, to)?;
            Ok(folder)
        })?;
        fleet.stop();

        let rounds = self.rounds(|server| {
            let folder = folders[server].path();
            let start = Instant::now();
            let loaded = fleet.start(server, Placement::Defaults, |launch| launch.dir(folder))?;
            let mut control = Control::of(&loaded)?;
            let value = control.run("GET key:000000000000")?;
            let elapsed = start.elapsed();
            ensure!(!value.is_null(), "the first GET missed");
            let held = control.keys_held()?;
            ensure!(held == self.strings.items(), "it loaded {held} keys");
            Ok(elapsed)
        })?;
        Ok(vec![self.seconds("load", &rounds)])
    }

    /// Gives `measure` the servers, each with a warm load of `workload`.
    fn under(
        &self,
        mut workload: Workload,
        fleet: &mut Fleet,
        measure: fn(&Self, &mut Trio<Loaded>) -> Result<Vec<Cost>>,
    ) -> Result<Vec<Cost>> {
        let servers = fleet.holding(self.strings, Placement::Pinned, Duty::None)?;
        let adds_data = workload.dataset != SNAPSHOT_STRINGS;
        if adds_data {
            each_server(|server| fill(servers[server].address(), &workload.dataset))?;
        } else {
            workload.dataset = self.strings;
        }
        let mut loaded =
            each_server(|server| Loaded::new(&servers[server], &workload, self.options))?;
        let costs = measure(self, &mut loaded)?;
        if adds_data {
            fleet.stop();
        }
        Ok(costs)
    }

    fn overhead(&self, loaded: &mut Trio<Loaded>) -> Result<Vec<Cost>> {
        // Memory that a snapshot frees may stay resident, and must count in later rounds too.
        let before = each_server(|server| family_bytes(loaded[server].pid))?;
        let rounds = self.rounds(|server| {
            let loaded = &mut loaded[server];
            let (peak, spell) = peak_memory(loaded.pid, || loaded.through_snapshot())?;
            let extra = peak.saturating_sub(before[server]);
            Ok((100.0 * extra as f64 / before[server] as f64, spell))
        })?;
        let seconds = |(_, spell): &(f64, Spell)| spell.elapsed.as_secs_f64();
        let nanos = |round: &(f64, Spell)| 1e9 * seconds(round) / round.1.operations as f64;
        Ok(vec![
            Cost::of_rounds(
                "% more memory at the peak",
                &rounds,
                |round| round.0,
                self.limit,
            ),
            Cost::of_rounds("s for BGSAVE", &rounds, seconds, Limit::None),
            Cost::of_rounds("ns per write meanwhile", &rounds, nanos, Limit::None),
        ])
    }

    fn stall(&self, loaded: &mut Trio<Loaded>) -> Result<Vec<Cost>> {
        let rounds = self.rounds(|server| {
            let with = loaded[server].through_snapshot()?;
            Ok([with, loaded[server].for_as_long_as(with)?])
        })?;
        let millis = |spell: Spell| 1e3 * spell.longest_wait.as_secs_f64();
        let seconds = |[with, _]: &[Spell; 2]| with.elapsed.as_secs_f64();
        Ok(vec![
            Cost::of_rounds(
                "ms, longest wait",
                &rounds,
                |&[with, _]| millis(with),
                self.limit,
            ),
            Cost::of_rounds(
                "the same with no snapshot",
                &rounds,
                |&[_, without]| millis(without),
                Limit::None,
            ),
            Cost::of_rounds("s for BGSAVE", &rounds, seconds, Limit::None),
        ])
    }
}

/// The most memory that a process and its children hold while `work` runs.
fn peak_memory<T>(pid: u32, work: impl FnOnce() -> Result<T>) -> Result<(u64, T)> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0;
            while !done.load(Ordering::Relaxed) {
                thread::sleep(MEMORY_SAMPLING);
                peak = peak.max(family_bytes(pid)?);
            }
            anyhow::Ok(peak)
        });
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        let peak = sampler.join().expect("the sampler does not panic")?;
        Ok((peak, outcome?))
    })
}

/// A server with a load on it.
struct Loaded {
    pid: u32,
    generator: Generator,
    control: Control,
}

/// What the load saw over some time.
#[derive(Clone, Copy, Default)]
struct Spell {
    elapsed: Duration,
    operations: u64,
    longest_wait: Duration,
}

impl Loaded {
    fn new(server: &Server, workload: &Workload, options: &Options) -> Result<Self> {
        let mut generator = Generator::connect(
            &Endpoint::plain(server),
            workload,
            Waiting::Spin,
            options.seed,
        )?;
        generator.run(options.round_time())?;
        Ok(Self {
            pid: server.pid(),
            generator,
            control: Control::of(server)?,
        })
    }

    fn through_snapshot(&mut self) -> Result<Spell> {
        let mut spell = Spell::default();
        self.ask("BGSAVE", &mut spell)?;
        loop {
            let info = self.ask("INFO persistence", &mut spell)?;
            if info.info_number("rdb_bgsave_in_progress") == Some(0) {
                let status = info.info_field("rdb_last_bgsave_status");
                ensure!(status == Some("ok"), "BGSAVE failed");
                return Ok(spell);
            }
        }
    }

    /// The same requests with no snapshot, which shows the machine's own stalls.
    fn for_as_long_as(&mut self, other: Spell) -> Result<Spell> {
        let mut spell = Spell::default();
        while spell.elapsed < other.elapsed {
            self.ask("INFO persistence", &mut spell)?;
        }
        Ok(spell)
    }

    /// Keeps the load running until a command is answered, so that no stall goes unseen.
    fn ask(&mut self, line: &str, spell: &mut Spell) -> Result<Value> {
        self.control.send(line)?;
        loop {
            ensure!(spell.elapsed < LONGEST_SNAPSHOT, "the snapshot never ended");
            let start = Instant::now();
            let tally = self.generator.run(SLICE)?;
            let wait = tally.longest_wait.context("the load was not timed")?;
            spell.elapsed += start.elapsed();
            spell.operations += tally.operations;
            spell.longest_wait = spell.longest_wait.max(wait);
            if let Some(reply) = self.control.read_if_ready()? {
                return Ok(reply);
            }
        }
    }
}
