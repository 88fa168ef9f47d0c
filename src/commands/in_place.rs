//! Runs a command on a thread that already holds all shards, after checking it there.

use super::{Args, Context, DataHandler, Flags, Handler, Merge, Registered, Registry};
use crate::acl::{self, Site};
use crate::keyspace::Db;
use crate::number::parse_int;
use crate::resp::{Error, Outcome, Reply};

impl Registered {
    /// Whether it may change what its client is allowed to do.
    pub fn may_change_rights(&self) -> bool {
        // AUTH and HELLO change the user, and the others change what a user may do.
        self.flags.contains(Flags::NO_AUTH) || self.changes_users
    }

    /// The handler for a command that follows such a one in a transaction. It checks the client's rights
    /// when its turn comes, since they are not known before.
    pub fn handler_that_checks(&self) -> Handler {
        match self.handler {
            Handler::Container(_, None) | Handler::Control(_) => self.handler,
            Handler::Script(_) => Handler::Script(check_and_run),
            Handler::Session(_)
            | Handler::Broker(_)
            | Handler::Subscription(_)
            | Handler::Container(..) => Handler::Session(check_and_run_for_session),
            _ => Handler::Server(check_and_run),
        }
    }
}

fn check(context: &Context, args: &Args) -> Result<&'static Registered, Error> {
    let command = Registry::served().identify(args)?;
    acl::authorize(context, command, args, Site::Multi).map_err(|denial| denial.error_at_exec())?;
    Ok(command)
}

fn check_and_run(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let command = check(context, &args)?;
    match command.handler_for(context, context.client, &args) {
        Handler::Keys(handler) | Handler::Blocking(handler) | Handler::Keyspace(handler) => {
            handler(db, args, reply)
        }
        Handler::Split(handler, merge) => run_split(db, command, (handler, merge), args, reply),
        Handler::Server(handler) | Handler::Script(handler) => handler(context, db, args, reply),
        _ => unreachable!("the others need no keyspace"),
    }
}

fn check_and_run_for_session(context: &Context, args: Args, reply: Reply) -> Outcome {
    match check(context, &args)?.handler {
        Handler::Session(handler)
        | Handler::Broker(handler)
        | Handler::Subscription(handler)
        | Handler::Container(_, Some(handler)) => handler(context, args, reply),
        _ => unreachable!("the others need a keyspace"),
    }
}

/// Runs the pieces of a split command one after another.
pub(super) fn run_split(
    db: &mut Db,
    command: &Registered,
    (handler, merge): (DataHandler, Merge),
    args: Args,
    reply: Reply,
) -> Outcome {
    let (width, pieces) = command.pieces(&args)?;
    let mut out = reply.encoder();
    if merge == Merge::Array {
        out.array(pieces);
    }
    let mut sum = 0;
    for at in (1..args.len()).step_by(width) {
        let start = out.written().len();
        handler(db, args.slice(at..at + width), out.item())?;
        if merge == Merge::Sum {
            sum += parse_int(out.written()[start + 1..].trim_ascii_end())
                .expect("summed pieces reply with integers");
        }
        if merge != Merge::Array {
            out.rewrite(start..out.written().len(), |_| {});
        }
    }
    match merge {
        Merge::Array => out.done(),
        Merge::Sum => out.into_reply().int(sum),
        Merge::Ok => out.into_reply().ok(),
    }
}
