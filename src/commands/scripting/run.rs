//! The commands that run a script or a function.

use super::caller::Caller;
use crate::catalog::{Args, CommandSpec, Flags, KeySpec, KeyUse, ProgramName, Registry};
use crate::commands::checks::Writes;
use crate::commands::{Command, Context, Handler, ServerHandler};
use crate::lua::{
    Invocation, Program, Retention, Runner, ScriptFlags, Scripting, Setting, Sha, of_script,
};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::diagnostics::{Call, CalledBy};
use crate::store::keyspace::{Db, Slot};

pub(super) const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");
const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";
const BY_NAME: &str = "function numkeys [key [key ...]] [arg [arg ...]]";

pub const COMMANDS: &[Command] = &[
    writing("eval", eval)
        .running(ProgramName::Source)
        .doc(BY_SOURCE, "Runs a Lua script, atomically."),
    writing("evalsha", eval)
        .running(ProgramName::Digest)
        .doc(BY_DIGEST, "Runs a cached script."),
    writing("fcall", fcall)
        .running(ProgramName::Function)
        .doc(BY_NAME, "Runs a function, atomically."),
    reading("eval_ro", eval)
        .running(ProgramName::Source)
        .doc(BY_SOURCE, "Runs a Lua script, which may not write."),
    reading("evalsha_ro", eval)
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
        Some(ProgramName::Digest) => {
            Sha::parse(name).and_then(|sha| Some(programs()?.cache.find(&sha)?.flags))
        }
        _ => programs().and_then(|programs| Some(programs.libraries.find(name)?.1.flags)),
    };
    let flags = declared.unwrap_or(ScriptFlags::UNDECLARED);
    match command.flags.contains(Flags::READONLY) {
        true => flags | ScriptFlags::NO_WRITES,
        false => flags,
    }
}

/// Gives `work` the interpreter of the first shard that is held.
#[inline]
pub(super) fn with_runner<'d, T>(
    context: &Context,
    db: &mut Db<'d>,
    work: impl FnOnce(&mut Db<'d>, &mut Runner, Setting) -> T,
) -> T {
    let scripting = &context.server.scripting;
    let setting = Setting {
        scripting,
        memory_limit: context.lua_memory_limit(),
        is_parallel: db.shards().len() < context.config.shards,
    };
    scripting.with_runner(db.shards()[0].id(), |runner| work(db, runner, setting))
}

/// Runs EVAL, EVALSHA and their read-only forms.
fn eval(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = announce(context, db, &args);
    let source = (command.program == Some(ProgramName::Source)).then(|| args.get(1));
    let sha = (context.digest.copied())
        .or_else(|| source.map(Sha::of))
        .or_else(|| Sha::parse(args.get(1)))
        .ok_or(NO_SCRIPT)?;
    let keys = key_count(&args, Error::NOT_INTEGER)?;
    with_runner(context, db, |db, runner, setting| {
        let prepared = match runner.prepare(&sha, setting)? {
            Some(prepared) => prepared,
            None => runner.add(sha, source.ok_or(NO_SCRIPT)?, Retention::Evictable, setting)?,
        };
        let (script, program) = runner.program(prepared, setting.scripting);
        if !context.is_confined {
            script.serial_runs.add(1);
        }
        run(context, db, command, program, (&args, keys), reply)
    })
}

fn fcall(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = announce(context, db, &args);
    let name = args.get(1);
    let call = |db: &mut Db, program: Program| {
        let keys = key_count(&args, Error::new("ERR Bad number of keys provided"))?;
        run(context, db, command, program, (&args, keys), reply)
    };
    if db.shards().len() < context.config.shards {
        return with_runner(context, db, |db, runner, setting| {
            call(db, runner.function(name, setting)?)
        });
    }
    let libraries = &mut context.server.scripting.programs().libraries;
    let Some((library, program)) = libraries.program(name) else {
        return Err(libraries.missing(name));
    };
    library.serial_runs.add((!context.is_confined).into());
    call(db, program)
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
            (args.from(3).take(keys)).try_for_each(|key| db.check_group(key, 1))?;
        }
        Writes::Allowed
    };
    match context.is_confined {
        true => context.poster.parallel_scripts.add(1),
        false => context.poster.serial_scripts.add(1),
    }
    let scripting = &context.server.scripting;
    let memory_limit = context.lua_memory_limit();
    let is_parallel = db.shards().len() < context.config.shards;
    let invocation = Invocation {
        args,
        keys,
        running: scripting.running_on(db.shards()[0].id()),
        memory_limit,
        large_runs: is_parallel.then(|| scripting.large_runs(memory_limit)),
    };
    // The reply needs no limit of its own, because Lua's memory is limited.
    let mut out = reply.unbounded().encoder();
    let mut caller = Caller::new(context, db, args.router(), writes);
    if context.config.cluster.is_enabled {
        caller.rights.slot = (keys > 0).then(|| Slot::of(args.get(3)));
        caller.rights.may_cross_slots = flags.may_cross_slots();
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
