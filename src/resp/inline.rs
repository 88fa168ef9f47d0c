//! Splits a typed line into arguments, with Redis's quoting. Unquoting never lengthens a word, so
//! it is done in place.

use super::{ProtocolError, Span};

/// Appends the words of `line[start..]` to `spans`.
pub fn split(line: &mut [u8], start: usize, spans: &mut Vec<Span>) -> Result<(), ProtocolError> {
    let mut at = start;
    while at < line.len() {
        if is_blank(line[at]) {
            at += 1;
            continue;
        }
        let word = at;
        while at < line.len() && !is_blank(line[at]) && !matches!(line[at], b'"' | b'\'') {
            at += 1;
        }
        let mut end = at;
        if line.get(at).is_some_and(|&byte| !is_blank(byte)) {
            (end, at) = unquote(line, at)?;
        }
        spans.push(Span::new(word..end));
    }
    Ok(())
}

/// Unquotes the text that opens at `open`. Returns where it now ends, and where to read on.
fn unquote(line: &mut [u8], open: usize) -> Result<(usize, usize), ProtocolError> {
    let quote = line[open];
    let mut read = open + 1;
    let mut write = open;
    loop {
        let (byte, used) = match (quote, &line[read..]) {
            (b'"', [b'\\', escaped @ ..]) if !escaped.is_empty() => unescape(escaped),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, ..]) if *byte != quote => (*byte, 1),
            (_, [_]) => return Ok((write, read + 1)),
            (_, [_, next, ..]) if is_blank(*next) => return Ok((write, read + 1)),
            _ => return Err(ProtocolError::UnbalancedQuotes),
        };
        line[write] = byte;
        write += 1;
        read += used;
    }
}

/// The byte that the text after a backslash stands for, and the length of the whole escape.
fn unescape(escaped: &[u8]) -> (u8, usize) {
    let hex = |at: usize| char::from(*escaped.get(at)?).to_digit(16);
    match (escaped[0], hex(1), hex(2)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        (other, ..) => (other, 2),
    }
}

fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

/// The words of a line, quoted as in an inline request. Gives nothing if a quote is not closed.
pub fn split_words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut line = line.to_vec();
    let mut spans = Vec::new();
    split(&mut line, 0, &mut spans).ok()?;
    Some(spans.iter().map(|span| span.of(&line).to_vec()).collect())
}

/// A word as it must be written for [`split_words`] to give it back.
pub fn quote_word(word: &[u8]) -> String {
    let text = word.escape_ascii().to_string();
    match text.is_empty() || text.contains([' ', '\\']) {
        true => format!("\"{text}\""),
        false => text,
    }
}
