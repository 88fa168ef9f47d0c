//! The commands of a Sentinel. What SENTINEL's subcommands do is in `crate::state::sentinel`.

use std::sync::atomic::Ordering::Relaxed;

use super::{Command, Context, Family, Handler};
use crate::catalog::{Args, Categories, Flags, Traits};
use crate::resp::{Error, Outcome, Reply};
use crate::state::sentinel::SentinelHandle;
use crate::store::keyspace::Db;

pub const FAMILY: Family = Family {
    group: "sentinel",
    category: Categories::empty(),
    tables: &[&[
        Command::new("sentinel", -2, Handler::Container(SUBCOMMANDS, None))
            .flags(Flags::ADMIN)
            .traits(Traits::IN_SENTINEL)
            .traits(Traits::NOT_FOR_DATA)
            .doc("", "Asks and configures a Sentinel."),
    ]],
};

const fn entry(name: &'static str, arity: i32) -> Command {
    Command::new(name, arity, Handler::Server(forward)).flags(Flags::ADMIN)
}

const SUBCOMMANDS: &[Command] = &[
    entry("sentinel|masters", 2).doc("", "Describes every primary that is watched."),
    entry("sentinel|master", 3).doc("master-name", "Describes a primary."),
    entry("sentinel|replicas", 3).doc("master-name", "Describes a primary's replicas."),
    entry("sentinel|slaves", 3).doc("master-name", "The older name of SENTINEL REPLICAS."),
    entry("sentinel|sentinels", 3).doc(
        "master-name",
        "Describes the other Sentinels that watch a primary.",
    ),
    entry("sentinel|get-master-addr-by-name", 3)
        .doc("master-name", "Returns the host and port to write to."),
    entry("sentinel|is-master-down-by-addr", 6).doc(
        "ip port current-epoch runid",
        "Tells another Sentinel whether a primary is down, and votes unless the id is `*`.",
    ),
    entry("sentinel|monitor", 6).doc("name ip port quorum", "Begins to watch a primary."),
    entry("sentinel|remove", 3).doc("master-name", "Stops watching a primary."),
    entry("sentinel|set", -5).doc(
        "master-name option value [option value ...]",
        "Changes a primary's options, all of them or none.",
    ),
    entry("sentinel|reset", 3).doc(
        "pattern",
        "Forgets the replicas and Sentinels of the primaries that match.",
    ),
    entry("sentinel|failover", 3).doc(
        "master-name",
        "Promotes a replica, without asking other Sentinels.",
    ),
    entry("sentinel|ckquorum", 3).doc(
        "master-name",
        "Checks that enough Sentinels are up for a failover.",
    ),
    entry("sentinel|flushconfig", 2).doc("", "Writes the state and the users into the file."),
    entry("sentinel|config", -4).doc(
        "<GET parameter [parameter ...] | SET parameter value [parameter value ...]>",
        "Reads or changes the Sentinel's own options.",
    ),
    entry("sentinel|myid", 2).doc("", "Returns the Sentinel's id."),
    entry("sentinel|info-cache", -3).doc(
        "master-name [master-name ...]",
        "Returns the last INFO of each server, and its age.",
    ),
    entry("sentinel|pending-scripts", 2).doc("", "Lists the scripts that run or wait to."),
    entry("sentinel|debug", -2).doc(
        "[parameter value [parameter value ...]]",
        "Lists or changes the Sentinel's periods, until it stops.",
    ),
    Command::new(
        "sentinel|simulate-failure",
        -3,
        Handler::Session(simulate_failure),
    )
    .flags(Flags::ADMIN)
    .doc(
        "<CRASH-AFTER-ELECTION | CRASH-AFTER-PROMOTION | HELP>",
        "For tests: has the Sentinel exit at that point of a failover.",
    ),
    Command::help("sentinel|help"),
];

fn handle<'a>(context: &'a Context) -> Result<&'a SentinelHandle, Error> {
    let handle = context.server.sentinel.get();
    handle.ok_or(Error::new("ERR This server is not a Sentinel"))
}

pub(super) fn forward(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let handle = handle(context)?;
    let deferred = context
        .defer()
        .ok_or(Error::new("ERR Command not allowed inside a transaction"))?;
    (handle.submit)(args.real_words().map(Vec::from).collect(), deferred);
    reply.encoder().done()
}

pub(super) fn role(context: &Context, _: Args, reply: Reply) -> Outcome {
    let groups = handle(context)?.overview().groups;
    let mut out = reply.array(2);
    out.bulk(b"sentinel");
    out.array(groups.len());
    groups
        .iter()
        .for_each(|group| out.bulk(group.name.as_bytes()));
    out.done()
}

fn simulate_failure(context: &Context, args: Args, reply: Reply) -> Outcome {
    let names = SentinelHandle::FAILURES.map(|(name, _)| name);
    if args.is(2, "help") {
        return reply.bulks(names.into_iter());
    }
    let mut failures = 0;
    for at in 2..args.len() {
        let place = names.iter().position(|name| args.is(at, name));
        failures |= 1 << place.ok_or(Error::new("ERR Unknown failure simulation specified"))?;
    }
    handle(context)?.simulated_failures.store(failures, Relaxed);
    tracing::warn!("Failure simulation: this Sentinel will exit during its next failover");
    reply.ok()
}
