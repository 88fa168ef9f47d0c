//! The ways in which commands spell stream IDs.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use crate::catalog::Args;
use crate::primitives::number::parse_unsigned;
use crate::resp::Error;
use crate::store::types::stream::StreamId;

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");
const MAX_TEXT_LEN: usize = 127;

pub type Ids = SmallVec<[StreamId; 8]>;

/// `millis-sequence`, or `millis` for sequence 0.
#[inline]
pub fn exact(text: &[u8]) -> Result<StreamId, Error> {
    with_default_sequence(text, 0)
}

/// Several exact IDs, all read before any is acted on.
pub fn all(args: Args, positions: Range<usize>) -> Result<Ids, Error> {
    positions.map(|at| exact(args.get(at))).collect()
}

/// An exact ID, or `-` or `+` for the least or greatest.
pub fn exact_or_extreme(text: &[u8]) -> Result<StreamId, Error> {
    or_extreme(text, 0)
}

/// The lower bound of an interval, which `(` makes exclusive.
pub fn start(text: &[u8]) -> Result<StreamId, Error> {
    let Some(excluded) = text.strip_prefix(b"(") else {
        return exact_or_extreme(text);
    };
    let start = exact(excluded)?.next();
    start.ok_or(Error::new("ERR invalid start ID for the interval"))
}

pub fn interval(first: &[u8], last: &[u8]) -> Result<RangeInclusive<StreamId>, Error> {
    let start = start(first)?;
    let Some(excluded) = last.strip_prefix(b"(") else {
        return Ok(start..=or_extreme(last, u64::MAX)?);
    };
    let end = with_default_sequence(excluded, u64::MAX)?.previous();
    Ok(start..=end.ok_or(Error::new("ERR invalid end ID for the interval"))?)
}

/// The ID that XADD asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    Automatic,
    Within { millis: u64 },
    Exact(StreamId),
}

impl NewId {
    #[inline]
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        match text {
            b"*" => Ok(Self::Automatic),
            [millis @ .., b'-', b'*'] if text.len() <= MAX_TEXT_LEN => {
                let millis = parse_unsigned(millis).ok_or(INVALID)?;
                Ok(Self::Within { millis })
            }
            _ => exact(text).map(Self::Exact),
        }
    }

    /// The ID for an entry that follows `last`.
    #[inline]
    pub fn resolve(self, last: StreamId, now: u64) -> Result<StreamId, Error> {
        let next = last.next().ok_or(Error::new(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        match self {
            Self::Automatic => Ok(next.max(StreamId::new(now, 0))),
            Self::Within { millis } if millis >= next.millis => {
                Ok(next.max(StreamId::new(millis, 0)))
            }
            Self::Exact(id) if id >= next => Ok(id),
            _ => Err(Error::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

fn or_extreme(text: &[u8], sequence: u64) -> Result<StreamId, Error> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => with_default_sequence(text, sequence),
    }
}

#[inline]
fn with_default_sequence(text: &[u8], default: u64) -> Result<StreamId, Error> {
    let (millis, sequence) = match text.iter().position(|&byte| byte == b'-') {
        Some(dash) => (
            parse_unsigned(&text[..dash]),
            parse_unsigned(&text[dash + 1..]),
        ),
        None => (parse_unsigned(text), Some(default)),
    };
    match (millis, sequence) {
        (Some(millis), Some(sequence)) if text.len() <= MAX_TEXT_LEN => {
            Ok(StreamId::new(millis, sequence))
        }
        _ => Err(INVALID),
    }
}
