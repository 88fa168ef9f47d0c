//! The commands of replication. The control thread does whatever takes time or changes the role.

use super::persistence::ask;
use crate::catalog::{Args, Categories, Flags, Keyword, Tip, Traits};
use crate::commands::{Command, Context, Handler, blocking};
use crate::config::{Config, Primary};
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::StatusFlags;
use crate::state::clients::OWN_CAPABILITY;
use crate::state::cluster::NodeId;
use crate::state::control::{ControlRequest, Resync};
use crate::state::replication::{
    Awaited, Failover, FailoverRequest, LinkStage, ReplId, ReplicaWait, Stage,
};
use crate::store::keyspace::Db;

const INTERNAL: Flags = Flags::ADMIN.union(Flags::NOSCRIPT);
const WHILE_STALE: Flags = INTERNAL.union(Flags::STALE);
const SYNCING: Flags = INTERNAL
    .union(Flags::NO_MULTI)
    .union(Flags::NO_ASYNC_LOADING);
/// The control thread looks at the clock at least this often, in milliseconds.
const CONTROL_PERIOD: u64 = 100;

pub const COMMANDS: &[Command] = &[
    Command::new("replicaof", 3, Handler::Server(replicaof))
        .flags(WHILE_STALE.union(Flags::NO_ASYNC_LOADING))
        .doc(
            "<host port | NO ONE>",
            "Makes the server a replica of another, or a primary.",
        ),
    Command::new("slaveof", 3, Handler::Server(replicaof))
        .flags(WHILE_STALE.union(Flags::NO_ASYNC_LOADING))
        .doc("<host port | NO ONE>", "The older name of REPLICAOF."),
    Command::new("role", 1, Handler::Session(role))
        .flags(Flags::ANY_TIME.union(Flags::NOSCRIPT))
        .fast()
        .categories(Categories::ADMIN.union(Categories::DANGEROUS))
        .in_sentinel_run(Handler::Session(crate::commands::sentinel::role))
        .doc(
            "",
            "Gives the server's role, with its replicas or its primary.",
        ),
    Command::new("wait", 3, Handler::Service(wait))
        .flags(Flags::BLOCKING)
        .categories(Categories::CONNECTION)
        .tips(&[Tip::ToAllShards, Tip::MergeByMin])
        .doc(
            "numreplicas timeout",
            "Waits until replicas have applied earlier writes.",
        ),
    Command::new("failover", -1, Handler::Server(failover))
        .flags(WHILE_STALE)
        .doc(
            "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Trades places with a replica, and loses no write.",
        ),
    Command::new("psync", -3, Handler::Server(psync))
        .flags(SYNCING)
        .doc(
            "replicationid offset",
            "Asks for the stream from an offset on, or else for a snapshot too.",
        ),
    Command::new("sync", 1, Handler::Server(psync))
        .flags(SYNCING)
        .doc("", "Asks for a snapshot, and the stream that follows it."),
    Command::new("replconf", -1, Handler::Session(replconf))
        .flags(INTERNAL.union(Flags::ANY_TIME).union(Flags::ALLOW_BUSY))
        .traits(Traits::CONTROLS_LINK)
        .doc("", "Tells a primary of a replica, and of its progress."),
];

fn primary_at(args: &Args, at: usize) -> Result<Primary, Error> {
    let port = parse_int(args.get(at + 1)).and_then(|port| port.try_into().ok());
    let port = port.ok_or(Error::new("ERR Invalid master port"))?;
    Primary::new(args.get(at), port).ok_or(Error::new("ERR Invalid master host"))
}

fn replicaof(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    if context.config.cluster.is_enabled {
        return Err(Error::new("ERR REPLICAOF not allowed in cluster mode."));
    }
    if context.server.replication.state().failover != Failover::None {
        return Err(Error::new("ERR REPLICAOF not allowed while failing over."));
    }
    let is_promotion = args.is(1, "no") && args.is(2, "one");
    let primary = (!is_promotion).then(|| primary_at(&args, 1)).transpose()?;
    let mut config = Config::clone(&context.server.config.current());
    if config.replication.primary == primary {
        return reply.status(if is_promotion {
            "OK"
        } else {
            "OK Already connected to specified master"
        });
    }
    config.replication.primary = primary;
    context.server.reconfigure(config);
    ask(context, ControlRequest::ChangeRole, reply, "OK")
}

fn role(context: &Context, _: Args, reply: Reply) -> Outcome {
    let state = context.server.replication.state();
    let mut out = reply.encoder();
    let offset = state.history.offset() as i64;
    if let Some(upstream) = &state.upstream {
        out.array(5);
        out.bulk(b"slave");
        out.bulk(upstream.primary.host.as_bytes());
        out.int(upstream.primary.port.into());
        out.bulk(upstream.stage.name().as_bytes());
        out.int(if upstream.stage == LinkStage::Connected {
            offset
        } else {
            -1
        });
        return out.done();
    }
    let online: Vec<_> = state.followers.online().collect();
    out.array(3);
    out.bulk(b"master");
    out.int(offset);
    out.array(online.len());
    for follower in online {
        let (host, port) = follower.address();
        out.array(3);
        out.bulk(host.as_bytes());
        out.bulk_int(port);
        out.bulk_int(follower.applied);
    }
    out.done()
}

fn wait(context: &Context, args: Args, reply: Reply) -> Outcome {
    let replication = &context.server.replication;
    if context.server.status.get().contains(StatusFlags::REPLICA) {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
             configured to be writable (which is not the default) writes to replicas are just local and are not propagated.",
        ));
    }
    let replicas = args.int(1)?.max(0) as usize;
    let deadline = blocking::parse_millis(args.get(2), context.now())?;
    let Some(deferred) = context.defer() else {
        // Writes earlier in this turn have yet to be sent, so nothing can be vouched for.
        return reply.int(0);
    };
    replication.begin_wait(ReplicaWait {
        awaited: Awaited::new(deferred, deadline),
        replicas,
        offset: None,
    });
    if deadline.is_some_and(|deadline| deadline.0 < context.now() + CONTROL_PERIOD) {
        context.server.control.ask(ControlRequest::Wake);
    }
    reply.encoder().done()
}

fn failover(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    if context.config.cluster.is_enabled {
        return Err(Error::new(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    let replication = &context.server.replication;
    if args.len() == 2 && args.is(1, "abort") {
        replication.change(|state| {
            state.failover = match state.failover {
                Failover::None => return Err(Error::new("ERR No failover in progress.")),
                Failover::Waiting(_) => Failover::None,
                _ => Failover::Reverting,
            };
            Ok(())
        })?;
        return ask(context, ControlRequest::ChangeRole, reply, "OK");
    }
    let handover = parse_handover(&args, context)?;
    replication.change(|state| {
        let successor = handover.successor.as_ref().map(|successor| {
            state
                .followers
                .iter()
                .find(|follower| follower.is_at(successor))
        });
        let refusal = match successor {
            _ if state.failover != Failover::None => "ERR FAILOVER already in progress.",
            _ if context.server.status.get().contains(StatusFlags::REPLICA) => {
                "ERR FAILOVER is not valid when server is a replica."
            }
            _ if state.followers.iter().next().is_none() => {
                "ERR FAILOVER requires connected replicas."
            }
            _ if handover.is_forced && (handover.deadline.is_none() || successor.is_none()) => {
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
            }
            Some(None) => "ERR FAILOVER target HOST and PORT is not a replica.",
            Some(Some(follower)) if follower.stage != Stage::Online => {
                "ERR FAILOVER target replica is not online."
            }
            _ => {
                state.failover = Failover::Waiting(handover);
                return Ok(());
            }
        };
        Err(Error::new(refusal))
    })?;
    context.server.control.ask(ControlRequest::Wake);
    reply.ok()
}

fn parse_handover(args: &Args, context: &Context) -> Result<FailoverRequest, Error> {
    let mut handover = FailoverRequest {
        successor: None,
        deadline: None,
        is_forced: false,
        offset: None,
    };
    let mut at = 1;
    while at < args.len() {
        at += match (&*Keyword::new(args.get(at)), args.len() - at) {
            (b"TIMEOUT", 2..) if handover.deadline.is_none() => {
                if args.int(at + 1)? <= 0 {
                    return Err(Error::new("ERR FAILOVER timeout must be greater than 0"));
                }
                handover.deadline = blocking::parse_millis(args.get(at + 1), context.now())?;
                2
            }
            (b"TO", 3..) if handover.successor.is_none() => {
                args.int(at + 2)?;
                handover.successor = Some(primary_at(args, at + 1)?);
                3
            }
            (b"FORCE", _) if !handover.is_forced => {
                handover.is_forced = true;
                1
            }
            _ => return Err(Error::SYNTAX),
        };
    }
    Ok(handover)
}

fn psync(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let peer = &context.client.peer;
    if peer.is_replica() {
        return Err(Error::new("ERR The client is a replica already"));
    }
    peer.greet(|greeting| greeting.uses_old_sync = args.len() == 1);
    // The replica asks for the offset just after the last byte that it has.
    let next = (args.len() > 1).then(|| args.int(2)).transpose()?;
    let offset = next.and_then(|next| u64::try_from(next).ok()?.checked_sub(1));
    let resync = Resync {
        from: args.optional(1).and_then(ReplId::parse).zip(offset),
        is_handover: args.is(3, "failover"),
        deferred: context.defer().expect("no transaction holds it"),
    };
    context.server.control.ask(ControlRequest::Resync(resync));
    reply.encoder().done()
}

fn replconf(context: &Context, args: Args, reply: Reply) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let server = context.server;
    let client = context.client;
    for (at, (name, value)) in (1..).step_by(2).zip(args.pairs(1)) {
        let offset_at = |at| parse_int(args.optional(at)?)?.try_into().ok();
        match &*Keyword::new(name) {
            // ACK and GETACK get no reply, except in a transaction, which needs a reply for each command.
            b"ACK" | b"GETACK" if context.is_on_shard() => {}
            b"GETACK" => return reply.encoder().done(),
            b"ACK" => {
                let synced = args.is(at + 2, "fack").then(|| offset_at(at + 3)).flatten();
                let note = |applied| {
                    server.replication.acknowledge(
                        client.id,
                        applied,
                        synced,
                        context.now(),
                        &server.clients,
                    )
                };
                if offset_at(at + 1).is_some_and(note) {
                    server.control.ask(ControlRequest::Wake);
                }
                return reply.encoder().done();
            }
            b"LISTENING-PORT" => {
                let port = args.int_within(at + 1, 0..=u16::MAX.into())? as u16;
                client.peer.greet(|greeting| greeting.port = port);
            }
            b"IP-ADDRESS" => {
                let address = Primary::new(value, 0).ok_or(Error::new(
                    "ERR REPLCONF ip-address must be a name or an address",
                ))?;
                client
                    .peer
                    .greet(|greeting| greeting.host = Some(address.host));
            }
            b"CAPA" => client.peer.greet(|greeting| {
                greeting.takes_stream |= args.is(at + 1, "eof");
                greeting.takes_new_id |= args.is(at + 1, "psync2");
                greeting.is_redis_8 |= args.is(at + 1, "rdb-channel-repl");
                greeting.is_shardine |= args.is(at + 1, OWN_CAPABILITY);
            }),
            b"VERSION" => {
                let major = value.split(|&byte| byte == b'.').next().and_then(parse_int);
                let major = major.ok_or(Error::new("ERR Unrecognized version format"))?;
                client
                    .peer
                    .greet(|greeting| greeting.valkey_version = Some(major));
            }
            b"RDB-FILTER-ONLY" => {
                let mut parts = value
                    .split(u8::is_ascii_whitespace)
                    .filter(|it| !it.is_empty());
                let has_functions = parts.clone().next().is_some();
                if let Some(other) = parts.find(|it| !it.eq_ignore_ascii_case(b"functions")) {
                    return Err(Error::quoting(
                        "ERR Unsupported rdb-filter-only option: ",
                        other,
                        "",
                    ));
                }
                (client.peer).greet(|greeting| greeting.wants_no_keys = Some(has_functions));
            }
            b"SET-CLUSTER-NODE-ID" => {
                let id = NodeId::parse(value).ok_or(Error::new("ERR Invalid cluster node ID"))?;
                (client.peer).greet(|greeting| greeting.node_id = Some(id.to_string()));
            }
            b"RDB-ONLY" => {
                let is_only = args.int_within(at + 1, 0..=1)? == 1;
                client
                    .peer
                    .greet(|greeting| greeting.wants_only_snapshot = is_only);
            }
            _ => {
                return Err(Error::quoting(
                    "ERR Unrecognized REPLCONF option: ",
                    name,
                    "",
                ));
            }
        }
    }
    reply.ok()
}
