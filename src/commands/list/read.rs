//! Reading lists.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::indices::{resolve_index, resolve_range};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::Collection;
use crate::store::types::list::{End, List};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

pub const COMMANDS: &[Command] = &[
    Command::read("llen", 2, llen)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO)])
        .doc("key", "Returns the length of a list."),
    Command::read("lindex", 3, lindex)
        .keys(KEY)
        .doc("key index", "Returns the element at an index."),
    Command::read("lrange", 4, lrange).keys(KEY).doc(
        "key start stop",
        "Returns the elements between two indices.",
    ),
    Command::read("lpos", -3, lpos).keys(KEY).doc(
        "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
        "Returns the indices at which an element occurs.",
    ),
];

fn llen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(db.get::<List>(args.key(1))?.map_or(0, List::len))
}

fn lindex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let Some(list) = db.get::<List>(args.key(1))? else {
        return reply.null();
    };
    let index = resolve_index(args.int(2)?, list.len());
    reply.bulk_or_null(index.and_then(|index| list.get(index)))
}

fn lrange(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let first = args.int(2)?;
    let last = args.int(3)?;
    let slicing = db.slicing();
    let Some(list) = db.get::<List>(args.key(1))? else {
        return reply.array(0).done();
    };
    let range = resolve_range(first, last, list.len());
    let mut out = reply.array(range.len());
    if slicing.applies(range.len(), list.len()) {
        let list = list.clone();
        return db.reply_in_slices(out, |out| async move {
            out.write_all(list.range(range.clone()), range.len(), |out, element| {
                out.bulk(element)
            })
            .await;
        });
    }
    list.range(range).for_each(|element| out.bulk(element));
    out.done()
}

fn lpos(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let unless_zero = |limit| if limit == 0 { usize::MAX } else { limit };
    let mut rank = 1;
    let mut count = None;
    let mut within = usize::MAX;
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        match &*option {
            b"RANK" => {
                options.value()?;
                rank = parse_rank(args, options.position() - 1)?;
            }
            b"COUNT" => count = Some(options.count(0, Error::new("ERR COUNT can't be negative"))?),
            b"MAXLEN" => within = options.count(0, Error::new("ERR MAXLEN can't be negative"))?,
            _ => return Err(Error::SYNTAX),
        }
    }

    let mut found = SmallVec::<[usize; 16]>::new();
    if let Some(list) = db.get::<List>(args.key(1))? {
        let from = if rank < 0 { End::Back } else { End::Front };
        let wanted = count.map_or(1, unless_zero);
        let mut seen = 0;
        let _ = list.search(args.get(2), from, unless_zero(within), |index| {
            seen += 1;
            if seen >= rank.unsigned_abs() {
                found.push(index);
            }
            if found.len() == wanted {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
    }
    let mut out = reply.encoder();
    match count {
        Some(_) => out.array(found.len()),
        None if found.is_empty() => out.null(),
        None => {}
    }
    found.into_iter().for_each(|index| out.count(index));
    out.done()
}

fn parse_rank(args: Args, at: usize) -> Result<i64, Error> {
    match args.int_within(at, -i64::MAX..=i64::MAX)? {
        0 => Err(Error::new(
            "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
             or use negative to start from the end of the list",
        )),
        rank => Ok(rank),
    }
}
