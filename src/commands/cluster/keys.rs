//! The subcommands about the keys in slots.

use super::membership;
use crate::catalog::Args;
use crate::commands::Context;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Slot};

pub fn keyslot(context: &Context, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    reply.count(Slot::of(args.get(2)).index())
}

pub fn countkeysinslot(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    let slot = Slot::new(args.int(2)?).ok_or(Error::new("ERR Invalid slot"))?;
    match db.unserved().contains(slot.number()) {
        true => reply.count(0),
        false => reply.count(db.count_in_slot(slot)),
    }
}

pub fn getkeysinslot(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    let wanted = Slot::new(args.int(2)?).zip(usize::try_from(args.int(3)?).ok());
    let (slot, most) = wanted.ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    let most = if db.unserved().contains(slot.number()) {
        0
    } else {
        most
    };
    let keys: Vec<_> = db.keys_in_slot(slot).take(most).collect();
    reply.bulks(keys.into_iter())
}
