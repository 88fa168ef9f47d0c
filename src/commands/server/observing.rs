//! SLOWLOG, Valkey's COMMANDLOG, and MONITOR.

use super::OPERATOR;
use crate::catalog::{Args, Flags, Keyword, Tip};
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::diagnostics::LogKind;

pub const COMMANDS: &[Command] = &[
    Command::new("slowlog", -2, Handler::Container(SLOWLOG, None))
        .doc("", "Shows the commands that took long."),
    Command::new("commandlog", -2, Handler::Container(COMMANDLOG, None)).doc(
        "",
        "Shows the commands that took long, or had large requests or replies.",
    ),
    Command::new("monitor", 1, Handler::Session(monitor))
        .flags(OPERATOR)
        .doc("", "Streams every command that the server runs."),
];

const GET_TIPS: &[Tip] = &[Tip::RandomOutput, Tip::ToAllNodes];
const LEN_TIPS: &[Tip] = &[Tip::RandomOutput, Tip::ToAllNodes, Tip::MergeBySum];
const RESET_TIPS: &[Tip] = &[Tip::ToAllNodes, Tip::AllSucceeded];

const SLOWLOG: &[Command] = &[
    inspection("slowlog|get", -2, |context, args, reply| match args.len() {
        2 => get(context, 10, LogKind::Slow, reply),
        3 => get(context, parse_count(args.get(2))?, LogKind::Slow, reply),
        _ => Err(args.subcommand_misuse()),
    })
    .tips(GET_TIPS)
    .doc("[count]", "Returns the latest entries, ten by default."),
    inspection("slowlog|len", 2, |context, _, reply| {
        len(context, LogKind::Slow, reply)
    })
    .tips(LEN_TIPS)
    .doc("", "Counts the entries."),
    inspection("slowlog|reset", 2, |context, _, reply| {
        reset(context, LogKind::Slow, reply)
    })
    .tips(RESET_TIPS)
    .doc("", "Removes the entries."),
    Command::help("slowlog|help"),
];

const COMMANDLOG: &[Command] = &[
    inspection("commandlog|get", 4, |context, args, reply| {
        get(
            context,
            parse_count(args.get(2))?,
            parse_kind(args.get(3))?,
            reply,
        )
    })
    .tips(GET_TIPS)
    .doc(
        "count <SLOW | LARGE-REQUEST | LARGE-REPLY>",
        "Returns a log's latest entries, or with -1 all of them.",
    ),
    inspection("commandlog|len", 3, |context, args, reply| {
        len(context, parse_kind(args.get(2))?, reply)
    })
    .tips(LEN_TIPS)
    .doc(
        "<SLOW | LARGE-REQUEST | LARGE-REPLY>",
        "Counts a log's entries.",
    ),
    inspection("commandlog|reset", 3, |context, args, reply| {
        reset(context, parse_kind(args.get(2))?, reply)
    })
    .tips(RESET_TIPS)
    .doc(
        "<SLOW | LARGE-REQUEST | LARGE-REPLY>",
        "Removes a log's entries.",
    ),
    Command::help("commandlog|help"),
];

/// Defines a subcommand that only reports. It needs no shard, so it never waits for one.
pub const fn inspection(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler)).flags(Flags::ANY_TIME.union(Flags::ADMIN))
}

/// -1 stands for all entries.
fn parse_count(text: &[u8]) -> Result<usize, Error> {
    match parse_int(text) {
        Some(count @ -1..) => Ok(count as usize),
        _ => Err(Error::new(
            "ERR count should be greater than or equal to -1",
        )),
    }
}

fn parse_kind(name: &[u8]) -> Result<LogKind, Error> {
    match &*Keyword::new(name) {
        b"SLOW" => Ok(LogKind::Slow),
        b"LARGE-REQUEST" => Ok(LogKind::LargeRequest),
        b"LARGE-REPLY" => Ok(LogKind::LargeReply),
        _ => Err(Error::new(
            "ERR type should be one of the following: slow, large-request, large-reply",
        )),
    }
}

fn get(context: &Context, count: usize, kind: LogKind, reply: Reply) -> Outcome {
    let log = context.server.diagnostics.log(kind);
    let mut out = reply.array(count.min(log.entries.len()));
    for entry in log.entries.iter().take(count) {
        let call = &entry.call;
        let date = context.server.stats.date_of_second(call.seconds);
        out.array(6);
        for number in [entry.id, date, entry.amount] {
            out.int(number as i64);
        }
        out.array(call.words.len());
        call.words.iter().for_each(|word| out.bulk(word));
        out.bulk(call.address.as_bytes());
        out.bulk(&call.client_name);
    }
    out.done()
}

fn len(context: &Context, kind: LogKind, reply: Reply) -> Outcome {
    reply.count(context.server.diagnostics.log(kind).entries.len())
}

fn reset(context: &Context, kind: LogKind, reply: Reply) -> Outcome {
    context.server.diagnostics.log(kind).entries.clear();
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
