//! How long an atomic migration of a million keys takes, and how long a client that writes to them waits at its end.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use support::{ClusterNode, HANG_TIMEOUT, form_cluster, wait_until};

use crate::fleet::{Fleet, each_server};
use crate::options::Options;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::workload::Limit;

const KEYS: usize = 1_000_000;
/// Nearly all of the first primary's half.
const SLOTS: &str = "1 8191";
const VALKEY: usize = 2;
const WRITE_PERIOD: Duration = Duration::from_micros(200);

#[derive(Default)]
struct Move {
    took: Duration,
    pause: Duration,
}

pub fn measure(fleet: &Fleet, options: &Options, progress: &ProgressBar) -> Result<Vec<Cost>> {
    let mut clusters = each_server(|server| {
        let settings = ["--cluster-node-timeout", "15000", "--save", ""];
        let mut nodes = [(); 2].map(|()| ClusterNode::of(fleet.binary(server).into(), &settings));
        form_cluster(&mut nodes, 2);
        // The node takes its own half of the keys, and refuses the rest.
        for first in (0..2 * KEYS).step_by(1000) {
            let set = |number| {
                [
                    "SET".into(),
                    format!("key:{number}"),
                    format!("{number:v>32}"),
                ]
            };
            nodes[0]
                .client
                .pipeline(&Vec::from_iter((first..first + 1000).map(set)));
        }
        Ok(nodes)
    })?;
    let rounds = shuffled(2 * options.long_rounds(), options, progress, |server| {
        let nodes = &mut clusters[server];
        let [source, destination] = &mut *nodes;
        let keys = source.run("DBSIZE").as_int().unwrap_or(0)
            + destination.run("DBSIZE").as_int().unwrap_or(0);
        let outcome = move_slots(source, destination, server == VALKEY)?;
        wait_until("the source has deleted its keys", || {
            let memory = source.run("INFO memory");
            let trims = source
                .run("CLUSTER INFO")
                .info_number("cluster_slot_migration_active_trim_running");
            memory.info_number("lazyfree_pending_objects") == Some(0) && trims.unwrap_or(0) == 0
        });
        let moved = destination.run("DBSIZE").as_int().unwrap_or(0);
        ensure!(
            moved > keys - keys / 1000,
            "only {moved} of {keys} keys have moved"
        );
        nodes.reverse();
        Ok(outcome)
    })?;
    let seconds = |it: &Move| it.took.as_secs_f64();
    let pause = |it: &Move| it.pause.as_secs_f64() * 1000.0;
    Ok(vec![
        Cost::of_rounds("s to move 1M keys", &rounds, seconds, Limit::OfPeer(0.5)),
        Cost::of_rounds("ms that writes wait", &rounds, pause, Limit::OfPeer(1.0)),
    ])
}

/// The pause lasts from the end of the last write that the source takes to the end of the destination's first.
fn move_slots(
    source: &mut ClusterNode,
    destination: &mut ClusterNode,
    is_valkey: bool,
) -> Result<Move> {
    let start = Instant::now();
    let reply = match is_valkey {
        true => source.run(&format!(
            "CLUSTER MIGRATESLOTS SLOTSRANGE {SLOTS} NODE {}",
            destination.id
        )),
        false => destination.run(&format!("CLUSTER MIGRATION IMPORT {SLOTS}")),
    };
    ensure!(!reply.is_error(), "{reply:?}");
    let mut last_write = start;
    while !source.run("SET b v").is_error() {
        last_write = Instant::now();
        ensure!(start.elapsed() < HANG_TIMEOUT, "the slots have not moved");
        thread::sleep(WRITE_PERIOD);
    }
    destination.ok("SET b v");
    Ok(Move {
        took: start.elapsed(),
        pause: last_write.elapsed(),
    })
}
