//! The method of timing: all servers stay up, and take short turns in a shuffled order, so that a
//! drift in the machine's speed falls on all of them alike.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use support::{Server, Value};

use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::{Fleet, each_server, offers};
use crate::generator::{Generator, Tally, Waiting};
use crate::options::Options;
use crate::process::cpu_time;
use crate::replicas;
use crate::statistics::{NAMES, Sample, Summary, Trio};
use crate::workload::{Duty, Placement, SpeedCase, Workload};

/// It holds for the connections that are open already.
const RESTRICTION: &str = "ACL SETUSER default reset on nopass +@read +acl ~key:*";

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
        Placement::Pinned | Placement::Opposite => Waiting::Spin,
        Placement::Defaults => Waiting::Block,
    };
    let _replicas = (case.duty == Duty::Replicate)
        .then(|| replicas::attach(fleet, workload.dataset, case.placement))
        .transpose()?;
    let servers = fleet.holding(workload.dataset, case.placement, case.duty)?;
    let mut generators = each_server(|server| {
        let endpoint = Endpoint::for_duty(&servers[server], case.duty)?;
        Generator::connect(&endpoint, &workload, waiting, options.seed)
    })?;
    let mut controls = each_server(|server| Control::of(&servers[server]))?;
    let is_able = each_server(|server| {
        let commands = workload.operation.iter().map(|(command, _)| &command[..]);
        let mut commands = commands.chain([workload.dataset.fill]);
        commands.try_fold(true, |all, command| {
            Ok(all && offers(&servers[server], command)?)
        })
    })?;
    if case.duty == Duty::Restrict {
        each_server(|server| controls[server].run(RESTRICTION))?;
    }
    let time = case
        .family
        .map_or(options.round_time(), |_| options.sweep_round_time());
    run_rounds(servers, time, options, progress, |server, duration| {
        let generator = &mut generators[server];
        let control = &mut controls[server];
        match case.duty {
            _ if !is_able[server] => Ok(Tally::new(0, duration, duration)),
            Duty::None
            | Duty::Encrypt
            | Duty::Restrict
            | Duty::Unix
            | Duty::Resp3
            | Duty::Cluster => generator.run(duration),
            Duty::Snapshot => {
                control.run("BGSAVE")?;
                let tally = generator.run(duration)?;
                control.await_rest().map(|()| tally)
            }
            Duty::Log(_) => run_until_synced(generator, control, duration),
            Duty::Replicate => {
                let tally = generator.run(duration)?;
                replicas::await_replica(control).map(|()| tally)
            }
            Duty::Evict => run_evicting(generator, control, duration),
        }
    })
}

/// Syncing a round's writes counts in that round's CPU time, and disturbs no other server's round.
fn run_until_synced(
    generator: &mut Generator,
    control: &mut Control,
    duration: Duration,
) -> Result<Tally> {
    let tally = generator.run(duration)?;
    control.run("SET last-write 1")?;
    let reply = control.run("WAITAOF 1 0 0")?;
    let synced = Value::Array(vec![Value::Int(1), Value::Int(0)]);
    ensure!(reply == synced, "WAITAOF replied {reply:?}");
    Ok(tally)
}

fn run_evicting(
    generator: &mut Generator,
    control: &mut Control,
    duration: Duration,
) -> Result<Tally> {
    let before = control.number("stats", "evicted_keys")?;
    let tally = generator.run(duration)?;
    let evicted = control.number("stats", "evicted_keys")? - before;
    let writes = tally.operations;
    ensure!(
        evicted >= writes / 2,
        "{writes} writes evicted only {evicted} keys"
    );
    Ok(tally)
}

/// Warms each server up and then runs the rounds. `load` loads one server for about the given time.
pub fn run_rounds(
    servers: &Trio<Server>,
    time: Duration,
    options: &Options,
    progress: &ProgressBar,
    mut load: impl FnMut(usize, Duration) -> Result<Tally>,
) -> Result<Summary> {
    each_server(|server| load(server, time / 2))?;
    let rounds = shuffled(options.rounds(), options, progress, |server| {
        sample(&servers[server], || load(server, time))
    })?;
    Ok(Summary::of(&rounds))
}

pub fn sample(server: &Server, load: impl FnOnce() -> Result<Tally>) -> Result<Sample> {
    let cpu_before = cpu_time(server.pid())?;
    let tally = load()?;
    let cpu = cpu_time(server.pid())?.saturating_sub(cpu_before);
    Ok(Sample {
        ops_per_second: tally.ops_per_second,
        cpu_nanos_per_op: cpu.as_nanos() as f64 / tally.operations as f64,
        client_busy: tally.client_busy,
    })
}

/// Measures each server once a round, in a new order each time.
pub fn shuffled<T: Default>(
    count: u32,
    options: &Options,
    progress: &ProgressBar,
    mut measure: impl FnMut(usize) -> Result<T>,
) -> Result<Vec<Trio<T>>> {
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut order: Trio<usize> = std::array::from_fn(|server| server);
    let mut rounds = Vec::new();
    for number in 1..=count {
        progress.set_message(format!("round {number} of {count}"));
        random.shuffle(&mut order);
        let mut round = Trio::<T>::default();
        for server in order {
            round[server] = measure(server).context(NAMES[server])?;
        }
        rounds.push(round);
    }
    Ok(rounds)
}
