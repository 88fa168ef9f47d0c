//! Reads the arguments of a command, or of a stored definition, with RediSearch's errors.

use super::value::Direction;
use crate::catalog::Keyword;
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::Error;

#[derive(Clone, Copy)]
pub struct Words<'w, 'a> {
    pub rest: &'w [&'a [u8]],
    /// The option that is being read, for errors.
    option: &'a [u8],
}

/// The error for something that RediSearch has and shardine does not.
pub fn unsupported(what: &[u8]) -> Error {
    Error::quoting("ERR ", &what.to_ascii_uppercase(), " is not supported")
}

impl<'w, 'a> Words<'w, 'a> {
    pub fn new(rest: &'w [&'a [u8]]) -> Self {
        Self { rest, option: b"" }
    }

    pub fn keyword(&mut self) -> Option<Keyword> {
        self.option = self.rest.split_off_first()?;
        Some(Keyword::new(self.option))
    }

    /// Takes the next word if it is this keyword.
    pub fn eat(&mut self, keyword: &str) -> bool {
        let next = self.rest.first();
        next.is_some_and(|it| it.eq_ignore_ascii_case(keyword.as_bytes()))
            && self.keyword().is_some()
    }

    pub fn unknown(&self) -> Error {
        Error::quoting("Unknown argument `", self.option, "`")
    }

    pub fn unsupported(&self) -> Error {
        unsupported(self.option)
    }

    pub fn bad(&self, problem: &str) -> Error {
        let option = self.option.to_ascii_uppercase();
        Error::quoting("Bad arguments for ", &option, &format!(": {problem}"))
    }

    pub fn value(&mut self) -> Result<&'a [u8], Error> {
        let value = self.rest.split_off_first().copied();
        value.ok_or_else(|| self.bad("Expected an argument, but none provided"))
    }

    fn converted<T>(&mut self, convert: impl Fn(&[u8]) -> Option<T>) -> Result<T, Error> {
        convert(self.value()?)
            .ok_or_else(|| self.bad("Could not convert argument to expected type"))
    }

    pub fn int(&mut self) -> Result<i64, Error> {
        self.converted(parse_int)
    }

    pub fn number(&mut self) -> Result<f64, Error> {
        self.converted(parse_double)
    }

    pub fn count_within(&mut self, least: usize, most: usize) -> Result<usize, Error> {
        let count = usize::try_from(self.int()?).ok();
        (count.filter(|it| (least..=most).contains(it)))
            .ok_or_else(|| self.bad("Value is outside acceptable bounds"))
    }

    pub fn count(&mut self) -> Result<usize, Error> {
        self.count_within(0, usize::MAX)
    }

    pub fn take(&mut self, count: usize) -> Result<Self, Error> {
        let rest = self.rest.split_off(..count);
        let rest = rest.ok_or_else(|| self.bad("Expected an argument, but none provided"))?;
        Ok(Self { rest, ..*self })
    }

    /// Reads a count, and then that many words.
    pub fn list(&mut self) -> Result<Self, Error> {
        self.count().and_then(|count| self.take(count))
    }

    /// Reads LIMIT's offset and count, which may add up to `most`.
    pub fn limit(&mut self, most: usize) -> Result<(usize, usize), Error> {
        match (self.count()?, self.count()?) {
            (offset, count) if offset + count <= most => Ok((offset, count)),
            _ => Err(format!("LIMIT exceeds maximum of {most}").into()),
        }
    }

    /// Reads `ASC` or `DESC`, if one comes next.
    pub fn direction(&mut self) -> Direction {
        match !self.eat("asc") && self.eat("desc") {
            true => Direction::Descending,
            false => Direction::Ascending,
        }
    }

    /// Reads `AS` and a name, if they come next.
    pub fn alias(&mut self) -> Result<Option<&'a [u8]>, Error> {
        self.eat("as").then(|| self.value()).transpose()
    }
}
