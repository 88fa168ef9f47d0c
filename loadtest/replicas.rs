//! Replication: whether a replica keeps up, and the time of a full sync. Each server has a replica of
//! its own kind, and neither end uses the disk.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rustix::process::Signal;
use support::{Server, Value};

use crate::cases::{FULL_SYNC_LIMIT, KEEPING_UP_LIMIT, SET, SNAPSHOT_STRINGS};
use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::{Fleet, each_server};
use crate::generator::{Generator, Waiting};
use crate::options::Options;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::statistics::Trio;
use crate::workload::{Dataset, Duty, Limit, Placement, Workload};

const LONGEST_SYNC: Duration = Duration::from_secs(600);

/// Gives each pinned server a replica that has caught up.
pub fn attach(fleet: &mut Fleet, dataset: Dataset, placement: Placement) -> Result<Trio<Server>> {
    let primaries = fleet.holding(dataset, Placement::Pinned, Duty::Replicate)?;
    let ports = primaries.each_ref().map(Server::port);
    let mut controls = each_server(|server| Control::of(&primaries[server]))?;
    each_server(|server| {
        let (replica, _) = sync(fleet, server, placement, ports[server])?;
        await_replica(&mut controls[server]).map(|()| replica)
    })
}

/// Sending a round's writes counts in that round's CPU time, and disturbs no other server's round.
pub fn await_replica(primary: &mut Control) -> Result<()> {
    primary.run("SET last-write 1")?;
    let reply = primary.run("WAIT 1 0")?;
    ensure!(reply == Value::Int(1), "WAIT replied {reply:?}");
    Ok(())
}

/// A new replica, and the time from REPLICAOF until its link is up.
fn sync(
    fleet: &Fleet,
    server: usize,
    placement: Placement,
    primary: u16,
) -> Result<(Server, Duration)> {
    let settings = ["--repl-diskless-load", "on-empty-db"];
    let replica = fleet.start(server, placement, |launch| launch.args(&settings))?;
    let mut control = Control::of(&replica)?;
    let start = Instant::now();
    control.run(&format!("REPLICAOF 127.0.0.1 {primary}"))?;
    while control
        .run("INFO replication")?
        .info_field("master_link_status")
        != Some("up")
    {
        ensure!(start.elapsed() < LONGEST_SYNC, "the sync never ended");
        thread::sleep(Duration::from_millis(5));
    }
    Ok((replica, start.elapsed()))
}

pub fn full_sync(
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Vec<Cost>> {
    let strings = options.resize(SNAPSHOT_STRINGS);
    let primaries = fleet.holding(strings, Placement::Defaults, Duty::Replicate)?;
    let ports = primaries.each_ref().map(Server::port);
    let rounds = shuffled(options.long_rounds(), options, progress, |server| {
        let (replica, elapsed) = sync(fleet, server, Placement::Defaults, ports[server])?;
        let held = Control::of(&replica)?.keys_held()?;
        ensure!(held == strings.items(), "it got {held} keys");
        Ok(elapsed)
    })?;
    let unit = format!("s to sync {} keys", strings.keys);
    Ok(vec![Cost::of_rounds(
        unit,
        &rounds,
        Duration::as_secs_f64,
        FULL_SYNC_LIMIT,
    )])
}

/// Two cores cannot run a client, a primary and a replica at full speed at once. So the replica is
/// stopped while its primary takes writes, and then has the client's core to apply them.
pub fn keeping_up(
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Vec<Cost>> {
    let dataset = options.resize(SET.dataset);
    let workload = Workload {
        dataset,
        ..SET.pipeline(64)
    };
    let replicas = attach(fleet, dataset, Placement::Opposite)?;
    let primaries = fleet.holding(dataset, Placement::Pinned, Duty::Replicate)?;
    let mut clients = each_server(|server| {
        let endpoint = Endpoint::plain(&primaries[server]);
        let generator = Generator::connect(&endpoint, &workload, Waiting::Spin, options.seed)?;
        Ok((generator, Control::of(&primaries[server])?))
    })?;
    let rounds = shuffled(options.rounds(), options, progress, |server| {
        let (generator, control) = &mut clients[server];
        replicas[server].signal(Signal::STOP);
        let tally = generator.run(options.round_time())?;
        let start = Instant::now();
        replicas[server].signal(Signal::CONT);
        await_replica(control)?;
        let applying = start.elapsed().as_nanos() as f64 / tally.operations as f64;
        Ok([1e9 / tally.ops_per_second, applying])
    })?;
    Ok(vec![
        Cost::of_rounds(
            "replica's time over primary's",
            &rounds,
            |[taking, applying]| applying / taking,
            KEEPING_UP_LIMIT,
        ),
        Cost::of_rounds(
            "ns for the primary to take a SET",
            &rounds,
            |[taking, _]| *taking,
            Limit::None,
        ),
        Cost::of_rounds(
            "ns for the replica to apply it",
            &rounds,
            |[_, applying]| *applying,
            Limit::None,
        ),
    ])
}
