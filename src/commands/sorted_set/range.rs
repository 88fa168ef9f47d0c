//! Reading, storing, counting and removing ranges of a sorted set. Each first becomes a range of
//! ranks, so an offset or a count costs no walking.

use std::ops::Range;

use super::bounds::{Bounds, By};
use super::{DELETE, READ, reply_with_entries, write_entry};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::records::is_spelled_oddly;
use crate::commands::sample::Detail;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Object};
use crate::store::types::sorted_set::SortedSet;
use crate::store::types::{Collection, Limits};

use Order::{Ascending, Descending};

pub const COMMANDS: &[Command] = &[
    Command::read("zrange", -4, |db, args, reply| {
        list(db, args, reply, RangeSyntax::Flexible)
    })
    .keys(READ)
    .doc(
        "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        "Returns the members between two ranks, scores or names.",
    ),
    Command::read("zrevrange", -4, |db, args, reply| {
        list(db, args, reply, RangeSyntax::Fixed(By::Rank, Descending))
    })
    .keys(READ)
    .doc(
        "key start stop [WITHSCORES]",
        "Returns the members between two ranks, from the highest.",
    ),
    Command::read("zrangebyscore", -4, |db, args, reply| {
        list(db, args, reply, RangeSyntax::Fixed(By::Score, Ascending))
    })
    .keys(READ)
    .doc(
        "key min max [WITHSCORES] [LIMIT offset count]",
        "Returns the members between two scores.",
    ),
    Command::read("zrevrangebyscore", -4, |db, args, reply| {
        list(db, args, reply, RangeSyntax::Fixed(By::Score, Descending))
    })
    .keys(READ)
    .doc(
        "key max min [WITHSCORES] [LIMIT offset count]",
        "Returns the members between two scores, from the highest.",
    ),
    Command::read("zrangebylex", -4, |db, args, reply| {
        list(db, args, reply, RangeSyntax::Fixed(By::Lex, Ascending))
    })
    .keys(READ)
    .doc(
        "key min max [LIMIT offset count]",
        "Returns the members between two names, where all scores are equal.",
    ),
    Command::read("zrevrangebylex", -4, |db, args, reply| {
        list(db, args, reply, RangeSyntax::Fixed(By::Lex, Descending))
    })
    .keys(READ)
    .doc(
        "key max min [LIMIT offset count]",
        "Returns the members between two names, from the last.",
    ),
    Command::write("zrangestore", -5, zrangestore)
        .denyoom()
        .keys(&[
            KeySpec::at(1, KeyUse::OW_UPDATE),
            KeySpec::at(2, KeyUse::RO_ACCESS),
        ])
        .doc(
            "dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
            "Stores the members between two ranks, scores or names.",
        ),
    Command::read("zcount", 4, |db, args, reply| {
        count(db, args, reply, By::Score)
    })
    .fast()
    .keys(READ)
    .doc("key min max", "Counts the members between two scores."),
    Command::read("zlexcount", 4, |db, args, reply| {
        count(db, args, reply, By::Lex)
    })
    .fast()
    .keys(READ)
    .doc("key min max", "Counts the members between two names."),
    Command::write("zremrangebyrank", 4, |db, args, reply| {
        remove(db, args, reply, By::Rank)
    })
    .keys(DELETE)
    .doc("key start stop", "Removes the members between two ranks."),
    Command::write("zremrangebyscore", 4, |db, args, reply| {
        remove(db, args, reply, By::Score)
    })
    .keys(DELETE)
    .doc("key min max", "Removes the members between two scores."),
    Command::write("zremrangebylex", 4, |db, args, reply| {
        remove(db, args, reply, By::Lex)
    })
    .keys(DELETE)
    .doc("key min max", "Removes the members between two names."),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// The ranks of a part of `whole`, given as places counted in this order.
    #[inline]
    pub(super) fn orient(self, whole: Range<usize>, places: Range<usize>) -> Range<usize> {
        match self {
            Ascending => whole.start + places.start..whole.start + places.end,
            Descending => whole.end - places.end..whole.end - places.start,
        }
    }
}

/// What a command's name decides, and so which options it takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RangeSyntax {
    Flexible,
    Store,
    Fixed(By, Order),
}

struct Query<'a> {
    bounds: Bounds<'a>,
    order: Order,
    detail: Detail,
    offset: usize,
    limit: usize,
}

impl<'a> Query<'a> {
    #[inline]
    fn parse(args: &Args<'a>, form: RangeSyntax) -> Result<Self, Error> {
        let first = if form == RangeSyntax::Store { 3 } else { 2 };
        let (mut by, mut order) = match form {
            RangeSyntax::Fixed(by, order) => (Some(by), Some(order)),
            RangeSyntax::Flexible | RangeSyntax::Store => (None, None),
        };
        let mut detail = Detail::Members;
        let mut offset = 0;
        let mut limit = -1;
        let mut options = args.options(first + 2);
        while let Some(option) = options.keyword() {
            match &*option {
                b"WITHSCORES" if form != RangeSyntax::Store => detail = Detail::Pairs,
                b"LIMIT" if options.remaining() >= 2 => {
                    offset = options.int()?;
                    limit = options.int()?;
                }
                b"REV" if order.is_none() => order = Some(Descending),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Lex),
                _ => return Err(Error::SYNTAX),
            }
        }
        let by = by.unwrap_or(By::Rank);
        let order = order.unwrap_or(Ascending);
        if by == By::Rank && limit != -1 {
            return Err(Error::new(
                "ERR syntax error, LIMIT is only supported in combination \
                 with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Lex && detail == Detail::Pairs {
            return Err(Error::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let mut min = args.get(first);
        let mut max = args.get(first + 1);
        if order == Descending && by != By::Rank {
            (min, max) = (max, min);
        }
        Ok(Self {
            bounds: Bounds::parse(by, min, max)?,
            order,
            detail,
            // A negative offset skips everything, and a negative limit is no limit.
            offset: usize::try_from(offset).unwrap_or(usize::MAX),
            limit: usize::try_from(limit).unwrap_or(usize::MAX),
        })
    }

    #[inline]
    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let within = self.bounds.ranks(set);
        if let Bounds::Ranks(..) = self.bounds {
            return self.order.orient(0..set.len(), within);
        }
        let start = self.offset.min(within.len());
        let end = start + self.limit.min(within.len() - start);
        self.order.orient(within, start..end)
    }
}

fn list(db: &mut Db, args: Args, reply: Reply, form: RangeSyntax) -> Outcome {
    let query = Query::parse(&args, form)?;
    let slicing = db.slicing();
    let Some(set) = db.get::<SortedSet>(args.key(1))? else {
        return reply.array(0).done();
    };
    let ranks = query.ranks(set);
    if slicing.applies(ranks.len(), set.len()) {
        let (set, count) = (set.clone(), ranks.len());
        let Query { order, detail, .. } = query;
        return db.reply_in_slices(detail.begin(reply, count), |out| async move {
            let write =
                |out: &mut Encoder, (member, score)| write_entry(out, member, score, detail);
            match order {
                Ascending => out.write_all(set.range(ranks), count, write).await,
                Descending => out.write_all(set.range(ranks).rev(), count, write).await,
            }
        });
    }
    let entries = set.range(ranks);
    match query.order {
        Ascending => reply_with_entries(reply, entries, query.detail),
        Descending => reply_with_entries(reply, entries.rev(), query.detail),
    }
}

fn zrangestore(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let query = Query::parse(&args, RangeSyntax::Store)?;
    let limits = db.limits();
    let mut entries = Vec::new();
    let mut ranks = 0..0;
    if let Some(set) = db.get::<SortedSet>(args.key(2))? {
        ranks = query.ranks(set);
        entries.extend(set.range(ranks.clone()));
    }
    let count = entries.len();
    let is_portable = is_portable(query.bounds, [args.get(3), args.get(4)]);
    // Storing by rank may keep a sign of zero that storing by name drops.
    let is_rank_portable = || {
        !entries
            .iter()
            .any(|&(_, score)| score == 0.0 && score.is_sign_negative())
    };
    // Valkey may find members at a negative offset, where Redis finds none.
    let is_replayable = count > 0 && (is_portable || is_rank_portable());
    // Redis sizes its result in advance only for ranks.
    if !matches!(query.bounds, Bounds::Ranks(..)) || count <= limits.zset_max_listpack_entries {
        match query.order {
            Ascending => unsign_packed_zeros(entries.iter_mut(), limits),
            Descending => unsign_packed_zeros(entries.iter_mut().rev(), limits),
        }
    }
    let result = Object::SortedSet(SortedSet::from_sorted(&entries, limits));
    let mut destination = db.destination(args.key(1), Event::sorted_set("zrangestore"), &result)?;
    if !is_replayable {
        destination.store_result(result);
        return reply.count(count);
    }
    destination.put(result, None);
    if !is_portable {
        destination.log_on_key("ZRANGESTORE", |record| {
            record.word(args.get(2)).int(ranks.start).int(ranks.end - 1);
        });
    }
    reply.count(count)
}

/// Whether every server finds the same range. They differ on a lexicographic range over unequal scores.
fn is_portable(bounds: Bounds, texts: [&[u8]; 2]) -> bool {
    !matches!(bounds, Bounds::Members(..)) && !texts.into_iter().any(is_spelled_oddly)
}

/// Redis starts a result packed, so a score of -0 turns into 0 until the result outgrows that form.
fn unsign_packed_zeros<'a, 'm: 'a>(
    entries: impl Iterator<Item = &'a mut (&'m [u8], f64)>,
    limits: &Limits,
) {
    entries
        .take(limits.zset_max_listpack_entries)
        .take_while(|(member, _)| member.len() <= limits.zset_max_listpack_value)
        .for_each(|(_, score)| *score += 0.0);
}

fn count(db: &mut Db, args: Args, reply: Reply, by: By) -> Outcome {
    let bounds = Bounds::parse(by, args.get(2), args.get(3))?;
    let set = db.get::<SortedSet>(args.key(1))?;
    reply.count(set.map_or(0, |set| bounds.ranks(set).len()))
}

fn remove(db: &mut Db, args: Args, reply: Reply, by: By) -> Outcome {
    let bounds = Bounds::parse(by, args.get(2), args.get(3))?;
    let event = Event::sorted_set(match by {
        By::Rank => "zremrangebyrank",
        By::Score => "zremrangebyscore",
        By::Lex => "zremrangebylex",
    });
    let mut edit = db.edit::<SortedSet>(args.key(1), event)?;
    let ranks = edit.get().map_or(0..0, |set| bounds.ranks(set));
    let count = ranks.len();
    if count > 0 {
        if edit.is_logging() && !is_portable(bounds, [args.get(2), args.get(3)]) {
            edit.log_on_key("ZREMRANGEBYRANK", |record| {
                record.int(ranks.start).int(ranks.end - 1);
            });
        }
        edit.change().remove_range(ranks);
    }
    reply.count(count)
}
