//! Reads replies: those of other servers, and this server's own for `redis.call`. Nothing is copied, and no
//! memory is allocated for a length in the input. The caller walks arrays and maps, and must limit their depth
//! and size.

use crate::primitives::number::parse_int;

/// The bytes are not a RESP reply.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// The line that a reply begins with. For a string or an aggregate, it gives the length of what follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyLine<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Int(i64),
    /// [`take_string`] reads the bytes that follow.
    Bulk(usize),
    NullBulk,
    Array(usize),
    NullArray,
    Boolean(bool),
    Double(&'a [u8]),
    /// Like `Bulk`, but the string begins with a format such as `txt:`.
    Verbatim(usize),
    Map(usize),
    Set(usize),
    /// RESP3's null, big number, blob error, push or attribute. Other servers are spoken to in RESP2, and a script's
    /// commands reply only with the null, so no caller has a body to skip.
    Other,
}

impl<'a> ReplyLine<'a> {
    /// `line` does not include its line ending.
    #[inline(always)]
    pub fn parse(line: &'a [u8]) -> Result<Self, Malformed> {
        let (&kind, text) = line.split_first().ok_or(Malformed)?;
        let number = || parse_int(text).ok_or(Malformed);
        let len = || usize::try_from(number()?).or(Err(Malformed));
        Ok(match kind {
            b'+' => Self::Status(text),
            b'-' => Self::Error(text),
            b':' => Self::Int(number()?),
            b'$' if text == b"-1" => Self::NullBulk,
            b'$' => Self::Bulk(len()?),
            b'*' if text == b"-1" => Self::NullArray,
            b'*' => Self::Array(len()?),
            b'#' => Self::Boolean(text == b"t"),
            b',' => Self::Double(text),
            b'=' => Self::Verbatim(len()?),
            b'%' => Self::Map(len()?),
            b'~' => Self::Set(len()?),
            b'_' | b'(' | b'!' | b'>' | b'|' => Self::Other,
            _ => return Err(Malformed),
        })
    }

    /// Takes a line from the front of `input`. Returns `None`, and takes nothing, if the line is incomplete.
    #[inline(always)]
    pub fn take(input: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        // Most lines are a few bytes long, and for those a plain loop is faster than a vector search.
        let Some(end) = input.windows(2).position(|pair| pair == b"\r\n") else {
            return Ok(None);
        };
        let line = &input[..end];
        *input = &input[end + 2..];
        Self::parse(line).map(Some)
    }
}

/// Takes a string of `len` bytes, and its line ending, from the front of `input`. Returns `None`, and takes
/// nothing, if the string is incomplete.
#[inline(always)]
pub fn take_string<'a>(input: &mut &'a [u8], len: usize) -> Result<Option<&'a [u8]>, Malformed> {
    let framed = input.split_off(..len.saturating_add(2));
    framed
        .map(|framed| framed.strip_suffix(b"\r\n").ok_or(Malformed))
        .transpose()
}
