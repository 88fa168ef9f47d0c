//! HOTKEYS.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::catalog::{Args, Flags, Options, Tip};
use crate::commands::cluster::parse_slot;
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::primitives::number::parse_int;
use crate::primitives::time::Millis;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::diagnostics::{HotKeySession, Ranking, Reading, Totals};
use crate::store::keyspace::{SLOTS, SlotSet};

pub const COMMANDS: &[Command] =
    &[
        Command::new("hotkeys", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Finds the keys that take the most time or traffic."),
    ];

const SUBCOMMANDS: &[Command] = &[
    subcommand("hotkeys|start", -2, start)
        .tips(&[Tip::SpecialRequest])
        .doc(
            "METRICS count [CPU] [NET] [COUNT keys] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot [slot ...]]",
            "Begins to track keys.",
        ),
    subcommand("hotkeys|get", 2, get)
        .tips(&[Tip::RandomOutput, Tip::SpecialRequest, Tip::SpecialResponse])
        .doc("", "Returns the hottest keys so far."),
    subcommand("hotkeys|stop", 2, stop)
        .tips(&[Tip::SpecialRequest])
        .doc("", "Ends the tracking, and keeps its results."),
    subcommand("hotkeys|reset", 2, reset)
        .tips(&[Tip::SpecialRequest])
        .doc("", "Drops the results."),
    Command::help("hotkeys|help"),
];

const fn subcommand(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler)).flags(Flags::ADMIN.union(Flags::NOSCRIPT))
}

fn start(context: &Context, args: Args, reply: Reply) -> Outcome {
    const RUNNING: Error = Error::new("ERR hotkey tracking session already in progress");
    let hot_keys = &context.server.diagnostics.hot_keys;
    match parse(context, &args) {
        Ok(tracking) => match hot_keys.replace(&context.observation(), Some(tracking)) {
            true => reply.ok(),
            false => Err(RUNNING),
        },
        Err(_) if hot_keys.is_active() => Err(RUNNING),
        Err(mistake) => Err(mistake),
    }
}

fn parse(context: &Context, args: &Args) -> Result<HotKeySession, Error> {
    let within = |text: &[u8], range: RangeInclusive<i64>, error| {
        parse_int(text)
            .filter(|number| range.contains(number))
            .ok_or(Error::new(error))
    };
    if args.len() < 4 || !args.is(2, "metrics") {
        return Err(Error::new("ERR METRICS parameter is required"));
    }
    let end = 4 + within(args.get(3), 1..=2, "ERR METRICS count must be > 0 and <= 2")? as usize;
    if end > args.len() {
        return Err(Error::new(
            "ERR METRICS count does not match number of metric types provided",
        ));
    }
    // As in Redis, an unknown metric beside a known one is passed over.
    let ranking = |metric| match (4..end).filter(|&at| args.is(at, metric)).count() {
        2 => Err(Error::from(format!(
            "ERR METRICS {metric} defined more than once!"
        ))),
        times => Ok((times == 1).then(Ranking::default)),
    };
    let mut tracking = HotKeySession {
        by_time: ranking("CPU")?,
        by_traffic: ranking("NET")?,
        count: 10,
        sample_ratio: 1,
        deadline: Millis::MAX,
        slots: None,
        all: Totals::default(),
        selected: Totals::default(),
        sampled: Totals::default(),
        start: Reading::of(&context.observation()),
        end: None,
    };
    if tracking.by_time.is_none() && tracking.by_traffic.is_none() {
        return Err(Error::new(
            "ERR METRICS no valid metrics passed. Supported: CPU|NET",
        ));
    }
    let mut options = args.options(end);
    while let Some(option) = options.keyword() {
        let value = options.value()?;
        match &*option {
            b"COUNT" => {
                tracking.count =
                    within(value, 1..=64, "ERR COUNT must be between 1 and 64")? as usize
            }
            b"DURATION" => {
                let seconds = within(
                    value,
                    1..=1_000_000,
                    "ERR DURATION must be between 1 and 1000000",
                )?;
                tracking.deadline = context.now() + 1000 * seconds as u64;
            }
            b"SAMPLE" => {
                tracking.sample_ratio = within(
                    value,
                    1..=i32::MAX.into(),
                    "ERR SAMPLE ratio must be positive",
                )? as u32
            }
            b"SLOTS" if context.config.cluster.is_enabled => {
                if tracking.slots.is_some() {
                    return Err(Error::new("ERR SLOTS parameter already specified"));
                }
                let count = within(
                    value,
                    1..=SLOTS.into(),
                    "ERR SLOTS count must be between 1 and 16384",
                )?;
                tracking.slots = Some(parse_slots(context, &mut options, count as usize)?);
            }
            b"SLOTS" => {
                return Err(Error::new(
                    "ERR SLOTS parameter cannot be used in non-cluster mode",
                ));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(tracking)
}

fn parse_slots(context: &Context, options: &mut Options, count: usize) -> Result<SlotSet, Error> {
    if options.remaining() < count {
        return Err(Error::new("ERR not enough slot numbers provided"));
    }
    let served = served_slots(context);
    let mut slots = BTreeSet::new();
    for _ in 0..count {
        let slot = parse_slot(options.value()?)?;
        if !served.contains(slot) {
            return Err(format!("ERR slot {slot} not handled by this node").into());
        } else if !slots.insert(slot) {
            return Err(Error::new("ERR duplicate slot number"));
        }
    }
    Ok(slots.into_iter().collect())
}

fn served_slots(context: &Context) -> SlotSet {
    let view = context.server.membership.get().map(|it| it.view());
    view.map_or(SlotSet::of(0..=SLOTS - 1), |view| {
        view.primary_or_self(view.myself()).slots.clone()
    })
}

fn get(context: &Context, _: Args, reply: Reply) -> Outcome {
    let served = served_slots(context);
    let latest = context
        .server
        .diagnostics
        .hot_keys
        .tracking(&context.observation());
    let Some(tracking) = &*latest else {
        return reply.null();
    };
    let start = tracking.start;
    let end = tracking
        .end
        .unwrap_or_else(|| Reading::of(&context.observation()));
    let spent = |figure: fn(Reading) -> u64| figure(end).saturating_sub(figure(start));
    let has_slots = tracking.slots.is_some();
    let totals = [
        (
            [
                "sampled-commands-selected-slots-us",
                "net-bytes-sampled-commands-selected-slots",
            ],
            tracking.sampled,
        ),
        (
            [
                "all-commands-selected-slots-us",
                "net-bytes-all-commands-selected-slots",
            ],
            tracking.selected,
        ),
        (
            [
                "all-commands-all-slots-us",
                "net-bytes-all-commands-all-slots",
            ],
            tracking.all,
        ),
    ];
    let totals = &totals[if has_slots {
        usize::from(tracking.sample_ratio == 1)
    } else {
        2
    }..];
    let mut figures = Vec::from_iter(
        totals
            .iter()
            .map(|([name, _], it)| (*name, it.nanos / 1000)),
    );
    figures.extend(totals.iter().map(|([_, name], it)| (*name, it.bytes)));
    figures.extend([
        (
            "collection-start-time-unix-ms",
            context.server.stats.date_of(start.at),
        ),
        ("collection-duration-ms", spent(|reading| reading.at)),
    ]);
    let mut rankings = Vec::new();
    if let Some(ranking) = &tracking.by_time {
        figures.push((
            "total-cpu-time-user-ms",
            spent(|reading| reading.user_micros) / 1000,
        ));
        figures.push((
            "total-cpu-time-sys-ms",
            spent(|reading| reading.system_micros) / 1000,
        ));
        rankings.push(("by-cpu-time-us", ranking, 1000));
    }
    if let Some(ranking) = &tracking.by_traffic {
        figures.push(("total-net-bytes", spent(|reading| reading.traffic_bytes)));
        rankings.push(("by-net-bytes", ranking, 1));
    }

    let mut out = reply.array(1);
    out.map(3 + figures.len() + rankings.len());
    out.field("tracking-active")
        .int(tracking.end.is_none().into());
    out.field("sample-ratio").int(tracking.sample_ratio.into());
    let ranges = tracking.slots.as_ref().unwrap_or(&served).ranges();
    out.field("selected-slots").array(ranges.len());
    for range in ranges {
        let ends = &[*range.start(), *range.end()][..range.len().min(2)];
        out.array(ends.len());
        ends.iter().for_each(|&slot| out.int(slot.into()));
    }
    for (name, figure) in figures {
        out.field(name).int(figure as i64);
    }
    for (name, ranking, unit) in rankings {
        list(out.field(name), &ranking.heaviest(tracking.count), unit);
    }
    out.done()
}

fn list(out: &mut Encoder, keys: &[(&[u8], u64)], unit: u64) {
    out.array(2 * keys.len());
    for (key, weight) in keys {
        out.bulk(key);
        out.int((weight / unit) as i64);
    }
}

fn stop(context: &Context, _: Args, reply: Reply) -> Outcome {
    match context
        .server
        .diagnostics
        .hot_keys
        .stop(&context.observation())
    {
        true => reply.ok(),
        false => reply.null(),
    }
}

fn reset(context: &Context, _: Args, reply: Reply) -> Outcome {
    match context
        .server
        .diagnostics
        .hot_keys
        .replace(&context.observation(), None)
    {
        true => reply.ok(),
        false => Err(Error::new(
            "ERR hotkey tracking session in progress, stop tracking first",
        )),
    }
}
