//! The text of a configuration file: its lines, and their words.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::values::Parsed;
use crate::resp::split_words;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Far above any real file, and well below a data file that is named by mistake.
const MAX_FILE: u64 = 16 << 20;

/// Refuses anything but a regular file, because opening a pipe could wait forever.
pub fn read_regular_file(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_text(File::open(path)?)
}

pub fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    source.take(MAX_FILE + 1).read_to_end(&mut text)?;
    if text.contains(&0) {
        return Err(io::Error::other("it is not plain text; save it as UTF-8"));
    }
    if text.len() as u64 > MAX_FILE {
        return Err(io::Error::other("it is over 16 MB long"));
    }
    Ok(text)
}

/// Splits the text into lines. Each keeps its ending, which is LF, CRLF or CR.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = match memchr::memchr2(b'\r', b'\n', text) {
            Some(at) if text[at..].starts_with(b"\r\n") => at + 2,
            Some(at) => at + 1,
            None => text.len(),
        };
        text.split_off(..end).filter(|line| !line.is_empty())
    })
}

/// The words of a line. A comment has none. Any line may begin with a byte-order mark, because files get
/// concatenated.
pub fn words_of(line: &[u8]) -> Parsed<Vec<Vec<u8>>> {
    let line = line
        .strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(line)
        .trim_ascii();
    if line.starts_with(b"#") {
        return Ok(Vec::new());
    }
    split_words(line).ok_or("a quote is not closed, or has no space after it".into())
}
