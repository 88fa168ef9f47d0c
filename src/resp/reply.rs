//! The right to send exactly one reply, which a handler is given and must use up.

use super::{Encoder, Error, Outcome, Protocol};

/// Appends the reply that `handler` gives. If that is an error, it is also returned.
#[inline(always)]
pub fn write_reply(
    out: &mut Vec<u8>,
    protocol: Protocol,
    handler: impl FnOnce(Reply) -> Outcome,
) -> Option<Error> {
    let start = out.len();
    let error = handler(Reply::new(out, protocol)).err()?;
    out.truncate(start);
    Encoder::new(out, protocol).error(&error);
    Some(error)
}

/// How many of a split command's keys have counted, as those that DEL has deleted do. A piece that counts
/// leaves one mark in its output in place of a reply, so a run of pieces is added up by its length.
#[derive(Clone, Copy, Default)]
pub struct Tally(usize);

impl Tally {
    /// Adds the output of some pieces.
    #[inline]
    pub fn add(&mut self, marks: &[u8]) {
        self.0 += marks.len();
    }

    pub fn total(self) -> usize {
        self.0
    }
}

/// A reply up to this size is never refused.
const SMALL_REPLY: usize = 256;

/// The right to send exactly one reply.
pub struct Reply<'a>(Encoder<'a>);

impl<'a> Reply<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, protocol: Protocol) -> Self {
        Self(Encoder::new(out, protocol))
    }

    /// For the command that changes the protocol, whose reply is in the new one.
    pub fn in_protocol(self, protocol: Protocol) -> Self {
        Self(self.0.in_protocol(protocol))
    }

    /// The output may reach a length of `end`. Past that the reply's strings are dropped, and it ends
    /// as an error.
    #[inline(always)]
    pub fn within(self, end: usize) -> Self {
        let start = self.0.written().len();
        Self(self.0.ending_by(end.max(start + SMALL_REPLY)))
    }

    /// For a reply that hands over what its command removes, and so must not be refused.
    #[inline(always)]
    pub fn unbounded(self) -> Self {
        Self(self.0.ending_by(usize::MAX))
    }

    /// For a piece of a split command whose reply is a [`Tally`].
    #[inline]
    pub fn tally(mut self, counts: bool) -> Outcome {
        if counts {
            self.0.raw(b".");
        }
        self.0.done()
    }

    #[inline]
    pub fn ok(self) -> Outcome {
        self.status("OK")
    }

    #[inline]
    pub fn status(mut self, text: &str) -> Outcome {
        self.0.status(text);
        self.0.done()
    }

    #[inline]
    pub fn int(mut self, value: i64) -> Outcome {
        self.0.int(value);
        self.0.done()
    }

    #[inline]
    pub fn count(self, count: usize) -> Outcome {
        self.int(count as i64)
    }

    /// The integer 1 or 0.
    #[inline]
    pub fn flag(self, value: bool) -> Outcome {
        self.int(value.into())
    }

    #[inline(always)]
    pub fn bulk(mut self, value: &[u8]) -> Outcome {
        self.0.bulk(value);
        self.0.done()
    }

    #[inline(always)]
    pub fn bulk_or_null(mut self, value: Option<&[u8]>) -> Outcome {
        self.0.bulk_or_null(value);
        self.0.done()
    }

    pub fn double(mut self, value: f64) -> Outcome {
        self.0.double(value);
        self.0.done()
    }

    pub fn null(self) -> Outcome {
        self.bulk_or_null(None)
    }

    pub fn null_array(mut self) -> Outcome {
        self.0.null_array();
        self.0.done()
    }

    /// Text for people, which RESP3 marks as verbatim.
    pub fn text(mut self, text: &[u8]) -> Outcome {
        self.0.verbatim(b"txt", text);
        self.0.done()
    }

    pub fn ints<const N: usize>(self, values: [i64; N]) -> Outcome {
        let mut items = self.array(N);
        values.into_iter().for_each(|value| items.int(value));
        items.done()
    }

    /// An array of exactly these strings.
    pub fn bulks<T: AsRef<[u8]>>(self, values: impl ExactSizeIterator<Item = T>) -> Outcome {
        let mut items = self.array(values.len());
        values.for_each(|value| items.bulk(value.as_ref()));
        items.done()
    }

    /// Begins an array; the caller writes `len` items and calls [`Encoder::done`].
    #[inline]
    pub fn array(mut self, len: usize) -> Encoder<'a> {
        self.0.array(len);
        self.0
    }

    #[inline]
    pub fn map(mut self, pairs: usize) -> Encoder<'a> {
        self.0.map(pairs);
        self.0
    }

    #[inline]
    pub fn set(mut self, len: usize) -> Encoder<'a> {
        self.0.set(len);
        self.0
    }

    /// The bare encoder, for code that writes both whole replies and items of others.
    #[inline]
    pub fn encoder(self) -> Encoder<'a> {
        self.0
    }
}

impl<'a> Encoder<'a> {
    /// Gives the right to reply back, if nothing was written.
    pub fn into_reply(self) -> Reply<'a> {
        Reply(self)
    }

    /// For a handler to write the next item with.
    pub fn item(&mut self) -> Reply<'_> {
        Reply(self.reborrow())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(protocol: Protocol, write: impl FnOnce(&mut Encoder)) -> String {
        let mut out = Vec::new();
        write(&mut Encoder::new(&mut out, protocol));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn integers_print_in_decimal_on_both_sides_of_the_table() {
        for value in (-20..1200).chain([i64::MIN, i64::MAX]) {
            let text = encoded(Protocol::Resp2, |out| out.int(value));
            assert_eq!(text, format!(":{value}\r\n"));
        }
    }

    #[test]
    fn bulk_strings_of_every_short_length_are_framed() {
        let mut out = Vec::new();
        let mut expected = Vec::new();
        for len in 0..1100 {
            let value = "v".repeat(len);
            Encoder::new(&mut out, Protocol::Resp2).bulk(value.as_bytes());
            expected.extend(format!("${len}\r\n{value}\r\n").bytes());
        }
        assert!(out == expected);
    }

    #[test]
    fn doubles_are_bulk_strings_in_resp2() {
        for text in ["1.5", "0.12345678", "-1.7976931348623157e+308", "inf"] {
            let value = text.parse().unwrap();
            let bulk = format!("${}\r\n{text}\r\n", text.len());
            assert_eq!(encoded(Protocol::Resp2, |out| out.double(value)), bulk);
            let double = format!(",{text}\r\n");
            assert_eq!(encoded(Protocol::Resp3, |out| out.double(value)), double);
        }
    }

    #[test]
    fn a_counted_header_precedes_its_items() {
        let text = encoded(Protocol::Resp3, |out| {
            out.null();
            out.counted(Encoder::set, |items| {
                items.bulk(b"a");
                1
            });
        });
        assert_eq!(text, "_\r\n~1\r\n$1\r\na\r\n");
    }

    #[test]
    fn a_reply_past_its_room_stops_growing_and_leaves_only_an_error() {
        let mut out = b"+earlier\r\n".to_vec();
        let strings = std::iter::repeat_n([0; 100], 100_000);
        write_reply(&mut out, Protocol::Resp3, |reply| {
            reply.within(10_000).bulks(strings)
        });
        assert!(out.starts_with(b"+earlier\r\n-OOM ") && out.capacity() < 20_000);
        assert!(write_reply(&mut out, Protocol::Resp3, |reply| reply.within(0).null()).is_none());
        assert!(out.ends_with(b"\r\n_\r\n"));
    }

    #[test]
    fn quoted_text_cannot_end_an_error_early() {
        let error = Error::quoting("ERR '", b"a\r\n+OK", "'");
        let text = encoded(Protocol::Resp2, |out| out.error(&error));
        assert_eq!(text, "-ERR 'a  +OK'\r\n");
    }
}
