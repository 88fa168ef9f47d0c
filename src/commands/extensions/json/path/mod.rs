//! Paths, in Redis's dialect of JSONPath. `docs/json.md` has the syntax.

mod filter;
mod parse;
mod select;

use std::borrow::Cow;

use regex::bytes::Regex;
use smallvec::SmallVec;

pub use self::select::{Budget, Matches};
use super::tree::{Key, Number};
use crate::resp::Error;

type Steps<'p> = SmallVec<[Step<'p>; 3]>;

enum Step<'p> {
    Name(Cow<'p, [u8]>),
    Names(Vec<Cow<'p, [u8]>>),
    Indexes(SmallVec<[i64; 2]>),
    /// From a start to before an end, with a stride.
    Range(i64, i64, usize),
    All,
    /// The steps that follow are tried here and at every value within.
    Descend,
    Filter(Box<Filter<'p>>),
}

/// It holds if all the conditions of any one of its lists do.
struct Filter<'p>(Vec<Vec<Condition<'p>>>);

enum Condition<'p> {
    Exists(Term<'p>),
    Compare(Term<'p>, Operator, Term<'p>),
    /// `=~` with a literal pattern. One that is not valid matches nothing.
    Matches(Term<'p>, Option<Regex>),
    Group(Filter<'p>),
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
}

enum Term<'p> {
    /// From the item that is being tested.
    Current(Vec<Step<'p>>),
    Root(Vec<Step<'p>>),
    Null,
    Bool(bool),
    Number(Number),
    String(Cow<'p, [u8]>),
}

/// A path as a command gave it. It is parsed only once the command has a document to apply it to.
#[derive(Clone, Copy)]
pub struct PathText<'p>(pub &'p [u8]);

pub struct Path<'p>(Steps<'p>);

impl<'p> PathText<'p> {
    pub const LEGACY_ROOT: PathText<'static> = PathText(b".");

    /// A legacy path stands for one value, where the other kind gives a list.
    pub fn is_legacy(self) -> bool {
        !matches!(self.0, [b'$'] | [b'$', b'.' | b'[', ..])
    }

    pub fn is_root(self) -> bool {
        matches!(self.0, b"$" | b".")
    }

    #[inline]
    pub fn parse(self) -> Result<Path<'p>, Error> {
        match self.is_root() {
            true => Ok(Path(Steps::new())),
            false => parse::parse(self).map(Path),
        }
    }
}

impl Path<'_> {
    /// Splits off the last step, if each step names one item. Its index is not resolved, and is given as 0.
    pub fn into_parent(mut self) -> Option<(Self, Key)> {
        let is_definite = |step: &Step| match step {
            Step::Name(_) => true,
            Step::Indexes(indexes) => indexes.len() == 1,
            _ => false,
        };
        let last = match self.0.iter().all(is_definite).then(|| self.0.pop())?? {
            Step::Name(name) => Key::Name(name[..].into()),
            _ => Key::Index(0),
        };
        Some((self, last))
    }
}
