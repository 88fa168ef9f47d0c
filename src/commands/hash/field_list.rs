//! The `FIELDS numfields ...` clause, and the options around it. Redis has three grammars for it,
//! each with errors of its own.

use crate::catalog::{Args, Options};
use crate::resp::Error;

/// Reads a clause that starts at argument 2 and ends the command.
pub(super) fn trailing_fields<'a>(
    args: &Args<'a>,
) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + use<'a>, Error> {
    if !args.is(2, "FIELDS") {
        return Err(Error::new(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    let not_positive = Error::new("ERR Number of fields must be a positive integer");
    if args.count(3, 1, not_positive)? != args.len() - 4 {
        return Err(Error::new(
            "ERR The `numfields` parameter must match the number of arguments",
        ));
    }
    Ok(args.from(4))
}

/// The commands whose options may stand on either side of the clause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grammar {
    /// HEXPIRE and its variants.
    Expire,
    GetEx,
    /// Each field has a value after it.
    SetEx,
}

/// Where a clause's fields are among the arguments.
#[derive(Clone, Copy)]
pub(super) struct FieldList {
    first: usize,
    pub(super) count: usize,
}

impl FieldList {
    /// Reads the clause and the options. `other` gets each keyword but FIELDS, in upper case, and
    /// says whether the command takes it.
    pub(super) fn parse<'a>(
        args: &Args<'a>,
        grammar: Grammar,
        mut other: impl FnMut(&[u8], &mut Options<'a>) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let mut options = args.options(if grammar == Grammar::Expire { 3 } else { 2 });
        let mut list = None;
        while let Some(keyword) = options.keyword() {
            if *keyword != *b"FIELDS" {
                if !other(&keyword, &mut options)? {
                    return Err(Error::quoting("ERR unknown argument: ", options.last(), ""));
                }
                continue;
            }
            if list.is_some() {
                return Err(Error::new("ERR FIELDS keyword specified multiple times"));
            }
            let count = read_count(&mut options, grammar)?;
            let width = if grammar == Grammar::SetEx { 2 } else { 1 };
            if count * width > options.remaining() {
                return Err(Error::new("ERR wrong number of arguments"));
            }
            let first = options.position();
            list = Some(Self { first, count });
            options = args.options(first + count * width);
        }
        list.ok_or(Error::new("ERR missing FIELDS argument"))
    }

    pub(super) fn fields<'a>(self, args: &Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        args.from(self.first).take(self.count)
    }

    pub(super) fn pairs<'a>(
        self,
        args: &Args<'a>,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        args.pairs(self.first).take(self.count)
    }
}

fn read_count(options: &mut Options, grammar: Grammar) -> Result<usize, Error> {
    let invalid = match (grammar, options.remaining()) {
        (Grammar::Expire, ..2) => {
            return Err(Error::new(
                "ERR FIELDS requires at least numfields and one field argument",
            ));
        }
        (Grammar::GetEx, 0) => return Err(Error::arity("hgetex")),
        (Grammar::SetEx, 0) => return Err(Error::arity("hsetex")),
        (Grammar::Expire, _) => Error::new("ERR Parameter `numFields` should be greater than 0"),
        _ => Error::new("ERR invalid number of fields"),
    };
    match options.int().map(i32::try_from) {
        Ok(Ok(count @ 1..)) => Ok(count as usize),
        _ => Err(invalid),
    }
}
