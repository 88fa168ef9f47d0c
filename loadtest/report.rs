//! The results of a run, as Markdown tables whose columns also line up in a terminal.

use std::fmt;

use crate::hits::Curves;
use crate::statistics::{NAMES, Spread, Summary, Trio, geometric_mean};
use crate::sweep;
use crate::workload::{Limit, Target};

/// A client this busy may have held the server back.
const CLIENT_BOUND: f64 = 0.95;

pub struct Timing {
    pub name: String,
    pub summary: Summary,
    pub target: Option<Target>,
    /// If it is the sweep's.
    pub family: Option<&'static str>,
}

/// A figure of which less is better.
pub struct Cost {
    unit: String,
    /// Medians of the rounds.
    figures: Trio<f64>,
    /// The median of shardine's figure over the better peer's in the same round.
    of_peer: f64,
    limit: Limit,
}

#[derive(Default)]
pub struct Report {
    pub timings: Vec<Timing>,
    pub costs: Vec<(String, Cost)>,
    pub replays: Vec<Curves>,
    /// What cases of shardine alone have to say.
    pub pages: Vec<String>,
}

const TIMING_HEADER: &[&str] = &[
    "Case",
    "shardine, ops/s",
    NAMES[1],
    NAMES[2],
    "Ratio (range)",
    "Target",
    "Met",
    "CPU ns/op: shardine",
    NAMES[1],
    NAMES[2],
    "CPU ratio",
    "Client busy",
];

const TIMING_LEGEND: &str = "\
Ratios are to the better peer in each round, and above 1 favour shardine; all figures are medians
of the rounds. \"Client busy\" is against shardine; where it is marked !, the client may be the limit.";

const COST_HEADER: &[&str] = &[
    "Case",
    "Unit",
    NAMES[0],
    NAMES[1],
    NAMES[2],
    "Of the peer's",
    "Target",
    "Met",
];

impl Timing {
    /// It is infinite if no peer has the command.
    fn ratio(&self) -> f64 {
        self.summary.rate_ratio.median
    }

    fn cells(&self) -> Vec<String> {
        let medians = self.summary.medians;
        let Spread {
            lowest,
            median,
            highest,
        } = self.summary.rate_ratio;
        let busy = medians[0].client_busy;
        let mark = if busy >= CLIENT_BOUND { "! " } else { "" };

        let mut cells = vec![self.name.clone()];
        cells.extend(medians.map(|sample| with_commas(sample.ops_per_second)));
        cells.push(match median.is_finite() {
            true => format!("{median:.2}× ({lowest:.2}–{highest:.2})"),
            false => "no peer".into(),
        });
        cells.extend(match self.target {
            Some(Target::Rate(target)) => [format!("{target}×"), verdict(median >= target)],
            Some(Target::Cpu(target)) => {
                let met = self.summary.cpu_ratio.median >= target;
                [format!("{target}× by CPU"), verdict(met)]
            }
            None => Default::default(),
        });
        cells.extend(medians.map(|sample| with_commas(sample.cpu_nanos_per_op)));
        cells.push(format!("{:.2}×", self.summary.cpu_ratio.median));
        cells.push(format!("{mark}{:.0}%", busy * 100.0));
        cells
    }
}

impl Cost {
    pub fn new(unit: impl Into<String>, figures: Trio<f64>, limit: Limit) -> Self {
        Self::of_rounds(unit, &[figures], |&figure| figure, limit)
    }

    /// One `figure` out of what each server did in each round.
    pub fn of_rounds<T>(
        unit: impl Into<String>,
        rounds: &[Trio<T>],
        figure: impl Fn(&T) -> f64,
        limit: Limit,
    ) -> Self {
        let rounds = || rounds.iter().map(|round| round.each_ref().map(&figure));
        let ratios = rounds().map(|[ours, redis, valkey]| ours / redis.min(valkey));
        Self {
            unit: unit.into(),
            figures: std::array::from_fn(|server| {
                Spread::of(rounds().map(|round| round[server])).median
            }),
            of_peer: Spread::of(ratios).median,
            limit,
        }
    }

    fn cells(&self, name: &str) -> Vec<String> {
        let mut cells = vec![name.to_owned(), self.unit.clone()];
        cells.extend(self.figures.map(|figure| format!("{figure:.2}")));
        cells.push(format!("{:.2}×", self.of_peer));
        cells.extend(match self.limit {
            Limit::None => Default::default(),
            Limit::Figure(most) => [format!("{most:.1}"), verdict(self.figures[0] <= most)],
            Limit::OfPeer(most) => [format!("{most:.2}×"), verdict(self.of_peer <= most)],
        });
        cells
    }
}

impl Report {
    /// Its cases from the worst up, and then each family's.
    fn write_sweep(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut ranked: Vec<_> = self
            .timings
            .iter()
            .filter(|timing| timing.family.is_some())
            .collect();
        ranked.sort_by(|one, other| one.ratio().total_cmp(&other.ratio()));
        write_timings(f, ranked.iter().copied())?;
        ranked.retain(|timing| timing.ratio().is_finite());
        let families = sweep::FAMILIES
            .iter()
            .map(|(name, _)| Some(*name))
            .chain([None]);
        let summarise = |family: Option<&str>| {
            let mut own = ranked
                .iter()
                .filter(|timing| family.is_none() || timing.family == family);
            let ratios: Vec<_> = own.clone().map(|timing| timing.ratio()).collect();
            let mean = geometric_mean(&ratios)?;
            let worst = own.next()?;
            let name = family.map_or(
                format!("All (target {}×)", sweep::MEAN_TARGET),
                String::from,
            );
            Some(vec![
                name,
                ratios.len().to_string(),
                format!("{mean:.2}×"),
                format!("{:.2}× `{}`", worst.ratio(), worst.name),
            ])
        };
        match &families.filter_map(summarise).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            rows => write!(
                f,
                "\n{}",
                table(&["Family", "Cases", "Geometric mean", "Worst"], rows)
            ),
        }
    }
}

fn write_timings<'a>(
    f: &mut fmt::Formatter<'_>,
    timings: impl Iterator<Item = &'a Timing>,
) -> fmt::Result {
    match &timings.map(Timing::cells).collect::<Vec<_>>()[..] {
        [] => Ok(()),
        rows => writeln!(f, "\n{}\n{TIMING_LEGEND}", table(TIMING_HEADER, rows)),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_timings(
            f,
            self.timings.iter().filter(|timing| timing.family.is_none()),
        )?;
        self.write_sweep(f)?;
        if !self.costs.is_empty() {
            let costs = self.costs.iter();
            let rows: Vec<_> = costs.map(|(name, cost)| cost.cells(name)).collect();
            write!(f, "\n{}", table(COST_HEADER, &rows))?;
        }
        self.replays
            .iter()
            .try_for_each(|curves| write!(f, "\n{curves}"))?;
        self.pages.iter().try_for_each(|page| write!(f, "\n{page}"))
    }
}

pub fn verdict(met: bool) -> String {
    if met { "yes" } else { "NO" }.to_owned()
}

pub fn with_commas(figure: f64) -> String {
    match figure.is_normal() {
        true => indicatif::HumanCount(figure.round() as u64).to_string(),
        false => "–".into(),
    }
}

/// The first column is aligned left and the others right.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let header: Vec<String> = header.iter().map(|title| title.to_string()).collect();
    let width_of = |column: usize| {
        let cells = rows.iter().chain([&header]).map(|row| &row[column]);
        cells.map(|cell| cell.chars().count()).fold(0, usize::max)
    };
    let widths: Vec<usize> = (0..header.len()).map(width_of).collect();
    let mut rule: Vec<String> = widths
        .iter()
        .map(|width| format!("{:->width$}", ":"))
        .collect();
    rule[0] = "-".repeat(widths[0]);

    let mut text = String::new();
    for row in [&header, &rule].into_iter().chain(rows) {
        text += &format!("| {:<1$} |", row[0], widths[0]);
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            text += &format!(" {cell:>width$} |");
        }
        text.push('\n');
    }
    text
}
