//! Deletes the keys of slots that another node serves, a slice at a time. Each is logged as a DEL, which every kind of
//! replica can run.

use crate::state::cluster::{Membership, SLOTS, SlotSet};
use crate::state::{StatusFlags, StepContext};
use crate::store::keyspace::{Db, Slot};

/// The number of keys that are deleted in one step.
const SLICE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trimming {
    Done,
    Unfinished,
    /// Nothing may be deleted for now, as during CLIENT PAUSE.
    Held,
}

/// Those of the slots that have any entry.
pub fn filled(db: &Db, slots: &SlotSet) -> SlotSet {
    let filled = slots.slots().filter(|&slot| db.stored_in_slot(slot) > 0);
    filled.map(Slot::number).collect()
}

/// Queues the keys of these slots for deletion. An import that has begun found its slots empty, so those are left out.
pub fn schedule(context: &StepContext, db: &mut Db, slots: &SlotSet) {
    let filled = filled(db, slots);
    let mut moves = context.server.slot_moves.state();
    let arriving = moves.running_import().map(|task| task.slots.clone());
    moves
        .trims
        .add(&filled.without(&arriving.unwrap_or_default()));
    drop(moves);
    context.server.hide_unserved_slots(db);
}

pub fn trim_slice(context: &StepContext, db: &mut Db) -> Trimming {
    let server = context.server;
    let view = server.membership.get().map(Membership::view);
    let kept = (view.filter(|it| it.myself().is_primary())).map(|it| it.kept_slots());
    let mut moves = server.slot_moves.state();
    let trims = &mut moves.trims;
    let holding = StatusFlags::HOLDING | StatusFlags::CONGESTED;
    let is_held =
        server.status.get().intersects(holding) || server.clients.pause.at(context.now()).is_some();
    match (trims.jobs.front_mut(), kept) {
        (None, _) => return Trimming::Done,
        (Some(_), None) => trims.cancel(),
        (Some(_), Some(_)) if is_held => return Trimming::Held,
        (Some(job), Some(kept)) => {
            let lost = job.without(&kept);
            if !std::mem::replace(&mut trims.has_begun, true) {
                let keys = lost.slots().map(|slot| db.stored_in_slot(slot) as u64);
                (trims.keys, trims.deleted) = (keys.sum(), 0);
                trims.started += 1;
            }
            let mut budget = SLICE;
            let unfinished = lost.slots().find(|&slot| {
                budget -= db.drop_from_slot(slot, budget);
                budget == 0
            });
            trims.deleted += (SLICE - budget) as u64;
            if let Some(first) = unfinished {
                *job = lost.within(&SlotSet::of(first.number()..=SLOTS - 1));
                return Trimming::Unfinished;
            }
            trims.jobs.pop_front();
            trims.has_begun = false;
            trims.completed += 1;
        }
    }
    drop(moves);
    server.hide_unserved_slots(db);
    Trimming::Unfinished
}
