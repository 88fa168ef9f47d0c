//! Popping members from either end of a sorted set.

use std::ops::Range;

use super::range::Order::{self, Ascending, Descending};
use super::write_entry;
use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::commands::blocking::{parse_timeout, wait_or_time_out};
use crate::commands::multi_pop::MultiPop;
use crate::commands::sample::Detail;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event, Key, Wait};
use crate::store::types::Collection;
use crate::store::types::sorted_set::SortedSet;

const POP: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_DELETE)];
const AWAITED: &[KeySpec] = &[KeySpec::range(1, -2, 1, KeyUse::RW_ACCESS_DELETE)];

pub const COMMANDS: &[Command] = &[
    Command::write("zpopmin", -2, |db, args, reply| {
        zpop(db, args, reply, Ascending)
    })
    .fast()
    .keys(POP)
    .doc(
        "key [count]",
        "Removes the members with the lowest scores, and returns them.",
    ),
    Command::write("zpopmax", -2, |db, args, reply| {
        zpop(db, args, reply, Descending)
    })
    .fast()
    .keys(POP)
    .doc(
        "key [count]",
        "Removes the members with the highest scores, and returns them.",
    ),
    Command::write("zmpop", -4, zmpop)
        .keys(&[KeySpec::counted(1, 1, KeyUse::RW_ACCESS_DELETE)])
        .doc(
            "numkeys key [key ...] <MIN | MAX> [COUNT count]",
            "Pops members from the first of several sorted sets that has any.",
        ),
    Command::blocking("bzpopmin", -3, |db, args, reply| {
        bzpop(db, args, reply, Ascending)
    })
    .fast()
    .keys(AWAITED)
    .doc(
        "key [key ...] timeout",
        "Pops the lowest member of the first sorted set that exists, or waits for one.",
    ),
    Command::blocking("bzpopmax", -3, |db, args, reply| {
        bzpop(db, args, reply, Descending)
    })
    .fast()
    .keys(AWAITED)
    .doc(
        "key [key ...] timeout",
        "Pops the highest member of the first sorted set that exists, or waits for one.",
    ),
    Command::blocking("bzmpop", -5, bzmpop)
        .keys(&[KeySpec::counted(2, 1, KeyUse::RW_ACCESS_DELETE)])
        .doc(
            "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
            "Does as ZMPOP, or waits until it can.",
        ),
];

/// Members that are about to be popped from one end of a set.
struct Pop<'a> {
    edit: Edit<'a, SortedSet>,
    order: Order,
    ranks: Range<usize>,
}

impl<'a> Pop<'a> {
    #[inline]
    fn open(db: &'a mut Db, key: Key<'a>, order: Order, at_most: usize) -> Result<Self, Error> {
        let event = Event::sorted_set(match order {
            Ascending => "zpopmin",
            Descending => "zpopmax",
        });
        let edit = db.edit::<SortedSet>(key, event)?;
        let len = edit.get().map_or(0, SortedSet::len);
        let ranks = order.orient(0..len, 0..at_most.min(len));
        Ok(Self { edit, order, ranks })
    }

    fn count(&self) -> usize {
        self.ranks.len()
    }

    /// Writes each member and removes them all.
    #[inline]
    fn finish(mut self, mut out: Encoder, write: impl Fn(&mut Encoder, &[u8], f64)) -> Outcome {
        if self.count() > 0 {
            let command = match self.order {
                Ascending => "ZPOPMIN",
                Descending => "ZPOPMAX",
            };
            self.edit.log_pop(command, self.ranks.len());
            let set = self.edit.change();
            let entries = set.range(self.ranks.clone());
            let write = |(member, score)| write(&mut out, member, score);
            match self.order {
                Ascending => entries.for_each(write),
                Descending => entries.rev().for_each(write),
            }
            set.remove_range(self.ranks);
        }
        out.done()
    }
}

fn write_flat(out: &mut Encoder, member: &[u8], score: f64) {
    out.bulk(member);
    out.double(score);
}

#[inline]
fn zpop(db: &mut Db, args: Args, reply: Reply, order: Order) -> Outcome {
    match args.len() {
        2 => {
            let pop = Pop::open(db, args.key(1), order, 1)?;
            let out = reply.unbounded().array(pop.count() * 2);
            pop.finish(out, write_flat)
        }
        3 => {
            let at_most = args.count(2, 0, Error::NOT_POSITIVE)?;
            let pop = Pop::open(db, args.key(1), order, at_most)?;
            let out = Detail::Pairs.begin(reply.unbounded(), pop.count());
            pop.finish(out, |out, member, score| {
                write_entry(out, member, score, Detail::Pairs)
            })
        }
        _ => Err(Error::SYNTAX),
    }
}

fn zmpop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = MultiPop::parse(&args, 1, parse_end)?;
    match first_existing(db, args.keys(request.keys.clone()))? {
        Some(key) => pop_many(db, key, &request, reply),
        None => reply.null_array(),
    }
}

fn bzpop(db: &mut Db, args: Args, reply: Reply, order: Order) -> Outcome {
    let keys = 1..args.len() - 1;
    let deadline = parse_timeout(args.get(keys.end), db.now())?;
    let Some(key) = first_existing(db, args.keys(keys.clone()))? else {
        return wait_or_time_out(db, Wait::new(keys, "zset", deadline), reply);
    };
    let mut out = reply.unbounded().array(3);
    out.bulk(key.name);
    Pop::open(db, key, order, 1)?.finish(out, write_flat)
}

fn bzmpop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = MultiPop::parse(&args, 2, parse_end)?;
    let deadline = parse_timeout(args.get(1), db.now())?;
    match first_existing(db, args.keys(request.keys.clone()))? {
        Some(key) => pop_many(db, key, &request, reply),
        None => wait_or_time_out(db, Wait::new(request.keys, "zset", deadline), reply),
    }
}

/// The first key that holds a sorted set. An earlier key of another type is an error.
fn first_existing<'a>(
    db: &mut Db,
    keys: impl Iterator<Item = Key<'a>>,
) -> Result<Option<Key<'a>>, Error> {
    for key in keys {
        if db.check::<SortedSet>(key)?.is_some() {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

fn parse_end(word: &[u8]) -> Result<Order, Error> {
    match &*Keyword::new(word) {
        b"MIN" => Ok(Ascending),
        b"MAX" => Ok(Descending),
        _ => Err(Error::SYNTAX),
    }
}

fn pop_many(db: &mut Db, key: Key, request: &MultiPop<Order>, reply: Reply) -> Outcome {
    let pop = Pop::open(db, key, request.end, request.at_most)?;
    let mut out = reply.unbounded().array(2);
    out.bulk(key.name);
    out.array(pop.count());
    pop.finish(out, |out, member, score| {
        out.array(2);
        write_flat(out, member, score);
    })
}
