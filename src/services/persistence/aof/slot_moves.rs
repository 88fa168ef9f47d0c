//! What Redis and Valkey log when they move slots atomically. The keys arrive as ordinary commands,
//! so all that needs doing here is to delete the keys of slots that have left.

use crate::catalog::Args;
use crate::state::cluster::SlotSet;
use crate::store::keyspace::{Any, Db, Event, Router, Slot};

/// If this is a command of a slot move, gives the slots whose keys it deletes, which may be none.
pub fn dropped_slots(args: &Args) -> Option<SlotSet> {
    let slot = |at| Some(Slot::new(args.int(at).ok()?)?.number());
    if args.is(0, "trimslots") && args.is(1, "ranges") && args.len() % 2 == 1 {
        // The number of ranges comes first, and then the two ends of each.
        let mut firsts = (3..args.len()).step_by(2);
        return firsts.try_fold(SlotSet::default(), |slots, at| {
            let range = slot(at)?..=slot(at + 1)?;
            (!range.is_empty()).then(|| slots.with(&SlotSet::of(range)))
        });
    }
    match args.is(0, "cluster") && args.len() > 2 {
        true if args.is(1, "syncslots") => Some(SlotSet::default()),
        true if args.is(1, "flushslot") => slot(2).map(|slot| SlotSet::of(slot..=slot)),
        _ => None,
    }
}

/// Deletes the keys of these slots. `db` holds all shards. Outside a cluster there is no index by slot, so
/// every key is examined.
pub fn drop_slots(db: &mut Db, router: &Router, slots: &SlotSet) {
    if db.settings().is_clustered {
        return (slots.slots()).for_each(|slot| _ = db.drop_from_slot(slot, usize::MAX));
    }
    let selected = db.index();
    for index in db.filled() {
        let entries = db.parts(index).flat_map(|part| part.iter());
        let names: Vec<_> = entries
            .filter(|entry| slots.has_key(entry.key()))
            .map(|entry| entry.key().to_vec())
            .collect();
        db.select(index);
        for name in &names {
            _ = db
                .edit::<Any>(router.key(name), Event::DEL)
                .map(|mut key| key.delete());
        }
    }
    db.select(selected);
}
