//! CONFIG: reading and changing directives while the server runs.

use super::OPERATOR;
use crate::commands::{Args, Command, Context, Handler};
use crate::config::{Access, Config, Directive};
use crate::glob;
use crate::keyspace::Db;
use crate::persistence::Request;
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
        for directive in Directive::all() {
            for name in directive.names().map(str::as_bytes) {
                let Some(pattern) = args
                    .from(2)
                    .find(|pattern| glob::matches_ignoring_case(pattern, name))
                else {
                    continue;
                };
                // A name that was spelled out comes back as the client spelled it.
                pairs.bulk(if pattern.eq_ignore_ascii_case(name) {
                    pattern
                } else {
                    name
                });
                pairs.bulk(&(directive.get)(&config));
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
    let failure = |name: &[u8], reason: &str| {
        Error::quoting(
            "ERR CONFIG SET failed (possibly related to argument '",
            name,
            &format!("') - {reason}"),
        )
    };
    let mut changes = Vec::<(&Directive, &[u8])>::new();
    for (name, value) in args.pairs(2) {
        let unknown = || {
            Error::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '",
                name,
                "'",
            )
        };
        let directive = Directive::find(name).ok_or_else(unknown)?;
        match directive.access {
            Access::AtStart => return Err(failure(name, "can't set immutable config")),
            Access::Protected => return Err(failure(name, "can't set protected config")),
            Access::Live
                if changes
                    .iter()
                    .any(|(earlier, _)| earlier.name == directive.name) =>
            {
                return Err(failure(name, "duplicate parameter"));
            }
            Access::Live => changes.push((directive, value)),
        }
    }
    let mut config = Config::clone(&context.admin.config.current());
    for (directive, value) in changes {
        (directive.set)(&mut config, value)
            .map_err(|reason| failure(directive.name.as_bytes(), &reason))?;
    }
    let concerns_files = config.persistence != context.admin.config.current().persistence;
    context.admin.config.replace(config);
    if concerns_files && let Some(promise) = context.defer() {
        context.admin.storage.ask(Request::Reconfigure(promise));
        return reply.encoder().done();
    }
    reply.ok()
}

fn resetstat(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    context.admin.stats.reset();
    reply.ok()
}
