//! Members of a sorted set taken one at a time: scores, ranks, removal, random picks and scans.

use super::range::Order;
use super::{DELETE, READ, write_entry};
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::commands::sample::Sample;
use crate::commands::scan_options::{ScanOptions, reply_with_page};
use crate::primitives::number::push_double;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::Collection;
use crate::store::types::sorted_set::SortedSet;

pub const COMMANDS: &[Command] = &[
    Command::read("zcard", 2, zcard)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO)])
        .doc("key", "Counts the members of a sorted set."),
    Command::read("zscore", 3, zscore)
        .fast()
        .keys(READ)
        .doc("key member", "Returns a member's score."),
    Command::read("zmscore", -3, zmscore).fast().keys(READ).doc(
        "key member [member ...]",
        "Returns several scores, with a null for each missing member.",
    ),
    Command::read("zrank", -3, |db, args, reply| {
        rank(db, args, reply, "zrank", Order::Ascending)
    })
    .fast()
    .keys(READ)
    .doc(
        "key member [WITHSCORE]",
        "Returns a member's place, counting from the lowest score.",
    ),
    Command::read("zrevrank", -3, |db, args, reply| {
        rank(db, args, reply, "zrevrank", Order::Descending)
    })
    .fast()
    .keys(READ)
    .doc(
        "key member [WITHSCORE]",
        "Returns a member's place, counting from the highest score.",
    ),
    Command::write("zrem", -3, zrem).fast().keys(DELETE).doc(
        "key member [member ...]",
        "Removes members, and the key with the last of them.",
    ),
    Command::read("zrandmember", -2, zrandmember)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key [count [WITHSCORES]]",
            "Picks members at random; a negative count allows repeats.",
        ),
    Command::read("zscan", -3, zscan)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key cursor [MATCH pattern] [COUNT count] [NOSCORES]",
            "Walks through a sorted set a few members at a time.",
        ),
];

fn zcard(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(db.get::<SortedSet>(args.key(1))?.map_or(0, SortedSet::len))
}

fn zscore(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let set = db.get::<SortedSet>(args.key(1))?;
    match set.and_then(|set| set.score(args.get(2))) {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

fn zmscore(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let set = db.get::<SortedSet>(args.key(1))?;
    let mut out = reply.array(args.len() - 2);
    for member in args.from(2) {
        match set.and_then(|set| set.score(member)) {
            Some(score) => out.double(score),
            None => out.null(),
        }
    }
    out.done()
}

fn rank(db: &mut Db, args: Args, reply: Reply, command: &str, order: Order) -> Outcome {
    let with_score = match args.len() {
        3 => false,
        4 if args.is(3, "WITHSCORE") => true,
        4 => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(command)),
    };
    let set = db.get::<SortedSet>(args.key(1))?;
    let Some((set, (rank, score))) = set.and_then(|set| Some((set, set.rank(args.get(2))?))) else {
        return if with_score {
            reply.null_array()
        } else {
            reply.null()
        };
    };
    let rank = order.orient(0..set.len(), rank..rank + 1).start;
    if !with_score {
        return reply.count(rank);
    }
    let mut out = reply.array(2);
    out.count(rank);
    out.double(score);
    out.done()
}

fn zrem(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<SortedSet>(args.key(1), Event::sorted_set("zrem"))?;
    if !edit.exists() {
        return reply.count(0);
    }
    reply.count(edit.attempt(|set| args.from(2).filter(|member| set.remove(member)).count()))
}

fn zrandmember(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut rng = db.rng();
    if args.len() == 2 {
        let set = db.get::<SortedSet>(args.key(1))?;
        return reply.bulk_or_null(set.and_then(|set| Some(set.random(&mut rng)?.0)));
    }
    let (sample, detail) = Sample::parse_with(&args, "WITHSCORES")?;
    let Some(set) = db.get::<SortedSet>(args.key(1))? else {
        return reply.array(0).done();
    };
    let mut out = detail.begin(reply, sample.size(set.len()));
    let pick = |rng: &mut _| set.random(rng);
    sample.draw(&mut rng, set.len(), set.iter(), pick, |member, score| {
        write_entry(&mut out, member, score, detail);
        member.len() + size_of_val(&score)
    })?;
    out.done()
}

fn zscan(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let cursor = ScanOptions::cursor(args.get(2))?;
    let Some(set) = db.get::<SortedSet>(args.key(1))? else {
        return reply_with_page(reply, |_| (0, 0));
    };
    let mut has_scores = true;
    let options = ScanOptions::parse(&args, 3, |keyword, _| {
        has_scores &= keyword != b"NOSCORES";
        Ok(keyword == b"NOSCORES")
    })?;
    reply_with_page(reply, |out| {
        // A scan gives scores as strings in both protocols.
        let mut written = 0;
        let mut text = Vec::with_capacity(32);
        let next = set.scan(cursor, options.count, |member, score| {
            if !options.matches(member) {
                return;
            }
            out.bulk(member);
            if has_scores {
                text.clear();
                push_double(&mut text, score);
                out.bulk(&text);
            }
            written += 1 + usize::from(has_scores);
        });
        (next, written)
    })
}
