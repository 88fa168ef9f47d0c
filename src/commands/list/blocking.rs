//! Pops and moves that wait for an element.

use super::pop::{MOVE_KEYS, move_element, parse_end, pop_event, pop_from_first, pop_one};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::blocking::{parse_timeout, wait_or_time_out};
use crate::commands::multi_pop::MultiPop;
use crate::resp::{Outcome, Reply};
use crate::store::keyspace::{Db, Wait};
use crate::store::types::list::{End, List};

const KEYS: &[KeySpec] = &[KeySpec::range(1, -2, 1, KeyUse::RW_ACCESS_DELETE)];

pub const COMMANDS: &[Command] = &[
    Command::blocking("blpop", -3, |db, args, reply| {
        pop(db, args, reply, End::Front)
    })
    .keys(KEYS)
    .doc(
        "key [key ...] timeout",
        "Pops the first element of the first list that exists, or waits for one.",
    ),
    Command::blocking("brpop", -3, |db, args, reply| {
        pop(db, args, reply, End::Back)
    })
    .keys(KEYS)
    .doc(
        "key [key ...] timeout",
        "Pops the last element of the first list that exists, or waits for one.",
    ),
    Command::blocking("blmpop", -5, blmpop)
        .keys(&[KeySpec::counted(2, 1, KeyUse::RW_ACCESS_DELETE)])
        .doc(
            "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
            "Does as LMPOP, or waits until it can.",
        ),
    Command::blocking("blmove", 6, blmove)
        .denyoom()
        .keys(MOVE_KEYS)
        .doc(
            "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
            "Does as LMOVE, or waits until it can.",
        ),
    Command::blocking("brpoplpush", 4, |db, args, reply| {
        transfer(db, args, reply, End::Back, End::Front)
    })
    .denyoom()
    .keys(MOVE_KEYS)
    .doc(
        "source destination timeout",
        "Does as RPOPLPUSH, or waits until it can.",
    ),
];

fn pop(db: &mut Db, args: Args, reply: Reply, end: End) -> Outcome {
    let keys = 1..args.len() - 1;
    let limits = db.limits();
    let deadline = parse_timeout(args.get(keys.end), db.now())?;
    for key in args.keys(keys.clone()) {
        let mut list = db.edit::<List>(key, pop_event(end))?;
        if list.exists() {
            let mut out = reply.unbounded().array(2);
            out.bulk(key.name);
            pop_one(&mut list, end, limits, &mut out);
            return out.done();
        }
    }
    wait_or_time_out(db, Wait::new(keys, "list", deadline), reply)
}

fn blmpop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = MultiPop::parse(&args, 2, parse_end)?;
    let deadline = parse_timeout(args.get(1), db.now())?;
    let mut out = reply.unbounded().encoder();
    if pop_from_first(db, args, &request, &mut out)? {
        return out.done();
    }
    wait_or_time_out(
        db,
        Wait::new(request.keys, "list", deadline),
        out.into_reply(),
    )
}

fn blmove(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let from = parse_end(args.get(3))?;
    let to = parse_end(args.get(4))?;
    transfer(db, args, reply, from, to)
}

fn transfer(db: &mut Db, args: Args, reply: Reply, from: End, to: End) -> Outcome {
    let deadline = parse_timeout(args.get(args.len() - 1), db.now())?;
    match move_element(db, (args.key(1), from), (args.key(2), to))? {
        Some(element) => reply.bulk(&element),
        None if db.ask_to_wait(Wait::new(1..2, "list", deadline)) => reply.encoder().done(),
        None => reply.null(),
    }
}
