//! How long clients on a fixed schedule wait while the server has something large to do. They send at
//! half the top rate that the better peer reaches with no pipeline.

use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;

use crate::cases::{GET, SET, STRINGS};
use crate::control::Control;
use crate::endpoint::Endpoint;
use crate::fleet::{Fleet, each_server};
use crate::generator::{Generator, Waiting, fill};
use crate::options::Options;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::scanner::Expect::Any;
use crate::schedule::{Schedule, Waits};

use crate::workload::{Dataset, KeyChoice, Limit, Placement, Workload};

/// The event comes a tenth of the way through.
const WINDOW: Duration = Duration::from_millis(900);

pub struct TailCase {
    pub name: &'static str,
    workload: Workload,
    event: &'static str,
    /// What is written before each round, since the last one has changed it.
    refill: Option<Dataset>,
}

/// The peers' tables double at 2^20 keys.
const NEARLY_FULL: Dataset = Dataset::new(STRINGS.fill, 1_040_000);
const LARGE_SET: Dataset = Dataset::new("SADD doomed <member>", 1).members(1_000_000);

#[rustfmt::skip]
pub const CASES: &[TailCase] = &[
    TailCase { name: "tail-steady", workload: GET, event: "PING", refill: None },
    TailCase { name: "tail-growth", workload: Workload { dataset: NEARLY_FULL, keys: KeyChoice::Endless, ..SET }, event: "PING", refill: Some(NEARLY_FULL) },
    TailCase { name: "tail-unlink", workload: GET, event: "UNLINK doomed", refill: Some(LARGE_SET) },
    TailCase { name: "tail-flush", workload: Workload { operation: &[("GET <key>", Any)], ..GET }, event: "FLUSHALL ASYNC", refill: Some(STRINGS) },
    TailCase { name: "tail-snapshot", workload: SET, event: "BGSAVE", refill: None },
    TailCase { name: "tail-rewrite", workload: SET, event: "BGREWRITEAOF", refill: None },
];

pub fn measure(
    case: &TailCase,
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Vec<Cost>> {
    let servers = fleet.fresh(Placement::Pinned)?;
    let workload = Workload {
        dataset: options.resize(case.workload.dataset),
        ..case.workload
    };
    let [_, redis, valkey] = each_server(|server| {
        fill(servers[server].address(), &workload.dataset)?;
        let endpoint = Endpoint::plain(&servers[server]);
        let reads = Workload {
            dataset: workload.dataset,
            ..GET
        };
        let tally = Generator::connect(&endpoint, &reads, Waiting::Spin, options.seed)?
            .run(options.round_time())?;
        Ok(tally.ops_per_second)
    })?;
    let rate = redis.max(valkey) / 2.0;
    let count = if case.refill.is_some() {
        options.long_rounds()
    } else {
        options.rounds()
    };
    let rounds = shuffled(count, options, progress, |server| {
        let (server, mut control) = (&servers[server], Control::of(&servers[server])?);
        if let Some(dataset) = case.refill {
            if dataset.fill == workload.dataset.fill {
                control.run("FLUSHALL SYNC")?;
            }
            fill(
                server.address(),
                &if dataset.keys > 1 {
                    workload.dataset
                } else {
                    dataset
                },
            )?;
        }
        let mut schedule = Schedule::connect(server, &workload, rate, options.seed)?;
        schedule.keep_until(WINDOW / 10)?;
        control.send(case.event)?;
        schedule.keep_until(WINDOW)?;
        let waits = schedule.finish()?;
        control.read()?;
        control.await_rest().map(|()| waits)
    })?;
    let at = |unit: String, percent, limit| {
        Cost::of_rounds(
            unit,
            &rounds,
            |waits: &Waits| waits.millis_at(percent),
            limit,
        )
    };
    Ok(vec![
        at(format!("ms, p99 at {rate:.0} a second"), 99.0, Limit::None),
        at("ms, p99.9".into(), 99.9, Limit::OfPeer(1.0)),
    ])
}
