//! The JSON commands, and the errors that they share.

mod arrays;
mod editing;
mod get;
mod inspect;
mod replies;
mod scalars;
mod set;

use super::path::PathText;
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::primitives::number::parse_int;
use crate::resp::Error;

pub const TABLES: &[&[Command]] = &[
    get::COMMANDS,
    set::COMMANDS,
    inspect::COMMANDS,
    scalars::COMMANDS,
    arrays::COMMANDS,
];

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
const CHANGED: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)];

const NO_KEY: Error =
    Error::new("ERR could not perform this operation on a key that doesn't exist");
const NO_PATH: Error = Error::new("ERR Path does not exist");
const TOO_DEEP: Error = Error::new("ERR recursion limit exceeded");

fn no_path_or(problem: &str) -> Error {
    format!("ERR Path does not exist or {problem}").into()
}

fn wrong_type(expected: &str) -> Error {
    format!("WRONGTYPE wrong type of path value - expected {expected}").into()
}

/// The path at this position, or the root if the command ends before it.
fn path_at<'a>(args: &Args<'a>, at: usize) -> PathText<'a> {
    args.optional(at).map_or(PathText::LEGACY_ROOT, PathText)
}

fn integer(word: &[u8]) -> Result<i64, Error> {
    parse_int(word).ok_or(Error::new("Couldn't parse as integer"))
}

/// RedisJSON has its own words for a key of another type.
fn other_type(_: Error) -> Error {
    Error::new("Existing key has wrong Redis type")
}
