//! Replies. A handler states meanings (null, map, double); the encoding for RESP2 or RESP3 is
//! chosen here and written straight into the output.

use std::ops::Range;

use super::Error;
use super::framed::append_framed;
use crate::number::push_double;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// Proof that a handler replied. Only consuming its [`Reply`] makes one.
pub struct Replied(());

/// What a handler returns. On an error, whatever it had begun to write is discarded.
pub type Outcome = Result<Replied, Error>;

/// Appends the reply that `handler` gives, or its error, and says whether it was an error.
#[inline(always)]
pub fn write_reply(
    out: &mut Vec<u8>,
    protocol: Protocol,
    handler: impl FnOnce(Reply) -> Outcome,
) -> bool {
    let start = out.len();
    let Err(error) = handler(Reply::new(out, protocol)) else {
        return false;
    };
    out.truncate(start);
    Encoder::new(out, protocol).error(&error);
    true
}

/// The protocol, and the length that the output may reach. It is one word, so that a [`Reply`] is
/// passed in registers.
#[derive(Clone, Copy)]
struct Terms(usize);

impl Terms {
    #[inline]
    fn new(protocol: Protocol, end: usize) -> Self {
        Self(end & !1 | usize::from(protocol == Protocol::Resp3))
    }

    #[inline]
    fn protocol(self) -> Protocol {
        match self.0 & 1 {
            0 => Protocol::Resp2,
            _ => Protocol::Resp3,
        }
    }
}

/// A reply of this size always has room.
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
        Self::new(self.0.out, protocol)
    }

    /// The output may reach a length of `end`. Past that the reply's strings are dropped, and it ends
    /// as an error.
    #[inline(always)]
    pub fn within(self, end: usize) -> Self {
        let start = self.0.out.len();
        self.ending_by(end.max(start + SMALL_REPLY))
    }

    /// For a reply that hands over what its command removes, and so must not be refused.
    #[inline(always)]
    pub fn unbounded(self) -> Self {
        self.ending_by(usize::MAX)
    }

    #[inline(always)]
    fn ending_by(mut self, end: usize) -> Self {
        self.0.terms = Terms::new(self.0.protocol(), end);
        self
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

/// Writes values one after another. An aggregate is its header followed by its items.
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    terms: Terms,
}

/// For each small number, its digits and CRLF after one byte left for the type, and in the last
/// byte the length of all that.
static SMALL_HEADERS: [[u8; 8]; 1000] = {
    let mut table = [[0; 8]; 1000];
    let mut number = 0;
    while number < table.len() {
        let digits = 1 + (number >= 10) as usize + (number >= 100) as usize;
        let (mut rest, mut at) = (number, digits);
        while at > 0 {
            table[number][at] = b'0' + (rest % 10) as u8;
            rest /= 10;
            at -= 1;
        }
        table[number][digits + 1] = b'\r';
        table[number][digits + 2] = b'\n';
        table[number][7] = digits as u8 + 3;
        number += 1;
    }
    table
};

#[inline(always)]
fn small_header(kind: u8, number: usize) -> Option<([u8; 8], usize)> {
    let word = u64::from_le_bytes(*SMALL_HEADERS.get(number)?) | u64::from(kind);
    Some((word.to_le_bytes(), (word >> 56) as usize))
}

fn on_one_line(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| {
        if matches!(byte, b'\r' | b'\n') {
            b' '
        } else {
            byte
        }
    })
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, protocol: Protocol) -> Self {
        Self {
            out,
            terms: Terms::new(protocol, usize::MAX),
        }
    }

    #[inline]
    pub fn done(self) -> Outcome {
        match self.is_overfull() {
            true => Err(Error::REPLY_TOO_LARGE),
            false => Ok(Replied(())),
        }
    }

    #[inline(always)]
    fn is_overfull(&self) -> bool {
        self.out.len() > self.terms.0
    }

    #[inline(always)]
    fn protocol(&self) -> Protocol {
        self.terms.protocol()
    }

    /// Gives the right to reply back, if nothing was written.
    pub fn into_reply(self) -> Reply<'a> {
        Reply(self)
    }

    /// `text` must hold no line break.
    #[inline]
    pub fn status(&mut self, text: &str) {
        append_framed(self.out, [b'+'; 8], 1, text.as_bytes(), *b"\r\n");
    }

    #[cold]
    pub fn error(&mut self, error: &Error) {
        self.line(b'-', error.text());
    }

    /// Line breaks become spaces, so that a client's text cannot forge a second reply.
    pub fn line(&mut self, kind: u8, text: &[u8]) {
        self.out.push(kind);
        self.out.extend(on_one_line(text));
        self.end_line(b"");
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        match self.protocol() {
            Protocol::Resp2 => self.bulk(&on_one_line(digits).collect::<Vec<_>>()),
            Protocol::Resp3 => self.line(b'(', digits),
        }
    }

    /// The format is cut or padded to three bytes.
    pub fn verbatim(&mut self, format: &[u8], text: &[u8]) {
        if self.protocol() == Protocol::Resp2 {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        self.out
            .extend(format.iter().chain(b"   ").take(3).chain(b":"));
        self.end_line(text);
    }

    /// For a handler to write the next item with.
    pub fn item(&mut self) -> Reply<'_> {
        Reply(Encoder {
            out: self.out,
            terms: self.terms,
        })
    }

    /// All that the output holds, earlier replies too.
    #[inline]
    pub fn written(&self) -> &[u8] {
        self.out
    }

    /// Replaces a part of that with what `write` writes.
    pub fn rewrite(&mut self, part: Range<usize>, write: impl FnOnce(&mut Self)) {
        let end = self.out.len();
        write(self);
        let added = self.out.len() - end;
        self.out[part.end..].rotate_right(added);
        self.out.drain(part);
    }

    #[inline]
    pub fn int(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(value) => self.header(b':', value),
            Err(_) => self.long_header(b':', value),
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    /// The integer 1 or 0 in RESP2.
    #[inline]
    pub fn boolean(&mut self, value: bool) {
        let forms: [[&[u8; 4]; 2]; 2] = [[b":0\r\n", b":1\r\n"], [b"#f\r\n", b"#t\r\n"]];
        let is_resp3 = self.protocol() == Protocol::Resp3;
        self.out
            .extend_from_slice(forms[usize::from(is_resp3)][usize::from(value)]);
    }

    #[inline(always)]
    pub fn bulk(&mut self, value: &[u8]) {
        match small_header(b'$', value.len()) {
            _ if self.is_overfull() => {}
            Some((header, len)) => append_framed(self.out, header, len, value, *b"\r\n"),
            None => self.long_bulk(value),
        }
    }

    #[inline(never)]
    fn long_bulk(&mut self, value: &[u8]) {
        self.out.reserve(value.len() + 16);
        self.long_header(b'$', value.len());
        self.end_line(value);
    }

    /// A bulk string without its bytes. Returns where they belong.
    pub fn hollow_bulk(&mut self, len: usize) -> usize {
        self.long_header(b'$', len);
        self.end_line(b"");
        self.out.len() - 2
    }

    /// Writes the name of a map's entry; its value comes next.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name.as_bytes());
        self
    }

    /// A number as a bulk string.
    pub fn bulk_int(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value).as_bytes());
    }

    #[inline(always)]
    pub fn bulk_or_null(&mut self, value: Option<&[u8]>) {
        match value {
            Some(value) => self.bulk(value),
            None => self.null(),
        }
    }

    pub fn double(&mut self, value: f64) {
        if self.protocol() == Protocol::Resp3 {
            self.out.push(b',');
            push_double(self.out, value);
        } else {
            // Most scores print in under ten bytes, so leave room for a one-digit length.
            let start = self.out.len();
            self.out.extend_from_slice(b"$0\r\n");
            push_double(self.out, value);
            let len = self.out.len() - start - 4;
            self.out[start + 1] += (len % 10) as u8;
            if len >= 10 {
                self.out.insert(start + 1, b'0' + (len / 10) as u8);
            }
        }
        self.end_line(b"");
    }

    #[inline]
    pub fn null(&mut self) {
        if !self.is_overfull() {
            self.either(b"$-1\r\n", b"_\r\n");
        }
    }

    pub fn null_array(&mut self) {
        self.either(b"*-1\r\n", b"_\r\n");
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        match self.protocol() {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.header(b'%', pairs),
        }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        match self.protocol() {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'~', len),
        }
    }

    /// Begins a message that is not the reply to a command.
    pub fn push(&mut self, len: usize) {
        match self.protocol() {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'>', len),
        }
    }

    /// Begins a list of pairs (member and score, field and value): flat in RESP2, nested in RESP3.
    /// Each pair begins with [`Self::pair`].
    #[inline]
    pub fn pairs(&mut self, pairs: usize) {
        match self.protocol() {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.array(pairs),
        }
    }

    #[inline]
    pub fn pair(&mut self) {
        self.either(b"", b"*2\r\n");
    }

    /// Begins a map whose RESP2 form is an array of two-item arrays, as XREAD's is. Each entry
    /// begins with [`Self::nested_map_entry`].
    pub fn nested_map(&mut self, entries: usize) {
        match self.protocol() {
            Protocol::Resp2 => self.array(entries),
            Protocol::Resp3 => self.map(entries),
        }
    }

    pub fn nested_map_entry(&mut self) {
        self.either(b"*2\r\n", b"");
    }

    /// Begins a map of one entry, whose RESP2 form is an array of only the value.
    pub fn lone_field(&mut self, name: &str) {
        self.nested_map(1);
        if self.protocol() == Protocol::Resp3 {
            self.status(name);
        }
    }

    /// Writes items whose number is known only afterwards, then puts a header before them:
    /// `counted(Encoder::array, |items| { ...; how_many })`.
    pub fn counted(
        &mut self,
        header: impl FnOnce(&mut Self, usize),
        items: impl FnOnce(&mut Self) -> usize,
    ) {
        let start = self.out.len();
        let count = items(self);
        self.rewrite(start..start, |out| header(out, count));
    }

    #[inline]
    fn either(&mut self, resp2: &[u8], resp3: &[u8]) {
        match self.protocol() {
            Protocol::Resp2 => self.out.extend_from_slice(resp2),
            Protocol::Resp3 => self.out.extend_from_slice(resp3),
        }
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, number: usize) {
        let Some((header, len)) = small_header(kind, number) else {
            return self.long_header(kind, number);
        };
        // One fixed-size store and a cut are cheaper than a copy of varying length.
        let end = self.out.len() + len;
        self.out.extend_from_slice(&header);
        self.out.truncate(end);
    }

    fn long_header(&mut self, kind: u8, number: impl itoa::Integer) {
        self.out.push(kind);
        self.end_line(itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline(always)]
    fn end_line(&mut self, text: &[u8]) {
        self.out.extend_from_slice(text);
        self.out.extend_from_slice(b"\r\n");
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
        let (mut out, mut expected) = (Vec::new(), Vec::new());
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
        assert!(!write_reply(&mut out, Protocol::Resp3, |reply| reply
            .within(0)
            .null()));
        assert!(out.ends_with(b"\r\n_\r\n"));
    }

    #[test]
    fn quoted_text_cannot_end_an_error_early() {
        let error = Error::quoting("ERR '", b"a\r\n+OK", "'");
        let text = encoded(Protocol::Resp2, |out| out.error(&error));
        assert_eq!(text, "-ERR 'a  +OK'\r\n");
    }
}
