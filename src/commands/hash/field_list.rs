//! The `FIELDS numfields ...` clause, and the options around it. Redis has three grammars for it,
//! each with errors of its own. The `MEMBERS` clause of sets differs only in its words.

use crate::catalog::{Args, Options};
use crate::resp::Error;

/// What a clause lists, as its keyword and its errors spell it.
#[derive(Clone, Copy)]
pub(in crate::commands) struct Noun {
    pub keyword: &'static str,
    pub singular: &'static str,
    pub capitalized: &'static str,
}

const FIELDS: Noun = Noun {
    keyword: "FIELDS",
    singular: "field",
    capitalized: "Field",
};

pub(super) fn trailing_fields<'a>(
    args: &Args<'a>,
) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + use<'a>, Error> {
    FIELDS.trailing(args)
}

impl Noun {
    /// Reads a clause that starts at argument 2 and ends the command.
    pub fn trailing<'a>(
        self,
        args: &Args<'a>,
    ) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + use<'a>, Error> {
        let Self {
            keyword, singular, ..
        } = self;
        let text = match args.int(3) {
            _ if !args.is(2, keyword) => {
                format!("ERR Mandatory argument {keyword} is missing or not at the right position")
            }
            Ok(count @ 1..) if count as usize == args.len() - 4 => return Ok(args.from(4)),
            Ok(1..) => {
                format!("ERR The `num{singular}s` parameter must match the number of arguments")
            }
            _ => format!("ERR Number of {singular}s must be a positive integer"),
        };
        Err(text.into())
    }

    fn read_count(self, options: &mut Options, grammar: Grammar) -> Result<usize, Error> {
        let Self {
            keyword,
            singular,
            capitalized,
        } = self;
        let text = match (grammar, options.remaining()) {
            (Grammar::Expire, ..2) => {
                format!(
                    "ERR {keyword} requires at least num{singular}s and one {singular} argument"
                )
            }
            (Grammar::GetEx, 0) => return Err(Error::arity("hgetex")),
            (Grammar::SetEx, 0) => return Err(Error::arity("hsetex")),
            (Grammar::AddEx, 0) => return Err(Error::arity("saddex")),
            _ if let Ok(Ok(count @ 1..)) = options.int().map(i32::try_from) => {
                return Ok(count as usize);
            }
            (Grammar::Expire, _) => {
                format!("ERR Parameter `num{capitalized}s` should be greater than 0")
            }
            _ => format!("ERR invalid number of {singular}s"),
        };
        Err(text.into())
    }
}

/// The commands whose options may stand on either side of the clause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::commands) enum Grammar {
    /// HEXPIRE and its variants.
    Expire,
    GetEx,
    /// Each field has a value after it.
    SetEx,
    AddEx,
}

/// Where a clause's fields are among the arguments.
#[derive(Clone, Copy)]
pub(in crate::commands) struct FieldList {
    first: usize,
    pub count: usize,
}

impl FieldList {
    pub(super) fn parse<'a>(
        args: &Args<'a>,
        grammar: Grammar,
        other: impl FnMut(&[u8], &mut Options<'a>) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        Self::parse_clause(args, (FIELDS, grammar), other)
    }

    /// Reads the clause and the options. `other` gets each keyword but the clause's own, in upper case, and
    /// says whether the command takes it.
    pub fn parse_clause<'a>(
        args: &Args<'a>,
        (noun, grammar): (Noun, Grammar),
        mut other: impl FnMut(&[u8], &mut Options<'a>) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let mut options = args.options(if grammar == Grammar::Expire { 3 } else { 2 });
        let mut list = None;
        while let Some(keyword) = options.keyword() {
            if *keyword != *noun.keyword.as_bytes() {
                if !other(&keyword, &mut options)? {
                    return Err(Error::quoting("ERR unknown argument: ", options.last(), ""));
                }
                continue;
            }
            if list.is_some() {
                return Err(
                    format!("ERR {} keyword specified multiple times", noun.keyword).into(),
                );
            }
            let count = noun.read_count(&mut options, grammar)?;
            let width = if grammar == Grammar::SetEx { 2 } else { 1 };
            if count * width > options.remaining() {
                return Err(Error::new("ERR wrong number of arguments"));
            }
            let first = options.position();
            list = Some(Self { first, count });
            options = args.options(first + count * width);
        }
        list.ok_or_else(|| format!("ERR missing {} argument", noun.keyword).into())
    }

    pub fn fields<'a>(self, args: &Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        args.from(self.first).take(self.count)
    }

    pub(super) fn pairs<'a>(
        self,
        args: &Args<'a>,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        args.pairs(self.first).take(self.count)
    }
}
