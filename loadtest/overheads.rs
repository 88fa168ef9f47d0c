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

const GROUPS: usize = 20;

pub fn measure(fleet: &mut Fleet, options: &Options, progress: &ProgressBar) -> Result<String> {
    fleet.stop();
    let group = |number| format!("prefix key:000000{:02} ceiling 1gb ", 5 * number);
    let groups: String = (0..GROUPS).map(group).collect();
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
