//! Times the servers with redis-benchmark and memtier_benchmark, in the same shuffled rounds. These
//! tools saturate before a fast server does, so the figure to read is server CPU per operation.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use support::{Client, Server, die_with_this_thread, find_on_path};

use crate::cases::{GET, SET, STRINGS};
use crate::fleet::Fleet;
use crate::generator::Tally;
use crate::options::Options;
use crate::process::children_cpu_time;
use crate::rounds::run_rounds;
use crate::statistics::{Summary, Trio};
use crate::template::INTEGER_BASE;
use crate::workload::{Dataset, Duty, Placement, Workload};

/// The tools take a number of requests, not a time. The warm-up assumes this rate, and each round
/// the rate of the one before.
const FIRST_GUESS: f64 = 200_000.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    RedisBenchmark,
    Memtier,
}

#[derive(Clone, Copy)]
enum Access {
    Get,
    Set,
}

pub struct ToolCase {
    pub name: String,
    pub tool: Tool,
    access: Access,
    workload: Workload,
}

pub fn cases() -> Vec<ToolCase> {
    let tools = [
        (Tool::RedisBenchmark, "redis-benchmark"),
        (Tool::Memtier, "memtier"),
    ];
    let accesses = [(Access::Get, "get", GET), (Access::Set, "set", SET)];
    let mut cases = Vec::new();
    for (tool, tool_name) in tools {
        for pipeline in [1, 16, 64] {
            for (access, access_name, workload) in accesses {
                cases.push(ToolCase {
                    name: format!("{tool_name}-{access_name}-p{pipeline}"),
                    tool,
                    access,
                    workload: workload.pipeline(pipeline),
                });
            }
        }
    }
    cases
}

impl Tool {
    pub const ALL: [Self; 2] = [Self::RedisBenchmark, Self::Memtier];

    pub fn locate(self) -> Result<PathBuf> {
        let program = self.program();
        find_on_path(program).with_context(|| format!("{program} is not on the PATH"))
    }

    fn program(self) -> &'static str {
        match self {
            Self::RedisBenchmark => "redis-benchmark",
            Self::Memtier => "memtier_benchmark",
        }
    }

    /// Strings under the keys that this tool asks for.
    fn dataset(self) -> Dataset {
        match self {
            Self::RedisBenchmark => STRINGS,
            // memtier does not pad numbers, so they must all have the same number of digits.
            Self::Memtier => Dataset {
                fill: "SET key:0000<id> <value>",
                ..STRINGS
            },
        }
    }

    fn parse_rate(self, output: &str) -> Option<f64> {
        let figure = match self {
            Self::RedisBenchmark => output.lines().last()?.split(',').nth(1)?.trim_matches('"'),
            Self::Memtier => {
                let totals = output.lines().find(|line| line.starts_with("Totals"))?;
                totals.split_whitespace().nth(1)?
            }
        };
        figure.parse().ok().filter(|rate: &f64| rate.is_normal())
    }
}

impl ToolCase {
    pub fn time(
        &self,
        fleet: &mut Fleet,
        options: &Options,
        progress: &ProgressBar,
    ) -> Result<Summary> {
        let binary = self.tool.locate()?;
        let dataset = options.resize(self.tool.dataset());
        let servers = fleet.holding(dataset, Placement::Pinned, Duty::None)?;
        let mut rates: Trio<f64> = std::array::from_fn(|_| FIRST_GUESS);
        run_rounds(
            servers,
            options.round_time(),
            options,
            progress,
            |server, duration| {
                let requests = self.requests_for(rates[server], duration);
                let tally = self.run(&binary, &servers[server], &dataset, requests)?;
                rates[server] = tally.ops_per_second;
                Ok(tally)
            },
        )
    }

    /// A whole number of pipelines for every connection.
    fn requests_for(&self, rate: f64, duration: Duration) -> u64 {
        let wave = (self.workload.connections * self.workload.pipeline) as u64;
        let requests = (rate * duration.as_secs_f64()) as u64;
        requests.max(1).next_multiple_of(wave)
    }

    fn run(
        &self,
        binary: &Path,
        server: &Server,
        dataset: &Dataset,
        requests: u64,
    ) -> Result<Tally> {
        let mut command = Command::new(binary);
        let arguments = self.arguments(server.port(), dataset, requests);
        command.args(arguments.split(' ')).stdin(Stdio::null());
        die_with_this_thread(&mut command);

        let misses_before = misses(server)?;
        let cpu_before = children_cpu_time()?;
        let output = command.output()?;
        let cpu = children_cpu_time()? - cpu_before;

        let program = self.tool.program();
        let complaints = String::from_utf8_lossy(&output.stderr);
        // memtier carries on after an error reply, and exits with success.
        let clean = output.status.success() && !complaints.contains("error response");
        ensure!(clean, "{program} failed: {complaints:.500}");
        ensure!(misses(server)? == misses_before, "{program} missed keys");
        let report = String::from_utf8_lossy(&output.stdout);
        let rate = self.tool.parse_rate(&report);
        let ops_per_second = rate.with_context(|| format!("{program} gave no rate: {report}"))?;
        Ok(Tally {
            operations: requests,
            longest_wait: None,
            ops_per_second,
            // The tool's start and its report count too, and can take this past the whole.
            client_busy: (cpu.as_secs_f64() * ops_per_second / requests as f64).min(1.0),
        })
    }

    fn arguments(&self, port: u16, dataset: &Dataset, requests: u64) -> String {
        let Workload {
            connections,
            pipeline,
            ..
        } = self.workload;
        let Dataset {
            keys, value_size, ..
        } = *dataset;
        let (test, sets_to_gets) = match self.access {
            Access::Get => ("get", "0:1"),
            Access::Set => ("set", "1:0"),
        };
        match self.tool {
            Tool::RedisBenchmark => format!(
                "-h 127.0.0.1 -p {port} -t {test} -c {connections} -P {pipeline} -n {requests} \
                 -r {keys} -d {value_size} --csv"
            ),
            Tool::Memtier => format!(
                "-s 127.0.0.1 -p {port} --ratio {sets_to_gets} -t 1 -c {connections} \
                 --pipeline {pipeline} -n {each} -d {value_size} --key-prefix key:0000 \
                 --key-minimum {INTEGER_BASE} --key-maximum {last_key} --distinct-client-seed \
                 --randomize --hide-histogram",
                each = requests / connections as u64,
                last_key = INTEGER_BASE + keys - 1,
            ),
        }
    }
}

/// redis-benchmark does not notice misses, so the server is asked.
fn misses(server: &Server) -> Result<u64> {
    let info = Client::connect(server.address())?.try_call(&["INFO", "stats"])?;
    let misses = info.info_field("keyspace_misses");
    Ok(misses.context("INFO has no keyspace_misses")?.parse()?)
}
