//! FUNCTION, which looks after the libraries. They are data: saved, logged and replicated.

use super::scripts::{WHILE_BUSY, kill, ordered};
use crate::catalog::{Args, Flags, Keyword, Tip};
use crate::commands::{Command, Context, Handler};
use crate::lua::{Clash, Loading, ProgramKind, ScriptProgress};
use crate::primitives::glob;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, ShardId};
use crate::store::rdb::DumpPayload;

pub const COMMANDS: &[Command] =
    &[
        Command::new("function", -2, Handler::Container(FUNCTION, None))
            .doc("", "Manages function libraries."),
    ];

const FUNCTION: &[Command] = &[
    ordered("function|load", -3, load)
        .flags(Flags::WRITE)
        .denyoom()
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .doc(
            "[REPLACE] function-code",
            "Loads a library, and returns its name.",
        ),
    ordered("function|delete", 3, delete)
        .flags(Flags::WRITE)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .doc("library-name", "Removes a library."),
    ordered("function|flush", -2, flush)
        .flags(Flags::WRITE)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .doc("[ASYNC | SYNC]", "Removes all libraries."),
    ordered("function|list", -2, list)
        .tips(&[Tip::RandomOrder])
        .doc(
            "[LIBRARYNAME library-name-pattern] [WITHCODE]",
            "Describes the libraries and their functions.",
        ),
    ordered("function|dump", 2, dump).doc("", "Serializes all libraries."),
    ordered("function|restore", -3, restore)
        .flags(Flags::WRITE)
        .denyoom()
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .doc(
            "serialized-value [FLUSH | APPEND | REPLACE]",
            "Loads what FUNCTION DUMP gave.",
        ),
    Command::new("function|stats", 2, Handler::Session(stats))
        .flags(WHILE_BUSY)
        .tips(&[Tip::RandomOutput, Tip::ToAllShards, Tip::SpecialResponse])
        .doc(
            "",
            "Describes the running function, and counts the libraries.",
        ),
    Command::new(
        "function|kill",
        2,
        Handler::Session(|context, _, reply| kill(context, ProgramKind::Function, reply)),
    )
    .flags(WHILE_BUSY)
    .tips(&[Tip::ToAllShards, Tip::OneSucceeded])
    .doc("", "Stops the running function, unless it has written."),
    Command::help("function|help"),
];

fn loading<'a>(
    context: &'a Context,
    db: &Db,
    args: &'a Args,
    clash: Clash,
    is_restore: bool,
) -> Loading<'a> {
    Loading {
        clash,
        memory_limit: context.lua_memory_limit(),
        command: (!db.is_replaying()).then_some((
            args,
            context.server.scripting.running_on(ShardId::default()),
        )),
        is_restore,
    }
}

fn note_change<'a>(db: &mut Db, words: impl IntoIterator<Item = &'a [u8]>) {
    db.shards()[0].stats().changes.add(1);
    db.log(|record| _ = record.word("FUNCTION").words(words));
}

fn load(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let last = args.len() - 1;
    if let Some(at) = (2..last).find(|&at| !args.is(at, "replace")) {
        return Err(Error::quoting(
            "ERR Unknown option given: ",
            args.get(at),
            "",
        ));
    }
    let clash = if last > 2 {
        Clash::Replace
    } else {
        Clash::Refuse
    };
    let loading = loading(context, db, &args, clash, false);
    let name =
        (context.server.scripting).change_libraries(|all| all.load(&[args.get(last)], loading))?;
    note_change(db, args.from(1));
    reply.bulk(name.as_bytes())
}

fn delete(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let name = String::from_utf8_lossy(args.get(2));
    if !(context.server.scripting).change_libraries(|all| all.remove(&name)) {
        return Err(Error::new("ERR Library not found"));
    }
    note_change(db, args.from(1));
    reply.ok()
}

fn flush(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 3 {
        return Err(args.subcommand_misuse());
    }
    let take = || context.server.scripting.change_libraries(std::mem::take);
    let misuse = "ERR FUNCTION FLUSH only supports SYNC|ASYNC option";
    super::flush(context, &args, take, misuse)?;
    note_change(db, args.from(1));
    reply.ok()
}

fn list(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut has_code = false;
    let mut pattern = None;
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        match &*option {
            b"WITHCODE" if !has_code => has_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern = Some(
                    options
                        .value()
                        .or(Err(Error::new("ERR library name argument was not given")))?,
                );
            }
            _ => return Err(Error::quoting("ERR Unknown argument ", options.last(), "")),
        }
    }
    let programs = context.server.scripting.programs();
    let chosen = programs.libraries.iter().filter(|library| {
        pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, library.name.as_bytes()))
    });
    let mut out = reply.array(chosen.clone().count());
    for library in chosen {
        out.map(3 + usize::from(has_code));
        out.field("library_name").bulk(library.name.as_bytes());
        out.field("engine").bulk(b"LUA");
        out.field("functions").array(library.functions.len());
        for function in &library.functions {
            let flags = function.flags.names();
            out.map(3);
            out.field("name").bulk(function.name.as_bytes());
            out.field("description")
                .bulk_or_null(function.description.as_deref());
            out.field("flags").set(flags.len());
            flags.into_iter().for_each(|flag| out.status(flag));
        }
        if has_code {
            out.field("library_code").bulk(&library.source);
        }
    }
    out.done()
}

fn dump(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    reply.bulk(&DumpPayload::of_libraries(
        context.server.scripting.programs().libraries.sources(),
    ))
}

fn restore(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 4 {
        return Err(args.subcommand_misuse());
    }
    let policy = args.optional(3).unwrap_or(b"APPEND");
    let clash = match &*Keyword::new(policy) {
        b"APPEND" => Clash::Refuse,
        b"REPLACE" => Clash::Replace,
        b"FLUSH" => Clash::Flush,
        _ => {
            return Err(Error::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let payload = DumpPayload::open(args.get(2)).or(Err(Error::new(
        "ERR DUMP payload version or checksum are wrong",
    )))?;
    let sources = payload
        .libraries()
        .or(Err(Error::new("ERR given type is not a function")))?;
    let loading = loading(context, db, &args, clash, true);
    (context.server.scripting).change_libraries(|all| all.load(&sources, loading))?;
    // The payload carries the lowest RDB version, so that every Redis and Valkey can read it.
    let portable = DumpPayload::of_libraries(sources.iter().map(|source| &source[..]));
    note_change(db, [b"RESTORE", &portable[..], policy]);
    reply.ok()
}

fn stats(context: &Context, _: Args, reply: Reply) -> Outcome {
    let scripting = &context.server.scripting;
    let stats = &scripting.stats;
    let mut out = reply.map(2);
    let rank = |(_, run): &(_, ScriptProgress)| (run.kind == ProgramKind::Function, run.elapsed);
    match scripting.running().max_by_key(rank) {
        None => out.field("running_script").null(),
        Some((_, progress)) if progress.kind == ProgramKind::Script => {
            return Err(progress.kind.busy());
        }
        Some((shard, progress)) => {
            let command = scripting.running_on(shard).command();
            out.field("running_script").map(3);
            out.field("name").bulk(&command[1]);
            out.field("command").array(command.len());
            command.iter().for_each(|word| out.bulk(word));
            out.field("duration_ms")
                .int(progress.elapsed.as_millis() as i64);
        }
    }
    out.field("engines").map(1);
    out.field("LUA").map(2);
    out.field("libraries_count")
        .int(stats.libraries.get() as i64);
    out.field("functions_count")
        .int(stats.functions.get() as i64);
    out.done()
}
