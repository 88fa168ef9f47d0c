//! ARGREP, which finds the elements of an array whose values pass some tests.

use std::ops::ControlFlow;
use std::sync::Arc;

use ::regex::bytes::Regex;
use memchr::memmem::Finder;
use smallvec::SmallVec;

use super::pass::{self, Pass};
use super::{READ, check_limit, parse_index, regex, write_element, write_index};
use crate::catalog::Args;
use crate::commands::Command;
use crate::primitives::glob;
use crate::primitives::same_bytes::same_bytes;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::array::{Array, Span};
use crate::store::types::packed::Strings;

const MAX_PREDICATES: usize = 250;
const MAX_REGEX_LEN: usize = 2048;

pub const COMMANDS: &[Command] = &[Command::read("argrep", -6, argrep).keys(READ).doc(
    "key start end <EXACT string | MATCH string | GLOB pattern | RE pattern> [...] [AND | OR] \
     [LIMIT count] [WITHVALUES] [NOCASE]",
    "Finds the elements in a range that equal, contain or match some text.",
)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Test {
    Exact,
    Match,
    Glob,
    Regex,
}

enum Predicate {
    Equals(Vec<u8>),
    EqualsInAnyCase(Vec<u8>),
    Contains(Box<Finder<'static>>),
    ContainsInAnyCase(Vec<u8>),
    Glob(Vec<u8>),
    GlobInAnyCase(Vec<u8>),
    Regex(Arc<Regex>),
}

impl Predicate {
    /// `regexes` is how many regular expressions the command has.
    fn new(test: Test, pattern: &[u8], any_case: bool, regexes: usize) -> Result<Self, Error> {
        Ok(match test {
            Test::Exact if any_case => Self::EqualsInAnyCase(pattern.into()),
            Test::Exact => Self::Equals(pattern.into()),
            Test::Match if any_case && !pattern.is_empty() => {
                Self::ContainsInAnyCase(pattern.into())
            }
            Test::Match => Self::Contains(Box::new(Finder::new(pattern).into_owned())),
            Test::Glob if any_case => Self::GlobInAnyCase(pattern.into()),
            Test::Glob => Self::Glob(pattern.into()),
            Test::Regex => Self::Regex(regex::compile(pattern, any_case, regexes)?),
        })
    }

    #[inline]
    fn holds_for(&self, value: &[u8]) -> bool {
        match self {
            Self::Equals(text) => same_bytes(value, text),
            Self::EqualsInAnyCase(text) => value.eq_ignore_ascii_case(text),
            Self::Contains(finder) => finder.find(value).is_some(),
            Self::ContainsInAnyCase(text) => {
                (value.windows(text.len())).any(|part| part.eq_ignore_ascii_case(text))
            }
            // Here, unlike in KEYS, not even `*` fits an empty value.
            Self::Glob(pattern) | Self::GlobInAnyCase(pattern) if value.is_empty() => {
                pattern.is_empty()
            }
            Self::Glob(pattern) => glob::matches(pattern, value),
            Self::GlobInAnyCase(pattern) => glob::matches_ignoring_case(pattern, value),
            Self::Regex(regex) => regex.is_match(value),
        }
    }
}

#[derive(Default)]
struct Search {
    predicates: SmallVec<[Predicate; 2]>,
    needs_all: bool,
    limit: Option<usize>,
    shows_values: bool,
    found: SmallVec<[u64; 8]>,
}

impl Search {
    /// Predicates and options may come in any order, and the last of an option counts.
    fn parse(args: &Args) -> Result<Self, Error> {
        let mut search = Self::default();
        let mut tests = SmallVec::<[_; 4]>::new();
        let mut any_case = false;
        let mut options = args.options(4);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"AND" | b"OR" => search.needs_all = *keyword == *b"AND",
                b"LIMIT" => search.limit = Some(check_limit(options.int()?)?),
                b"WITHVALUES" => search.shows_values = true,
                b"NOCASE" => any_case = true,
                b"EXACT" => tests.push((Test::Exact, options.value()?)),
                b"MATCH" => tests.push((Test::Match, options.value()?)),
                b"GLOB" => tests.push((Test::Glob, options.value()?)),
                b"RE" => tests.push((Test::Regex, options.value()?)),
                _ => return Err(Error::SYNTAX),
            }
            if tests.len() > MAX_PREDICATES {
                return Err(format!("ERR too many predicates, maximum is {MAX_PREDICATES}").into());
            }
            if matches!(tests.last(), Some((Test::Regex, text)) if text.len() > MAX_REGEX_LEN) {
                let limit = format!("maximum is {MAX_REGEX_LEN} bytes");
                return Err(format!("ERR regular expression is too long, {limit}").into());
            }
        }
        if tests.is_empty() {
            return Err(Error::SYNTAX);
        }
        let regexes = tests.iter().filter(|it| it.0 == Test::Regex).count();
        for (test, pattern) in tests {
            (search.predicates).push(Predicate::new(test, pattern, any_case, regexes)?);
        }
        Ok(search)
    }
}

impl Pass for Search {
    fn cost(&self) -> usize {
        self.predicates.len()
    }

    fn skim(&mut self, values: Strings) -> bool {
        matches!(&self.predicates[..], [Predicate::Equals(text)] if values.search::<1>(text).is_none())
    }

    #[inline]
    fn visit(&mut self, index: u64, value: &[u8]) -> ControlFlow<()> {
        let mut outcomes = self.predicates.iter().map(|it| it.holds_for(value));
        // One failure settles an AND, and one success an OR.
        let is_settled = outcomes.any(|holds| holds != self.needs_all);
        if is_settled != self.needs_all {
            self.found.push(index);
            if self.limit == Some(self.found.len()) {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn begin_reply(&self, out: &mut Encoder) -> usize {
        out.array(self.found.len());
        self.found.len()
    }

    fn write_item(&self, out: &mut Encoder, array: &Array, item: usize) {
        let index = self.found[item];
        match self.shows_values {
            true => write_element(out, (index, array.get(index).unwrap_or_default())),
            false => write_index(out, index),
        }
    }
}

/// Gives `None` for `+`, which stands for the last element.
fn parse_bound(text: &[u8]) -> Result<Option<u64>, Error> {
    match text {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => parse_index(text).map(Some),
    }
}

fn argrep(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let bounds = [parse_bound(args.get(2))?, parse_bound(args.get(3))?];
    let span = |array: &Array| {
        let [first, last] = bounds.map(|bound| bound.unwrap_or_else(|| array.end() - 1));
        Span::between(first, last)
    };
    pass::run(db, args.key(1), reply, span, Search::parse(&args)?)
}
