//! Measures shardine beside Redis and Valkey: `cargo bench --bench loadtest -- --help`.
//!
//! The cases are data, in `cases/` and `sweep/`. An error reply or an unexpected miss voids its case, which then
//! gets no row and makes the run fail. A missed target is reported, and is not a failure.

mod cache_reader;
mod cases;
mod chart;
mod control;
mod crowds;
mod endpoint;
mod expiry;
mod fleet;
mod footprint;
mod generator;
mod growth;
mod hit_chart;
mod hits;
mod invalidation;
mod large_reads;
mod options;
mod overheads;
mod prediction_chart;
mod predictions;
mod process;
mod records;
mod replay;
mod replicas;
mod report;
mod resharding;
mod rounds;
mod scaling;
mod scanner;
mod schedule;
mod selection;
mod slot_moves;
mod snapshots;
mod statistics;
mod sweep;
mod tails;
mod template;
mod tools;
mod trace;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use crate::crowds::CrowdCase;
use crate::fleet::Fleet;
use crate::options::Options;
use crate::predictions::{Predictions, Values};
use crate::report::{Cost, Report, Timing};
use crate::tails::TailCase;
use crate::tools::ToolCase;
use crate::trace::Source;
use crate::workload::{MemoryCase, SnapshotCase, SpeedCase};

enum Case {
    Speed(SpeedCase),
    Crowd(&'static CrowdCase),
    Tail(&'static TailCase),
    Growth,
    Scaling,
    LargeReads,
    Invalidation,
    Tool(ToolCase),
    Memory(&'static MemoryCase),
    Idle,
    Reclaim,
    ChangingSizes,
    Snapshot(&'static SnapshotCase),
    MassExpiry,
    KeepingUp,
    FullSync,
    Resharding,
    SlotMoves,
    /// A trace, and the file of the values that its keys get, if they are real records.
    Replay(String, Source, Option<PathBuf>),
    Records(String, PathBuf, records::Measure),
    Prediction(String, Source, Values),
    Overheads,
}

impl Case {
    fn name(&self) -> &str {
        match self {
            Self::Speed(case) => case.name,
            Self::Crowd(case) => case.name,
            Self::Tail(case) => case.name,
            Self::Growth => "growth",
            Self::Scaling => "scaling",
            Self::LargeReads => "large-reads",
            Self::Invalidation => "invalidation",
            Self::Tool(case) => &case.name,
            Self::Memory(case) => case.name,
            Self::Idle => cases::IDLE,
            Self::Reclaim => cases::RECLAIM,
            Self::Snapshot(case) => case.name,
            Self::MassExpiry => cases::MASS_EXPIRY,
            Self::KeepingUp => cases::KEEPING_UP,
            Self::FullSync => cases::FULL_SYNC,
            Self::Resharding => "reshard",
            Self::SlotMoves => "atomic-migration",
            Self::ChangingSizes => cases::CHANGING_SIZES,
            Self::Overheads => "overheads",
            Self::Replay(name, ..) | Self::Records(name, ..) | Self::Prediction(name, ..) => name,
        }
    }
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("loadtest: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let cases = selected_cases(options)?;
    if options.list {
        for case in &cases {
            println!("{}", case.name());
        }
        return Ok(());
    }

    let mut run = Run::new(options, cases.len())?;
    let mut void = 0;
    for case in &cases {
        run.progress.set_prefix(case.name().to_owned());
        run.progress.set_message("preparing");
        if let Err(error) = run.measure(case) {
            let logs = run.fleet.stop();
            let complain = || eprintln!("{} is void: {error:#}{logs}", case.name());
            run.progress.suspend(complain);
            void += 1;
        }
        run.progress.inc(1);
    }
    run.progress.finish_and_clear();

    print!("{}", run.report);
    run.report.timings.retain(|timing| timing.family.is_none());
    if !run.report.timings.is_empty() {
        let path = options.chart.display();
        chart::draw(&run.report.timings, &options.chart)
            .with_context(|| format!("cannot draw {path}"))?;
        eprintln!("\nThe chart is in {path}");
    }
    if !run.report.replays.is_empty() {
        let path = options.hit_chart.display();
        hit_chart::draw(&run.report.replays, &options.hit_chart)
            .with_context(|| format!("cannot draw {path}"))?;
        eprintln!("\nThe chart of hit ratios is in {path}");
    }
    if !run.predictions.is_empty() {
        let path = options.curve_chart.display();
        prediction_chart::draw(&run.predictions, &options.curve_chart)
            .with_context(|| format!("cannot draw {path}"))?;
        eprintln!("\nThe chart of predictions is in {path}");
    }
    ensure!(void == 0, "{void} of {} cases are void", cases.len());
    Ok(())
}

/// A tool that is not installed is left out of a full run, with a note. Its cases are void if a
/// filter asks for them.
fn selected_cases(options: &Options) -> Result<Vec<Case>> {
    let mut tool_cases = tools::cases();
    if options.filters.is_empty() && !options.list {
        for tool in tools::Tool::ALL {
            if let Err(error) = tool.locate() {
                eprintln!("{error}, so its cases are left out");
                tool_cases.retain(|case| case.tool != tool);
            }
        }
    }
    sweep::check_coverage()?;
    let mut all: Vec<Case> = cases::speed(options.seed)
        .into_iter()
        .map(Case::Speed)
        .collect();
    all.extend(crowds::CASES.iter().map(Case::Crowd));
    all.extend(tool_cases.into_iter().map(Case::Tool));
    all.extend(cases::MEMORY.iter().map(Case::Memory));
    all.extend([
        Case::Idle,
        Case::Reclaim,
        Case::ChangingSizes,
        Case::MassExpiry,
    ]);
    all.extend(cases::SNAPSHOT.iter().map(Case::Snapshot));
    all.extend(tails::CASES.iter().map(Case::Tail));
    all.extend([
        Case::KeepingUp,
        Case::FullSync,
        Case::Resharding,
        Case::SlotMoves,
        Case::Growth,
        Case::Scaling,
        Case::LargeReads,
        Case::Invalidation,
        Case::Overheads,
    ]);
    let files = options.traces.iter().cloned().map(Source::File);
    let sources = [Source::Zipf, Source::ZipfWithScans]
        .into_iter()
        .chain(files);
    let predict =
        |name: &str, source, values| Case::Prediction(format!("curve-{name}"), source, values);
    for source in sources {
        let name = source.name();
        all.push(Case::Replay(format!("trace-{name}"), source.clone(), None));
        all.push(predict(&name, source, Values::Mixed));
    }
    all.push(predict("ttls", Source::Zipf, Values::Expiring));
    all.push(predict("skewed-sizes", Source::Zipf, Values::Skewed));
    for path in &options.records {
        let name = |end| format!("{}-{end}", records::name_of(path));
        let measures = records::MEASURES.into_iter();
        all.extend(measures.map(|(end, measure)| Case::Records(name(end), path.clone(), measure)));
        all.push(Case::Replay(name("hits"), Source::Zipf, Some(path.clone())));
        let values = Values::Records(records::read(path)?);
        all.push(predict(&records::name_of(path), Source::Zipf, values));
    }

    let names: Vec<String> = all.iter().map(|case| case.name().to_owned()).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let selected = selection::select(&names, &options.filters)?;
    all.retain(|case| selected.contains(&case.name()));
    Ok(all)
}

struct Run<'a> {
    options: &'a Options,
    fleet: Fleet,
    progress: ProgressBar,
    report: Report,
    predictions: Vec<Predictions>,
}

impl<'a> Run<'a> {
    fn new(options: &'a Options, cases: usize) -> Result<Self> {
        let fleet = Fleet::new(options)?;
        for (name, version) in statistics::NAMES.iter().zip(fleet.versions()?) {
            println!("- {name}: `{version}`");
        }
        let rounds = options.rounds();
        let time = options.round_time();
        let seed = options.seed;
        let long = options.long_rounds();
        println!("- {rounds} rounds of {time:?} a server, or {long} of a whole job; seed {seed}");
        if cfg!(debug_assertions) {
            println!("- **An unoptimised build: do not quote these figures.**");
        }
        // The bar is drawn only between timings: a ticking thread would disturb them.
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {prefix}: {msg}")?;
        Ok(Self {
            options,
            fleet,
            progress: ProgressBar::new(cases as u64).with_style(style),
            report: Report::default(),
            predictions: Vec::new(),
        })
    }

    fn measure(&mut self, case: &Case) -> Result<()> {
        let Self {
            options,
            fleet,
            progress,
            report,
            predictions,
        } = self;
        let name = case.name().to_owned();
        let mut add_costs = |costs: Vec<Cost>| {
            let named = costs.into_iter().map(|cost| (name.clone(), cost));
            report.costs.extend(named);
        };
        match case {
            Case::Speed(case) => report.timings.push(Timing {
                name,
                summary: rounds::time_case(case, fleet, options, progress)?,
                target: case.target,
                family: case.family,
            }),
            Case::Crowd(case) => report.timings.push(Timing {
                name,
                summary: case.time(fleet, options, progress)?,
                target: Some(case.target),
                family: None,
            }),
            Case::Tail(case) => add_costs(tails::measure(case, fleet, options, progress)?),
            Case::Growth => report
                .pages
                .push(growth::measure(fleet, options, progress)?),
            Case::Scaling => report
                .pages
                .push(scaling::measure(fleet, options, progress)?),
            Case::Invalidation => report.pages.push(invalidation::measure(fleet, progress)?),
            Case::LargeReads => report.pages.push(large_reads::measure(fleet, progress)?),
            Case::Tool(case) => report.timings.push(Timing {
                name,
                summary: case.time(fleet, options, progress)?,
                target: None,
                family: None,
            }),
            Case::Memory(case) => add_costs(footprint::memory(case, fleet, options)?),
            Case::Idle => add_costs(footprint::idle(fleet)?),
            Case::Reclaim => add_costs(footprint::reclaim(fleet, options)?),
            Case::Snapshot(case) => add_costs(snapshots::measure(case, fleet, options, progress)?),
            Case::MassExpiry => add_costs(expiry::measure(fleet, options, progress)?),
            Case::KeepingUp => add_costs(replicas::keeping_up(fleet, options, progress)?),
            Case::FullSync => add_costs(replicas::full_sync(fleet, options, progress)?),
            Case::Resharding => add_costs(resharding::measure(fleet, options, progress)?),
            Case::SlotMoves => add_costs(slot_moves::measure(fleet, options, progress)?),
            Case::ChangingSizes => add_costs(footprint::changing_sizes(fleet, options)?),
            Case::Replay(name, source, records) => {
                let records = records.as_deref().map(records::read).transpose()?;
                let curves = replay::measure(name, (source, records), fleet, options, progress)?;
                report.replays.push(curves);
            }
            Case::Prediction(name, source, values) => {
                let load = predictions::measure(name, (source, *values), fleet, options, progress)?;
                report.pages.push(load.to_string());
                predictions.push(load);
            }
            Case::Overheads => (report.pages).push(overheads::measure(fleet, options, progress)?),
            Case::Records(_, path, measure) => records::Bench {
                name: records::name_of(path),
                records: records::read(path)?,
                fleet,
                options,
                progress,
                report,
            }
            .run(*measure)?,
        }
        Ok(())
    }
}
