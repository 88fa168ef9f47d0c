//! Runs a command on a thread that already holds the shards that it needs, as a script's commands are run.

use super::{Context, DataHandler, Handler, SessionHandler, announce, entry_of, handler_of};
use crate::catalog::{Args, CommandSpec, Merge, Registry};
use crate::commands::checks::authorize;
use crate::config::users::Site;
use crate::resp::{Error, Outcome, Reply, Tally};
use crate::store::keyspace::{Db, ShardId};

/// The command must have passed its checks. It never waits.
#[inline]
pub fn run_in_place(
    context: &Context,
    db: &mut Db,
    command: &CommandSpec,
    handler: Handler,
    args: Args,
    reply: Reply,
) -> Outcome {
    match handler {
        Handler::Keys(handler)
        | Handler::Blocking(handler)
        | Handler::Keyspace(handler)
        | Handler::Chosen(handler, _) => handler(db, args, reply),
        Handler::Split(handler, merge) => run_split(db, command, handler, merge, args, reply),
        Handler::MapReduce(work) => {
            let shards = (0..db.shards().len() as u16).map(ShardId);
            let results = shards.map(|shard| (work.map)(db, shard, args)).collect();
            (work.reduce)(context, results, args, reply)
        }
        Handler::Service(handler) => handler(context, args, reply),
        Handler::Server(handler) | Handler::Script(handler) => handler(context, db, args, reply),
        Handler::Session(handler)
        | Handler::Broker(handler)
        | Handler::Subscription(handler)
        | Handler::Container(_, Some(handler)) => {
            run_with_broker(context, db, command, handler, args, reply)
        }
        Handler::Container(_, None) => Err(Error::arity(command.name)),
        Handler::Control(_) => unreachable!("only a session runs these"),
    }
}

/// Runs a command that needs no keys, at its position among the commands on data.
#[inline]
pub fn run_with_broker(
    context: &Context,
    db: &mut Db,
    command: &CommandSpec,
    handler: SessionHandler,
    args: Args,
    reply: Reply,
) -> Outcome {
    // Events come before a message that a later command of the same transaction or script publishes.
    if !db.exec().notices.is_empty() {
        announce(context, db.exec().notices.drain(..));
    }
    handler(context, args, reply).inspect(|_| context.pass_on_message(db, command, &args))
}

/// Runs the pieces of a split command one after another.
fn run_split(
    db: &mut Db,
    command: &CommandSpec,
    handler: DataHandler,
    merge: Merge,
    args: Args,
    reply: Reply,
) -> Outcome {
    let (width, pieces) = command.pieces(&args)?;
    let mut out = reply.encoder();
    let mut tally = Tally::default();
    merge.begin(&mut out, pieces);
    let start = out.written().len();
    for at in (1..args.len()).step_by(width) {
        handler(db, args.slice(at..at + width), out.item())?;
    }
    if !merge.keeps_pieces() {
        tally.add(&out.written()[start..]);
        out.rewrite(start..out.written().len(), |_| {});
    }
    merge.finish(out, tally)
}

/// The handler for a command of a transaction that follows one which may change the client's rights. It
/// checks those when the command runs, since they are not known before.
pub fn handler_that_checks(command: &CommandSpec) -> Handler {
    match handler_of(command) {
        unchecked @ (Handler::Container(_, None) | Handler::Control(_)) => unchecked,
        Handler::Script(_) => Handler::Script(check_and_run),
        handler if handler.without_keys().is_some() => Handler::Session(check_and_run_for_session),
        _ => Handler::Server(check_and_run),
    }
}

fn check(context: &Context, args: &Args) -> Result<&'static CommandSpec, Error> {
    let command = Registry::served().identify(args)?;
    authorize(context, command, args, Site::Multi).map_err(|denial| denial.error_at_exec())?;
    Ok(command)
}

fn check_and_run(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = check(context, &args)?;
    let handler = entry_of(command).handler_for(context, context.client, &args);
    run_in_place(context, db, command, handler, args, reply)
}

fn check_and_run_for_session(context: &Context, args: Args, reply: Reply) -> Outcome {
    let handler = handler_of(check(context, &args)?).without_keys();
    handler.expect("it was chosen for such a command")(context, args, reply)
}
