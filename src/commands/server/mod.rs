//! Commands about the server as a whole.

mod about;
mod command;
mod command_docs;
mod config;
mod databases;
mod debug;
mod digest;
mod hot_keys;
mod info;
mod latency;
mod memory;
mod observing;
mod persistence;
mod replication;

pub use self::databases::flush_mode;
pub use self::persistence::is_unsaved_shutdown;
use super::{Command, Context, Family, Handler};
use crate::catalog::{Args, Categories, Flags, Tip};
use crate::resp::{Outcome, Reply};

pub const FAMILY: Family = Family {
    group: "server",
    category: Categories::empty(),
    tables: &[
        COMMANDS,
        about::COMMANDS,
        databases::COMMANDS,
        super::cluster::TRIMSLOTS,
        hot_keys::COMMANDS,
        info::COMMANDS,
        latency::COMMANDS,
        memory::COMMANDS,
        observing::COMMANDS,
        persistence::COMMANDS,
        replication::COMMANDS,
        config::COMMANDS,
        command::COMMANDS,
        debug::COMMANDS,
    ],
};

const OPERATOR: Flags = Flags::ANY_TIME.union(Flags::ADMIN).union(Flags::NOSCRIPT);

const COMMANDS: &[Command] = &[Command::new("time", 1, Handler::Session(time))
    .flags(Flags::ANY_TIME)
    .fast()
    .tips(&[Tip::RandomOutput])
    .doc("", "Returns the Unix time, as seconds and microseconds.")];

fn time(context: &Context, _: Args, reply: Reply) -> Outcome {
    let mut parts = reply.array(2);
    let date = context.date_micros();
    parts.bulk_int(date / 1_000_000);
    parts.bulk_int(date % 1_000_000);
    parts.done()
}
