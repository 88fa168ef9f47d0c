//! CLUSTER. A subcommand that changes the view does so while it holds all shards, and is answered
//! once the change is saved and in force.

mod keys;
mod migration;
mod nodes;
mod reports;
mod slot_stats;
mod slots;
mod syncslots;

use super::{Command, Context, Family, Handler, ServerHandler, SessionHandler, help};
use crate::catalog::{Categories, Flags, Tip, Traits};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::cluster::{Durability, Membership, SLOTS, View};
use crate::store::keyspace::{Database, Db};

pub const FAMILY: Family = Family {
    group: "cluster",
    category: Categories::empty(),
    tables: &[&[
        Command::new("cluster", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Shows and changes a node's view of its cluster."),
    ]],
};

const RANGES: &str = "start-slot end-slot [start-slot end-slot ...]";

const SUBCOMMANDS: &[Command] = &[
    order("cluster|addslots", -3, |context, _, args, reply| {
        slots::add(context, &args, 1, reply)
    })
    .doc(
        "slot [slot ...]",
        "Gives the node slots that have no owner.",
    ),
    order("cluster|addslotsrange", -4, |context, _, args, reply| {
        slots::add(context, &args, 2, reply)
    })
    .doc(RANGES, "Gives the node ranges of slots that have no owner."),
    order("cluster|bumpepoch", 2, nodes::bumpepoch)
        .tips(&[Tip::RandomOutput])
        .doc("", "Gives the node the highest epoch, without a vote."),
    query(
        "cluster|count-failure-reports",
        3,
        reports::count_failure_reports,
    )
    .flags(Flags::ADMIN)
    .tips(&[Tip::RandomOutput])
    .doc(
        "node-id",
        "Counts the primaries that say that a node is failing.",
    ),
    on_keys("cluster|countkeysinslot", 3, keys::countkeysinslot)
        .doc("slot", "Counts the node's keys in a slot."),
    order("cluster|delslots", -3, |context, _, args, reply| {
        slots::remove(context, &args, 1, reply)
    })
    .doc("slot [slot ...]", "Has the node forget who owns slots."),
    order("cluster|delslotsrange", -4, |context, _, args, reply| {
        slots::remove(context, &args, 2, reply)
    })
    .doc(RANGES, "Has the node forget who owns ranges of slots."),
    order("cluster|failover", -2, nodes::failover)
        .traits(Traits::CONTROLS_LINK)
        .doc(
            "[FORCE | TAKEOVER]",
            "Has a replica take its primary's place.",
        ),
    order("cluster|flushslots", 2, slots::flushslots)
        .doc("", "Has an empty node give up its slots."),
    order("cluster|forget", 3, nodes::forget)
        .doc("node-id", "Removes a node, and keeps it out for a minute."),
    on_keys("cluster|getkeysinslot", 4, keys::getkeysinslot)
        .tips(&[Tip::RandomOutput])
        .doc("slot count", "Lists the node's keys in a slot."),
    query("cluster|help", 2, |context, args, reply| {
        membership(context).and_then(|_| help::help(context, args, reply))
    })
    .doc("", "Lists the subcommands."),
    query("cluster|info", 2, reports::info)
        .tips(&[Tip::RandomOutput])
        .doc("", "Reports on the cluster and its bus."),
    query("cluster|keyslot", 3, keys::keyslot).doc("key", "Gives a key's slot."),
    query("cluster|links", 2, reports::links)
        .tips(&[Tip::RandomOutput])
        .doc("", "Lists the connections of the bus."),
    order("cluster|meet", -4, nodes::meet).doc(
        "ip port [cluster-bus-port]",
        "Joins the node to another's cluster.",
    ),
    order("cluster|migration", -4, migration::migration).doc(
        "<IMPORT start-slot end-slot [start-slot end-slot ...] | CANCEL <ID task-id | ALL> | STATUS <ID task-id | ALL>>",
        "Begins, cancels or shows an atomic migration of slots to this node.",
    ),
    query("cluster|myid", 2, reports::myid).doc("", "Gives the node's id."),
    query("cluster|myshardid", 2, reports::myshardid)
        .tips(&[Tip::RandomOutput])
        .doc("", "Gives the id that a primary and its replicas share."),
    query("cluster|nodes", 2, reports::nodes)
        .tips(&[Tip::RandomOutput])
        .doc("", "Describes each node in a line."),
    query("cluster|replicas", 3, reports::replicas)
        .flags(Flags::ADMIN)
        .tips(&[Tip::RandomOutput])
        .doc(
            "node-id",
            "Describes each of a primary's replicas in a line.",
        ),
    order("cluster|replicate", 3, nodes::replicate)
        .doc("node-id", "Makes the node a replica of a primary."),
    on_keys("cluster|reset", -2, nodes::reset)
        .flags(Flags::ADMIN.union(Flags::NOSCRIPT))
        .doc("[HARD | SOFT]", "Has the node forget its cluster."),
    order("cluster|saveconfig", 2, nodes::saveconfig).doc("", "Writes the node's file."),
    order("cluster|set-config-epoch", 3, nodes::set_config_epoch)
        .doc("config-epoch", "Gives a new node its epoch."),
    order("cluster|setslot", -4, slots::setslot).doc(
        "slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>",
        "Begins, ends or abandons the move of a slot.",
    ),
    query("cluster|shards", 2, reports::shards)
        .tips(&[Tip::RandomOutput])
        .doc("", "Lists each primary with its replicas and slots."),
    query("cluster|slaves", 3, reports::replicas)
        .flags(Flags::ADMIN)
        .tips(&[Tip::RandomOutput])
        .doc("node-id", "The older name of CLUSTER REPLICAS."),
    on_keys("cluster|slot-stats", -4, slot_stats::slot_stats)
        .flags(Flags::LOADING)
        .tips(&[Tip::RandomOutput, Tip::ToAllShards])
        .doc(
            "<SLOTSRANGE start-slot end-slot | ORDERBY metric [LIMIT limit] [ASC | DESC]>",
            "Gives the keys, memory, time and traffic of each of the node's slots.",
        ),
    query("cluster|slots", 2, reports::slots)
        .tips(&[Tip::RandomOutput])
        .doc(
            "",
            "Lists each range of slots with the nodes that serve it.",
        ),
    Command::new("cluster|syncslots", -3, Handler::Session(syncslots::syncslots))
        .flags(Flags::STALE.union(Flags::ADMIN).union(Flags::NO_ASYNC_LOADING))
        .tips(&[Tip::RandomOutput])
        .doc(
            "<SYNC task-id start-slot end-slot [start-slot end-slot ...] | RDBCHANNEL task-id | SNAPSHOT-EOF | STREAM-EOF | ACK state offset | FAIL error | CONF option value [option value ...]>",
            "What nodes say to each other during an atomic migration of slots.",
        ),
];

pub const TRIMSLOTS: &[Command] =
    &[
        Command::new("trimslots", -5, Handler::Server(migration::trimslots))
            .flags(Flags::WRITE)
            .categories(Categories::KEYSPACE.union(Categories::DANGEROUS))
            .doc(
                "RANGES numranges start-slot end-slot [start-slot end-slot ...]",
                "Deletes the keys of slots that this node does not serve.",
            ),
    ];

const fn query(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler)).flags(Flags::ANY_TIME)
}

const fn on_keys(name: &'static str, arity: i32, handler: ServerHandler) -> Command {
    Command::new(name, arity, Handler::Server(handler)).flags(Flags::STALE)
}

const fn order(name: &'static str, arity: i32, handler: ServerHandler) -> Command {
    on_keys(name, arity, handler).flags(Flags::ADMIN.union(Flags::NO_ASYNC_LOADING))
}

fn membership<'a>(context: &Context<'a>) -> Result<&'a Membership, Error> {
    let membership = context.server.membership.get();
    membership.ok_or(Error::new("ERR This instance has cluster support disabled"))
}

fn change(
    context: &Context,
    reply: Reply,
    change: impl FnOnce(&mut View) -> Result<(), Error>,
) -> Outcome {
    change(&mut membership(context)?.view())?;
    acknowledge(context, reply, Durability::Synced, "OK".into())
}

fn acknowledge(context: &Context, reply: Reply, durability: Durability, status: String) -> Outcome {
    answer_when_saved(context, reply, durability, move |reply| {
        reply.status(&status)
    })
}

/// Replies once the cluster's change is saved and in force. In a transaction or a script the reply cannot
/// wait, so it is sent at once and the change takes effect just after.
fn answer_when_saved(
    context: &Context,
    reply: Reply,
    durability: Durability,
    answer: impl FnOnce(Reply) -> Outcome + Send + 'static,
) -> Outcome {
    let membership = membership(context)?;
    let Some(deferred) = context.defer() else {
        membership.wake();
        return answer(reply);
    };
    membership.answer_later(deferred, durability, answer);
    reply.encoder().done()
}

pub fn parse_slot(text: &[u8]) -> Result<u16, Error> {
    let slot = parse_int(text).and_then(|number| u16::try_from(number).ok());
    slot.filter(|&slot| slot < SLOTS)
        .ok_or(Error::new("ERR Invalid or out of range slot"))
}

fn has_keys(db: &Db) -> bool {
    db.parts(db.index()).map(Database::keys).any(|len| len > 0)
}
