//! A RESP2 or RESP3 reply. Two values are equal only if their bytes on the wire were.

use std::fmt;
use std::io::{self, BufRead};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Simple(String),
    Error(String),
    Int(i64),
    Bulk(Vec<u8>),
    Array(Vec<Value>),
    /// RESP2's `$-1`.
    NullBulk,
    /// RESP2's `*-1`.
    NullArray,
    /// RESP3's `_`.
    Null,
    Bool(bool),
    /// The text as it was written, since the formatting is part of the behaviour.
    Double(String),
    BigNumber(String),
    /// The text with its format prefix, such as `txt:`.
    Verbatim(Vec<u8>),
    Map(Vec<(Value, Value)>),
    Set(Vec<Value>),
    Push(Vec<Value>),
}

impl Value {
    pub fn ok() -> Self {
        Self::simple("OK")
    }

    pub fn simple(text: &str) -> Self {
        Self::Simple(text.to_owned())
    }

    pub fn error(text: &str) -> Self {
        Self::Error(text.to_owned())
    }

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    /// An array of bulk strings.
    pub fn bulks(items: &[impl AsRef<[u8]>]) -> Self {
        Self::Array(items.iter().map(Self::bulk).collect())
    }

    /// Whether this is any of the three nulls.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::NullBulk | Self::NullArray)
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// The first word of an error.
    pub fn error_code(&self) -> Option<&str> {
        match self {
            Self::Error(text) => text.split(' ').next(),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// The content of a simple, bulk or verbatim string, or the text of a double or big number.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Simple(text) | Self::Double(text) | Self::BigNumber(text) => {
                Some(text.as_bytes())
            }
            Self::Bulk(bytes) => Some(bytes),
            Self::Verbatim(bytes) => bytes.get("txt:".len()..),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The elements of an array, a set or a push.
    pub fn as_items(&self) -> Option<&[Value]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    /// The value under `name` in a map, or in RESP2's flat array of names and values.
    pub fn field(&self, name: &str) -> Option<&Value> {
        let is_name = |key: &Value| key.as_str() == Some(name);
        if let Self::Map(pairs) = self {
            let pair = pairs.iter().find(|(key, _)| is_name(key))?;
            return Some(&pair.1);
        }
        let mut pairs = self.as_items()?.chunks_exact(2);
        pairs.find(|pair| is_name(&pair[0])).map(|pair| &pair[1])
    }

    /// The value on the line `name:value` of an INFO reply.
    pub fn info_field(&self, name: &str) -> Option<&str> {
        let mut lines = self.as_str()?.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    /// The value of an INFO field that is a whole number.
    pub fn info_number(&self, name: &str) -> Option<u64> {
        self.info_field(name)?.parse().ok()
    }

    /// Reads one whole reply.
    pub fn read_from(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let malformed = || {
            let message = format!("malformed reply at \"{}\"", line.escape_ascii());
            io::Error::new(io::ErrorKind::InvalidData, message)
        };
        let [marker, body @ .., b'\r', b'\n'] = line.as_slice() else {
            return Err(malformed());
        };
        let text = String::from_utf8_lossy(body).into_owned();
        let length = || text.parse::<usize>().map_err(|_| malformed());
        Ok(match (marker, body) {
            (b'+', _) => Self::Simple(text),
            (b'-', _) => Self::Error(text),
            (b',', _) => Self::Double(text),
            (b'(', _) => Self::BigNumber(text),
            (b':', _) => Self::Int(text.parse().map_err(|_| malformed())?),
            (b'_', b"") => Self::Null,
            (b'#', b"t") => Self::Bool(true),
            (b'#', b"f") => Self::Bool(false),
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'$', _) => Self::Bulk(read_blob(input, length()?)?),
            (b'=', _) => Self::Verbatim(read_blob(input, length()?)?),
            (b'*', _) => Self::Array(read_items(input, length()?)?),
            (b'~', _) => Self::Set(read_items(input, length()?)?),
            (b'>', _) => Self::Push(read_items(input, length()?)?),
            (b'%', _) => Self::Map(read_pairs(input, length()?)?),
            _ => return Err(malformed()),
        })
    }
}

fn read_blob(input: &mut impl BufRead, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length + 2];
    input.read_exact(&mut bytes)?;
    if !bytes.ends_with(b"\r\n") {
        let message = format!("a string of {length} bytes does not end in CRLF");
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    bytes.truncate(length);
    Ok(bytes)
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Value>> {
    (0..count).map(|_| Value::read_from(input)).collect()
}

fn read_pairs(input: &mut impl BufRead, count: usize) -> io::Result<Vec<(Value, Value)>> {
    (0..count)
        .map(|_| Ok((Value::read_from(input)?, Value::read_from(input)?)))
        .collect()
}

/// Close to the wire form, with long strings cut short.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simple(text) => write!(f, "+{text}"),
            Self::Error(text) => write!(f, "-{text}"),
            Self::Int(number) => write!(f, ":{number}"),
            Self::Bulk(bytes) => write_quoted(f, bytes),
            Self::Array(items) => items.fmt(f),
            Self::NullBulk => f.write_str("$-1"),
            Self::NullArray => f.write_str("*-1"),
            Self::Null => f.write_str("_"),
            Self::Bool(truth) => write!(f, "#{truth}"),
            Self::Double(text) => write!(f, ",{text}"),
            Self::BigNumber(text) => write!(f, "({text}"),
            Self::Verbatim(bytes) => f.write_str("=").and_then(|()| write_quoted(f, bytes)),
            Self::Map(pairs) => {
                let entries = pairs.iter().map(|(key, value)| (key, value));
                f.debug_map().entries(entries).finish()
            }
            Self::Set(items) => write!(f, "~{items:?}"),
            Self::Push(items) => write!(f, ">{items:?}"),
        }
    }
}

fn write_quoted(f: &mut fmt::Formatter<'_>, bytes: &[u8]) -> fmt::Result {
    const SHOWN: usize = 300;
    if bytes.len() <= SHOWN {
        return write!(f, "\"{}\"", bytes.escape_ascii());
    }
    let start = bytes[..SHOWN].escape_ascii();
    write!(f, "\"{start}\"...({} bytes)", bytes.len())
}
