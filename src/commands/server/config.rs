//! CONFIG: reading and changing directives while the server runs.

use super::OPERATOR;
use super::persistence::ask;
use crate::commands::{Args, Command, Context, Handler};
use crate::config::{Access, Config, Setting};
use crate::glob;
use crate::keyspace::Db;
use crate::obstacles::Obstacles;
use crate::persistence::{NetworkChange, Request};
use crate::resp::{Encoder, Error, Outcome, Reply};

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
        .doc(
            "parameter value [parameter value ...]",
            "Changes directives, all of them or none.",
        ),
    Command::new("config|rewrite", 2, Handler::Server(rewrite))
        .flags(OPERATOR)
        .doc(
            "",
            "Brings the configuration file up to date, and keeps its comments.",
        ),
    Command::new("config|resetstat", 2, Handler::Server(resetstat))
        .flags(OPERATOR)
        .doc("", "Sets the counters of INFO to zero."),
    Command::help("config|help"),
];

fn get(context: &Context, args: Args, reply: Reply) -> Outcome {
    let config = context.admin.config.current();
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
    let before = context.admin.config.current();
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
        let is_loading = context
            .admin
            .storage
            .obstacles()
            .contains(Obstacles::LOADING);
        let promise = (!is_loading).then(|| context.defer()).flatten();
        let promise = promise.ok_or(failure(
            reloader.unwrap_or("port").as_bytes(),
            "can't be set in a transaction or while loading",
        ))?;
        let change = Box::new(NetworkChange {
            before,
            after: config,
            reloader,
        });
        context
            .admin
            .storage
            .ask(Request::ChangeNetwork(change, promise));
        return reply.encoder().done();
    }
    let concerns_files = config.persistence != before.persistence;
    context.admin.reconfigure(config);
    if concerns_files && let Some(promise) = context.defer() {
        context
            .admin
            .storage
            .ask(Request::Reconfigure(before, promise));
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
    ask(context, Request::RewriteConfig, reply, "OK")
}

fn resetstat(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    context.admin.stats.reset();
    context.admin.replication.counts.reset();
    context.admin.scripting.figures.evicted_scripts.reset();
    reply.ok()
}
