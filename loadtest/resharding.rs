//! How long `redis-cli --cluster reshard` takes to move slots between two of three primaries.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use support::{ClusterNode, Value, find_on_path, form_cluster};

use crate::fleet::{Fleet, each_server};
use crate::options::Options;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::workload::Limit;

const SLOTS: usize = 500;
/// About six for each slot.
const KEYS: usize = 100_000;

pub fn measure(fleet: &Fleet, options: &Options, progress: &ProgressBar) -> Result<Vec<Cost>> {
    let program = find_on_path("redis-cli").context("redis-cli is not on the PATH")?;
    let mut clusters = each_server(|server| {
        let settings = ["--cluster-node-timeout", "15000"];
        let mut nodes = [(); 3].map(|()| ClusterNode::of(fleet.binary(server).into(), &settings));
        form_cluster(&mut nodes, 3);
        // Each node takes its own keys, and refuses the rest.
        for first in (0..KEYS).step_by(1000) {
            let set = |number| ["SET".into(), format!("key:{number}"), "v".repeat(32)];
            let sets: Vec<_> = (first..first + 1000).map(set).collect();
            nodes
                .iter_mut()
                .for_each(|node| drop(node.client.pipeline(&sets)));
        }
        Ok(nodes)
    })?;
    let rounds = shuffled(options.long_rounds(), options, progress, |server| {
        let nodes = &mut clusters[server];
        let mut command = Command::new(&program);
        command.args([
            "--cluster",
            "reshard",
            &nodes[0].server.address().to_string(),
        ]);
        command.args(["--cluster-from", &nodes[0].id, "--cluster-to", &nodes[1].id]);
        command.args(["--cluster-slots", &SLOTS.to_string(), "--cluster-yes"]);
        let start = Instant::now();
        ensure!(
            command.stdout(Stdio::null()).status()?.success(),
            "redis-cli has failed"
        );
        let elapsed = start.elapsed();
        let held: i64 = nodes
            .iter_mut()
            .filter_map(|node| Value::as_int(&node.run("DBSIZE")))
            .sum();
        ensure!(held == KEYS as i64, "{held} keys are left");
        Ok(elapsed)
    })?;
    let unit = format!("s to move {SLOTS} slots");
    Ok(vec![Cost::of_rounds(
        unit,
        &rounds,
        Duration::as_secs_f64,
        Limit::OfPeer(1.0),
    )])
}
