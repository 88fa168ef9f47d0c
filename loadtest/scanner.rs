//! Counts and checks replies as they arrive, split at any byte. It reads only header lines and
//! steps over the contents of strings, so a reply costs a few nanoseconds.

use anyhow::{Error, Result, anyhow};

/// What a command must reply. An error, at any depth, never passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(
    dead_code,
    reason = "a vocabulary for cases, which need not use all of it"
)]
pub enum Expect {
    /// A simple string, such as `OK` or `QUEUED`.
    Status,
    /// Any integer.
    Integer,
    /// An integer above zero, for commands that report a miss as 0 or less.
    Positive,
    /// A bulk string, not a null.
    Bulk,
    /// An array that is not empty and holds no null.
    Array,
    /// Anything, nulls too.
    Any,
}

/// One connection's place in its stream of replies.
pub struct Scanner {
    /// One entry for each command of an operation; operations follow one another without end.
    expected: Box<[Expect]>,
    /// The command whose reply is being read.
    command: usize,
    /// Elements, at any depth, that this reply still owes.
    elements_owed: usize,
    /// Bytes that the current string still owes, its CRLF included.
    bytes_owed: usize,
    /// The start of a header line that the last read cut short.
    partial_line: Vec<u8>,
}

impl Scanner {
    pub fn new(expected: &[Expect]) -> Self {
        Self {
            expected: expected.into(),
            command: 0,
            elements_owed: 0,
            bytes_owed: 0,
            partial_line: Vec::new(),
        }
    }

    /// Takes the next bytes, and returns how many operations they complete.
    pub fn feed(&mut self, mut input: &[u8]) -> Result<usize> {
        let mut operations = 0;
        while !input.is_empty() {
            if self.bytes_owed == 0 {
                // Header lines are a few bytes long: a plain loop beats a vector search.
                let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
                    self.partial_line.extend_from_slice(input);
                    break;
                };
                self.finish_line(&input[..end])?;
                input = &input[end + 1..];
            }
            let skipped = self.bytes_owed.min(input.len());
            self.bytes_owed -= skipped;
            input = &input[skipped..];

            if self.bytes_owed == 0 && self.elements_owed == 0 {
                self.command += 1;
                if self.command == self.expected.len() {
                    self.command = 0;
                    operations += 1;
                }
            }
        }
        Ok(operations)
    }

    #[inline(always)]
    fn finish_line(&mut self, tail: &[u8]) -> Result<()> {
        if self.partial_line.is_empty() {
            return self.take_header(tail);
        }
        let mut line = std::mem::take(&mut self.partial_line);
        line.extend_from_slice(tail);
        self.take_header(&line)
    }

    #[inline(always)]
    fn take_header(&mut self, line: &[u8]) -> Result<()> {
        let expect = self.expected[self.command];
        let [marker, body @ .., b'\r'] = line else {
            return Err(unexpected(line, expect));
        };
        if self.elements_owed > 0 {
            self.elements_owed -= 1;
        } else if !expect.may_open_with(*marker, body) {
            return Err(unexpected(line, expect));
        }
        let length = || parse_length(body).ok_or_else(|| unexpected(line, expect));
        match marker {
            b'+' | b':' | b',' => {}
            b'%' => self.elements_owed += 2 * length()?,
            b'$' | b'*' if expect == Expect::Any && body == b"-1" => {}
            b'$' => self.bytes_owed = length()? + "\r\n".len(),
            b'*' => self.elements_owed += length()?,
            _ => return Err(unexpected(line, expect)),
        }
        Ok(())
    }
}

impl Expect {
    fn may_open_with(self, marker: u8, body: &[u8]) -> bool {
        match self {
            Self::Status => marker == b'+',
            Self::Integer => marker == b':',
            Self::Positive => marker == b':' && matches!(body, [b'1'..=b'9', ..]),
            Self::Bulk => marker == b'$',
            Self::Array => matches!(marker, b'*' | b'%') && body != b"0",
            Self::Any => true,
        }
    }
}

fn parse_length(digits: &[u8]) -> Option<usize> {
    if digits.is_empty() || digits.len() > 10 {
        return None;
    }
    digits.iter().try_fold(0, |length, digit| {
        let is_digit = digit.is_ascii_digit();
        is_digit.then(|| length * 10 + usize::from(digit - b'0'))
    })
}

#[cold]
fn unexpected(line: &[u8], expect: Expect) -> Error {
    let line = line.trim_ascii_end().escape_ascii();
    anyhow!("got `{line}` in a reply that should be {expect:?}")
}
