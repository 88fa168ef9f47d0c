//! SCRIPT, which looks after the cache.

use super::run::with_runner;
use crate::catalog::{Args, Flags, Keyword, Tip};
use crate::commands::{Command, Context, Handler, ServerHandler};
use crate::lua::{ProgramKind, Sha};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[Command::new("script", -2, Handler::Container(SCRIPT, None))
    .doc("", "Manages the script cache.")];

const SCRIPT: &[Command] = &[
    ordered("script|load", 3, load)
        .flags(Flags::STALE)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .doc(
            "script",
            "Caches a script until the next flush, and returns its digest.",
        ),
    ordered("script|exists", -3, exists)
        .tips(&[Tip::ToAllShards, Tip::MergeByAnd])
        .doc("sha1 [sha1 ...]", "Says which scripts are cached."),
    ordered("script|show", 3, show)
        .flags(Flags::STALE)
        .doc("sha1", "Returns the source of a cached script."),
    ordered("script|flush", -2, flush)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .doc("[ASYNC | SYNC]", "Empties the script cache."),
    Command::new(
        "script|kill",
        2,
        Handler::Session(|context, _, reply| kill(context, ProgramKind::Script, reply)),
    )
    .flags(WHILE_BUSY)
    .tips(&[Tip::ToAllShards, Tip::OneSucceeded])
    .doc("", "Stops the running script, unless it has written."),
    Command::new("script|debug", 3, Handler::Session(debug))
        .flags(Flags::NOSCRIPT)
        .doc(
            "<YES | SYNC | NO>",
            "Refuses all but NO, since there is no debugger.",
        ),
    Command::help("script|help"),
];

pub const WHILE_BUSY: Flags = Flags::NOSCRIPT.union(Flags::ALLOW_BUSY);

pub const fn ordered(name: &'static str, arity: i32, handler: ServerHandler) -> Command {
    Command::new(name, arity, Handler::Script(handler)).flags(Flags::NOSCRIPT)
}

fn load(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let sha = with_runner(context, db, |_, runner, setting| {
        runner.load(args.get(2), setting)
    })?;
    reply.bulk(&sha.0)
}

fn exists(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let programs = context.server.scripting.programs();
    let mut out = reply.array(args.len() - 2);
    for digest in args.from(2) {
        out.int(
            Sha::parse(digest)
                .and_then(|sha| programs.cache.find(&sha))
                .is_some()
                .into(),
        );
    }
    out.done()
}

fn show(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let programs = context.server.scripting.programs();
    let source = Sha::parse(args.get(2)).and_then(|sha| programs.cache.source(&sha));
    reply.bulk(&source.ok_or(Error::new("NOSCRIPT No matching script."))?)
}

fn flush(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    super::flush(
        context,
        &args,
        || context.server.scripting.take_scripts(),
        "ERR SCRIPT FLUSH only support SYNC|ASYNC option",
    )?;
    reply.ok()
}

pub fn kill(context: &Context, kind: ProgramKind, reply: Reply) -> Outcome {
    context.server.scripting.kill(kind)?;
    reply.ok()
}

fn debug(_: &Context, args: Args, reply: Reply) -> Outcome {
    match &*Keyword::new(args.get(2)) {
        b"NO" => reply.ok(),
        b"YES" | b"SYNC" => Err(Error::new("ERR shardine has no Lua debugger")),
        _ => Err(Error::new("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
}
