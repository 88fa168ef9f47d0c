//! Snapshots, the AOF and stopping. The control thread does the work, and gives most of the replies.

use super::OPERATOR;
use crate::catalog::{Args, Categories, Flags, Tip, Traits};
use crate::commands::{Command, Context, Handler, blocking};
use crate::state::clients::DeferredReply;
use crate::store::keyspace::Db;

use crate::config::StopOptions;
use crate::resp::{Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::control::{ControlRequest, Stop};
use crate::state::replication::Awaited;

const NEEDS_DATA: Flags = Flags::ADMIN
    .union(Flags::NOSCRIPT)
    .union(Flags::NO_ASYNC_LOADING);

pub const COMMANDS: &[Command] = &[
    Command::new("save", 1, Handler::Service(save))
        .flags(NEEDS_DATA.union(Flags::NO_MULTI))
        .doc("", "Saves a snapshot, and replies once it is on the disk."),
    Command::new("bgsave", -1, Handler::Service(bgsave))
        .flags(NEEDS_DATA)
        .doc(
            "[SCHEDULE | CANCEL]",
            "Begins to save a snapshot, or stops doing so.",
        ),
    Command::new("lastsave", 1, Handler::Session(lastsave))
        .flags(Flags::ANY_TIME)
        .fast()
        .categories(Categories::ADMIN.union(Categories::DANGEROUS))
        .tips(&[Tip::RandomOutput])
        .doc("", "Returns the Unix time of the last save."),
    Command::new("bgrewriteaof", 1, Handler::Service(bgrewriteaof))
        .flags(NEEDS_DATA)
        .doc("", "Begins to rewrite the AOF."),
    Command::new("waitaof", 4, Handler::Service(waitaof))
        .flags(Flags::BLOCKING)
        .categories(Categories::CONNECTION)
        .tips(&[Tip::ToAllShards, Tip::MergeByMin])
        .doc(
            "numlocal numreplicas timeout",
            "Waits until earlier writes are synced to the AOF.",
        ),
    Command::new("shutdown", -1, Handler::Server(shutdown))
        .flags(OPERATOR.union(Flags::NO_MULTI).union(Flags::ALLOW_BUSY))
        .traits(Traits::IN_SENTINEL)
        .traits(Traits::STOPS_SERVER)
        .doc(
            "[NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]",
            "Saves the data and stops the server.",
        ),
];

/// Leaves the reply to the control thread, unless it must be given at once.
pub fn ask(
    context: &Context,
    request: impl FnOnce(Option<DeferredReply>) -> ControlRequest,
    reply: Reply,
    status: &str,
) -> Outcome {
    context.server.control.ask(request(context.defer()));
    match context.may_defer {
        true => reply.encoder().done(),
        false => reply.status(status),
    }
}

fn save(context: &Context, _: Args, reply: Reply) -> Outcome {
    let request =
        |deferred: Option<_>| ControlRequest::Save(deferred.expect("no transaction holds SAVE"));
    ask(context, request, reply, "OK")
}

fn bgsave(context: &Context, args: Args, reply: Reply) -> Outcome {
    if args.len() == 2 && args.is(1, "cancel") {
        let in_transaction = Error::new("ERR BGSAVE CANCEL is not allowed inside a transaction");
        let deferred = context.defer().ok_or(in_transaction)?;
        context
            .server
            .control
            .ask(ControlRequest::CancelSave(deferred));
        return reply.encoder().done();
    }
    let is_scheduled = args.is(1, "schedule");
    if args.len() > 1 + usize::from(is_scheduled) {
        return Err(Error::SYNTAX);
    }
    let may_wait = is_scheduled || !context.may_defer;
    let request = |deferred| ControlRequest::BackgroundSave { may_wait, deferred };
    ask(context, request, reply, "Background saving scheduled")
}

fn lastsave(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.int(
        (context
            .server
            .stats
            .date_of(context.server.saves.lock().saved_at)
            / 1000) as i64,
    )
}

fn bgrewriteaof(context: &Context, _: Args, reply: Reply) -> Outcome {
    ask(
        context,
        ControlRequest::Rewrite,
        reply,
        "Background append only file rewriting scheduled",
    )
}

fn waitaof(context: &Context, args: Args, reply: Reply) -> Outcome {
    let needs_local = args.int_within(1, 0..=1)? == 1;
    let replicas = args.count(2, 0, Error::NOT_POSITIVE)?;
    let deadline = blocking::parse_millis(args.get(3), context.now())?;
    if context.server.status.get().contains(StatusFlags::REPLICA) {
        return Err(Error::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.",
        ));
    }
    if needs_local && !context.config.persistence.appendonly {
        return Err(Error::AOF_IS_OFF);
    }
    let Some(deferred) = context.defer() else {
        // Writes earlier in this turn have yet to be appended, so nothing can be vouched for.
        return reply.ints([0, 0]);
    };
    context.server.control.ask(ControlRequest::AwaitSync {
        needs_local,
        replicas,
        awaited: Awaited::new(deferred, deadline),
    });
    reply.encoder().done()
}

/// SHUTDOWN's options, or `None` for ABORT.
fn shutdown_options(args: &Args) -> Result<Option<StopOptions>, Error> {
    match args.len() > 1 && (1..args.len()).all(|at| args.is(at, "abort")) {
        true => Ok(None),
        false => StopOptions::of(args.from(1)).map(Some).ok_or(Error::SYNTAX),
    }
}

/// Whether SHUTDOWN's arguments ask it not to save.
pub fn is_unsaved_shutdown(args: &Args) -> Result<bool, Error> {
    Ok(shutdown_options(args)?.is_some_and(|options| options.saves() == Some(false)))
}

fn shutdown(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let Some(options) = shutdown_options(&args)? else {
        let request = |deferred: Option<_>| {
            ControlRequest::AbortStop(deferred.expect("no transaction holds SHUTDOWN"))
        };
        return ask(context, request, reply, "OK");
    };
    let request = |deferred| {
        ControlRequest::Stop(Stop {
            reason: "SHUTDOWN",
            options,
            deferred,
        })
    };
    // If it succeeds, the closed connection is the reply.
    ask(context, request, reply, "OK")
}
