//! Reads the smallest parts of a query: marks, words, names and quoted text.

use crate::commands::extensions::search::text::{is_separator, take_word};
use crate::commands::extensions::search::value::Text;
use crate::resp::Error;

/// The punctuation that means something between words. Any other only separates them.
const MARKS: &[u8] = b"()|-~@\"%*${}[]:;";

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    whole: &'a [u8],
    pub rest: &'a [u8],
}

/// Says, without the schema, whether a query may have a part about text. It errs towards yes.
pub fn may_have_words(query: &[u8]) -> bool {
    let mut scanner = Scanner::new(query);
    while let Some(byte) = scanner.peek() {
        let closing = match byte {
            b'{' => b'}',
            b'[' => b']',
            b'@' => {
                scanner.rest = &scanner.rest[1..];
                scanner.name();
                continue;
            }
            _ if byte == b'"' || !is_separator(byte) => return true,
            _ => {
                scanner.rest = &scanner.rest[1..];
                continue;
            }
        };
        scanner.take_until(|it| it == closing);
    }
    false
}

impl<'a> Scanner<'a> {
    pub fn new(whole: &'a [u8]) -> Self {
        Self { whole, rest: whole }
    }

    pub fn error(&self, problem: &str) -> Error {
        let offset = self.whole.len() - self.rest.len();
        let near = self
            .rest
            .iter()
            .take(32)
            .take_while(|it| !it.is_ascii_whitespace());
        Error::quoting(
            &format!("{problem} at offset {offset} near "),
            &self.rest[..near.count()],
            "",
        )
    }

    pub fn syntax_error(&self) -> Error {
        self.error("Syntax error")
    }

    /// Passes over whatever only separates words, and gives the next byte.
    pub fn peek(&mut self) -> Option<u8> {
        while let [byte, rest @ ..] = self.rest
            && is_separator(*byte)
            && !MARKS.contains(byte)
            && !self.rest.starts_with(b"=>")
        {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    /// Takes a token that comes next, after any white space.
    pub fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_ascii_start().strip_prefix(token.as_bytes());
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Error> {
        self.eat(token)
            .then_some(())
            .ok_or_else(|| self.syntax_error())
    }

    /// Takes a byte only if nothing lies before it.
    pub fn eat_adjacent(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    pub fn is_at_word(&self) -> bool {
        self.rest.first().is_some_and(|&it| !is_separator(it))
    }

    /// A word in lower case.
    pub fn word(&mut self) -> Text {
        let mut word = Text::new();
        take_word(&mut self.rest, &mut word);
        word
    }

    /// Takes the text before the first byte that passes the test and is not escaped. Its escapes are kept.
    pub fn take_until(&mut self, is_end: impl Fn(u8) -> bool) -> &'a [u8] {
        let mut len = 0;
        while let Some(&byte) = self.rest.get(len).filter(|&&it| !is_end(it)) {
            len += 1 + usize::from(byte == b'\\');
        }
        self.rest
            .split_off(..len.min(self.rest.len()))
            .unwrap_or_default()
    }

    /// The name of a field or a parameter, which keeps its letter case.
    pub fn name(&mut self) -> Text {
        unescaped(self.take_until(is_separator))
    }

    /// The text up to a closing quote, with its escapes.
    pub fn quoted(&mut self, quote: u8) -> Result<&'a [u8], Error> {
        let text = self.take_until(|it| it == quote);
        self.eat_adjacent(quote)
            .then_some(text)
            .ok_or_else(|| self.syntax_error())
    }

    /// One of the arguments between brackets or braces, unless the closing mark comes next.
    pub fn argument(&mut self) -> Option<&'a [u8]> {
        while let [b' ' | b'\t' | b'\r' | b'\n' | b',', rest @ ..] = self.rest {
            self.rest = rest;
        }
        let argument = self.take_until(|it| it.is_ascii_whitespace() || b",;:]})|".contains(&it));
        Some(argument).filter(|it| !it.is_empty())
    }
}

pub(super) fn unescaped(mut text: &[u8]) -> Text {
    let mut plain = Text::new();
    while let Some(at) = memchr::memchr(b'\\', text).filter(|at| at + 1 < text.len()) {
        plain.extend_from_slice(&text[..at]);
        plain.push(text[at + 1]);
        text = &text[at + 2..];
    }
    plain.extend_from_slice(text);
    plain
}
