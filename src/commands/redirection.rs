//! What a client says of the redirections that it will follow.

use super::{Command, Context, Family, Handler};
use crate::catalog::{Args, Categories, Flags, Traits};
use crate::resp::{Error, Outcome, Reply};

pub const FAMILY: Family = Family {
    group: "cluster",
    category: Categories::CONNECTION,
    tables: &[COMMANDS],
};

const COMMANDS: &[Command] = &[
    Command::new("asking", 1, Handler::Session(asking))
        .fast()
        .traits(Traits::SETS_ASKING)
        .doc(
            "",
            "Lets the next command use a slot that is being imported.",
        ),
    Command::new(
        "readonly",
        1,
        Handler::Session(|context, _, reply| choose_replica(context, true, reply)),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .doc(
        "",
        "Lets the connection read from a replica, in a cluster or after `CLIENT CAPA redirect`.",
    ),
    Command::new(
        "readwrite",
        1,
        Handler::Session(|context, _, reply| choose_replica(context, false, reply)),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .doc("", "Undoes READONLY."),
];

fn asking(context: &Context, _: Args, reply: Reply) -> Outcome {
    if !context.config.cluster.is_enabled {
        return Err(Error::NO_CLUSTER);
    }
    context.client.activity.is_asking.set(1);
    reply.ok()
}

fn choose_replica(context: &Context, reads_from_replica: bool, reply: Reply) -> Outcome {
    let activity = &context.client.activity;
    if !context.config.cluster.is_enabled && activity.follows_redirects.get() == 0 {
        return Err(Error::NO_CLUSTER);
    }
    activity.reads_from_replica.set(reads_from_replica.into());
    reply.ok()
}
