//! Commands about the connection itself.

mod client;
mod client_filters;
mod client_list;
mod handshake;
mod redirect;
mod tracking;

pub use self::redirect::redirection;
pub use self::tracking::stop_tracking;
use super::{Command, Context, Family, Handler, Verb};
use crate::catalog::{Args, Categories, DatabaseUse, Flags, Tip, Traits};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Protocol, Reply};
use crate::state::clients::{Ending, Mode};
use crate::store::keyspace::{DbIndex, Settings};

pub const FAMILY: Family = Family {
    group: "connection",
    category: Categories::CONNECTION,
    tables: &[COMMANDS, handshake::COMMANDS, client::COMMANDS],
};

/// What a client may do before it has given a password.
const BEFORE_AUTH: Flags = Flags::ANY_TIME
    .union(Flags::NOSCRIPT)
    .union(Flags::FAST)
    .union(Flags::NO_AUTH)
    .union(Flags::ALLOW_BUSY);

const COMMANDS: &[Command] = &[
    Command::new("ping", -1, Handler::Session(ping))
        .fast()
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .traits(Traits::IN_SENTINEL)
        .traits(Traits::WHILE_SUBSCRIBED)
        .traits(Traits::HEALTH_CHECK)
        .doc("[message]", "Replies PONG, or the message."),
    Command::new(
        "echo",
        2,
        Handler::Session(|_, args, reply| reply.bulk(args.get(1))),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .doc("message", "Replies with the message."),
    Command::new("select", 2, Handler::Session(select))
        .flags(Flags::ANY_TIME)
        .fast()
        .traits(Traits::SELECTS_DATABASE)
        .databases(DatabaseUse::Named(|_, at| at == 1))
        .doc("index", "Chooses the database that later commands use."),
    Command::new("quit", -1, Handler::Session(quit))
        .flags(BEFORE_AUTH)
        .traits(Traits::IN_SENTINEL)
        .traits(Traits::WHILE_SUBSCRIBED)
        .traits(Traits::NEVER_QUEUED)
        .doc("", "Closes the connection once its replies are sent."),
    Command::new("reset", 1, Handler::Control(Verb::Reset))
        .flags(BEFORE_AUTH)
        .traits(Traits::WHILE_SUBSCRIBED)
        .doc("", "Returns the connection to its state when new."),
];

pub fn parse_db_index(text: &[u8], settings: &Settings) -> Result<DbIndex, Error> {
    let index = parse_int(text).ok_or(Error::NOT_INTEGER)?;
    if i32::try_from(index).is_err() {
        return Err(Error::new(
            "ERR value is out of range, value must between -2147483648 and 2147483647",
        ));
    }
    settings.database(index).ok_or(Error::NO_SUCH_DB)
}

/// The database that SELECT names.
pub fn selected(args: &Args, settings: &Settings) -> Result<DbIndex, Error> {
    if args.int(1).is_ok_and(|index| index != 0) {
        settings.check_standalone("SELECT")?;
    }
    parse_db_index(args.get(1), settings)
}

fn ping(context: &Context, args: Args, reply: Reply) -> Outcome {
    let mode = context.client.mode();
    match args.len() {
        1 | 2 if mode.subscribed && mode.protocol == Protocol::Resp2 => {
            reply.bulks([b"pong", args.optional(1).unwrap_or_default()].into_iter())
        }
        1 => reply.status("PONG"),
        2 => reply.bulk(args.get(1)),
        _ => Err(Error::arity("ping")),
    }
}

fn select(context: &Context, args: Args, reply: Reply) -> Outcome {
    let db = selected(&args, &context.config.data)?;
    context.client.change_mode(|mode| mode.db = db);
    reply.ok()
}

fn quit(context: &Context, _: Args, reply: Reply) -> Outcome {
    context
        .client
        .change_mode(|mode| mode.ending = Ending::Close);
    reply.ok()
}

/// The session has already ended its transaction, watch, tracking and subscriptions.
pub fn reset(context: &Context, _: Args, reply: Reply) -> Outcome {
    context.client.change_mode(|mode| *mode = Mode::default());
    context
        .server
        .acl
        .greet(&context.server.clients, context.client);
    context.client.names().name.clear();
    let activity = &context.client.activity;
    [
        &activity.is_monitor,
        &activity.is_asking,
        &activity.is_spared,
        &activity.reads_from_replica,
    ]
    .into_iter()
    .for_each(|flag| flag.set(0));
    reply.status("RESET")
}
