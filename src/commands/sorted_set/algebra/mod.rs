//! Unions, intersections and differences of sorted sets. A plain set may stand in for one, with
//! every score 1, and a missing key is empty. Every source is checked before a destination changes.

mod members;
mod records;

use std::borrow::Cow;
use std::cmp::Ordering;

use ahash::{AHashSet, RandomState};
use indexmap::IndexMap;

use self::members::{Entry, Members};
use self::records::Logging;
use super::reply_with_entries;
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::sample::Detail;
use crate::commands::set::{NEGATIVE_LIMIT, is_cheaper_to_probe};
use crate::primitives::number::parse_double;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Object};
use crate::store::types::sorted_set::SortedSet;

use Operation::{Difference, Intersection, Union};

const SOURCES: &[KeySpec] = &[KeySpec::counted(1, 1, KeyUse::RO_ACCESS)];
const DESTINATION_AND_SOURCES: &[KeySpec] = &[
    KeySpec::at(1, KeyUse::OW_UPDATE),
    KeySpec::counted(2, 1, KeyUse::RO_ACCESS),
];
const LIST_SYNTAX: &str = "numkeys key [key ...] [WEIGHTS weight [weight ...]] \
    [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]";
const STORE_SYNTAX: &str = "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
    [AGGREGATE <SUM | MIN | MAX | COUNT>]";

pub const COMMANDS: &[Command] = &[
    Command::read("zunion", -3, |db, args, reply| {
        list(db, args, reply, "zunion", Union)
    })
    .keys(SOURCES)
    .doc(
        LIST_SYNTAX,
        "Returns the members that any source has, with their scores combined.",
    ),
    Command::read("zinter", -3, |db, args, reply| {
        list(db, args, reply, "zinter", Intersection)
    })
    .keys(SOURCES)
    .doc(
        LIST_SYNTAX,
        "Returns the members that all sources have, with their scores combined.",
    ),
    Command::read("zdiff", -3, |db, args, reply| {
        list(db, args, reply, "zdiff", Difference)
    })
    .keys(SOURCES)
    .doc(
        "numkeys key [key ...] [WITHSCORES]",
        "Returns the members that only the first source has.",
    ),
    Command::write("zunionstore", -4, |db, args, reply| {
        store(db, args, reply, "zunionstore", Union)
    })
    .denyoom()
    .keys(DESTINATION_AND_SOURCES)
    .doc(
        STORE_SYNTAX,
        "Stores the members that any source has, with their scores combined.",
    ),
    Command::write("zinterstore", -4, |db, args, reply| {
        store(db, args, reply, "zinterstore", Intersection)
    })
    .denyoom()
    .keys(DESTINATION_AND_SOURCES)
    .doc(
        STORE_SYNTAX,
        "Stores the members that all sources have, with their scores combined.",
    ),
    Command::write("zdiffstore", -4, |db, args, reply| {
        store(db, args, reply, "zdiffstore", Difference)
    })
    .denyoom()
    .keys(DESTINATION_AND_SOURCES)
    .doc(
        "destination numkeys key [key ...]",
        "Stores the members that only the first source has.",
    ),
    Command::read("zintercard", -3, zintercard)
        .keys(SOURCES)
        .doc(
            "numkeys key [key ...] [LIMIT limit]",
            "Counts the members that all sources have, up to a limit.",
        ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    List,
    Store,
    Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights of the sources that have the member.
    Count,
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count {
            weight
        } else {
            score * weight
        }
    }

    fn combine(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + score),
            Self::Min if score < total => score,
            Self::Max if score > total => score,
            Self::Min | Self::Max => total,
        }
    }
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Source<'a> {
    members: Members<'a>,
    weight: f64,
    /// The position of the source's key among the arguments.
    at: usize,
}

struct Query<'a> {
    operation: Operation,
    /// The sources, with the smallest first except in a difference.
    sources: Vec<Source<'a>>,
    aggregate: Aggregate,
    detail: Detail,
    limit: usize,
}

impl<'a> Query<'a> {
    fn parse(
        db: &'a mut Db,
        args: &Args,
        command: &str,
        operation: Operation,
        output: Output,
    ) -> Result<Self, Error> {
        let first = if output == Output::Store { 3 } else { 2 };
        let count = args.int(first - 1)?;
        if count < 1 {
            return Err(
                format!("ERR at least 1 input key is needed for '{command}' command").into(),
            );
        }
        let end = first + count as usize;
        if end > args.len() {
            return Err(Error::SYNTAX);
        }
        let sources = db
            .get_all::<Any>(args.keys(first..end))?
            .into_iter()
            .zip(first..)
            .map(|(value, at)| {
                let members = Members::of(value)?;
                Ok(Source {
                    members,
                    weight: 1.0,
                    at,
                })
            });
        let mut query = Self {
            operation,
            sources: sources.collect::<Result<_, Error>>()?,
            aggregate: Aggregate::Sum,
            detail: Detail::Members,
            limit: 0,
        };
        query.read_options(args, end, output)?;
        if operation != Difference {
            query.sources.sort_by_key(|source| source.members.len());
        }
        Ok(query)
    }

    fn read_options(&mut self, args: &Args, at: usize, output: Output) -> Result<(), Error> {
        let combines = self.operation != Difference && output != Output::Count;
        let mut options = args.options(at);
        while let Some(option) = options.keyword() {
            match &*option {
                b"WEIGHTS" if combines && options.remaining() >= self.sources.len() => {
                    for source in &mut self.sources {
                        let weight = parse_double(options.value()?);
                        source.weight =
                            weight.ok_or(Error::new("ERR weight value is not a float"))?;
                    }
                }
                b"AGGREGATE" if combines => {
                    self.aggregate = match options.keyword().as_deref() {
                        Some(b"SUM") => Aggregate::Sum,
                        Some(b"MIN") => Aggregate::Min,
                        Some(b"MAX") => Aggregate::Max,
                        Some(b"COUNT") => Aggregate::Count,
                        _ => return Err(Error::SYNTAX),
                    };
                }
                b"WITHSCORES" if output == Output::List => self.detail = Detail::Pairs,
                b"LIMIT" if output == Output::Count => {
                    self.limit = options.count(0, NEGATIVE_LIMIT)?
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(())
    }

    /// The result, in the order of a sorted set.
    fn run(&self) -> Vec<Entry<'a>> {
        let mut entries = match self.operation {
            Union => self.union(),
            Intersection => self.intersection().collect(),
            Difference => self.difference(),
        };
        entries.sort_by(|(left, left_score), (right, right_score)| {
            let by_score = left_score.partial_cmp(right_score);
            by_score
                .unwrap_or(Ordering::Equal)
                .then_with(|| left.cmp(right))
        });
        entries
    }

    fn union(&self) -> Vec<Entry<'a>> {
        let largest = self.sources.last().map_or(0, |source| source.members.len());
        // Keeping the sources' order leaves runs that make sorting cheap.
        let mut totals =
            IndexMap::with_capacity_and_hasher(largest + largest / 2, RandomState::new());
        for source in &self.sources {
            source.members.entries().for_each(|(member, score)| {
                let score = zero_if_nan(self.aggregate.weigh(score, source.weight));
                totals
                    .entry(member)
                    .and_modify(|total| *total = self.aggregate.combine(*total, score))
                    .or_insert(score);
            });
        }
        totals.into_iter().collect()
    }

    fn intersection(&self) -> impl Iterator<Item = Entry<'a>> {
        let smallest = &self.sources[0];
        let others = &self.sources[1..];
        let aggregate = self.aggregate;
        smallest
            .members
            .entries()
            .filter_map(move |(member, score)| {
                let mut total = zero_if_nan(aggregate.weigh(score, smallest.weight));
                for other in others {
                    let score = other.members.score(&member)?;
                    total = aggregate.combine(total, aggregate.weigh(score, other.weight));
                }
                Some((member, total))
            })
    }

    fn difference(&self) -> Vec<Entry<'a>> {
        let first = self.sources[0].members;
        let others = self.sources[1..].iter().map(|source| source.members);
        if is_cheaper_to_probe(first.len(), others.clone().map(Members::len)) {
            let is_in_none =
                |member: &[u8]| others.clone().all(|other| other.score(member).is_none());
            return match first {
                // If most of a sample is excluded, sorting the rest costs less than walking the set in order.
                Members::Scored(set)
                    if set
                        .unordered()
                        .take(16)
                        .filter(|(member, _)| is_in_none(member))
                        .count()
                        < 4 =>
                {
                    let kept = set.unordered().filter(|(member, _)| is_in_none(member));
                    kept.map(|(member, score)| (Cow::Borrowed(member), score))
                        .collect()
                }
                _ => first
                    .entries()
                    .filter(|(member, _)| is_in_none(member))
                    .collect(),
            };
        }
        let excluded = others.flat_map(Members::entries).map(|(member, _)| member);
        let excluded: AHashSet<_> = excluded.collect();
        first
            .entries()
            .filter(|(member, _)| !excluded.contains(member))
            .collect()
    }
}

fn list(db: &mut Db, args: Args, reply: Reply, command: &str, operation: Operation) -> Outcome {
    let query = Query::parse(db, &args, command, operation, Output::List)?;
    reply_with_entries(reply, query.run().into_iter(), query.detail)
}

fn store(
    db: &mut Db,
    args: Args,
    reply: Reply,
    command: &'static str,
    operation: Operation,
) -> Outcome {
    let limits = db.limits();
    let is_logging = db.is_logging();
    let query = Query::parse(db, &args, command, operation, Output::Store)?;
    let entries = query.run();
    let logging = match is_logging {
        true => Logging::choose(&query, &args, &entries),
        false => Logging::AsSent,
    };
    let result = Object::SortedSet(SortedSet::from_sorted(&entries, limits));
    let count = entries.len();
    let mut destination = db.destination(args.key(1), Event::sorted_set(command), &result)?;
    if let Logging::Result = logging {
        destination.store_result(result);
        return reply.count(count);
    }
    destination.put(result, None);
    drop(destination);
    if let Logging::Recipe(recipe) = logging {
        recipe.log(db, args);
    }
    reply.count(count)
}

fn zintercard(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let query = Query::parse(db, &args, "zintercard", Intersection, Output::Count)?;
    let limit = if query.limit == 0 {
        usize::MAX
    } else {
        query.limit
    };
    let smallest = query.sources[0].members;
    let others = &query.sources[1..];
    reply.count(smallest.count(limit, |member| {
        others
            .iter()
            .all(|other| other.members.score(member).is_some())
    }))
}
