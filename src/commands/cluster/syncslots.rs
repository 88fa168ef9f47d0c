//! CLUSTER SYNCSLOTS, as the source of a migration hears it from the destination.

use super::membership;
use super::migration::make_way;
use super::slots::parse_ranges;
use crate::catalog::{Args, Keyword};
use crate::commands::Context;
use crate::resp::{Error, Outcome, Reply};
use crate::state::clients::{Ending, OWN_CAPABILITY};
use crate::state::cluster::{Channel, Destination, NodeId, Operation, Phase, SlotMove};

pub fn syncslots(context: &Context, args: Args, reply: Reply) -> Outcome {
    let is_primary = membership(context)?.view().myself().is_primary();
    if !context.client.is_internal() || !is_primary {
        context
            .client
            .change_mode(|mode| mode.ending = Ending::Close);
        return Err(Error::new(match context.client.is_internal() {
            true => "ERR CLUSTER SYNCSLOTS subcommands are only allowed for master",
            false => "ERR CLUSTER SYNCSLOTS subcommands are only allowed for internal clients",
        }));
    }
    match (&*Keyword::new(args.get(2)), args.len()) {
        (b"CONF", 5..) => greet(context, &args)?,
        (b"SYNC", 6..) => begin(context, &args)?,
        (b"RDBCHANNEL", 4) => attach(context, args.get(3))?,
        (b"ACK", 5) => acknowledge(context, &args)?,
        (b"FAIL", 4) => context.server.clients.kill(context.client),
        (b"SNAPSHOT-EOF" | b"STREAM-EOF", 3) => {
            return Err(Error::new("ERR Only a source sends that"));
        }
        _ => return Err(Error::SYNTAX),
    }
    context.server.slot_moves.wake();
    reply.ok()
}

fn greet(context: &Context, args: &Args) -> Result<(), Error> {
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        let name = options.last();
        let value = options.value().or(Err(Error::arity("cluster|syncslots")))?;
        let peer = &context.client.peer;
        match &*option {
            b"NODE-ID" => {
                let id = membership(context)?.view().find(value)?.id;
                peer.greet(|greeting| greeting.node_id = Some(id.to_string()));
            }
            b"CAPA" => peer.greet(|it| it.is_shardine |= value == OWN_CAPABILITY.as_bytes()),
            _ => return Err(Error::quoting("ERR Unknown option ", name, "")),
        }
    }
    Ok(())
}

/// Makes the client's connection the stream of a new task, or of another attempt at the one that has failed.
fn begin(context: &Context, args: &Args) -> Result<(), Error> {
    let id = NodeId::parse(args.get(3)).ok_or(Error::new("ERR Invalid task id"))?;
    let slots = parse_ranges(args, 4)?;
    let (server, membership) = (context.server, membership(context)?);
    let name = context
        .client
        .peer
        .greet(|greeting| greeting.node_id.clone());
    let name = name.ok_or(Error::new(
        "ERR CLUSTER SYNCSLOTS CONF NODE-ID must come first",
    ))?;
    let mut view = membership.view();
    let source = view
        .source_of(&slots)
        .map_err(|cause| format!("ERR {cause}"))?
        .id;
    let destination = view.find(name.as_bytes())?;
    if source != view.myself().id {
        return Err(Error::new("ERR This node is not the owner of the slots"));
    } else if !destination.is_primary() || destination.id == source {
        return Err(format!("ERR Destination node {name} is not a master").into());
    }
    let nodes = [source, destination.id];
    let mut task = SlotMove::new(id, Operation::Migrate, slots, nodes, context.now());
    let mut moves = server.slot_moves.state();
    let is_same =
        |old: &mut SlotMove| old.phase == Phase::Failed && old.id == id && old.slots == task.slots;
    if let Some(old) = moves.current.take_if(is_same) {
        (task.retries, task.created_at, task.error) = (old.retries + 1, old.created_at, old.error);
    } else if !make_way(context, &mut moves, "new migration requested") {
        return Err(Error::new("ERR Another ASM task is already in progress"));
    }
    task.phase = Phase::AwaitingSnapshotChannel;
    task.started_at = Some(context.now());
    view.note_moving(&task.slots);
    membership.wake();
    moves.begin(task, server.flushes());
    let mut stream = Channel::new(context.client);
    stream.send(&b"+RDBCHANNELSYNCSLOTS\r\n"[..], &server.clients);
    let old = moves.destination.replace(Destination::new(stream));
    old.into_iter().for_each(|it| it.close(&server.clients));
    Ok(())
}

/// Makes the client's connection that of the snapshot. It is answered when the snapshot begins.
fn attach(context: &Context, id: &[u8]) -> Result<(), Error> {
    let moves = &mut *context.server.slot_moves.state();
    match (&mut moves.current, &mut moves.destination) {
        (Some(task), Some(destination))
            if task.id.as_bytes() == id && task.phase == Phase::AwaitingSnapshotChannel =>
        {
            task.phase = Phase::AwaitingCut;
            destination.snapshot = Some(Channel::new(context.client));
            Ok(())
        }
        _ => Err(Error::new("ERR No such slot migration task is waiting")),
    }
}

fn acknowledge(context: &Context, args: &Args) -> Result<(), Error> {
    let offset = u64::try_from(args.int(4)?).or(Err(Error::NOT_POSITIVE))?;
    let mut moves = context.server.slot_moves.state();
    let destination = moves.destination.as_mut();
    if let Some(destination) = destination.filter(|it| it.stream.client.id == context.client.id) {
        destination.applied = destination.applied.max(Some(offset));
        destination.has_emptied_buffer |= args.is(3, Phase::AwaitingStreamEnd.name());
    }
    Ok(())
}
