//! CLIENT: a connection's own name and settings.

use super::{client_list, redirect, tracking};
use crate::catalog::{Args, Flags, Keyword, Tip, Traits};
use crate::commands::table::SessionHandler;
use crate::commands::{Command, Context, Handler, blocking};
use crate::resp::{Error, Outcome, Reply};
use crate::state::clients::{Paused, Replies};
use crate::store::keyspace::Touch;

const OWN: Flags = Flags::ANY_TIME.union(Flags::NOSCRIPT);

/// The syntax that CLIENT LIST and CLIENT KILL share. It is a macro so that `concat!` can take it.
macro_rules! filters {
    () => {
        "[ID client-id [client-id ...]] [TYPE <NORMAL | MASTER | PRIMARY | SLAVE | REPLICA | PUBSUB>] \
         [USER username] [ADDR ip:port] [LADDR ip:port] [IP ip] [NAME name] [LIB-NAME libname] [LIB-VER libver] \
         [DB db] [FLAGS flags] [CAPA capabilities] [MAXAGE seconds] [IDLE seconds] [SKIPME <YES | NO>] \
         [NOT-ID client-id [client-id ...]] [NOT-TYPE type] [NOT-USER username] [NOT-ADDR ip:port] \
         [NOT-LADDR ip:port] [NOT-IP ip] [NOT-NAME name] [NOT-LIB-NAME libname] [NOT-LIB-VER libver] [NOT-DB db] \
         [NOT-FLAGS flags] [NOT-CAPA capabilities]"
    };
}

pub const COMMANDS: &[Command] =
    &[
        Command::new("client", -2, Handler::Container(SUBCOMMANDS, None))
            .traits(Traits::IN_SENTINEL)
            .traits(Traits::KEEPS_CACHING_CHOICE)
            .doc("", "Inspects and controls connections."),
    ];

const SUBCOMMANDS: &[Command] = &[
    own("client|caching", 3, tracking::caching).doc("<YES | NO>", "Says whether the next command's keys are tracked, in OPTIN or OPTOUT mode."),
    own("client|capa", -3, redirect::announce_capabilities).flags(Flags::ALLOW_BUSY)
        .doc("capability [capability ...]", "Says what the client can handle. With `redirect`, a replica sends it to the primary."),
    own("client|getname", 2, getname).doc("", "Returns the connection's name."),
    own("client|getredir", 2, tracking::getredir).doc("", "Returns the id of the connection that gets this one's invalidations."),
    own("client|id", 2, id).doc("", "Returns the connection's id."),
    own("client|info", 2, client_list::info).tips(&[Tip::RandomOutput]).doc("", "Describes the connection."),
    Command::new("client|kill", -3, Handler::Server(client_list::kill))
        .flags(OWN.union(Flags::ADMIN))
        .doc(
            concat!("[ip:port] ", filters!()),
            "Closes the connections that match every filter.",
        ),
    Command::new("client|list", -2, Handler::Service(client_list::list))
        .flags(OWN.union(Flags::ADMIN))
        .tips(&[Tip::RandomOutput]).doc(
            filters!(),
            "Describes the connections that match every filter.",
        ),
    own("client|no-evict", 3, no_evict)
        .flags(Flags::ADMIN)
        .doc("<ON | OFF>", "Marks the connection as never to be closed to save memory."),
    own("client|no-touch", 3, no_touch).doc("<ON | OFF>", "Stops the connection's commands marking keys as used."),
    own("client|pause", -3, pause).flags(Flags::ADMIN).doc("timeout [WRITE | ALL]", "Holds back all commands, or those that may write, for some milliseconds."),
    own("client|unpause", 2, unpause).flags(Flags::ADMIN).doc("", "Ends a pause."),
    own("client|reply", 3, replies).traits(Traits::SWITCHES_REPLIES).doc("<ON | OFF | SKIP>", "Turns replies on or off, or skips the next."),
    own("client|setinfo", 4, setinfo)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded]).doc("<LIB-NAME libname | LIB-VER libver>", "Records the client library's name or version."),
    own("client|setname", 3, setname).tips(&[Tip::ToAllNodes, Tip::AllSucceeded]).doc("connection-name", "Names the connection."),
    Command::new("client|tracking", -3, Handler::Server(tracking::tracking)).flags(OWN).traits(Traits::CHANGES_TRACKING).doc(
        "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
        "Has the server say when keys that the client may have cached change.",
    ),
    own("client|trackinginfo", 2, tracking::info).doc("", "Describes the connection's tracking."),
    Command::new("client|unblock", -3, Handler::Server(client_list::unblock)).flags(OWN.union(Flags::ADMIN))
        .doc("client-id [TIMEOUT | ERROR]", "Ends another connection's wait in a blocking command."),
    Command::help("client|help"),
];

const fn own(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler)).flags(OWN)
}

/// Names go into CLIENT LIST's lines as they are, so they may hold nothing that ends a field.
fn is_one_word(name: &[u8]) -> bool {
    name.iter().all(u8::is_ascii_graphic)
}

pub fn check_name(name: &[u8]) -> Result<&[u8], Error> {
    let error =
        Error::new("ERR Client names cannot contain spaces, newlines or special characters.");
    is_one_word(name)
        .then_some(name)
        .ok_or(error)
        .and_then(check_length)
}

/// Names are copied into logs and lists.
fn check_length(name: &[u8]) -> Result<&[u8], Error> {
    let error = Error::new("ERR A client's name, library or version may be at most 64 KB long");
    (name.len() <= 64 * 1024).then_some(name).ok_or(error)
}

fn id(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.int(context.client.id.0 as i64)
}

fn getname(context: &Context, _: Args, reply: Reply) -> Outcome {
    let names = context.client.names();
    reply.bulk_or_null(Some(&*names.name).filter(|name| !name.is_empty()))
}

fn setname(context: &Context, args: Args, reply: Reply) -> Outcome {
    context.client.names().name = check_name(args.get(2))?.to_vec();
    reply.ok()
}

fn setinfo(context: &Context, args: Args, reply: Reply) -> Outcome {
    let attribute = args.get(2);
    let value = args.get(3);
    let mut names = context.client.names();
    let field = match &*Keyword::new(attribute) {
        b"LIB-NAME" => &mut names.library,
        b"LIB-VER" => &mut names.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", attribute, "'")),
    };
    if !is_one_word(value) {
        let fault = " cannot contain spaces, newlines or special characters.";
        return Err(Error::quoting("ERR ", attribute, fault));
    }
    *field = check_length(value)?.to_vec();
    reply.ok()
}

fn replies(context: &Context, args: Args, reply: Reply) -> Outcome {
    let replies = match &*Keyword::new(args.get(2)) {
        b"ON" => Replies::On,
        b"SKIP" if context.client.mode().replies != Replies::Off => Replies::SkipNext,
        b"SKIP" | b"OFF" => Replies::Off,
        _ => return Err(Error::SYNTAX),
    };
    context.client.change_mode(|mode| mode.replies = replies);
    reply.ok()
}

fn no_evict(context: &Context, args: Args, reply: Reply) -> Outcome {
    context.client.activity.is_spared.set(is_on(&args)?.into());
    reply.ok()
}

fn no_touch(context: &Context, args: Args, reply: Reply) -> Outcome {
    let touch = if is_on(&args)? { Touch::No } else { Touch::Yes };
    context.client.change_mode(|mode| mode.touch = touch);
    reply.ok()
}

fn is_on(args: &Args) -> Result<bool, Error> {
    let on = args.is(2, "on");
    (on || args.is(2, "off")).then_some(on).ok_or(Error::SYNTAX)
}

fn pause(context: &Context, args: Args, reply: Reply) -> Outcome {
    let kind = match args.len() {
        5.. => return Err(args.subcommand_misuse()),
        4 if args.is(3, "write") => Paused::Writes,
        4 if !args.is(3, "all") => {
            return Err(Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL"));
        }
        _ => Paused::All,
    };
    if let Some(deadline) = blocking::parse_millis(args.get(2), context.now())? {
        let clients = &context.server.clients;
        clients.pause.begin(kind, deadline.0);
        // Other workers may have checked writes already. They must land before the reply.
        clients.hold_for_current_turns(context.client);
    }
    reply.ok()
}

fn unpause(context: &Context, _: Args, reply: Reply) -> Outcome {
    context.server.clients.pause.end();
    reply.ok()
}
