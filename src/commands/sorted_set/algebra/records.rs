//! How ZUNIONSTORE and ZINTERSTORE are logged.
//!
//! Every server combines the sources from the smallest to the largest, but the order among sources of
//! equal size is unspecified. That order matters to the rounding of a sum of three or more scores, and
//! in an intersection to 0 times infinity. Valkey also lacks AGGREGATE COUNT and hexadecimal weights.

use std::borrow::Cow;

use ahash::AHashMap;

use super::Operation::{Difference, Intersection};
use super::{Aggregate, Entry, Members, Operation, Query, Source};
use crate::catalog::Args;
use crate::commands::records::{is_read_alike, log_corrections, scratch_key};
use crate::store::keyspace::Db;

/// Up to this many members are corrected one by one, which is quicker to replay than a chain.
const FEW_CORRECTIONS: usize = 32;
/// Replaying a chain may take at most this many times the work of the command.
const MOST_CHAIN_WORK: usize = 16;
/// Whole numbers add up exactly while their sum stays below this.
const EXACT_LIMIT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) enum Logging {
    AsSent,
    Recipe(Recipe),
    /// The whole result is logged, because no commands that every server has are certain to compute it.
    Result,
}

/// Commands that give the same result on every server.
pub(super) struct Recipe {
    operation: Operation,
    aggregate: Aggregate,
    /// The position of each source's key, with its weight, in the order in which they were combined.
    sources: Vec<(usize, f64)>,
    /// Whether the sources are added one at a time. A sum of two is the same in either order.
    is_chain: bool,
    /// The members whose exact scores are logged after the command.
    corrections: Vec<Vec<u8>>,
}

/// Why a member's score depends on the order of the sources.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    Rounding,
    /// One of the member's scores is infinite and has the weight 0, or the reverse. A chain does not fix this.
    NotANumber,
}

/// What is known of the weighted scores that make up a result.
#[derive(Clone, Copy, Default)]
struct Terms {
    count: usize,
    magnitude: f64,
    has_fraction: bool,
    has_nan: bool,
}

impl Terms {
    fn with(self, term: f64) -> Self {
        Self {
            count: self.count + 1,
            magnitude: self.magnitude + term.abs(),
            has_fraction: self.has_fraction || term != (term as i64) as f64,
            has_nan: self.has_nan || term.is_nan(),
        }
    }

    /// Whether the order of adding them may change their sum.
    fn may_round(self) -> bool {
        self.count > 2 && (self.has_fraction || self.magnitude >= EXACT_LIMIT)
    }
}

impl Logging {
    pub(super) fn choose(query: &Query, args: &Args, result: &[Entry]) -> Self {
        if query.operation == Difference {
            return Self::AsSent;
        }
        let is_scored = |source: &Source| matches!(source.members, Members::Scored(_));
        // Every score of a plain set is 1, so there COUNT is the same as SUM.
        let counts = query.aggregate == Aggregate::Count;
        if result.is_empty()
            || (counts && query.sources.iter().any(is_scored))
            || query
                .sources
                .iter()
                .any(|source| source.weight.is_subnormal())
        {
            return Self::Result;
        }
        let doubtful = query.doubtful_members(result);
        // A later AGGREGATE replaces an earlier one, but Valkey would still refuse the earlier.
        let is_known = |at| is_read_alike(args.get(at)) && !args.is(at, "count");
        if doubtful.is_empty() && (3 + query.sources.len()..args.len()).all(is_known) {
            return Self::AsSent;
        }
        let work: usize = query
            .sources
            .iter()
            .map(|source| source.members.len())
            .sum();
        let rounded = doubtful
            .iter()
            .filter(|(_, doubt)| *doubt == Doubt::Rounding);
        let is_chain = rounded.count() > FEW_CORRECTIONS
            && query.sources.len() * result.len() <= MOST_CHAIN_WORK * work;
        let corrections = doubtful
            .into_iter()
            .filter(|(_, doubt)| !is_chain || *doubt == Doubt::NotANumber);
        let sources = query
            .sources
            .iter()
            .map(|source| (source.at, source.weight));
        Self::Recipe(Recipe {
            operation: query.operation,
            aggregate: query.aggregate,
            sources: sources.collect(),
            is_chain,
            corrections: corrections.map(|(member, _)| member.into_owned()).collect(),
        })
    }
}

impl<'a> Query<'a> {
    fn adds(&self) -> bool {
        matches!(self.aggregate, Aggregate::Sum | Aggregate::Count)
    }

    /// The members whose scores depend on the order of sources of equal size.
    fn doubtful_members(&self, result: &[Entry<'a>]) -> Vec<(Cow<'a, [u8]>, Doubt)> {
        let sizes = self.sources.iter().map(|source| source.members.len());
        let sizes: Vec<_> = sizes.filter(|&len| len > 0).collect();
        // A tie between the two smallest changes no sum, since they are added to each other.
        let are_distinct = |sizes: &[usize]| sizes.is_sorted_by(|smaller, larger| smaller < larger);
        let is_sum_open = self.adds() && !are_distinct(&sizes[1..]);
        let is_nan_open = self.operation == Intersection && !are_distinct(&sizes);
        if !is_sum_open && !is_nan_open {
            return Vec::new();
        }
        let doubt = |terms: Terms| match is_nan_open && terms.has_nan {
            true => Some(Doubt::NotANumber),
            false => (is_sum_open && terms.may_round()).then_some(Doubt::Rounding),
        };
        if self.operation == Intersection {
            let judge = |(member, _): &Entry<'a>| {
                doubt(self.terms_of(member)).map(|doubt| (member.clone(), doubt))
            };
            return result.iter().filter_map(judge).collect();
        }
        let terms = self.terms_in_union().into_iter();
        terms
            .filter_map(|(member, terms)| Some((member, doubt(terms)?)))
            .collect()
    }

    fn terms_of(&self, member: &[u8]) -> Terms {
        let term = |source: &Source| {
            let score = source.members.score(member)?;
            Some(self.aggregate.weigh(score, source.weight))
        };
        self.sources
            .iter()
            .filter_map(term)
            .fold(Terms::default(), Terms::with)
    }

    /// Each member's terms. The map is empty if even the sum of all scores is exact, which is quicker to check.
    fn terms_in_union(&self) -> AHashMap<Cow<'a, [u8]>, Terms> {
        let all = || {
            self.sources.iter().flat_map(|source| {
                let entries = source.members.entries();
                entries.map(|(member, score)| (member, self.aggregate.weigh(score, source.weight)))
            })
        };
        let mut by_member = AHashMap::<_, Terms>::new();
        let together = all().fold(Terms::default(), |terms, (_, term)| terms.with(term));
        if together.may_round() {
            all().for_each(|(member, term)| {
                let terms = by_member.entry(member).or_default();
                *terms = terms.with(term);
            });
        }
        by_member
    }
}

impl Recipe {
    pub(super) fn log(&self, db: &mut Db, args: Args) {
        let sources = self
            .sources
            .iter()
            .map(|&(at, weight)| (args.get(at), weight));
        let destination = args.get(1);
        let sources = sources.collect::<Vec<_>>();
        match self.is_chain {
            true => self.log_chain(db, destination, &sources),
            false => self.log_store(db, destination, &sources),
        }
        log_corrections(db, args.key(1), &self.corrections);
    }

    fn log_chain(&self, db: &mut Db, destination: &[u8], sources: &[(&[u8], f64)]) {
        // The destination may be one of the sources, so it is written only by the last step.
        let scratch = scratch_key(db, destination).into_bytes();
        let mut total = sources[0];
        for (step, &source) in sources.iter().enumerate().skip(1) {
            let is_last = step + 1 == sources.len();
            self.log_store(
                db,
                if is_last { destination } else { &scratch },
                &[total, source],
            );
            total = (&scratch, 1.0);
        }
        db.log(|record| _ = record.word("DEL").word(&scratch));
    }

    fn log_store(&self, db: &mut Db, destination: &[u8], sources: &[(&[u8], f64)]) {
        db.log(|record| {
            record.word(match self.operation {
                Intersection => "ZINTERSTORE",
                _ => "ZUNIONSTORE",
            });
            record.word(destination).int(sources.len());
            record
                .words(sources.iter().map(|(key, _)| key))
                .word("WEIGHTS");
            sources
                .iter()
                .for_each(|&(_, weight)| _ = record.double(weight));
            match self.aggregate {
                Aggregate::Min => _ = record.words(["AGGREGATE", "MIN"]),
                Aggregate::Max => _ = record.words(["AGGREGATE", "MAX"]),
                Aggregate::Sum | Aggregate::Count => {}
            }
        });
    }
}
