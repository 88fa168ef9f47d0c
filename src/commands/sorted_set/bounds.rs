//! The two ends of a range of a sorted set, by rank, score or member, and the ranks between them.

use std::ops::{Bound, Range};

use crate::commands::indices::resolve_range;
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::Error;
use crate::store::types::Collection;
use crate::store::types::sorted_set::{LexBound, SortedSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Lex,
}

#[derive(Clone, Copy)]
pub(super) enum Bounds<'a> {
    /// Both ends are included, and a negative one counts back from the last member.
    Ranks(i64, i64),
    Scores(Bound<f64>, Bound<f64>),
    Members(LexBound<'a>, LexBound<'a>),
}

impl<'a> Bounds<'a> {
    #[inline]
    pub(super) fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, Error> {
        Ok(match by {
            By::Rank => Self::Ranks(rank_bound(min)?, rank_bound(max)?),
            By::Score => Self::Scores(score_bound(min)?, score_bound(max)?),
            By::Lex => Self::Members(lex_bound(min)?, lex_bound(max)?),
        })
    }

    #[inline]
    pub(super) fn ranks(self, set: &SortedSet) -> Range<usize> {
        match self {
            Self::Ranks(first, last) => resolve_range(first, last, set.len()),
            Self::Scores(min, max) => set.ranks_by_score(min, max),
            Self::Members(min, max) => set.ranks_by_lex(min, max),
        }
    }
}

fn rank_bound(text: &[u8]) -> Result<i64, Error> {
    parse_int(text).ok_or(Error::NOT_INTEGER)
}

fn score_bound(text: &[u8]) -> Result<Bound<f64>, Error> {
    let bound = match text {
        [b'(', score @ ..] => lenient_score(score).map(Bound::Excluded),
        score => lenient_score(score).map(Bound::Included),
    };
    bound.ok_or(Error::new("ERR min or max is not a float"))
}

/// Unlike a score, a bound may be empty, start with blanks, overflow or underflow.
fn lenient_score(text: &[u8]) -> Option<f64> {
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_ascii_start();
    let score = parse_double(text).or_else(|| str::from_utf8(text).ok()?.parse().ok());
    score.filter(|score| !score.is_nan())
}

fn lex_bound(text: &[u8]) -> Result<LexBound<'_>, Error> {
    match text {
        b"-" => Ok(LexBound::BelowAll),
        b"+" => Ok(LexBound::AboveAll),
        [b'[', member @ ..] => Ok(LexBound::Included(member)),
        [b'(', member @ ..] => Ok(LexBound::Excluded(member)),
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}
