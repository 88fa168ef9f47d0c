//! SCRIPT.EXPLAIN, which tells an operator why a script or a function holds all shards while it runs.

use std::cmp::Reverse;

use super::run::NO_SCRIPT;
use super::scripts::ordered;
use crate::catalog::{Args, Flags, Tip};
use crate::commands::{Command, Context};
use crate::lua::{Library, Proof, Script, ScriptFlags, Sha};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;

/// With no argument, this many scripts and libraries are listed at most.
const MOST_LISTED: usize = 20;

pub const COMMANDS: &[Command] = &[ordered("script.explain", -1, explain)
    .flags(Flags::STALE)
    .tips(&[Tip::RandomOutput])
    .doc(
        "[sha1 | function]",
        "Says whether a cached script or a function runs in parallel, and if not why. With no argument, it lists the scripts and libraries that have most often held all shards.",
    )];

/// A script or a library.
struct Subject<'a> {
    /// The field that names it, and that field's value.
    name: (&'static str, &'a [u8]),
    proof: &'a Proof,
    may_cross_slots: bool,
    serial_runs: u64,
}

impl<'a> Subject<'a> {
    fn script(script: &'a Script) -> Self {
        Self {
            name: ("sha1", &script.sha.0),
            proof: script.proof(),
            may_cross_slots: script.flags.may_cross_slots(),
            serial_runs: script.serial_runs.get(),
        }
    }

    fn library(library: &'a Library, mut flags: impl Iterator<Item = ScriptFlags>) -> Self {
        Self {
            name: ("library", library.name.as_bytes()),
            proof: &library.proof,
            may_cross_slots: flags.any(ScriptFlags::may_cross_slots),
            serial_runs: library.serial_runs.get(),
        }
    }
}

fn explain(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let programs = context.server.scripting.programs();
    let subjects = match args.len() {
        1 => {
            let scripts = programs
                .cache
                .scripts()
                .filter(|it| it.serial_runs.get() > 0);
            let libraries = programs
                .libraries
                .iter()
                .filter(|it| it.serial_runs.get() > 0);
            let libraries =
                libraries.map(|it| Subject::library(it, it.functions.iter().map(|it| it.flags)));
            let mut all: Vec<_> = scripts
                .map(|it| Subject::script(it))
                .chain(libraries)
                .collect();
            all.sort_by_key(|subject| (Reverse(subject.serial_runs), subject.name));
            all.truncate(MOST_LISTED);
            all
        }
        2 => {
            let script = Sha::parse(args.get(1)).and_then(|sha| programs.cache.find(&sha));
            let library = (programs.libraries.find(args.get(1)))
                .map(|(library, function)| Subject::library(library, [function.flags].into_iter()));
            vec![
                script
                    .map(|it| Subject::script(it))
                    .or(library)
                    .ok_or(NO_SCRIPT)?,
            ]
        }
        _ => return Err(Error::arity("script.explain")),
    };
    let mut out = reply.array(subjects.len());
    for subject in subjects {
        describe(&mut out, subject, context.config.cluster.is_enabled);
    }
    out.done()
}

fn describe(out: &mut Encoder, subject: Subject, is_clustered: bool) {
    let proof = subject.proof;
    let obstacle = proof.obstacle(is_clustered && !subject.may_cross_slots);
    let named = proof.line_of_named_command();
    let (shards, reason) = match (obstacle, named) {
        (Some(obstacle), _) => ("all", Some((obstacle.line, &obstacle.cause[..]))),
        (None, Some(line)) => (
            "varies",
            Some((line, "it takes a command's name from ARGV")),
        ),
        (None, None) => ("keys", None),
    };
    out.map(4);
    out.field(subject.name.0).bulk(subject.name.1);
    out.field("shards").bulk(shards.as_bytes());
    let reason = reason.map(|(line, cause)| format!("line {line}: {cause}"));
    out.field("reason")
        .bulk_or_null(reason.as_ref().map(String::as_bytes));
    out.field("serial_runs").int(subject.serial_runs as i64);
}
