//! SCRIPT.EXPLAIN, which tells an operator why a script holds all shards while it runs.

use std::cmp::Reverse;

use super::run::NO_SCRIPT;
use super::scripts::ordered;
use crate::catalog::{Args, Flags, Tip};
use crate::commands::{Command, Context};
use crate::lua::{Script, Sha};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;

/// With no digest, this many scripts are listed at most.
const MOST_LISTED: usize = 20;

pub const COMMANDS: &[Command] = &[ordered("script.explain", -1, explain)
    .flags(Flags::STALE)
    .tips(&[Tip::RandomOutput])
    .doc(
        "[sha1]",
        "Says whether a cached script runs in parallel, and if not why. With no digest, it lists the scripts that have most often held all shards.",
    )];

fn explain(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let programs = context.server.scripting.programs();
    let scripts = match args.len() {
        1 => {
            let mut scripts: Vec<_> = programs.cache.scripts().collect();
            scripts.retain(|script| script.serial_runs.get() > 0);
            scripts.sort_by_key(|script| (Reverse(script.serial_runs.get()), script.sha.0));
            scripts.truncate(MOST_LISTED);
            scripts
        }
        2 => {
            let found = Sha::parse(args.get(1)).and_then(|sha| programs.cache.find(&sha));
            vec![found.ok_or(NO_SCRIPT)?]
        }
        _ => return Err(Error::arity("script.explain")),
    };
    let mut out = reply.array(scripts.len());
    for script in scripts {
        describe(&mut out, script, context.config.cluster.is_enabled);
    }
    out.done()
}

fn describe(out: &mut Encoder, script: &Script, is_clustered: bool) {
    let proof = script.proof();
    let obstacle = proof.obstacle(is_clustered && !script.flags.may_cross_slots());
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
    out.field("sha1").bulk(&script.sha.0);
    out.field("shards").bulk(shards.as_bytes());
    let reason = reason.map(|(line, cause)| format!("line {line}: {cause}"));
    out.field("reason")
        .bulk_or_null(reason.as_ref().map(String::as_bytes));
    out.field("serial_runs")
        .int(script.serial_runs.get() as i64);
}
