//! CONFIG: reading and changing directives while the server runs.

use super::OPERATOR;
use super::persistence::ask;
use crate::catalog::{Args, Tip};
use crate::commands::{Command, Context, Handler};
use crate::config::{Access, Config, Setting};
use crate::primitives::glob;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::control::{ControlRequest, NetworkChange};
use crate::store::keyspace::Db;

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

fn set(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let failure = Error::config_set;
    let before = context.server.config.current();
    let mut changes = Vec::<(Setting, &[u8])>::new();
    for (name, value) in args.pairs(2) {
        let unknown = || {
            Error::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '",
                name,
                "'",
            )
        };
        let directive = Setting::find(name).ok_or_else(unknown)?;
        // Tools that apply a whole configuration also set what is fixed, to the value that it has.
        let is_unchanged = || directive.get(&before) == value;
        match directive.access() {
            Access::AtStart if !is_unchanged() => {
                return Err(failure(name, "can't set immutable config"));
            }
            Access::Protected => return Err(failure(name, "can't set protected config")),
            _ if changes
                .iter()
                .any(|(earlier, _)| earlier.name() == directive.name()) =>
            {
                return Err(failure(name, "duplicate parameter"));
            }
            _ => changes.push((directive, value)),
        }
    }
    let mut config = Config::clone(&before);
    for &(directive, value) in &changes {
        let outcome = directive.set(&mut config, value);
        outcome.map_err(|reason| failure(directive.name().as_bytes(), &reason))?;
    }
    let possible = config.machine.max_clients();
    if config.maxclients > possible {
        let reason = "The operating system is not able to handle the specified number of clients";
        return Err(failure(
            b"maxclients",
            &format!("{reason}, try with {possible}"),
        ));
    }
    let uses_tls = config.tls.is_used() || before.tls.is_used();
    let mut settings = changes.iter().map(|&(directive, _)| directive);
    let reloader = settings.find(|directive| uses_tls && directive.reloads_tls());
    let reloader = reloader.map(Setting::name);
    if config.port != before.port || reloader.is_some() {
        let is_loading = context.server.status.get().contains(StatusFlags::LOADING);
        let deferred = (!is_loading).then(|| context.defer()).flatten();
        let deferred = deferred.ok_or(failure(
            reloader.unwrap_or("port").as_bytes(),
            "can't be set in a transaction or while loading",
        ))?;
        let change = Box::new(NetworkChange {
            before,
            after: config,
            reloader,
        });
        context
            .server
            .control
            .ask(ControlRequest::ChangeNetwork(change, deferred));
        return reply.encoder().done();
    }
    let concerns_files = config.persistence != before.persistence;
    context.server.reconfigure(config);
    if concerns_files && let Some(deferred) = context.defer() {
        context
            .server
            .control
            .ask(ControlRequest::Reconfigure(before, deferred));
        return reply.encoder().done();
    }
    reply.ok()
}

fn rewrite(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    if context.config.file.is_none() {
        return Err(Error::new(
            "ERR The server is running without a config file",
        ));
    }
    ask(context, ControlRequest::RewriteConfig, reply, "OK")
}

fn resetstat(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    context.server.stats.reset();
    context.server.replication.counts.reset();
    context.server.scripting.figures.evicted_scripts.reset();
    reply.ok()
}

/// Whether an argument of CONFIG SET follows the name of a directive that holds a password or a user's name.
fn is_secret_value(args: &Args, at: usize) -> bool {
    let name = (at > 2).then(|| args.get(at - 1).to_ascii_lowercase());
    let endings = ["pass", "auth", "masteruser", "primaryuser"];
    name.is_some_and(|name| {
        endings
            .iter()
            .any(|ending| name.ends_with(ending.as_bytes()))
    })
}
