//! CONFIG: reading and changing directives while the server runs.

use super::OPERATOR;
use super::persistence::ask;
use crate::catalog::{Args, Tip};
use crate::commands::{Command, Context, Handler};
use crate::config::{ConfigChange, Flags, Setting};
use crate::primitives::glob;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::control::ControlRequest;
use crate::store::keyspace::{Db, Slot};

pub const COMMANDS: &[Command] =
    &[
        Command::new("config", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Reads and changes the configuration."),
    ];

const SUBCOMMANDS: &[Command] = &[
    Command::new("config|get", -3, Handler::Session(get))
        .flags(OPERATOR)
        .doc(
            "parameter [parameter ...]",
            "Returns the directives that match any of the patterns.",
        ),
    Command::new("config|set", -4, Handler::Server(set))
        .flags(OPERATOR)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .secret_if(is_secret_value)
        .doc(
            "parameter value [parameter value ...]",
            "Changes directives, all of them or none.",
        ),
    Command::new("config|rewrite", 2, Handler::Server(rewrite))
        .flags(OPERATOR)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .doc(
            "",
            "Brings the configuration file up to date, and keeps its comments.",
        ),
    Command::new("config|resetstat", 2, Handler::Server(resetstat))
        .flags(OPERATOR)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .doc("", "Sets the counters of INFO to zero."),
    Command::help("config|help"),
];

fn get(context: &Context, args: Args, reply: Reply) -> Outcome {
    let config = context.server.config.current();
    let mut out = reply.encoder();
    out.counted(Encoder::map, |pairs| {
        let mut count = 0;
        for directive in Setting::all() {
            for name in directive.names().map(str::as_bytes) {
                let Some(pattern) = args.from(2).find(|pattern| match directive.is_hidden() {
                    true => pattern.eq_ignore_ascii_case(name),
                    false => glob::matches_ignoring_case(pattern, name),
                }) else {
                    continue;
                };
                // A name that was spelled out comes back as the client spelled it.
                pairs.bulk(if pattern.eq_ignore_ascii_case(name) {
                    pattern
                } else {
                    name
                });
                pairs.bulk(&directive.get(&config));
                count += 1;
            }
        }
        count
    });
    out.done()
}

fn set(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let server = context.server;
    let mut change = ConfigChange::new(
        server.config.current(),
        context.client.endpoints.remote.is_local(),
        args.pairs(2),
    )?;
    if !context.may_defer || server.status.get().contains(StatusFlags::LOADING) {
        change.skip_preparation()?;
    }
    // With nothing to prepare, the change takes effect at once, even if the control thread is stuck on a disk.
    if change.needs.is_empty() {
        // The groups hand on their counts if they are declared again.
        db.publish();
        server.commit(&change)?;
    }
    let is_for_cluster = change.concerns_cluster() && context.config.cluster.is_enabled;
    let deferred = (is_for_cluster || change.concerns_control_thread()).then(|| context.defer());
    let Some(deferred) = deferred.flatten() else {
        return reply.ok();
    };
    server
        .control
        .ask(ControlRequest::Reconfigure(Box::new(change), deferred));
    reply.encoder().done()
}

fn rewrite(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    if context.config.file.is_none() {
        return Err(Error::new(
            "ERR The server is running without a config file",
        ));
    }
    ask(context, ControlRequest::RewriteConfig, reply, "OK")
}

fn resetstat(context: &Context, db: &mut Db, _: Args, reply: Reply) -> Outcome {
    db.publish();
    context.server.stats.reset();
    db.reset_samples();
    context.server.diagnostics.slow_log().totals = Default::default();
    context.server.replication.counts.reset();
    context.server.diagnostics.slot_stats.reset(Slot::all());
    context.server.scripting.stats.evicted_scripts.reset();
    reply.ok()
}

/// Whether an argument of CONFIG SET follows the name of a directive that holds a password or a user's name.
fn is_secret_value(args: &Args, at: usize) -> bool {
    if at <= 2 {
        return false;
    }
    let name = args.get(at - 1).to_ascii_lowercase();
    match Setting::find(&name) {
        Some(setting) => setting.has(Flags::SECRET),
        // The command will fail, but a misspelled name, or Valkey's name, may still be followed by a secret.
        None => ["pass", "auth", "masteruser", "primaryuser"]
            .iter()
            .any(|ending| name.ends_with(ending.as_bytes())),
    }
}
