//! What a cluster's client says of the redirections that it will follow.

use super::{Command, Context, Family, Handler};
use crate::catalog::{Categories, Flags, Traits};
use crate::resp::{Error, Outcome, Reply};
use crate::stats::Gauge;

pub const FAMILY: Family = Family {
    group: "cluster",
    category: Categories::CONNECTION,
    tables: &[COMMANDS],
};

const COMMANDS: &[Command] = &[
    Command::new(
        "asking",
        1,
        Handler::Session(|context, _, reply| {
            set(context, &context.client.activity.is_asking, 1, reply)
        }),
    )
    .fast()
    .traits(Traits::SETS_ASKING)
    .doc(
        "",
        "Lets the next command use a slot that is being imported.",
    ),
    Command::new(
        "readonly",
        1,
        Handler::Session(|context, _, reply| {
            set(
                context,
                &context.client.activity.reads_from_replica,
                1,
                reply,
            )
        }),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .doc("", "Lets the connection read from a replica in a cluster."),
    Command::new(
        "readwrite",
        1,
        Handler::Session(|context, _, reply| {
            set(
                context,
                &context.client.activity.reads_from_replica,
                0,
                reply,
            )
        }),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .doc("", "Undoes READONLY."),
];

fn set(context: &Context, flag: &Gauge, value: u64, reply: Reply) -> Outcome {
    if !context.config.cluster.is_enabled {
        return Err(Error::NO_CLUSTER);
    }
    flag.set(value);
    reply.ok()
}
