//! What compression makes of a file of real records: how many fit in memory, and what that costs in speed.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use support::{Server, poll};

use crate::cases::{GET, SET};
use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::{Fleet, each_server};
use crate::generator::{Generator, Waiting, fill, fill_keys};
use crate::options::Options;
use crate::report::{Cost, Report, Timing};
use crate::rounds::{run_rounds, shuffled};
use crate::scanner::Expect::{Any, Status};
use crate::schedule::{Schedule, Waits};
use crate::statistics::{Summary, Trio};
use crate::workload::{Dataset, KeyChoice, Limit, Placement, Records, Target, Workload};

const MAXMEMORY: usize = 100_000_000;
/// The keys that are read. Every server holds them all.
const READ_KEYS: u32 = 500_000;
const WRITES: &[(&str, crate::scanner::Expect)] = &[("SET <key> <record>", Status)];
/// Time for the hot values to be found.
const WARMING: Duration = Duration::from_secs(3);

/// What is measured, with the end of the case's name.
#[derive(Clone, Copy)]
pub enum Measure {
    Capacity,
    Reads,
    Writes,
}

pub const MEASURES: [(&str, Measure); 3] = [
    ("capacity", Measure::Capacity),
    ("reads", Measure::Reads),
    ("writes", Measure::Writes),
];

pub fn name_of(path: &Path) -> String {
    format!(
        "records-{}",
        path.file_prefix().unwrap_or_default().display()
    )
}

pub fn read(path: &Path) -> Result<Records> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = Vec::leak(bytes).split(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let records: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    ensure!(!records.is_empty(), "{} has no records", path.display());
    Ok(Vec::leak(records))
}

pub struct Bench<'a> {
    pub name: String,
    pub records: Records,
    pub fleet: &'a mut Fleet,
    pub options: &'a Options,
    pub progress: &'a ProgressBar,
    pub report: &'a mut Report,
}

impl Bench<'_> {
    pub fn run(&mut self, measure: Measure) -> Result<()> {
        self.fleet.stop();
        match measure {
            Measure::Capacity => self.capacity(),
            Measure::Reads => self.reads(),
            Measure::Writes => self.writes(),
        }
    }

    fn start(&self, server: usize, policy: &str) -> Result<Server> {
        let limit = MAXMEMORY.to_string();
        let settings = ["--maxmemory", &limit, "--maxmemory-policy", policy];
        (self.fleet).start(server, Placement::Pinned, |launch| launch.args(&settings))
    }

    fn add_cost(&mut self, cost: Cost) {
        self.report.costs.push((self.name.clone(), cost));
    }

    /// The keys that fit, with default settings and under LRU.
    fn capacity(&mut self) -> Result<()> {
        let until_refused = each_server(|server| {
            let server = self.start(server, "noeviction")?;
            let dataset = Dataset::of_records(self.records, crate::template::MAX_COUNT);
            let refusal = fill(server.address(), &dataset).err();
            let refusal = format!("{:#}", refusal.context("no write was refused")?);
            ensure!(refusal.contains("OOM"), "{refusal}");
            Ok(Control::of(&server)?.keys_held()? as f64)
        })?;
        let evicting = each_server(|server| {
            let server = self.start(server, "allkeys-lru")?;
            self.overfill(&server)?;
            Ok(Control::of(&server)?.keys_held()? as f64)
        })?;
        let megabytes = MAXMEMORY / 1_000_000;
        for (when, held) in [
            ("before a write is refused", until_refused),
            ("under allkeys-lru", evicting),
        ] {
            let unit = format!("keys in {megabytes} MB {when}");
            self.add_cost(Cost::new(unit, held, Limit::None));
        }
        Ok(())
    }

    /// Writes until the server has evicted as many keys as it holds.
    fn overfill(&self, server: &Server) -> Result<()> {
        const BATCH: u32 = 20_000;
        let dataset = Dataset::of_records(self.records, 0);
        let mut control = Control::of(server)?;
        let mut written = 0;
        while control.number("stats", "evicted_keys")? <= control.keys_held()? {
            fill_keys(server.address(), &dataset, written..written + BATCH)?;
            written += BATCH;
        }
        Ok(())
    }

    /// Redis and Valkey have no memory limit here, so that all three servers find every key.
    fn reads(&mut self) -> Result<()> {
        let dataset = self
            .options
            .resize(Dataset::of_records(self.records, READ_KEYS));
        let servers = self.fleet.fresh(Placement::Pinned)?;
        each_server(|server| fill(servers[server].address(), &dataset))?;
        let own: Vec<_> = (0..servers.len())
            .filter(|&at| !self.fleet.is_peer(at))
            .collect();
        let mut controls = each_server(|server| Control::of(&servers[server]))?;
        for &server in &own {
            let control = &mut controls[server];
            control.run("CONFIG SET compression always")?;
            let mut waiting = || control.number("compression", "compression_waiting_values");
            poll(|| Some(waiting()).filter(|count| !matches!(count, Ok(1..))))
                .context("values stay plain")??;
            sleep(Duration::from_millis(500));
        }
        let uniform = Workload { dataset, ..GET };
        let summary = self.time("cold-get-p1", &servers, uniform, Some(1.0))?;
        self.time_tail("compressed values", &servers, uniform, &summary)?;
        self.time("cold-get-p16", &servers, uniform.pipeline(16), None)?;
        let saves = shuffled(
            self.options.long_rounds(),
            self.options,
            self.progress,
            |server| {
                let start = Instant::now();
                controls[server].run("SAVE")?;
                Ok(start.elapsed().as_secs_f64())
            },
        )?;
        let unit = "seconds for SAVE, with every value compressed";
        self.add_cost(Cost::of_rounds(
            unit,
            &saves,
            |&seconds| seconds,
            Limit::OfPeer(1.0),
        ));

        // The limit is a third of what the better peer uses, unless every key and some hot values need more.
        let used = each_server(|server| controls[server].number("memory", "used_memory"))?;
        for &server in &own {
            let control = &mut controls[server];
            let limit = (used[1].min(used[2]) / 3).max(used[server] * 8 / 7);
            let settings = "compression adaptive maxmemory-policy allkeys-lru";
            control.run(&format!("CONFIG SET {settings} maxmemory {limit}"))?;
        }
        let skewed = Workload {
            keys: KeyChoice::Zipf,
            ..uniform.pipeline(16)
        };
        self.time("zipf-get-p16", &servers, skewed, Some(1.5))
            .map(drop)
    }

    /// Every write is of a new key, and must make room.
    fn writes(&mut self) -> Result<()> {
        let servers = each_server(|server| self.start(server, "allkeys-lru"))?;
        each_server(|server| self.overfill(&servers[server]))?;
        let writes = Workload {
            dataset: Dataset::of_records(self.records, 1),
            operation: WRITES,
            keys: KeyChoice::Endless,
            ..SET
        };
        // A saturated shardine replaces compressed values with plain ones, and at first evicts several for each.
        let summary = self.time("set-p1-at-first", &servers, writes, Some(1.0))?;
        each_server(|server| {
            let endpoint = Endpoint::plain(&servers[server]);
            Generator::connect(&endpoint, &writes.pipeline(16), Waiting::Spin, 0)?.run(WARMING / 3)
        })?;
        self.time("set-p1", &servers, writes, Some(1.0))?;
        self.time("set-p16", &servers, writes.pipeline(16), None)?;
        self.time_tail("SETs that make room", &servers, writes, &summary)?;
        let operation = &[
            ("SET <key> <record>", Status),
            ("GET <same-key>", Any),
            ("GET <key>", Any),
            ("GET <key>", Any),
        ];
        let mixed = Workload {
            operation,
            ..writes.pipeline(4)
        };
        self.time("set-and-3-gets-p16", &servers, mixed, None)
            .map(drop)
    }

    fn time(
        &mut self,
        name: &str,
        servers: &Trio<Server>,
        workload: Workload,
        target: Option<f64>,
    ) -> Result<Summary> {
        let options = self.options;
        // Another seed for each timing keeps its new keys from being those of the last.
        let seed = options.seed + self.report.timings.len() as u64;
        let mut generators = each_server(|server| {
            let endpoint = Endpoint::plain(&servers[server]);
            Generator::connect(&endpoint, &workload, Waiting::Spin, seed)
        })?;
        if workload.keys == KeyChoice::Zipf {
            each_server(|server| generators[(server + 1) % 3].run(WARMING))?;
        }
        let load = |server: usize, time| generators[server].run(time);
        let summary = run_rounds(servers, options.round_time(), options, self.progress, load)?;
        self.report.timings.push(Timing {
            name: format!("{}-{name}", self.name),
            summary: summary.clone(),
            target: target.map(Target::Rate),
            family: None,
        });
        Ok(summary)
    }

    /// Sends on a fixed schedule, at half the rate that the better peer has reached.
    fn time_tail(
        &mut self,
        what: &str,
        servers: &Trio<Server>,
        workload: Workload,
        summary: &Summary,
    ) -> Result<()> {
        let [_, redis, valkey] = summary.medians.map(|sample| sample.ops_per_second);
        let mut seed = self.options.seed << 32;
        let rounds = shuffled(
            self.options.rounds(),
            self.options,
            self.progress,
            |server| {
                seed += 1;
                let mut schedule =
                    Schedule::connect(&servers[server], &workload, redis.max(valkey) / 2.0, seed)?;
                schedule.keep_until(Duration::from_millis(900))?;
                schedule.finish()
            },
        )?;
        let wait = |waits: &Waits| waits.millis_at(99.9);
        self.add_cost(Cost::of_rounds(
            format!("ms, p99.9 of {what}"),
            &rounds,
            wait,
            Limit::OfPeer(1.0),
        ));
        Ok(())
    }
}
