//! A reply: one that a server or another Sentinel has sent, or one for a client.

use std::fmt::Display;

use crate::primitives::number::parse_int;
use crate::resp::{self, Encoder, Outcome, Reply};

const MAX_DEPTH: usize = 8;
/// The longest array that a Sentinel is sent is that of a transaction's replies.
const MAX_ITEMS: i64 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Status(String),
    Error(Vec<u8>),
    Int(i64),
    Bulk(Vec<u8>),
    Null,
    NullArray,
    Array(Vec<Value>),
    Map(Vec<(&'static str, Value)>),
}

/// What has come is not RESP2.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

impl Value {
    pub fn ok() -> Self {
        Self::Status("OK".into())
    }

    pub fn error(text: &str) -> Self {
        Self::Error(text.into())
    }

    pub fn text(text: impl Display) -> Self {
        Self::Bulk(text.to_string().into())
    }

    /// Takes a reply off the front of `input`. If it is not yet whole, gives nothing and takes nothing.
    pub fn take(input: &mut &[u8]) -> Result<Option<Self>, Malformed> {
        let mut rest = *input;
        let value = Self::parse(&mut rest, MAX_DEPTH)?;
        Ok(value.inspect(|_| *input = rest))
    }

    fn parse(input: &mut &[u8], depth: usize) -> Result<Option<Self>, Malformed> {
        let Some(end) = memchr::memmem::find(input, b"\r\n") else {
            return Ok(None);
        };
        let (&kind, line) = input[..end].split_first().ok_or(Malformed)?;
        *input = &input[end + 2..];
        Ok(Some(match (kind, parse_int(line)) {
            (b'+', _) => Self::Status(String::from_utf8_lossy(line).into()),
            (b'-', _) => Self::Error(line.into()),
            (b':', Some(number)) => Self::Int(number),
            (b'$', Some(-1)) => Self::Null,
            (b'*', Some(-1)) => Self::NullArray,
            (b'$', Some(len @ 0..)) => match input.split_off(..len as usize + 2) {
                Some(framed) => Self::Bulk(framed.strip_suffix(b"\r\n").ok_or(Malformed)?.into()),
                None => return Ok(None),
            },
            (b'*', Some(len @ 0..=MAX_ITEMS)) if depth > 0 => {
                let items = (0..len).map(|_| Self::parse(input, depth - 1));
                let items: Result<Option<_>, _> = items.collect();
                return Ok(items?.map(Self::Array));
            }
            _ => return Err(Malformed),
        }))
    }

    pub fn give(self, reply: Reply) -> Outcome {
        if let Self::Error(text) = self {
            return Err(text.into());
        }
        let mut out = reply.encoder();
        self.write(&mut out);
        out.done()
    }

    fn write(self, out: &mut Encoder) {
        match self {
            Self::Status(text) => out.status(&text),
            Self::Error(text) => out.error(&resp::Error::from(text)),
            Self::Int(number) => out.int(number),
            Self::Bulk(bytes) => out.bulk(&bytes),
            Self::Null => out.null(),
            Self::NullArray => out.null_array(),
            Self::Array(items) => {
                out.array(items.len());
                items.into_iter().for_each(|item| item.write(out));
            }
            Self::Map(fields) => {
                out.map(fields.len());
                for (name, value) in fields {
                    value.write(out.field(name));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_taken_only_once_it_is_whole() {
        let whole = b"*3\r\n:1\r\n$4\r\na\r\nb\r\n*2\r\n+OK\r\n$-1\r\n";
        for len in 0..whole.len() {
            let mut part = &whole[..len];
            assert_eq!((Value::take(&mut part), part.len()), (Ok(None), len));
        }
        let last = Value::Array(vec![Value::ok(), Value::Null]);
        let items = vec![Value::Int(1), Value::text("a\r\nb"), last];
        assert_eq!(Value::take(&mut &whole[..]), Ok(Some(Value::Array(items))));
    }

    #[test]
    fn lengths_and_nesting_are_not_trusted() {
        let deep = "*1\r\n".repeat(100);
        for bad in [
            "\r\n",
            "HTTP/1.1 400\r\n",
            "$-2\r\n",
            "$1\r\nabc",
            "*9999999\r\n",
            &deep,
        ] {
            assert_eq!(Value::take(&mut bad.as_bytes()), Err(Malformed), "{bad}");
        }
        assert_eq!(Value::take(&mut &b"$9223372036854775807\r\n"[..]), Ok(None));
    }
}
