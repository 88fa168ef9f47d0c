//! AUTH and HELLO.

use super::BEFORE_AUTH;
use super::client::check_name;
use crate::catalog::{Args, Flags, Traits};
use crate::commands::{Command, Context, Handler, REDIS_VERSION};
use crate::config::users::{DEFAULT_USER, INTERNAL_USER, Password, Reason, Site};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Protocol, Reply};

const UNLOGGED: Flags = BEFORE_AUTH;

pub const COMMANDS: &[Command] = &[
    Command::new("auth", -2, Handler::Session(auth))
        .flags(UNLOGGED)
        .traits(Traits::IN_SENTINEL)
        .secret_if(|_, at| at > 0)
        .doc(
            "[username] password",
            "Logs in as a user, or as the default one.",
        ),
    Command::new("hello", -1, Handler::Session(hello))
        .flags(UNLOGGED)
        .traits(Traits::IN_SENTINEL)
        .traits(Traits::CHANGES_PROTOCOL)
        .secret_if(|args, at| args.follows(at, "auth", 2))
        .doc(
            "[protover [AUTH username password] [SETNAME clientname]]",
            "Chooses RESP2 or RESP3, and describes the server.",
        ),
];

fn auth(context: &Context, args: Args, reply: Reply) -> Outcome {
    match args.len() {
        2 if context.server.acl.default_user().takes_any_password() => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        2 => log_in(context, &args, DEFAULT_USER, args.get(1))?,
        3 if args.get(1) == INTERNAL_USER => log_in_node(context, args.get(2))?,
        3 => log_in(context, &args, args.get(1), args.get(2))?,
        _ => return Err(Error::SYNTAX),
    }
    reply.ok()
}

fn log_in_node(context: &Context, password: &[u8]) -> Result<(), Error> {
    let server = context.server;
    let membership = (server.membership.get()).ok_or(Error::new(
        "ERR Cannot authenticate as an internal connection on non-cluster instances",
    ))?;
    if !membership.view().secret().matches(password) {
        return Err(Error::new("WRONGPASS invalid internal password"));
    }
    server.acl.log_in_node(&server.clients, context.client);
    Ok(())
}

fn log_in(context: &Context, args: &Args, name: &[u8], password: &[u8]) -> Result<(), Error> {
    let acl = &context.server.acl;
    let client = context.client;
    let password = Password::new(password);
    if acl.log_in(&context.server.clients, client, name, |user| {
        user.accepts(&password)
    }) {
        return Ok(());
    }
    let site = match context.is_on_shard() && !client.mode().subscribed {
        true => Site::Multi,
        false => Site::TopLevel,
    };
    acl.log.record(
        (context.config, context.now()),
        client,
        Reason::Auth,
        site,
        args.command(),
        name,
    );
    Err(Error::new(
        "WRONGPASS invalid username-password pair or user is disabled.",
    ))
}

fn hello(context: &Context, args: Args, reply: Reply) -> Outcome {
    let client = context.client;
    let protocol = match args.optional(1).map(parse_int) {
        None => client.mode().protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::new(
                "ERR Protocol version is not an integer or out of range",
            ));
        }
    };
    let mut credentials = None;
    let mut name = None;
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        match &*option {
            b"AUTH" if options.remaining() >= 2 => {
                credentials = Some((options.value()?, options.value()?))
            }
            b"SETNAME" if options.remaining() >= 1 => name = Some(check_name(options.value()?)?),
            _ => {
                return Err(Error::quoting(
                    "ERR Syntax error in HELLO option '",
                    options.last(),
                    "'",
                ));
            }
        }
    }
    if let Some((user, password)) = credentials {
        log_in(context, &args, user, password)?;
    }
    if client.is_locked_out() {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
             RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        client.names().name = name.to_vec();
    }
    client.change_mode(|mode| mode.protocol = protocol);

    let has_role = context.config.sentinel.is_none();
    let zone = &context.config.replication.availability_zone;
    let count = 6 + usize::from(has_role) + usize::from(!zone.is_empty());
    let mut fields = reply.in_protocol(protocol).map(count);
    fields.field("server").bulk(b"redis");
    fields.field("version").bulk(REDIS_VERSION.as_bytes());
    fields.field("proto").int(protocol as i64);
    fields.field("id").int(client.id.0 as i64);
    fields.field("mode").bulk(context.config.mode().as_bytes());
    let is_replica = context.server.replication.state().upstream.is_some();
    if has_role {
        fields
            .field("role")
            .bulk(if is_replica { b"replica" } else { b"master" });
    }
    crate::commands::extensions::write_modules(fields.field("modules"));
    if !zone.is_empty() {
        fields.field("availability_zone").bulk(zone);
    }
    fields.done()
}
