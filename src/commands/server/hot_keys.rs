//! HOTKEYS.

use std::ops::RangeInclusive;

use crate::catalog::{Args, Flags, Tip};
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::primitives::number::parse_int;
use crate::primitives::time::Millis;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::diagnostics::{HotKeySession, Ranking, Reading};

pub const COMMANDS: &[Command] =
    &[
        Command::new("hotkeys", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Finds the keys that take the most time or traffic."),
    ];

const SUBCOMMANDS: &[Command] = &[
    subcommand("hotkeys|start", -2, start)
        .tips(&[Tip::SpecialRequest])
        .doc(
            "METRICS count [CPU] [NET] [COUNT keys] [DURATION seconds] [SAMPLE ratio]",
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

const LAST_SLOT: i64 = 16383;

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
        nanos: 0,
        bytes: 0,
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
                return Err(Error::new("ERR SLOTS parameter is not supported"));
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

fn get(context: &Context, _: Args, reply: Reply) -> Outcome {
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
    let mut figures = vec![
        ("all-commands-all-slots-us", tracking.nanos / 1000),
        ("net-bytes-all-commands-all-slots", tracking.bytes),
        (
            "collection-start-time-unix-ms",
            context.server.stats.date_of(start.at),
        ),
        ("collection-duration-ms", spent(|reading| reading.at)),
    ];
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
    out.field("selected-slots").array(1);
    out.array(2);
    out.int(0);
    out.int(LAST_SLOT);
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
