//! What an operator says of atomic slot migrations: CLUSTER MIGRATION and TRIMSLOTS.

use super::slots::parse_ranges;
use super::{answer_when_saved, membership};
use crate::catalog::{Args, Keyword};
use crate::commands::Context;
use crate::primitives::time::Millis;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::cluster::{Durability, MoveState, Operation, Phase, SLOTS, SlotMove};
use crate::store::keyspace::Db;

const UNKNOWN: Error = Error::new("ERR unknown argument");

pub fn migration(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    match &*Keyword::new(args.get(2)) {
        b"IMPORT" => import(context, &args, reply),
        b"CANCEL" => cancel(context, chosen_id(&args)?, reply),
        b"STATUS" => status(context, chosen_id(&args)?, reply),
        _ => Err(UNKNOWN),
    }
}

/// Reads `ID task-id`, or `ALL`, for which it gives nothing.
fn chosen_id<'a>(args: &Args<'a>) -> Result<Option<&'a [u8]>, Error> {
    match (&*Keyword::new(args.get(3)), args.len()) {
        (b"ID", 5) | (b"ALL", 4) => Ok(args.optional(4)),
        (b"ID" | b"ALL", _) | (_, 6..) => Err(Error::arity("cluster|migration")),
        _ => Err(UNKNOWN),
    }
}

fn is_chosen(task: &SlotMove, id: Option<&[u8]>) -> bool {
    id.is_none_or(|id| id == task.id.as_bytes())
}

/// Makes way for a new task, which may replace one that has failed. Returns false if one is still under way.
pub fn make_way(context: &Context, moves: &mut MoveState, cause: &str) -> bool {
    if moves
        .current
        .as_ref()
        .is_some_and(|task| task.phase == Phase::Failed)
    {
        moves.cancel(cause, context.now(), context.config.slots.kept_tasks);
    }
    moves.current.is_none()
}

fn import(context: &Context, args: &Args, reply: Reply) -> Outcome {
    let slots = parse_ranges(args, 3)?;
    let server = context.server;
    let mut view = membership(context)?.view();
    let mut moves = server.slot_moves.state();
    let source = view
        .source_of(&slots)
        .map_err(|cause| format!("ERR {cause}"))?
        .id;
    let own = view.myself().id;
    let imported = moves
        .current
        .iter()
        .filter(|task| task.operation == Operation::Import);
    let shared = imported
        .map(|task| task.slots.within(&slots))
        .find(|it| !it.is_empty());
    if let Some(shared) = shared {
        return Err(format!("ERR overlapping import exists for slot range: {shared}").into());
    } else if source == own {
        return Err(Error::new(
            "ERR this node is already the owner of the slot range",
        ));
    } else if !make_way(context, &mut moves, "new import requested") {
        return Err(Error::new("ERR another ASM task is already in progress"));
    }
    view.note_moving(&slots);
    let id = view.new_task_id();
    let task = SlotMove::new(id, Operation::Import, slots, [source, own], context.now());
    moves.begin(task, server.flushes());
    let outcome = answer_when_saved(context, reply, Durability::Written, move |reply| {
        reply.bulk(id.as_bytes())
    });
    server.slot_moves.wake();
    outcome
}

fn cancel(context: &Context, id: Option<&[u8]>, reply: Reply) -> Outcome {
    let mut moves = context.server.slot_moves.state();
    let is_found = (moves.current.iter()).any(|task| is_chosen(task, id) && !task.is_committed());
    if is_found {
        moves.cancel(
            "user request",
            context.now(),
            context.config.slots.kept_tasks,
        );
        context.server.slot_moves.wake();
    }
    reply.flag(is_found)
}

fn status(context: &Context, id: Option<&[u8]>, reply: Reply) -> Outcome {
    let moves = context.server.slot_moves.state();
    let all = moves.current.iter().chain(&moves.ended);
    let most = id.map_or(usize::MAX, |_| 1);
    let chosen = Vec::from_iter(all.filter(|task| is_chosen(task, id)).take(most));
    let mut out = reply.array(chosen.len());
    chosen
        .into_iter()
        .for_each(|task| describe(context, task, &mut out));
    out.done()
}

fn describe(context: &Context, task: &SlotMove, out: &mut Encoder) {
    let date = |time: Option<Millis>| time.map_or(-1, |it| context.server.stats.date_of(it) as i64);
    out.map(12);
    out.field("id").bulk(task.id.as_bytes());
    out.field("slots").bulk(task.slots.to_string().as_bytes());
    out.field("source").bulk(task.source.as_bytes());
    out.field("dest").bulk(task.destination.as_bytes());
    out.field("operation")
        .bulk(task.operation.name().as_bytes());
    out.field("state").bulk(task.phase.name().as_bytes());
    out.field("last_error").bulk(task.error.as_bytes());
    out.field("retries").int(task.retries as i64);
    out.field("create_time").int(date(Some(task.created_at)));
    out.field("start_time").int(date(task.started_at));
    out.field("end_time").int(date(task.ended_at));
    out.field("write_pause_ms").int(task.pause as i64);
}

pub fn trimslots(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let membership = membership(context)?;
    if !args.is(1, "ranges") {
        return Err(Error::new("ERR missing ranges argument"));
    }
    let count = args.int(2)?;
    if !(1..=SLOTS.into()).contains(&count) || args.len() as i64 != 3 + 2 * count {
        return Err(Error::new("ERR invalid number of ranges"));
    }
    let slots = parse_ranges(&args, 3)?;
    let mut view = membership.view();
    let mut moves = context.server.slot_moves.state();
    if let Some(slot) = slots.within(&view.kept_slots()).iter().next() {
        return Err(format!("ERR the slot {slot} is served by this node").into());
    } else if moves
        .running_import()
        .is_some_and(|task| task.slots.overlaps(&slots))
    {
        return Err(Error::new(
            "ERR the slots are being imported; use CLUSTER MIGRATION CANCEL",
        ));
    }
    moves.trims.add(&slots);
    view.drop_keys(&slots);
    drop((view, moves));
    context.server.hide_unserved_slots(db);
    membership.wake();
    reply.ok()
}
