//! The subcommands that change who owns slots.

use super::{acknowledge, change, has_keys, membership, parse_slot};
use crate::catalog::{Args, Keyword};
use crate::commands::Context;
use crate::resp::{Error, Outcome, Reply};
use crate::state::cluster::{Durability, SLOTS, SlotChange, SlotSet};
use crate::store::keyspace::{Db, Slot};

/// `width` is 1 if the arguments are slots, and 2 if they are ranges.
pub fn add(context: &Context, args: &Args, width: usize, reply: Reply) -> Outcome {
    change(context, reply, |view| {
        let assigned = view.assigned_slots();
        let objection = |slot| assigned.contains(slot).then_some("is already busy");
        view.add_slots(&parse_slots(args, 2, width, objection)?)
    })
}

pub fn remove(context: &Context, args: &Args, width: usize, reply: Reply) -> Outcome {
    change(context, reply, |view| {
        let assigned = view.assigned_slots();
        let objection = |slot| (!assigned.contains(slot)).then_some("is already unassigned");
        view.remove_slots(&parse_slots(args, 2, width, objection)?);
        Ok(())
    })
}

/// The ranges of slots from argument `from` on.
pub fn parse_ranges(args: &Args, from: usize) -> Result<SlotSet, Error> {
    parse_slots(args, from, 2, |_| None)
}

fn parse_slots(
    args: &Args,
    from: usize,
    width: usize,
    objection: impl Fn(u16) -> Option<&'static str>,
) -> Result<SlotSet, Error> {
    if args.len() <= from || !(args.len() - from).is_multiple_of(width) {
        let name = String::from_utf8_lossy(args.get(1)).to_lowercase();
        return Err(Error::arity(&format!("cluster|{name}")));
    }
    let numbers = (from..args.len()).map(|at| parse_slot(args.get(at)));
    let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
    let mut is_named = vec![false; SLOTS.into()];
    for range in numbers.chunks(width) {
        let first = range[0];
        let last = range[width - 1];
        if first > last {
            return Err(format!(
                "ERR start slot number {first} is greater than end slot number {last}"
            )
            .into());
        }
        for slot in first..=last {
            let is_repeated = std::mem::replace(&mut is_named[usize::from(slot)], true);
            if let Some(fault) =
                objection(slot).or(is_repeated.then_some("specified multiple times"))
            {
                return Err(format!("ERR Slot {slot} {fault}").into());
            }
        }
    }
    Ok((0..SLOTS)
        .filter(|&slot| is_named[usize::from(slot)])
        .collect())
}

pub fn flushslots(context: &Context, db: &mut Db, _: Args, reply: Reply) -> Outcome {
    change(context, reply, |view| {
        if has_keys(db) {
            return Err(Error::new(
                "ERR DB must be empty to perform CLUSTER FLUSHSLOTS.",
            ));
        }
        view.remove_slots(&view.myself().slots.clone());
        Ok(())
    })
}

pub fn setslot(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut view = membership(context)?.view();
    if !view.myself().is_primary() {
        return Err(Error::new("ERR Please use SETSLOT only with masters."));
    }
    let number = parse_slot(args.get(2))?;
    check_settled(context, number)?;
    let change = match (&*Keyword::new(args.get(3)), args.len()) {
        (b"MIGRATING", 5) => SlotChange::MigrateTo(args.get(4)),
        (b"IMPORTING", 5) => SlotChange::ImportFrom(args.get(4)),
        (b"NODE", 5) => SlotChange::GiveTo(args.get(4)),
        (b"STABLE", 4) => SlotChange::Stabilize,
        _ => {
            return Err(Error::new(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    };
    let slot = Slot::new(number.into());
    let has_keys = slot.is_some_and(|slot| db.count_in_slot(slot) > 0);
    view.set_slot(number, change, has_keys)?;
    slot.inspect(|&slot| db.drop_stale_in_slot(slot));
    drop(view);
    acknowledge(context, reply, Durability::Written, "OK".into())
}

/// The two ways of moving a slot do not mix.
fn check_settled(context: &Context, slot: u16) -> Result<(), Error> {
    let moves = context.server.slot_moves.state();
    let is_moving =
        moves.active_tasks() > 0 && moves.current.iter().any(|it| it.slots.contains(slot));
    let refusal = match is_moving {
        true => format!(
            "Slot {slot} is currently in an active atomic slot migration. Wait for it, or use CLUSTER MIGRATION CANCEL."
        ),
        false if moves.trims.slots().contains(slot) => format!(
            "There is a pending trim job for slot {slot}. Try again once its keys are deleted."
        ),
        false => return Ok(()),
    };
    Err(format!("ERR {refusal}").into())
}
