//! Intersections, unions and differences of sets. A missing key is an empty set, and every source's
//! type is checked before a destination is touched.

use std::ops::Range;

use ahash::AHashSet;

use super::write_member;
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Object};
use crate::store::types::hash::Hash;
use crate::store::types::set::{Member, Set};
use crate::store::types::{Collection, Limits};

const SOURCES: &[KeySpec] = &[KeySpec::range(1, -1, 1, KeyUse::RO_ACCESS)];
const DESTINATION_AND_SOURCES: &[KeySpec] = &[
    KeySpec::at(1, KeyUse::OW_UPDATE),
    KeySpec::range(2, -1, 1, KeyUse::RO_ACCESS),
];

pub const COMMANDS: &[Command] = &[
    Command::read("sinter", -2, |db, args, reply| {
        list(db, args, reply, Operation::Intersection)
    })
    .keys(SOURCES)
    .tips(&[Tip::RandomOrder])
    .doc(
        "key [key ...]",
        "Returns the members that all the sets have.",
    ),
    Command::read("sunion", -2, |db, args, reply| {
        list(db, args, reply, Operation::Union)
    })
    .keys(SOURCES)
    .tips(&[Tip::RandomOrder])
    .doc(
        "key [key ...]",
        "Returns the members that any of the sets has.",
    ),
    Command::read("sdiff", -2, |db, args, reply| {
        list(db, args, reply, Operation::Difference)
    })
    .keys(SOURCES)
    .tips(&[Tip::RandomOrder])
    .doc(
        "key [key ...]",
        "Returns the members that only the first set has.",
    ),
    Command::write("sinterstore", -3, |db, args, reply| {
        store(db, args, reply, Operation::Intersection)
    })
    .denyoom()
    .keys(DESTINATION_AND_SOURCES)
    .doc(
        "destination key [key ...]",
        "Stores the members that all the sets have.",
    ),
    Command::write("sunionstore", -3, |db, args, reply| {
        store(db, args, reply, Operation::Union)
    })
    .denyoom()
    .keys(DESTINATION_AND_SOURCES)
    .doc(
        "destination key [key ...]",
        "Stores the members that any of the sets has.",
    ),
    Command::write("sdiffstore", -3, |db, args, reply| {
        store(db, args, reply, Operation::Difference)
    })
    .denyoom()
    .keys(DESTINATION_AND_SOURCES)
    .doc(
        "destination key [key ...]",
        "Stores the members that only the first set has.",
    ),
    Command::read("sintercard", -3, sintercard)
        .keys(&[KeySpec::counted(1, 1, KeyUse::RO_ACCESS)])
        .doc(
            "numkeys key [key ...] [LIMIT limit]",
            "Counts the members that all the sets have, up to a limit.",
        ),
];

pub const NEGATIVE_LIMIT: Error = Error::new("ERR LIMIT can't be negative");

#[derive(Clone, Copy)]
enum Operation {
    Intersection,
    Union,
    Difference,
}

impl Operation {
    fn event(self) -> Event {
        Event::set(match self {
            Self::Intersection => "sinterstore",
            Self::Union => "sunionstore",
            Self::Difference => "sdiffstore",
        })
    }

    /// Visits each member of the result once.
    fn run<'a>(self, mut sets: Vec<Option<&'a Set>>, visit: impl FnMut(Member<'a>)) {
        match self {
            Self::Intersection => intersection(&mut sets).for_each(visit),
            Self::Union => {
                union(&sets, visit);
            }
            Self::Difference => difference(&sets, visit),
        }
    }

    /// Gives the result's members the deadlines that they have in a source. Of two deadlines, a union keeps the later
    /// and an intersection the earlier.
    fn pass_on_deadlines(self, source: &Hash, result: &mut Set, limits: &Limits) {
        for (member, _, deadline) in source.iter_with_deadlines() {
            let kept = match (self, deadline, result.deadline(member)) {
                (_, None, _) => continue,
                (_, Some(new), None) => new,
                (Self::Union, Some(new), Some(old)) => new.max(old),
                (_, Some(new), Some(old)) => new.min(old),
            };
            result.set_deadline(member, kept, limits);
        }
    }
}

fn intersection<'a>(sets: &mut [Option<&'a Set>]) -> impl Iterator<Item = Member<'a>> {
    sets.sort_unstable_by_key(|set| set.map_or(0, Set::len));
    let smallest = sets[0];
    let others = &sets[1..];
    let members = smallest.into_iter().flat_map(Set::iter);
    members.filter(|&member| others.iter().flatten().all(|set| set.contains(member)))
}

fn union<'a>(sets: &[Option<&'a Set>], mut visit: impl FnMut(Member<'a>)) -> AHashSet<Member<'a>> {
    let sizes = sets.iter().flatten().map(|set| set.len());
    // Sources may overlap entirely, so their total is only an upper bound.
    let likely = sizes
        .clone()
        .sum::<usize>()
        .min(2 * sizes.max().unwrap_or(0));
    let mut seen = AHashSet::with_capacity(likely);
    for set in sets.iter().flatten() {
        set.iter()
            .filter(|member| seen.insert(member.canonical()))
            .for_each(&mut visit);
    }
    seen
}

fn difference<'a>(sets: &[Option<&'a Set>], visit: impl FnMut(Member<'a>)) {
    let (Some(first), others) = (sets[0], &sets[1..]) else {
        return;
    };
    if is_cheaper_to_probe(first.len(), others.iter().flatten().map(|set| set.len())) {
        let is_in_none = |&member: &_| !others.iter().flatten().any(|set| set.contains(member));
        first.iter().filter(is_in_none).for_each(visit);
    } else {
        let excluded = union(others, |_| ());
        first
            .iter()
            .filter(|member| !excluded.contains(&member.canonical()))
            .for_each(visit);
    }
}

/// Whether a difference should look for each member of the first source in every other, rather
/// than gather the others first. Choosing keeps its time linear in the sources' total size.
pub fn is_cheaper_to_probe(first: usize, others: impl Iterator<Item = usize> + Clone) -> bool {
    first.saturating_mul(others.clone().count()) <= 2 * (first + others.sum::<usize>())
}

/// Shows `read` the sets at these arguments, without any members that are hidden.
fn with_sources<T>(
    db: &mut Db,
    (args, keys): (Args, Range<usize>),
    read: impl FnOnce(Vec<Option<&Set>>) -> T,
) -> Result<T, Error> {
    let now = db.expiry_clock();
    let sets = db.get_all::<Set>(args.keys(keys))?;
    if !sets.iter().flatten().any(|set| set.has_hidden(now)) {
        return Ok(read(sets));
    }
    let shown = Vec::from_iter(sets.iter().map(|set| set.map(|set| set.shown_at(now))));
    Ok(read(shown.iter().map(Option::as_deref).collect()))
}

fn list(db: &mut Db, args: Args, reply: Reply, operation: Operation) -> Outcome {
    with_sources(db, (args, 1..args.len()), |sets| {
        let mut out = reply.encoder();
        out.counted(Encoder::set, |out| {
            let mut count = 0;
            operation.run(sets, |member| {
                write_member(out, member);
                count += 1;
            });
            count
        });
        out.done()
    })?
}

fn store(db: &mut Db, args: Args, reply: Reply, operation: Operation) -> Outcome {
    let limits = db.limits();
    let result = with_sources(db, (args, 2..args.len()), |sets| {
        let expiring = Vec::from_iter(sets.iter().filter_map(|set| (*set)?.expiring()));
        let mut members = Vec::new();
        operation.run(sets, |member| members.push(member));
        let mut result = Set::from_distinct(&members, limits);
        for source in expiring {
            operation.pass_on_deadlines(source, &mut result, limits);
        }
        result
    })?;
    let (count, result) = (result.len(), Object::Set(result));
    db.destination(args.key(1), operation.event(), &result)?
        .put(result, None);
    reply.count(count)
}

fn sintercard(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let keys = args.count(1, 1, Error::new("ERR numkeys should be greater than 0"))?;
    if keys > args.len() - 2 {
        return Err(Error::new(
            "ERR Number of keys can't be greater than number of args",
        ));
    }
    let mut limit = 0;
    let mut options = args.options(2 + keys);
    while let Some(option) = options.keyword() {
        match &*option {
            b"LIMIT" => limit = options.count(0, NEGATIVE_LIMIT)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let limit = if limit == 0 { usize::MAX } else { limit };
    let count = |mut sets: Vec<Option<&Set>>| intersection(&mut sets).take(limit).count();
    reply.count(with_sources(db, (args, 2..2 + keys), count)?)
}
