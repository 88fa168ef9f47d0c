//! The method of timing: all servers stay up, and take short turns in a shuffled order, so that a
//! drift in the machine's speed falls on all of them alike.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use crate::fleet::{Fleet, each_server};
use crate::generator::{Generator, Tally, Waiting};
use crate::options::Options;
use crate::process::cpu_time;
use crate::statistics::{NAMES, Sample, Summary, Trio};
use crate::support::Server;
use crate::workload::{Placement, SpeedCase, Workload};

/// Times a case with the built-in generator.
pub fn time_case(
    case: &SpeedCase,
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Summary> {
    let workload = Workload {
        dataset: options.resize(case.workload.dataset),
        ..case.workload
    };
    let waiting = match case.placement {
        Placement::Pinned => Waiting::Spin,
        Placement::Defaults => Waiting::Block,
    };
    let servers = fleet.holding(workload.dataset, case.placement)?;
    let mut generators = each_server(|server| {
        Generator::connect(servers[server].address(), &workload, waiting, options.seed)
    })?;
    run_rounds(servers, options, progress, |server, duration| {
        generators[server].run(duration)
    })
}

/// Warms each server up and then runs the rounds. `load` loads one server for about the given time.
pub fn run_rounds(
    servers: &Trio<Server>,
    options: &Options,
    progress: &ProgressBar,
    mut load: impl FnMut(usize, Duration) -> Result<Tally>,
) -> Result<Summary> {
    each_server(|server| load(server, options.round_time() / 2))?;
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut order: Trio<usize> = std::array::from_fn(|server| server);
    let mut rounds = Vec::new();

    for number in 1..=options.rounds {
        progress.set_message(format!("round {number} of {}", options.rounds));
        random.shuffle(&mut order);
        let mut round = Trio::<Sample>::default();
        for server in order {
            let pid = servers[server].pid();
            let cpu_before = cpu_time(pid)?;
            let tally = load(server, options.round_time()).context(NAMES[server])?;
            let cpu = cpu_time(pid)?.saturating_sub(cpu_before);
            round[server] = Sample {
                ops_per_second: tally.ops_per_second,
                cpu_nanos_per_op: cpu.as_nanos() as f64 / tally.operations as f64,
                client_busy: tally.client_busy,
            };
        }
        rounds.push(round);
    }
    Ok(Summary::of(&rounds))
}
