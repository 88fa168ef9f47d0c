//! The subcommands about the keys in slots.

use std::cmp::Reverse;

use super::{membership, parse_slot};
use crate::catalog::Args;
use crate::commands::Context;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Slot};

const DEFAULT_LIMIT: usize = 16;

pub fn keyslot(context: &Context, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    reply.count(Slot::of(args.get(2)).index())
}

pub fn countkeysinslot(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    let slot = Slot::new(args.int(2)?).ok_or(Error::new("ERR Invalid slot"))?;
    reply.count(db.count_in_slot(slot))
}

pub fn getkeysinslot(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    membership(context)?;
    let wanted = Slot::new(args.int(2)?).zip(usize::try_from(args.int(3)?).ok());
    let (slot, most) = wanted.ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    let keys: Vec<_> = db.keys_in_slot(slot).take(most).collect();
    reply.bulks(keys.into_iter())
}

pub fn slot_stats(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    let served = view.primary_or_self(view.myself()).slots.clone();
    drop(view);
    let slots = served.iter().filter_map(|number| Slot::new(number.into()));
    let counts = slots.map(|slot| (slot.index(), db.count_in_slot(slot)));
    let rows: Vec<_> = if args.is(2, "slotsrange") && args.len() == 5 {
        let first = parse_slot(args.get(3))?;
        let last = parse_slot(args.get(4))?;
        if first > last {
            return Err(format!(
                "ERR Start slot number {first} is greater than end slot number {last}"
            )
            .into());
        }
        let range = usize::from(first)..=last.into();
        counts.filter(|(slot, _)| range.contains(slot)).collect()
    } else if args.is(2, "orderby") {
        rank(&args, counts.collect())?
    } else {
        return Err(args.subcommand_misuse());
    };
    let mut out = reply.array(rows.len());
    for (slot, keys) in rows {
        out.array(2);
        out.count(slot);
        out.map(1);
        out.field("key-count").count(keys);
    }
    out.done()
}

fn rank(args: &Args, mut rows: Vec<(usize, usize)>) -> Result<Vec<(usize, usize)>, Error> {
    let others = [
        "cpu-usec",
        "memory-bytes",
        "network-bytes-in",
        "network-bytes-out",
    ];
    if others.iter().any(|name| args.is(3, name)) {
        return Err(Error::new(
            "ERR Unrecognized sort metric for ORDERBY. shardine keeps only KEY-COUNT for a slot.",
        ));
    } else if !args.is(3, "key-count") {
        return Err(Error::new("ERR Unrecognized sort metric for ORDERBY."));
    }
    let mut limit = None;
    let mut is_rising = None;
    let mut options = args.options(4);
    while let Some(keyword) = options.keyword() {
        let is_repeated =
            match &*keyword {
                b"ASC" | b"DESC" => is_rising.replace(&*keyword == b"ASC").is_some(),
                b"LIMIT" if options.remaining() > 0 => {
                    let count = options.int_within(1..=Slot::COUNT as i64).or(Err(Error::new(
                    "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
                )))?;
                    limit.replace(count as usize).is_some()
                }
                _ => return Err(Error::SYNTAX),
            };
        if is_repeated {
            return Err(Error::new(
                "ERR Multiple filters of the same type are disallowed.",
            ));
        }
    }
    match is_rising {
        Some(true) => rows.sort_by_key(|&(_, keys)| keys),
        _ => rows.sort_by_key(|&(_, keys)| Reverse(keys)),
    }
    rows.truncate(limit.unwrap_or(DEFAULT_LIMIT));
    Ok(rows)
}
