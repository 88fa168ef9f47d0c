//! How shardine's cost for each operation grows with ten times the keys, members or connections.

use anyhow::Result;
use indicatif::ProgressBar;
use support::Server;

use crate::cases::GET;
use crate::endpoint::Endpoint;
use crate::fleet::Fleet;
use crate::generator::{Generator, Waiting, fill};
use crate::options::Options;
use crate::process::resident_bytes;
use crate::report::{table, verdict};
use crate::rounds::sample;
use crate::statistics::Spread;
use crate::sweep::{self, Entry, Work};
use crate::workload::{Dataset, Placement, Workload};

/// What a logarithm and a colder cache may add to a bounded operation, or to each member of a whole one.
const ALLOWANCE: f64 = 3.0;
const SHOWN: usize = 12;
/// With ten times more than this, the places of the geo rows would lie past longitude 180.
const MOST_MEMBERS: u32 = 750_000;

struct Growth {
    name: String,
    what: String,
    figures: [f64; 2],
    /// Of the stated complexity.
    factor: f64,
}

impl Growth {
    fn excess(&self) -> f64 {
        self.figures[1] / self.figures[0] / self.factor
    }

    fn cells(&self) -> Vec<String> {
        let [usual, tenfold] = self.figures;
        vec![
            self.name.clone(),
            self.what.clone(),
            format!("{usual:.0}"),
            format!("{tenfold:.0}"),
            format!("{:.1}×", tenfold / usual),
            format!("{}×", self.factor),
            verdict(self.excess() <= ALLOWANCE),
        ]
    }
}

/// The size that matters to the operation, and the data with that ten times larger.
fn tenfold(Entry { dataset, work, .. }: &Entry) -> (String, Dataset) {
    let Dataset {
        keys,
        members,
        value_size,
        ..
    } = *dataset;
    let fewer = Dataset {
        keys: keys.div_ceil(10),
        ..*dataset
    };
    match (members, work) {
        (2.., _) => (format!("{members} members"), fewer.members(members * 10)),
        (_, Work::Whole | Work::Squared) if keys != sweep::FEW_KEYS => (
            format!("{value_size} bytes"),
            fewer.value_size(value_size * 10),
        ),
        _ => (
            format!("{keys} keys"),
            Dataset {
                keys: keys * 10,
                ..*dataset
            },
        ),
    }
}

/// Each row of the sweep at its largest scale, and GET from many connections. The worst are shown.
pub fn measure(fleet: &mut Fleet, options: &Options, progress: &ProgressBar) -> Result<String> {
    fleet.stop();
    let start = |dataset: &Dataset| {
        let server = fleet.start(0, Placement::Pinned, |launch| launch)?;
        fill(server.address(), dataset).map(|()| server)
    };
    let mut all = Vec::new();
    let entries = sweep::entries(options.seed);
    let entries: Vec<_> = entries
        .into_iter()
        .filter(|entry| entry.is_largest)
        .map(|entry| Entry {
            dataset: Dataset {
                members: entry.dataset.members.min(MOST_MEMBERS),
                ..entry.dataset
            },
            ..entry
        })
        .collect();
    for neighbours in
        entries.chunk_by(|one, next| one.dataset == next.dataset && tenfold(one) == tenfold(next))
    {
        let (size, larger) = tenfold(&neighbours[0]);
        let servers = [start(&neighbours[0].dataset)?, start(&larger)?];
        for entry in neighbours {
            progress.set_message(entry.name());
            let workloads = [
                entry.workload(),
                Entry {
                    dataset: larger,
                    ..*entry
                }
                .workload(),
            ];
            all.push(Growth {
                name: entry.name(),
                what: format!("CPU ns, from {size}"),
                figures: cpu_nanos(
                    &servers,
                    &mut connect(&servers, &workloads, options)?,
                    options,
                )?,
                factor: entry.tenfold_cost(),
            });
        }
    }
    let timed = all.len();
    all.sort_by(|one, other| other.excess().total_cmp(&one.excess()));
    all.truncate(SHOWN);

    let servers = [start(&GET.dataset)?, start(&GET.dataset)?];
    let counts = [500, 5000];
    let resident = || -> Result<_> {
        Ok([
            resident_bytes(servers[0].pid())?,
            resident_bytes(servers[1].pid())?,
        ])
    };
    let before = resident()?;
    let mut clients = connect(
        &servers,
        &counts.map(|count| GET.pipeline(16).connections(count)),
        options,
    )?;
    let nanos = cpu_nanos(&servers, &mut clients, options)?;
    let after = resident()?;
    let bytes =
        [0, 1].map(|at| after[at].saturating_sub(before[at]).max(1) as f64 / counts[at] as f64);
    for (what, figures) in [("CPU ns", nanos), ("RSS bytes each", bytes)] {
        let what = format!("{what}, from {} connections", counts[0]);
        all.push(Growth {
            name: "get-p16".into(),
            what,
            figures,
            factor: 1.0,
        });
    }
    let header = [
        "Case",
        "Figure",
        "Usual",
        "At ten times",
        "Growth",
        "Stated",
        "Met",
    ];
    let rows: Vec<_> = all.iter().map(Growth::cells).collect();
    Ok(format!(
        "{}\nThe worst {SHOWN} of {timed} operations. {ALLOWANCE} times the stated growth is allowed for logarithms and caches.\n",
        table(&header, &rows)
    ))
}

fn connect(
    servers: &[Server; 2],
    workloads: &[Workload; 2],
    options: &Options,
) -> Result<[Generator; 2]> {
    let open = |at: usize| {
        Generator::connect(
            &Endpoint::plain(&servers[at]),
            &workloads[at],
            Waiting::Spin,
            options.seed,
        )
    };
    Ok([open(0)?, open(1)?])
}

fn cpu_nanos(
    servers: &[Server; 2],
    clients: &mut [Generator; 2],
    options: &Options,
) -> Result<[f64; 2]> {
    let mut figures = [Vec::new(), Vec::new()];
    for at in [0, 1].repeat(options.long_rounds() as usize) {
        let round = sample(&servers[at], || clients[at].run(options.sweep_round_time()))?;
        figures[at].push(round.cpu_nanos_per_op);
    }
    Ok(figures.map(|rounds| Spread::of(rounds).median))
}
