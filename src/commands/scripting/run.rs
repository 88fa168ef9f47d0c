//! The commands that run a script or a function.

use super::caller::Caller;
use crate::catalog::{Args, CommandSpec, Flags, KeySpec, KeyUse, ProgramName, Registry};
use crate::commands::checks::Writes;
use crate::commands::{Command, Context, Handler, ServerHandler};
use crate::lua::{Invocation, Program, Retention, ScriptFlags, Scripting, Sha, of_script};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::diagnostics::{Call, CalledBy};
use crate::store::keyspace::{Db, Slot};

const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");
const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";
const BY_NAME: &str = "function numkeys [key [key ...]] [arg [arg ...]]";

pub const COMMANDS: &[Command] = &[
    writing("eval", eval)
        .running(ProgramName::Source)
        .doc(BY_SOURCE, "Runs a Lua script, atomically."),
    writing("evalsha", evalsha)
        .running(ProgramName::Digest)
        .doc(BY_DIGEST, "Runs a cached script."),
    writing("fcall", fcall)
        .running(ProgramName::Function)
        .doc(BY_NAME, "Runs a function, atomically."),
    reading("eval_ro", eval)
        .running(ProgramName::Source)
        .doc(BY_SOURCE, "Runs a Lua script, which may not write."),
    reading("evalsha_ro", evalsha)
        .running(ProgramName::Digest)
        .doc(BY_DIGEST, "Runs a cached script, which may not write."),
    reading("fcall_ro", fcall)
        .running(ProgramName::Function)
        .doc(BY_NAME, "Runs a function that has the flag `no-writes`."),
];

const fn writing(name: &'static str, handler: ServerHandler) -> Command {
    const KEYS: &[KeySpec] = &[KeySpec::counted(2, 1, KeyUse::RW_ACCESS_UPDATE)];
    let flags = Flags::NOSCRIPT
        .union(Flags::STALE)
        .union(Flags::SKIP_MONITOR)
        .union(Flags::NO_MANDATORY_KEYS);
    Command::new(name, -3, Handler::Script(handler))
        .flags(flags)
        .keys(KEYS)
}

const fn reading(name: &'static str, handler: ServerHandler) -> Command {
    const KEYS: &[KeySpec] = &[KeySpec::counted(2, 1, KeyUse::RO_ACCESS)];
    writing(name, handler).flags(Flags::READONLY).keys(KEYS)
}

/// The flags of the program that a command would run, as far as they can be told without waiting.
#[cold]
pub fn script_flags(scripting: &Scripting, command: &CommandSpec, args: &Args) -> ScriptFlags {
    let name = args.get(1);
    let programs = || scripting.programs_if_idle();
    let declared = match command.program {
        Some(ProgramName::Source) => of_script(name).ok().map(|(flags, _)| flags),
        Some(ProgramName::Digest) => Sha::parse(name).and_then(|sha| programs()?.cache.flags(sha)),
        _ => programs().and_then(|mut programs| Some(programs.function(name)?.flags)),
    };
    let flags = declared.unwrap_or(ScriptFlags::UNDECLARED);
    match command.flags.contains(Flags::READONLY) {
        true => flags | ScriptFlags::NO_WRITES,
        false => flags,
    }
}

fn eval(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = announce(context, db, &args);
    let keys = key_count(&args, Error::NOT_INTEGER)?;
    let scripting = &context.server.scripting;
    let limit = context.lua_memory_limit();
    let mut programs = scripting.programs();
    let (sha, evicted) = programs
        .cache
        .add(args.get(1), Retention::Evictable, limit)?;
    scripting.stats.evicted_scripts.add(evicted);
    let program = programs.script(&sha).expect("it was just added");
    run(context, db, command, program, (&args, keys), reply)
}

fn evalsha(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = announce(context, db, &args);
    let sha = Sha::parse(args.get(1)).ok_or(NO_SCRIPT)?;
    let keys = key_count(&args, Error::NOT_INTEGER)?;
    let mut programs = context.server.scripting.programs();
    let program = programs.script(&sha).ok_or(NO_SCRIPT)?;
    run(context, db, command, program, (&args, keys), reply)
}

fn fcall(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = announce(context, db, &args);
    let mut programs = context.server.scripting.programs();
    let Some(program) = programs.function(args.get(1)) else {
        return Err(programs.libraries.missing(args.get(1)));
    };
    let keys = key_count(&args, Error::new("ERR Bad number of keys provided"))?;
    run(context, db, command, program, (&args, keys), reply)
}

/// MONITOR shows the command before those that it calls. Returns the command.
#[inline]
fn announce(context: &Context, db: &Db, args: &Args) -> &'static CommandSpec {
    let found = Registry::served()
        .find(args.get(0))
        .or_else(|| Registry::get().find(args.get(0)));
    let command = found.expect("it was found before");
    let monitors = &context.server.diagnostics.monitors;
    if monitors.any() {
        monitors.show_from(
            &context.observation(),
            &Call::untimed(context.client, command, *args, db.index()),
            CalledBy::Client,
        );
    }
    command
}

#[inline]
fn key_count(args: &Args, not_a_number: Error) -> Result<usize, Error> {
    match usize::try_from(parse_int(args.get(2)).ok_or(not_a_number)?) {
        Ok(keys) if keys <= args.len() - 3 => Ok(keys),
        Ok(_) => Err(Error::new(
            "ERR Number of keys can't be greater than number of args",
        )),
        Err(_) => Err(Error::new("ERR Number of keys can't be negative")),
    }
}

fn run(
    context: &Context,
    db: &mut Db,
    command: &CommandSpec,
    program: Program,
    (args, keys): (&Args, usize),
    reply: Reply,
) -> Outcome {
    let flags = program.flags;
    let is_read_only = command.flags.contains(Flags::READONLY);
    if !flags.contains(ScriptFlags::ALLOW_STALE)
        && context.server.status.get().contains(StatusFlags::STALE)
    {
        return Err(Error::STALE);
    }
    if flags.contains(ScriptFlags::NO_CLUSTER) && context.config.cluster.is_enabled {
        return Err(Error::new(
            "ERR Can not run script on cluster, 'no-cluster' flag is set.",
        ));
    }
    let writes = if flags.contains(ScriptFlags::NO_WRITES)
        || (is_read_only && flags == ScriptFlags::UNDECLARED)
    {
        Writes::Forbidden
    } else if is_read_only {
        return Err(Error::new(
            "ERR Can not execute a script with write flag using *_ro command.",
        ));
    } else if flags == ScriptFlags::UNDECLARED {
        Writes::Unchecked
    } else {
        // A script that has said that it writes is refused whole, or not at all.
        context.check_writable(db)?;
        if !flags.contains(ScriptFlags::ALLOW_OOM) {
            context.check_memory(db)?;
        }
        Writes::Allowed
    };
    let invocation = Invocation {
        args,
        keys,
        running: &context.server.scripting.running,
        memory_limit: context.lua_memory_limit(),
    };
    // The reply needs no limit of its own, because Lua's memory is limited.
    let mut out = reply.unbounded().encoder();
    let mut caller = Caller::new(context, db, args.router(), writes);
    if context.config.cluster.is_enabled {
        caller.rights.slot = (keys > 0).then(|| Slot::of(args.get(3)));
        caller.rights.may_cross_slots =
            flags.intersects(ScriptFlags::UNDECLARED | ScriptFlags::ALLOW_CROSS_SLOT_KEYS);
    }
    let start = out.written().len();
    let is_counted = program.run(invocation, &mut caller, &mut out);
    caller.finish();
    match out.written()[start..].strip_prefix(b"-") {
        Some(_) if is_counted => context.poster.calls.note_failed_call(command.id),
        Some(text) => context.poster.calls.note_failure(Some(command.id), text),
        None => {}
    }
    out.done()
}
