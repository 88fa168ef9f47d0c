//! Commands on arrays.

mod aggregate;
mod grep;
mod pass;
mod read;
mod regex;
mod write;

use super::Family;
use crate::catalog::{Args, Categories, KeySpec, KeyUse};
use crate::primitives::number::parse_unsigned;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::types::array::{MAX_INDEX, Span};

pub const FAMILY: Family = Family {
    group: "array",
    category: Categories::ARRAY,
    tables: &[
        write::COMMANDS,
        read::COMMANDS,
        grep::COMMANDS,
        aggregate::COMMANDS,
    ],
};

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

const INVALID_INDEX: Error = Error::new("ERR invalid array index");
const LIMIT_NOT_POSITIVE: Error = Error::new("ERR LIMIT must be positive");

#[inline]
fn parse_index(text: &[u8]) -> Result<u64, Error> {
    let index = parse_unsigned(text).filter(|&index| index <= MAX_INDEX);
    index.ok_or(INVALID_INDEX)
}

/// The span between the indexes at `at` and after it.
#[inline]
fn parse_span(args: &Args, at: usize) -> Result<Span, Error> {
    let first = parse_index(args.get(at))?;
    Ok(Span::between(first, parse_index(args.get(at + 1))?))
}

fn check_limit(limit: i64) -> Result<usize, Error> {
    match limit {
        1.. => Ok(limit as usize),
        _ => Err(LIMIT_NOT_POSITIVE),
    }
}

/// An index that is too large for the protocol's integers is written as a big number.
#[inline]
fn write_index(out: &mut Encoder, index: u64) {
    match i64::try_from(index) {
        Ok(index) => out.int(index),
        Err(_) => out.big_number(itoa::Buffer::new().format(index).as_bytes()),
    }
}

#[inline]
fn reply_with_index(reply: Reply, index: u64) -> Outcome {
    let mut out = reply.encoder();
    write_index(&mut out, index);
    out.done()
}

#[inline]
fn write_element(out: &mut Encoder, (index, value): (u64, &[u8])) {
    out.array(2);
    write_index(out, index);
    out.bulk(value);
}
