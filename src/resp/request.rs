//! Finds requests in a client's bytes without copying them. Input may be split anywhere: each byte
//! is examined a bounded number of times, and a declared length allocates nothing.

use std::ops::Range;

use super::{Error, inline};
use crate::primitives::number::parse_int;

/// The longest inline request, and the longest line that declares a length.
const MAX_LINE: usize = 64 * 1024;

const UNAUTHENTICATED_ARGS: usize = 10;
const UNAUTHENTICATED_LEN: usize = 16 * 1024;

/// Where one argument lies in the buffer that was parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    pub fn new(range: Range<usize>) -> Self {
        Self {
            start: range.start as u32,
            len: range.len() as u32,
        }
    }

    /// The bytes from the start of the first to the end of the last.
    #[inline(always)]
    pub fn extent(spans: &[Self]) -> usize {
        let ends = spans.first().zip(spans.last());
        ends.map_or(0, |(first, last)| {
            (last.start + last.len - first.start) as usize
        })
    }

    #[inline]
    pub fn of(self, buffer: &[u8]) -> &[u8] {
        let start = self.start as usize;
        &buffer[start..start + self.len as usize]
    }
}

/// How much a request may declare.
#[derive(Clone, Copy, Debug)]
pub enum FrameLimits {
    /// The client has yet to give a password, and may send only small requests.
    Unauthenticated,
    Authenticated {
        max_bulk_len: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooBig,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("too big bulk count string")]
    LengthLineTooBig,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("unauthenticated request size")]
    UnauthenticatedSize,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("expected CRLF after a bulk string")]
    UnterminatedBulk,
    #[error("pending input exceeds client-query-buffer-limit")]
    TooMuchInput,
}

impl From<ProtocolError> for Error {
    fn from(error: ProtocolError) -> Self {
        format!("ERR Protocol error: {error}").into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A request ends at this offset. An empty one (a blank line, `*0`) added no spans.
    Complete {
        end: usize,
    },
    Incomplete,
}

/// One connection's progress through a request that has not all arrived.
#[derive(Debug, Default)]
pub struct Parser {
    /// Bytes of the request already found to be well formed.
    checked: usize,
    /// Arguments still to come after those.
    args_left: usize,
}

impl Parser {
    /// Whether the parser has seen nothing of the next request.
    #[inline]
    pub fn is_between_requests(&self) -> bool {
        self.checked == 0
    }

    /// After `Incomplete`, where the unfinished bulk string lies in the request, if its length is known.
    pub fn awaited(&self, request: &[u8]) -> Option<Range<usize>> {
        if request.first() != Some(&b'*') || !(1..request.len()).contains(&self.checked) {
            return None;
        }
        let errors = (ProtocolError::InvalidLength, ProtocolError::InvalidLength);
        let (len, body) = number_line(request, self.checked, errors).ok()??;
        Some(body..body + usize::try_from(len).ok()?)
    }

    /// Parses the request at `buffer[start..]` and appends its arguments to `spans`. After
    /// `Incomplete`, the next call must begin at the same request. An inline request is unquoted in
    /// place. `buffer` must be shorter than 4 GB.
    #[inline(always)]
    pub fn parse(
        &mut self,
        buffer: &mut [u8],
        start: usize,
        limits: FrameLimits,
        spans: &mut Vec<Span>,
    ) -> Result<Frame, ProtocolError> {
        let first_span = spans.len();
        if self.checked == 0
            && let Some(end) = whole_array(buffer, start, limits, spans)
        {
            return Ok(Frame::Complete { end });
        }
        spans.truncate(first_span);
        self.parse_with_care(buffer, start, limits, spans)
    }

    /// The slower parser, which also handles requests that are partial, inline or malformed.
    #[inline(never)]
    fn parse_with_care(
        &mut self,
        buffer: &mut [u8],
        start: usize,
        limits: FrameLimits,
        spans: &mut Vec<Span>,
    ) -> Result<Frame, ProtocolError> {
        let first_span = spans.len();
        let frame = match buffer.get(start) {
            Some(b'*') => self.array(buffer, start, limits, spans),
            Some(_) => self.inline(buffer, start, spans),
            None => Ok(Frame::Incomplete),
        };
        match frame {
            Ok(Frame::Complete { .. }) => self.checked = 0,
            _ => spans.truncate(first_span),
        }
        frame
    }

    #[inline]
    fn array(
        &mut self,
        buffer: &[u8],
        start: usize,
        limits: FrameLimits,
        spans: &mut Vec<Span>,
    ) -> Result<Frame, ProtocolError> {
        // Spans are recorded only once the whole request is here, so a waiting one holds none.
        if self.checked > 0 && self.resume(buffer, start, limits)? == Frame::Incomplete {
            return Ok(Frame::Incomplete);
        }
        let Some((count, at)) = count_line(buffer, start, limits)? else {
            return Ok(Frame::Incomplete);
        };
        self.bulks(buffer, start, at, count, limits, |span| spans.push(span))
    }

    #[cold]
    fn resume(
        &mut self,
        buffer: &[u8],
        start: usize,
        limits: FrameLimits,
    ) -> Result<Frame, ProtocolError> {
        let at = start + self.checked;
        let count = self.args_left;
        self.bulks(buffer, start, at, count, limits, |_| ())
    }

    #[inline]
    fn bulks(
        &mut self,
        buffer: &[u8],
        start: usize,
        mut at: usize,
        count: usize,
        limits: FrameLimits,
        mut found: impl FnMut(Span),
    ) -> Result<Frame, ProtocolError> {
        for done in 0..count {
            let Some(body) = bulk(buffer, at, limits)? else {
                self.checked = at - start;
                self.args_left = count - done;
                return Ok(Frame::Incomplete);
            };
            at = body.end + 2;
            found(Span::new(body));
        }
        Ok(Frame::Complete { end: at })
    }

    fn inline(
        &mut self,
        buffer: &mut [u8],
        start: usize,
        spans: &mut Vec<Span>,
    ) -> Result<Frame, ProtocolError> {
        let unseen = start + self.checked;
        let window = &buffer[unseen..buffer.len().min(start + MAX_LINE + 1)];
        let Some(newline) = memchr::memchr(b'\n', window) else {
            self.checked += window.len();
            if self.checked > MAX_LINE {
                return Err(ProtocolError::InlineTooBig);
            }
            return Ok(Frame::Incomplete);
        };
        let end = unseen + newline;
        inline::split(&mut buffer[..end], start, spans)?;
        Ok(Frame::Complete { end: end + 1 })
    }
}

/// The end of the request, if it is of the usual kind: an array that has all arrived, of fewer than
/// 10,000 strings that are each under 10,000 bytes, and so within every limit on length.
#[inline(always)]
pub fn whole_array(
    buffer: &[u8],
    start: usize,
    limits: FrameLimits,
    spans: &mut Vec<Span>,
) -> Option<usize> {
    let (count, mut rest) = short_number_line(buffer.get(start..)?, b'*')?;
    if count > UNAUTHENTICATED_ARGS && matches!(limits, FrameLimits::Unauthenticated) {
        return None;
    }
    for _ in 0..count {
        let (len, body) = short_number_line(rest, b'$')?;
        let at = buffer.len() - body.len();
        rest = body.get(len..)?.strip_prefix(b"\r\n")?;
        spans.push(Span {
            start: at as u32,
            len: len as u32,
        });
    }
    Some(buffer.len() - rest.len())
}

/// The number of up to four digits on a line of this kind, and what follows the line.
#[inline(always)]
fn short_number_line(input: &[u8], kind: u8) -> Option<(usize, &[u8])> {
    let (&line, mut rest) = input.split_first_chunk::<4>()?;
    // `digit` is how the line differs from one that holds 0. It is below ten only for a line of one digit.
    let digit =
        (u32::from_le_bytes(line) ^ u32::from_le_bytes([kind, b'0', b'\r', b'\n'])).rotate_right(8);
    if digit < 10 {
        return Some((digit as usize, rest));
    }
    let [first, tens @ b'1'..=b'9', ones @ b'0'..=b'9', mut next] = line else {
        return None;
    };
    let mut number = usize::from(tens - b'0') * 10 + usize::from(ones - b'0');
    while next.is_ascii_digit() && number < 1000 {
        number = number * 10 + usize::from(next - b'0');
        next = *rest.first()?;
        rest = &rest[1..];
    }
    let rest = rest.strip_prefix(b"\n")?;
    (first == kind && next == b'\r').then_some((number, rest))
}

/// The number of arguments that the `*` line at `at` declares, and where they begin.
#[inline]
fn count_line(
    buffer: &[u8],
    at: usize,
    limits: FrameLimits,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let errors = (ProtocolError::InvalidCount, ProtocolError::CountLineTooBig);
    let Some((count, next)) = number_line(buffer, at, errors)? else {
        return Ok(None);
    };
    if count > i32::MAX.into() {
        return Err(ProtocolError::InvalidCount);
    }
    if count > UNAUTHENTICATED_ARGS as i64 && matches!(limits, FrameLimits::Unauthenticated) {
        return Err(ProtocolError::UnauthenticatedCount);
    }
    Ok(Some((count.max(0) as usize, next)))
}

/// The body of the bulk string at `at`, if all of it has arrived.
#[inline(always)]
fn bulk(
    buffer: &[u8],
    at: usize,
    limits: FrameLimits,
) -> Result<Option<Range<usize>>, ProtocolError> {
    match buffer.get(at) {
        Some(b'$') => {}
        Some(&other) => return Err(ProtocolError::ExpectedBulk(other)),
        None => return Ok(None),
    }
    let errors = (
        ProtocolError::InvalidLength,
        ProtocolError::LengthLineTooBig,
    );
    let Some((len, body)) = number_line(buffer, at, errors)? else {
        return Ok(None);
    };
    let len = usize::try_from(len).map_err(|_| ProtocolError::InvalidLength)?;
    match limits {
        FrameLimits::Authenticated { max_bulk_len } if len > max_bulk_len => {
            return Err(ProtocolError::InvalidLength);
        }
        FrameLimits::Unauthenticated if len > UNAUTHENTICATED_LEN => {
            return Err(ProtocolError::UnauthenticatedLength);
        }
        _ => {}
    }
    let end = body + len;
    match buffer.get(end..end + 2) {
        Some(b"\r\n") => Ok(Some(body..end)),
        Some(_) => Err(ProtocolError::UnterminatedBulk),
        None => Ok(None),
    }
}

/// The number after the type byte at `at`, and where the next line begins.
fn number_line(
    buffer: &[u8],
    at: usize,
    (invalid, too_big): (ProtocolError, ProtocolError),
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let line = &buffer[at + 1..];
    let Some(end) = memchr::memchr2(b'\r', b'\n', &line[..line.len().min(MAX_LINE)]) else {
        return if line.len() < MAX_LINE {
            Ok(None)
        } else {
            Err(too_big)
        };
    };
    match line[end..] {
        [b'\r'] => Ok(None),
        [b'\r', b'\n', ..] => Ok(Some((
            parse_int(&line[..end]).ok_or(invalid)?,
            at + end + 3,
        ))),
        _ => Err(invalid),
    }
}

#[cfg(test)]
mod tests;
