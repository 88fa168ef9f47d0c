//! The arguments that LMPOP, ZMPOP and their blocking forms have in common.

use std::ops::Range;

use crate::catalog::Args;
use crate::resp::Error;

pub struct MultiPop<End> {
    /// The positions of the keys among the arguments.
    pub keys: Range<usize>,
    pub end: End,
    pub at_most: usize,
}

impl<End> MultiPop<End> {
    /// Reads the arguments from the number of keys, which is at `at`.
    pub fn parse(
        args: &Args,
        at: usize,
        parse_end: impl FnOnce(&[u8]) -> Result<End, Error>,
    ) -> Result<Self, Error> {
        let key_count = args.count(at, 1, Error::new("ERR numkeys should be greater than 0"))?;
        let keys = at + 1..at + 1 + key_count;
        let mut options = args.options(keys.end);
        let end = parse_end(options.value()?)?;
        let mut count = None;
        while let Some(option) = options.keyword() {
            if &*option != b"COUNT" || count.is_some() {
                return Err(Error::SYNTAX);
            }
            count = Some(options.count(1, Error::new("ERR count should be greater than 0"))?);
        }
        let at_most = count.unwrap_or(1);
        Ok(Self { keys, end, at_most })
    }
}
