//! LATENCY: events that took long, and each command's histogram.

use std::fmt::Write;

use super::observing::inspection;
use crate::catalog::{Args, CommandSpec, Flags, Registry, Tip};
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::diagnostics::Series;

pub const COMMANDS: &[Command] =
    &[
        Command::new("latency", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Shows what has taken long."),
    ];

const SUBCOMMANDS: &[Command] = &[
    own("latency|doctor", 2, doctor)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes, Tip::SpecialResponse])
        .doc("", "Describes the events in words."),
    own("latency|graph", 3, graph)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes, Tip::SpecialResponse])
        .doc("event", "Draws an event's samples."),
    own("latency|histogram", -2, histogram)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes, Tip::SpecialResponse])
        .doc(
            "[command [command ...]]",
            "Returns commands' calls by the microseconds that they took.",
        ),
    own("latency|history", 3, history)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes, Tip::SpecialResponse])
        .doc("event", "Returns an event's times and milliseconds."),
    own("latency|latest", 2, latest)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes, Tip::SpecialResponse])
        .doc("", "Returns each event's latest and longest sample."),
    own("latency|reset", -2, reset)
        .tips(&[Tip::ToAllNodes, Tip::MergeBySum])
        .doc("[event [event ...]]", "Forgets events, by default all."),
    Command::help("latency|help"),
];

const BAR_WIDTH: u64 = 60;

const fn own(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    inspection(name, arity, handler).flags(Flags::NOSCRIPT)
}

fn millis(series: &Series) -> impl Iterator<Item = u64> {
    series.samples.iter().map(|&(_, millis)| millis)
}

fn doctor(context: &Context, _: Args, reply: Reply) -> Outcome {
    let mut text = match context.config.monitoring.latency_monitor_threshold {
        0 => "Latency monitoring is off. CONFIG SET latency-monitor-threshold MILLISECONDS turns it on.\n".to_owned(),
        threshold => format!("Events of {threshold} ms or more are recorded.\n"),
    };
    for (name, series) in &context.server.diagnostics.events().0 {
        let count = series.samples.len() as u64;
        let longest = series.longest;
        let average = millis(series).sum::<u64>() / count;
        let advice = match *name {
            "command" => "SLOWLOG GET names the commands",
            _ => "this work is brief, so look for very large values, or for a core that is shared",
        };
        _ = writeln!(
            text,
            "{name}: {count} latency spikes, {average} ms on average and {longest} ms at worst; {advice}."
        );
    }
    reply.text(text.as_bytes())
}

fn graph(context: &Context, args: Args, reply: Reply) -> Outcome {
    let events = context.server.diagnostics.events();
    let missing = || Error::quoting("ERR No samples available for event '", args.get(2), "'");
    let series = events.find(args.get(2)).ok_or_else(missing)?;
    let high = millis(series).max().unwrap_or(1);
    let low = millis(series).min().unwrap_or(0);
    let name = args.get(2).escape_ascii();
    let longest = series.longest;
    let mut text = format!("{name} - high {high} ms, low {low} ms (all time high {longest} ms)\n");
    for &(second, millis) in &series.samples {
        let age = (context.now() / 1000).saturating_sub(second);
        let bar = "#".repeat((millis * BAR_WIDTH).div_ceil(high) as usize);
        _ = writeln!(text, "{age:>6} s ago {millis:>6} ms {bar}");
    }
    reply.text(text.as_bytes())
}

fn histogram(context: &Context, args: Args, reply: Reply) -> Outcome {
    let is_asked = |command: &&CommandSpec| {
        let container = command.name.split('|').next().unwrap_or_default();
        args.len() == 2
            || (2..args.len()).any(|at| args.is(at, command.name) || args.is(at, container))
    };
    let tracked = |command: &CommandSpec| {
        let latency = context.server.stats.of_command(command.id)?.latency;
        (latency.count() > 0).then_some((command.name, latency))
    };
    let all: Vec<_> = Registry::get()
        .all()
        .iter()
        .filter(is_asked)
        .filter_map(tracked)
        .collect();
    let mut out = reply.map(all.len());
    for (name, latency) in all {
        out.field(name).map(2);
        out.field("calls").count(latency.count() as usize);
        out.field("histogram_usec").counted(Encoder::map, |pairs| {
            let mut counts: Vec<_> = (10..40)
                .map(|power| ((1 << power) / 1000, latency.count_up_to(1 << power)))
                .collect();
            counts.dedup_by_key(|&mut (_, count)| count);
            counts.retain(|&(_, count)| count > 0);
            counts
                .iter()
                .flat_map(|&(micros, count)| [micros, count as i64])
                .for_each(|number| pairs.int(number));
            counts.len()
        });
    }
    out.done()
}

fn history(context: &Context, args: Args, reply: Reply) -> Outcome {
    let events = context.server.diagnostics.events();
    let samples = events
        .find(args.get(2))
        .map(|series| series.samples.iter())
        .unwrap_or_default();
    let mut out = reply.array(samples.len());
    for &(second, millis) in samples {
        out.array(2);
        out.int(context.server.stats.date_of_second(second) as i64);
        out.int(millis as i64);
    }
    out.done()
}

fn latest(context: &Context, _: Args, reply: Reply) -> Outcome {
    let events = context.server.diagnostics.events();
    let mut out = reply.array(events.0.len());
    for (name, series) in &events.0 {
        let (second, millis) = series.samples[series.samples.len() - 1];
        out.array(4);
        out.bulk(name.as_bytes());
        [
            context.server.stats.date_of_second(second),
            millis,
            series.longest,
        ]
        .into_iter()
        .for_each(|number| out.int(number as i64));
    }
    out.done()
}

fn reset(context: &Context, args: Args, reply: Reply) -> Outcome {
    let events = &mut context.server.diagnostics.events().0;
    let is_named =
        |name: &&str, _: &mut _| args.len() == 2 || (2..args.len()).any(|at| args.is(at, name));
    reply.count(events.extract_if(.., is_named).count())
}
