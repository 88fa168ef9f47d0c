//! Commands about the server as a whole.

mod command;
mod command_docs;
mod config;
mod databases;
mod info;
mod memory;

pub use self::databases::flush_mode;
use super::{Args, Categories, Command, Context, Family, Flags, Handler};
use crate::clients::Ending;
use crate::keyspace::Db;
use crate::resp::{Error, Outcome, Reply};

pub const FAMILY: Family = Family {
    group: "server",
    category: Categories::empty(),
    tables: &[
        COMMANDS,
        databases::COMMANDS,
        info::COMMANDS,
        memory::COMMANDS,
        config::COMMANDS,
        command::COMMANDS,
    ],
};

const OPERATOR: Flags = Flags::ANY_TIME.union(Flags::ADMIN).union(Flags::NOSCRIPT);

const COMMANDS: &[Command] = &[
    Command::new("time", 1, Handler::Session(time))
        .flags(Flags::ANY_TIME)
        .fast()
        .doc("", "Returns the Unix time, as seconds and microseconds."),
    Command::new("shutdown", -1, Handler::Server(shutdown))
        .flags(OPERATOR.union(Flags::NO_MULTI).union(Flags::ALLOW_BUSY))
        .doc("[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", "Stops the server."),
];

fn time(context: &Context, _: Args, reply: Reply) -> Outcome {
    let mut parts = reply.array(2);
    parts.bulk_int(context.now_micros / 1_000_000);
    parts.bulk_int(context.now_micros % 1_000_000);
    parts.done()
}

fn shutdown(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    const OPTIONS: [&str; 5] = ["save", "nosave", "now", "force", "abort"];
    let given = OPTIONS.map(|option| (1..args.len()).any(|at| args.is(at, option)));
    let [save, nosave, now, force, abort] = given;
    let all_known = (1..args.len()).all(|at| OPTIONS.iter().any(|option| args.is(at, option)));
    if !all_known || (save && nosave) || (abort && (save || nosave || now || force)) {
        return Err(Error::SYNTAX);
    }
    if abort {
        return Err(Error::new("ERR No shutdown in progress."));
    }
    if save && !force {
        return Err(Error::new(
            "ERR Errors trying to SHUTDOWN. This server cannot save to disk.",
        ));
    }
    context
        .client
        .change_mode(|mode| mode.ending = Ending::Shutdown);
    // The closed connection is the reply.
    reply.encoder().done()
}
