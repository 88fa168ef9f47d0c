//! The sweep: every data command, at pipeline 64, on small and large data whose sizes come from the
//! seed. A file for each family lists its operations. The server's command table says what they must cover.

mod array;
mod bitmap;
mod cache;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod json;
mod list;
mod pubsub;
mod set;
mod sketches;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod vector_set;

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use crate::scanner::Expect;
use crate::workload::{Dataset, Duty, KeyChoice, Placement, SpeedCase, Target, Workload};

/// The least ratio that is aimed for in each case, and in their geometric mean.
const TARGET: f64 = 1.2;
pub const MEAN_TARGET: f64 = 2.5;

pub const FAMILIES: &[(&str, &[Group])] = &[
    ("string", string::GROUPS),
    ("generic", generic::GROUPS),
    ("list", list::GROUPS),
    ("hash", hash::GROUPS),
    ("set", set::GROUPS),
    ("zset", sorted_set::GROUPS),
    ("stream", stream::GROUPS),
    ("array", array::GROUPS),
    ("bitmap", bitmap::GROUPS),
    ("hll", hyperloglog::GROUPS),
    ("geo", geo::GROUPS),
    ("sort", sort::GROUPS),
    ("pubsub", pubsub::GROUPS),
    ("json", json::GROUPS),
    ("sketches", sketches::GROUPS),
    ("vectors", vector_set::GROUPS),
    ("cache", cache::GROUPS),
];

/// The groups of the command table that are not about one key's data. Search has a benchmark of its own.
const OTHER_GROUPS: [&str; 8] = [
    "cluster",
    "connection",
    "pubsub",
    "scripting",
    "search",
    "sentinel",
    "server",
    "transactions",
];
/// They need another server, another policy, and a debugger.
const EXCUSED: [&str; 3] = ["migrate", "object|freq", "pfdebug"];

/// A range of sizes. There are as many keys as hold the `items`, and no more than fit in [`MAX_BYTES`].
pub struct Scale {
    name: &'static str,
    members: RangeInclusive<u32>,
    value_size: RangeInclusive<u32>,
    items: u32,
}

const MAX_BYTES: u32 = 32 << 20;
/// For the command that reads them all.
pub const FEW_KEYS: u32 = 1000;

const SHORT: &Scale = &scale("short", 1..=1, 8..=128, 200_000);
const LONG: &Scale = &scale("long", 1..=1, 256..=8192, 200_000);
const HUGE: &Scale = &scale("huge", 1..=1, 65_536..=1 << 20, 200_000);
const SMALL: &Scale = &scale("small", 4..=64, 8..=64, 200_000);
const MEDIUM: &Scale = &scale("medium", 200..=1000, 8..=256, 100_000);
const LARGE: &Scale = &scale("large", 100_000..=1_000_000, 8..=128, 1);

const fn scale(
    name: &'static str,
    members: RangeInclusive<u32>,
    value_size: RangeInclusive<u32>,
    items: u32,
) -> Scale {
    Scale {
        name,
        members,
        value_size,
        items,
    }
}

/// How an operation's time may grow with the size of its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// With its logarithm at most.
    Bounded,
    Whole,
    Squared,
}

/// Operations on one kind of data. Each sees what those before it wrote.
pub struct Group {
    data: Dataset,
    scales: &'static [&'static Scale],
    work: Work,
    rows: &'static [Row],
}

const fn group(
    fill: &'static str,
    scales: &'static [&'static Scale],
    work: Work,
    rows: &'static [Row],
) -> Group {
    Group {
        data: Dataset::new(fill, 0),
        scales,
        work,
        rows,
    }
}

impl Group {
    const fn started_by(mut self, start: &'static [&'static str]) -> Self {
        self.data.start = start;
        self
    }

    const fn finished_by(self, finish: &'static [&'static str]) -> Self {
        Self {
            data: Dataset {
                finish,
                ..self.data
            },
            ..self
        }
    }
}

pub struct Row {
    /// `<members>` stands for the size of a key.
    operation: &'static [(&'static str, Expect)],
    /// Tells it from another of the same commands.
    label: Option<&'static str>,
    keys: KeyChoice,
}

const fn row(operation: &'static [(&'static str, Expect)]) -> Row {
    Row {
        operation,
        label: None,
        keys: KeyChoice::Uniform,
    }
}

impl Row {
    const fn label(self, label: &'static str) -> Self {
        Self {
            label: Some(label),
            ..self
        }
    }

    const fn private(self) -> Self {
        Self {
            keys: KeyChoice::Private,
            ..self
        }
    }

    /// Their names in the command table, each once.
    fn commands(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (command, _) in self.operation {
            let words: Vec<_> = command.split(' ').take(2).map(str::to_lowercase).collect();
            let nested = words.join("|");
            let is_nested = shardine::commands::install()
                .all()
                .iter()
                .any(|other| other.name == nested);
            let name = if is_nested { nested } else { words[0].clone() };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }
}

/// A row at one scale.
#[derive(Clone, Copy)]
pub struct Entry {
    pub family: &'static str,
    pub work: Work,
    pub dataset: Dataset,
    /// No scale of its group is larger.
    pub is_largest: bool,
    pub scale: &'static str,
    pub row: &'static Row,
}

/// Even in the logarithm.
pub fn draw(random: &mut fastrand::Rng, range: &RangeInclusive<u32>) -> u32 {
    let low = f64::from(*range.start());
    let high = f64::from(*range.end());
    (low * (high / low).powf(random.f64())).round() as u32
}

/// Those that share a data set are neighbours.
pub fn entries(seed: u64) -> Vec<Entry> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut entries = Vec::new();
    for &(family, groups) in FAMILIES {
        let mut seen = std::collections::HashSet::new();
        let scales = groups.iter().flat_map(|group| group.scales);
        for scale in scales.filter(|scale| seen.insert(scale.name)) {
            let members = draw(&mut random, &scale.members);
            let value_size = draw(&mut random, &scale.value_size);
            let keys = (scale.items.min(MAX_BYTES / value_size) / members).max(1);
            for group in groups {
                let Some(at) = group
                    .scales
                    .iter()
                    .position(|other| other.name == scale.name)
                else {
                    continue;
                };
                entries.extend(group.rows.iter().map(|row| Entry {
                    family,
                    work: group.work,
                    dataset: Dataset {
                        keys,
                        members,
                        value_size: value_size as usize,
                        ..group.data
                    },
                    is_largest: at + 1 == group.scales.len(),
                    scale: scale.name,
                    row,
                }));
            }
        }
    }
    entries
}

impl Entry {
    pub fn name(&self) -> String {
        let commands = self.row.commands().join("+").replace('|', "-");
        let label = self.row.label.map(|label| format!("-{label}"));
        format!(
            "{}-{}-{commands}{}",
            self.family,
            self.scale,
            label.unwrap_or_default()
        )
    }

    /// What ten times the size multiplies the work by, but for logarithms.
    pub fn tenfold_cost(&self) -> f64 {
        match self.work {
            Work::Bounded => 1.0,
            Work::Whole => 10.0,
            Work::Squared => 100.0,
        }
    }

    pub fn workload(&self) -> Workload {
        let dataset = self.dataset;
        let keys = self.row.keys;
        let sized = |&(command, expect): &(&str, Expect)| {
            (
                &*command
                    .replace("<members>", &dataset.members.to_string())
                    .leak(),
                expect,
            )
        };
        let operation = self
            .row
            .operation
            .iter()
            .map(sized)
            .collect::<Vec<_>>()
            .leak();
        let workload = Workload {
            dataset,
            operation,
            connections: 50,
            pipeline: 64,
            keys,
        };
        let workload = if self.work != Work::Bounded {
            workload.slow()
        } else {
            workload
        };
        match keys {
            KeyChoice::Private => {
                workload.connections(workload.connections.min(dataset.keys as usize))
            }
            _ => workload,
        }
    }

    pub fn case(&self) -> SpeedCase {
        SpeedCase {
            name: format!("sweep-{}", self.name()).leak(),
            workload: self.workload(),
            placement: Placement::Pinned,
            duty: Duty::None,
            target: Some(Target::Rate(TARGET)),
            family: Some(self.family),
        }
    }
}

pub fn check_coverage() -> Result<()> {
    let groups = FAMILIES.iter().flat_map(|(_, groups)| *groups);
    let covered: Vec<_> = groups
        .flat_map(|group| group.rows)
        .flat_map(Row::commands)
        .collect();
    let missing: Vec<_> = (shardine::commands::install().all().iter())
        .filter(|command| !OTHER_GROUPS.contains(&command.group) && command.subcommands.is_empty())
        .map(|command| command.name)
        .filter(|name| !name.ends_with("|help") && !EXCUSED.contains(name))
        .filter(|name| !covered.iter().any(|other| other == name))
        .collect();
    ensure!(missing.is_empty(), "the sweep has no row for {missing:?}");
    Ok(())
}
