//! The checksum that precedes each write to the AOF, as an annotation line that Redis skips:
//! `#SUM:length:crc:check`, in hexadecimal. `crc` is the CRC-32C of the next `length` bytes, and
//! `check` the low half of that of the line before it, so that a damaged length is not taken for a
//! torn tail.

use std::io::Write;

use crc_fast::CrcAlgorithm;

pub const PREFIX: &str = "#SUM:";
/// Begins the annotation that gives the Unix time of the writes after it. It comes before their checksum.
pub const TIMESTAMP: &str = "#TS:";
/// The length of a line, less the digits of its `length`.
const FIXED_BYTES: usize = "#SUM::12345678:1234\r\n".len();

/// Whether a file that begins with these bytes begins with a checksum, and so was begun by shardine.
pub fn begins_file(start: &[u8]) -> bool {
    let mut lines = start.split(|&byte| byte == b'\n');
    let first = lines.find(|line| !line.starts_with(TIMESTAMP.as_bytes()));
    first.is_some_and(|line| line.starts_with(PREFIX.as_bytes()))
}

fn crc(bytes: &[u8]) -> u32 {
    crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32
}

#[derive(PartialEq, Eq)]
pub struct Seal {
    pub len: usize,
    crc: u32,
}

impl Seal {
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            len: bytes.len(),
            crc: crc(bytes),
        }
    }

    /// Appends the line, padded to `line_len` if that is longer.
    pub fn write(&self, line_len: usize, out: &mut Vec<u8>) {
        let start = out.len();
        let width = line_len.saturating_sub(FIXED_BYTES);
        let written = write!(out, "{PREFIX}{:0width$x}:{:08x}:", self.len, self.crc);
        let check = crc(&out[start..]) as u16;
        written
            .and(write!(out, "{check:04x}\r\n"))
            .expect("a vector takes any bytes");
    }

    /// Returns `None` for a damaged line.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok()?;
        let mut numbers = text.strip_prefix(PREFIX)?.strip_suffix("\r\n")?.split(':');
        let mut next = || usize::from_str_radix(numbers.next()?, 16).ok();
        let len = next()?;
        let sum = next()? as u32;
        let check = next()?;
        let checked = line.get(..line.len() - "1234\r\n".len())?;
        // A repair overwrites this line with one for fewer bytes, which must fit in the same space.
        let digits = len.checked_ilog(16).unwrap_or(0) as usize + 1;
        (check == usize::from(crc(checked) as u16) && line.len() >= FIXED_BYTES + digits)
            .then_some(Self { len, crc: sum })
    }
}
