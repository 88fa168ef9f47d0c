//! What the curve and declared groups cost: three shardines with different directives, timed in the same rounds.

use anyhow::Result;
use indicatif::ProgressBar;

use crate::cases::{GET, SET, STRINGS};
use crate::endpoint::Endpoint;
use crate::fleet::{Fleet, each_server};
use crate::generator::{Generator, Waiting, fill};
use crate::options::Options;
use crate::report::table;
use crate::rounds::{sample, shuffled};
use crate::statistics::{Sample, Spread, Trio};
use crate::workload::{Duty, KeyChoice, Placement, Workload};

/// Half of the groups divide the keys among them. The others have no keys, and keep the prefixes from all being alike.
const IN_USE: usize = 10;
const OTHERS: &str = "user: session: cart: lock: queue: report: page: feed: token: price:";

pub fn measure(fleet: &mut Fleet, options: &Options, progress: &ProgressBar) -> Result<String> {
    fleet.stop();
    let in_use = (0..IN_USE).map(|digit| format!("key:000000{digit}"));
    let prefixes = in_use.chain(OTHERS.split(' ').map(String::from));
    let groups: String = prefixes
        .map(|it| format!("prefix {it} ceiling 1gb "))
        .collect();
    let settings: Trio<&[&str]> = [&["--cache-curve", "no"], &[], &["--cache-group", &groups]];
    let (get, set) = (GET.pipeline(64), SET.pipeline(64));
    let (zipf, few) = (KeyChoice::Zipf, STRINGS.with_items(10_000));
    let mut rows = Vec::new();
    for (name, workload) in [
        ("GET", get),
        ("GET, Zipf", Workload { keys: zipf, ..get }),
        (
            "GET, 10,000 keys",
            Workload {
                dataset: few,
                ..get
            },
        ),
        ("SET", set),
    ] {
        let start = |at: usize| fleet.start(0, Placement::Pinned, |it| it.args(settings[at]));
        let servers = each_server(start)?;
        let time = options.round_time();
        let mut generators = each_server(|at| {
            fill(servers[at].address(), &workload.dataset)?;
            let endpoint = Endpoint::for_duty(&servers[at], Duty::None)?;
            let mut generator =
                Generator::connect(&endpoint, &workload, Waiting::Spin, options.seed)?;
            generator.run(time).map(|_| generator)
        })?;
        let rounds = shuffled(options.rounds(), options, progress, |at| {
            sample(&servers[at], || generators[at].run(time))
        })?;
        let ratio = |at: usize, to: usize| {
            let of_round =
                |round: &Trio<Sample>| round[at].ops_per_second / round[to].ops_per_second;
            format!("{:.3}×", Spread::of(rounds.iter().map(of_round)).median)
        };
        rows.push(vec![name.to_owned(), ratio(1, 0), ratio(2, 1)]);
    }
    let header = [
        "Pipeline 64",
        "Default, against `cache-curve no`",
        "20 groups with ceilings, against the default",
    ];
    Ok(table(&header, &rows))
}
