//! A reply: one that a server or another Sentinel has sent, or one for a client.

use std::fmt::Display;

use crate::resp::{self, Encoder, Malformed, Outcome, Reply, ReplyLine};

const MAX_DEPTH: usize = 8;
/// The longest array that a Sentinel is sent is that of a transaction's replies.
const MAX_ITEMS: usize = 16;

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

    /// Takes a reply from the front of `input`. Returns `None`, and takes nothing, if the reply is incomplete.
    pub fn take(input: &mut &[u8]) -> Result<Option<Self>, Malformed> {
        let mut rest = *input;
        let value = Self::parse(&mut rest, MAX_DEPTH)?;
        Ok(value.inspect(|_| *input = rest))
    }

    fn parse(input: &mut &[u8], depth: usize) -> Result<Option<Self>, Malformed> {
        let Some(line) = ReplyLine::take(input)? else {
            return Ok(None);
        };
        Ok(Some(match line {
            ReplyLine::Status(text) => Self::Status(String::from_utf8_lossy(text).into()),
            ReplyLine::Error(text) => Self::Error(text.into()),
            ReplyLine::Int(number) => Self::Int(number),
            ReplyLine::NullBulk => Self::Null,
            ReplyLine::NullArray => Self::NullArray,
            ReplyLine::Bulk(len) => match resp::take_string(input, len)? {
                Some(string) => Self::Bulk(string.into()),
                None => return Ok(None),
            },
            ReplyLine::Array(len @ ..=MAX_ITEMS) if depth > 0 => {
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
