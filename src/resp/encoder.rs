//! Writes values in RESP2 or RESP3, straight into the output. A caller states meanings, such as null, map
//! or double, and the encoding is chosen here.

use std::ops::Range;

use super::Error;
use super::framed::append_framed;
use crate::primitives::number::push_double;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// Proof that a handler replied. Only finishing its [`Encoder`] makes one.
pub struct Replied(());

/// What a handler returns. On an error, whatever it had begun to write is discarded.
pub type Outcome = Result<Replied, Error>;

/// The protocol, and the length that the output may reach. It is one word, so that an [`Encoder`] is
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
        let mut rest = number;
        let mut at = digits;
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
    pub fn protocol(&self) -> Protocol {
        self.terms.protocol()
    }

    /// How many more bytes the reply may take.
    pub fn room(&self) -> usize {
        self.terms.0.saturating_sub(self.out.len())
    }

    /// The output may reach a length of `end`. Past that, strings are dropped and [`Self::done`] fails.
    #[inline(always)]
    pub(super) fn ending_by(mut self, end: usize) -> Self {
        self.terms = Terms::new(self.protocol(), end);
        self
    }

    pub(super) fn in_protocol(self, protocol: Protocol) -> Self {
        Self::new(self.out, protocol)
    }

    #[inline]
    pub(super) fn reborrow(&mut self) -> Encoder<'_> {
        Encoder {
            out: self.out,
            terms: self.terms,
        }
    }

    #[inline]
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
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

    /// Writes a bulk string without its bytes, and returns the offset where they belong.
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
