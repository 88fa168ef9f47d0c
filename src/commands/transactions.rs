//! The entries of MULTI and its companions. They change how a session treats later commands, so the
//! session carries them out.

use super::{Command, Family, Handler, Verb};
use crate::catalog::{Categories, Flags, KeySpec, KeyUse};

pub const FAMILY: Family = Family {
    group: "transactions",
    category: Categories::TRANSACTION,
    tables: &[COMMANDS],
};

const COMMANDS: &[Command] = &[
    quick("multi", 1, Verb::Multi).doc("", "Starts queueing commands for a transaction."),
    Command::new("exec", 1, Handler::Control(Verb::Exec))
        .flags(
            Flags::NOSCRIPT
                .union(Flags::ANY_TIME)
                .union(Flags::SKIP_SLOWLOG),
        )
        .doc(
            "",
            "Runs the queued commands at once, unless a watched key has changed.",
        ),
    quick("discard", 1, Verb::Discard).doc("", "Drops the queued commands, and stops watching."),
    quick("watch", -2, Verb::Watch)
        .keys(&[KeySpec::range(1, -1, 1, KeyUse::RO)])
        .doc(
            "key [key ...]",
            "Makes the next EXEC fail if any of these keys changes first.",
        ),
    quick("unwatch", 1, Verb::Unwatch).doc("", "Stops watching all keys."),
];

const fn quick(name: &'static str, arity: i32, verb: Verb) -> Command {
    let flags = Flags::NOSCRIPT
        .union(Flags::ANY_TIME)
        .union(Flags::ALLOW_BUSY);
    Command::new(name, arity, Handler::Control(verb))
        .flags(flags)
        .fast()
}
