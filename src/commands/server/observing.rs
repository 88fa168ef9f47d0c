//! SLOWLOG and MONITOR.

use super::OPERATOR;
use crate::catalog::{Args, Flags, Tip};
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};

pub const COMMANDS: &[Command] = &[
    Command::new("slowlog", -2, Handler::Container(SUBCOMMANDS, None))
        .doc("", "Shows the commands that took long."),
    Command::new("monitor", 1, Handler::Session(monitor))
        .flags(OPERATOR)
        .doc("", "Streams every command that the server runs."),
];

const SUBCOMMANDS: &[Command] = &[
    inspection("slowlog|get", -2, get)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes])
        .doc("[count]", "Returns the latest entries, ten by default."),
    inspection("slowlog|len", 2, len)
        .tips(&[Tip::RandomOutput, Tip::ToAllNodes, Tip::MergeBySum])
        .doc("", "Counts the entries."),
    inspection("slowlog|reset", 2, reset)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .doc("", "Removes the entries."),
    Command::help("slowlog|help"),
];

/// Defines a subcommand that only reports. It needs no shard, so it never waits for one.
pub const fn inspection(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler)).flags(Flags::ANY_TIME.union(Flags::ADMIN))
}

fn get(context: &Context, args: Args, reply: Reply) -> Outcome {
    let count = match args.optional(2).map(parse_int) {
        _ if args.len() > 3 => return Err(args.subcommand_misuse()),
        None => 10,
        Some(Some(count @ -1..)) => count as usize,
        Some(_) => {
            return Err(Error::new(
                "ERR count should be greater than or equal to -1",
            ));
        }
    };
    let log = context.server.diagnostics.slow_log();
    let mut out = reply.array(count.min(log.entries.len()));
    for entry in log.entries.iter().take(count) {
        out.array(6);
        [
            entry.id,
            context.server.stats.date_of_second(entry.seconds),
            entry.micros,
        ]
        .into_iter()
        .for_each(|number| out.int(number as i64));
        out.array(entry.words.len());
        entry.words.iter().for_each(|word| out.bulk(word));
        out.bulk(entry.address.as_bytes());
        out.bulk(&entry.client_name);
    }
    out.done()
}

fn len(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.count(context.server.diagnostics.slow_log().entries.len())
}

fn reset(context: &Context, _: Args, reply: Reply) -> Outcome {
    context.server.diagnostics.slow_log().entries.clear();
    reply.ok()
}

fn monitor(context: &Context, _: Args, reply: Reply) -> Outcome {
    if context.is_on_shard() {
        return Err(Error::new(
            "ERR MONITOR isn't allowed for DENY BLOCKING client",
        ));
    }
    match context.server.diagnostics.monitors.add(context.client) {
        true => reply.ok(),
        // As in Redis, asking again is not answered.
        false => reply.encoder().done(),
    }
}
