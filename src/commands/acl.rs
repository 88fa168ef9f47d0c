//! ACL: users, their rights, and the log of what they were refused.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Command, Context, Family, Handler, ServerHandler, SessionHandler};
use crate::catalog::{Args, Categories, Flags, Registry, Tip, Traits};
use crate::config::users::{BadRule, DEFAULT_USER, Fault, Selector, User, category_named, hex};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::control::ControlRequest;
use crate::state::{StatusFlags, acl};
use crate::store::keyspace::Db;

pub const FAMILY: Family = Family {
    group: "server",
    category: Categories::empty(),
    tables: &[&[
        Command::new("acl", -2, Handler::Container(SUBCOMMANDS, None))
            .traits(Traits::IN_SENTINEL)
            .doc("", "Manages users and their rights."),
    ]],
};

const SUBCOMMANDS: &[Command] = &[
    open("acl|cat", -2, cat).doc(
        "[category]",
        "Lists the categories, or the commands of one.",
    ),
    on_all_shards("acl|deluser", -3, deluser)
        .traits(Traits::CHANGES_USERS)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .secret_if(|_, at| at > 1)
        .doc(
            "username [username ...]",
            "Deletes users, and closes their connections.",
        ),
    query("acl|dryrun", -4, dryrun)
        .secret_if(|_, at| at > 3)
        .doc(
            "username command [arg [arg ...]]",
            "Says whether a user may run a command, without running it.",
        ),
    open("acl|genpass", -2, genpass).doc(
        "[bits]",
        "Returns a random password, of 256 bits or so many.",
    ),
    query("acl|getuser", 3, getuser)
        .secret_if(|_, at| at > 1)
        .doc("username", "Describes a user."),
    query("acl|list", 2, list).doc("", "Describes every user, as the lines of an ACL file."),
    on_all_shards("acl|load", 2, load)
        .traits(Traits::CHANGES_USERS)
        .doc("", "Replaces all users by those of the ACL file."),
    query("acl|log", -2, log).doc(
        "[count | RESET]",
        "Returns the latest denials, or forgets them.",
    ),
    on_all_shards("acl|save", 2, save)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .doc("", "Writes all users to the ACL file."),
    on_all_shards("acl|setuser", -3, setuser)
        .traits(Traits::CHANGES_USERS)
        .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
        .secret_if(|_, at| at > 1)
        .doc(
            "username [rule [rule ...]]",
            "Creates or changes a user, by all the rules or none.",
        ),
    query("acl|users", 2, users).doc("", "Lists the users' names."),
    open("acl|whoami", 2, whoami).doc("", "Returns the name of the connection's user."),
    Command::help("acl|help"),
];

const MAX_PASSWORD_BITS: i64 = 4096;

const fn open(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler))
        .flags(Flags::ANY_TIME.union(Flags::NOSCRIPT))
}

const fn query(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    open(name, arity, handler).flags(Flags::ADMIN)
}

const fn on_all_shards(name: &'static str, arity: i32, handler: ServerHandler) -> Command {
    Command::new(name, arity, Handler::Server(handler))
        .flags(Flags::ADMIN.union(Flags::NOSCRIPT).union(Flags::ANY_TIME))
}

fn setuser(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let server = context.server;
    let name = args.get(2);
    if !User::is_valid_name(name) {
        return Err(Error::new(
            "ERR Usernames can't contain spaces or null characters",
        ));
    }
    let channels = server.config.current().acl.new_channels;
    let old = server.acl.find(name);
    let old = old.map_or_else(|| User::new(name, channels), Arc::unwrap_or_clone);
    let new = old
        .with_rules(args.from(3), channels)
        .map_err(refuse_rule)?;
    server
        .acl
        .change(&server.clients, Some(context.client), |users| {
            users.insert(name.to_vec(), Arc::new(new))
        });
    reply.ok()
}

fn refuse_rule(BadRule { rule, fault, .. }: BadRule) -> Error {
    match fault {
        Fault::Unclosed => Error::quoting(&format!("ERR {fault} starting at '"), &rule, "'."),
        _ => Error::quoting(
            "ERR Error in ACL SETUSER modifier '",
            &rule,
            &format!("': {fault}"),
        ),
    }
}

fn deluser(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.from(2).any(|name| name == DEFAULT_USER) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    let server = context.server;
    reply.count(
        server
            .acl
            .change(&server.clients, Some(context.client), |users| {
                args.from(2).filter_map(|name| users.remove(name)).count()
            }),
    )
}

fn file_path(context: &Context) -> Result<PathBuf, Error> {
    let file = context.config.acl.file.as_ref().ok_or(Error::new(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify \
         users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a \
         Redis configuration file set) in order to store users in the Redis configuration.",
    ))?;
    Ok(context.config.dir.join(file))
}

/// The control thread writes the file, so that no shard waits for the disk. A transaction needs the outcome
/// before its next command, so there the file is written at once.
fn save(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    let path = file_path(context)?;
    let Some(deferred) = context.defer() else {
        return acl::save_file(&context.server.acl.users(), &path).and_then(|()| reply.ok());
    };
    context
        .server
        .control
        .ask(ControlRequest::SaveUsers(path, deferred));
    reply.encoder().done()
}

/// ACL LOAD, which uses the control thread as [`save`] does. While data is loading that thread is busy, so
/// the file is read here at once.
fn load(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    let server = context.server;
    let path = file_path(context)?;
    if !server.status.get().contains(StatusFlags::LOADING)
        && let Some(deferred) = context.defer()
    {
        server
            .control
            .ask(ControlRequest::LoadUsers(path, deferred));
        return reply.encoder().done();
    }
    let loaded = acl::read_file(&server.config.current(), &path)?;
    (server.acl).change(&server.clients, Some(context.client), |users| {
        *users = loaded
    });
    reply.ok()
}

fn getuser(context: &Context, args: Args, reply: Reply) -> Outcome {
    let Some(user) = context.server.acl.find(args.get(2)) else {
        return reply.null();
    };
    let flags = user.flags();
    let (own, further) = user.selectors();
    let mut out = reply.map(3 + fields_of(own));
    out.field("flags").set(flags.len());
    flags.iter().for_each(|flag| out.bulk(flag.as_bytes()));
    out.field("passwords").array(user.digests().len());
    user.digests()
        .for_each(|digest| out.bulk(digest.as_bytes()));
    describe_selector(&mut out, own);
    out.field("selectors").array(further.len());
    for selector in further {
        out.map(fields_of(selector));
        describe_selector(&mut out, selector);
    }
    out.done()
}

/// Only a selector that limits the databases has a field for them, so that other replies are Redis's.
fn fields_of(selector: &Selector) -> usize {
    3 + usize::from(selector.database_rule().is_some())
}

fn describe_selector(out: &mut Encoder, selector: &Selector) {
    out.field("commands")
        .bulk(&selector.command_rules().join(&b' '));
    out.field("keys").bulk(&selector.key_rules().join(&b' '));
    out.field("channels")
        .bulk(&selector.channel_rules().join(&b' '));
    if let Some(rule) = selector.database_rule() {
        let shown = if rule == "resetdbs" { "" } else { &rule };
        out.field("databases").bulk(shown.as_bytes());
    }
}

fn list(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.bulks(
        context
            .server
            .acl
            .users()
            .values()
            .map(|user| user.describe()),
    )
}

fn users(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.bulks(context.server.acl.users().keys())
}

fn whoami(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.bulk(context.client.user().name())
}

fn cat(context: &Context, args: Args, reply: Reply) -> Outcome {
    let Some(name) = only_argument(&args)? else {
        let names = Categories::every().map(|(name, _)| name.to_lowercase());
        return reply.bulks(names.collect::<Vec<_>>().into_iter());
    };
    let category = category_named(name);
    let category = category.ok_or_else(|| Error::quoting("ERR Unknown category '", name, "'"))?;
    let registry = match context.config.sentinel {
        Some(_) => Registry::served(),
        None => Registry::get(),
    };
    let mut commands: Vec<_> = registry.offered().collect();
    commands.retain(|command| command.categories.intersects(category));
    reply.bulks(commands.iter().map(|command| command.name))
}

fn dryrun(context: &Context, args: Args, reply: Reply) -> Outcome {
    let user = context.server.acl.find(args.get(2));
    let user = user.ok_or_else(|| Error::quoting("ERR User '", args.get(2), "' not found"))?;
    let args = args.slice(3..args.len());
    let command = Registry::served().identify(&args);
    let command =
        command.map_err(|_| Error::quoting("ERR Command '", args.get(0), "' not found"))?;
    if !command.accepts(args.len()) {
        return Err(Error::arity(command.name));
    }
    match user.check(context.client.mode().db, command, &args) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(&denial.detailed_text()),
    }
}

fn genpass(_: &Context, args: Args, reply: Reply) -> Outcome {
    let bits = only_argument(&args)?.map_or(Ok(256), |_| args.int(2))?;
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(Error::from(format!(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to {MAX_PASSWORD_BITS}"
        )));
    }
    let mut random = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut random).map_err(|error| format!("ERR No random bytes: {error}"))?;
    reply.bulk(&hex(&random).as_bytes()[..(bits as usize).div_ceil(4)])
}

fn log(context: &Context, args: Args, reply: Reply) -> Outcome {
    let log = &context.server.acl.log;
    let count = match only_argument(&args)? {
        Some(_) if args.is(2, "reset") => {
            log.clear();
            return reply.ok();
        }
        Some(_) => args.int(2)?.max(0) as usize,
        None => 10,
    };
    let entries = log.newest(count);
    let mut out = reply.array(entries.len());
    for entry in entries {
        out.map(10);
        out.field("count").int(entry.count as i64);
        out.field("reason").bulk(entry.reason.name().as_bytes());
        out.field("context").bulk(entry.site.name().as_bytes());
        out.field("object").bulk(&entry.object);
        out.field("username").bulk(&entry.user);
        out.field("age-seconds")
            .double(context.now().saturating_sub(entry.updated) as f64 / 1000.0);
        out.field("client-info").bulk(&entry.client);
        out.field("entry-id").int(entry.id as i64);
        out.field("timestamp-created")
            .int(context.server.stats.date_of(entry.created) as i64);
        out.field("timestamp-last-updated")
            .int(context.server.stats.date_of(entry.updated) as i64);
    }
    out.done()
}

/// The argument of a subcommand that takes at most one.
fn only_argument<'a>(args: &Args<'a>) -> Result<Option<&'a [u8]>, Error> {
    match args.len() {
        ..=3 => Ok(args.optional(2)),
        _ => Err(args.subcommand_misuse()),
    }
}
