//! `cjson.decode`. It builds Lua's values as it reads, and its errors are the ones that scripts know.

use super::{
    ARRAY_MARK, ESCAPED, ESCAPES, JsonSettings, MAX_DEPTH, Setting, expect_one_argument, settings,
};
use crate::lua::stack::{Fault, Returned, Stack, StackSlot, Value};
use crate::primitives::number::parse_double;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// One of `{}[]:,`.
    Mark(u8),
    /// A scalar, which is already on Lua's stack. The text is what error messages call it.
    Scalar(&'static str),
    End,
    Invalid(&'static str),
}

const STRING: Token = Token::Scalar("T_STRING");

struct Decoding<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or went wrong.
    token_start: usize,
    settings: JsonSettings,
    array_metatable: Option<StackSlot>,
    unescaped: Vec<u8>,
}

pub fn decode(stack: &mut Stack) -> Returned {
    expect_one_argument(stack)?;
    let text = stack.string_argument(1)?;
    let settings = settings(stack);
    if let [0, _, ..] | [_, 0, ..] = text {
        return Err("JSON parser does not support UTF-16 or UTF-32".into());
    }
    let array_metatable = (settings[Setting::MarksArrays] == 1).then(|| {
        let metatable = stack.push_tagged(ARRAY_MARK, |stack| stack.push(Value::Boolean(true)));
        stack.make_read_only(metatable);
        metatable
    });
    let mut decoding = Decoding {
        text,
        at: 0,
        token_start: 0,
        settings,
        array_metatable,
        unescaped: Vec::new(),
    };
    let first = decoding.token(stack);
    decoding.value(stack, first, 0)?;
    match decoding.token(stack) {
        Token::End => Ok(1),
        other => Err(decoding.unexpected("the end", other)),
    }
}

impl Decoding<'_> {
    /// Leaves at the top the value that begins with this token.
    fn value(&mut self, stack: &mut Stack, token: Token, depth: i32) -> Result<(), Fault> {
        let (close, separators) = match token {
            Token::Scalar(_) => return Ok(()),
            Token::Mark(b'[') => (b']', "comma or array end"),
            Token::Mark(b'{') => (b'}', "comma or object end"),
            other => return Err(self.unexpected("value", other)),
        };
        if depth >= self.settings[Setting::DecodeDepth].min(MAX_DEPTH) {
            let depth = depth + 1;
            let at = self.at;
            return Err(format!(
                "Found too many nested data structures ({depth}) at character {at}"
            )
            .into());
        }
        let table = stack.push_table();
        if let Some(metatable) = self.array_metatable.filter(|_| close == b']') {
            stack.set_metatable(table, metatable);
        }
        let mut token = self.token(stack);
        if token == Token::Mark(close) {
            return Ok(());
        }
        for index in 1.. {
            if close == b']' {
                self.value(stack, token, depth + 1)?;
                stack.set_item(table, index);
            } else {
                self.member(stack, token, depth + 1)?;
                stack.set(table)?;
            }
            stack.check_room(0)?;
            match self.token(stack) {
                Token::Mark(b',') => token = self.token(stack),
                Token::Mark(mark) if mark == close => break,
                other => return Err(self.unexpected(separators, other)),
            }
        }
        Ok(())
    }

    /// Leaves a key and its value at the top.
    #[inline]
    fn member(&mut self, stack: &mut Stack, key: Token, depth: i32) -> Result<(), Fault> {
        if key != STRING {
            return Err(self.unexpected("object key string", key));
        }
        match self.token(stack) {
            Token::Mark(b':') => {
                let token = self.token(stack);
                self.value(stack, token, depth)
            }
            other => Err(self.unexpected("colon", other)),
        }
    }

    #[cold]
    fn unexpected(&self, wanted: &str, token: Token) -> Fault {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::End => "T_END",
            Token::Scalar(name) | Token::Invalid(name) => name,
        };
        format!(
            "Expected {wanted} but found {found} at character {}",
            self.token_start + 1
        )
        .into()
    }

    fn token(&mut self, stack: &mut Stack) -> Token {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.get(self.at) {
            self.at += 1;
        }
        self.token_start = self.at;
        let (len, value, name) = match self.text[self.at..] {
            [] | [0, ..] => return Token::End,
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => {
                self.at += 1;
                return Token::Mark(mark);
            }
            [b'"', ..] => return self.string(stack),
            [b't', b'r', b'u', b'e', ..] => (4, Value::Boolean(true), "T_BOOLEAN"),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Value::Boolean(false), "T_BOOLEAN"),
            [b'n', b'u', b'l', b'l', ..] => (4, Value::Null, "T_NULL"),
            _ => match self.number() {
                Ok((len, number)) => (len, Value::Number(number), "T_NUMBER"),
                Err(reason) => return Token::Invalid(reason),
            },
        };
        self.at += len;
        stack.push(value);
        Token::Scalar(name)
    }

    /// The longest number here, by C's rules, with its length.
    fn number(&self) -> Result<(usize, f64), &'static str> {
        let text = &self.text[self.at..];
        let run = |from: usize, is_digit: fn(&u8) -> bool| {
            from + text[from..]
                .iter()
                .take_while(|byte| is_digit(byte))
                .count()
        };
        let has = |at: usize, word: &str| {
            text.get(at..at + word.len())
                .is_some_and(|part| part.eq_ignore_ascii_case(word.as_bytes()))
        };
        let start = usize::from(matches!(text[0], b'-' | b'+'));
        let mut end = run(start, u8::is_ascii_digit);
        let name = ["infinity", "inf", "nan"]
            .into_iter()
            .find(|name| end == start && has(start, name));
        let is_hex = end == start + 1
            && has(start, "0x")
            && run(start + 2, u8::is_ascii_hexdigit) > start + 2;
        let is_lax =
            text[0] == b'+' || name.is_some() || is_hex || (end > start + 1 && text[start] == b'0');
        let is_refused = is_lax && self.settings[Setting::DecodesInvalid] == 0;
        if !matches!(text[0], b'-' | b'0'..=b'9') && (is_refused || !is_lax) {
            return Err("invalid token");
        }
        if let Some(name) = name {
            end += name.len();
        } else if is_hex {
            end = run(start + 2, u8::is_ascii_hexdigit);
        } else {
            if has(end, ".") {
                end = run(end + 1, u8::is_ascii_digit);
            }
            let digits = end + 1 + usize::from(has(end + 1, "-") || has(end + 1, "+"));
            if has(end, "e") && run(digits, u8::is_ascii_digit) > digits {
                end = run(digits, u8::is_ascii_digit);
            }
        }
        let number = match is_hex {
            true => parse_double(&text[..end]),
            false => str::from_utf8(&text[..end])
                .ok()
                .and_then(|digits| digits.parse().ok()),
        };
        number
            .filter(|_| !is_refused)
            .map(|number| (end, number))
            .ok_or("invalid number")
    }

    fn string(&mut self, stack: &mut Stack) -> Token {
        self.at += 1;
        self.unescaped.clear();
        let reason = loop {
            let rest = &self.text[self.at..];
            let (plain, rest) =
                rest.split_at(memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len()));
            self.at += plain.len();
            if rest.starts_with(b"\"") && self.unescaped.is_empty() {
                stack.push_string(plain);
                self.at += 1;
                return STRING;
            }
            self.unescaped.extend_from_slice(plain);
            match rest {
                [b'"', ..] => {
                    stack.push_string(&self.unescaped);
                    self.at += 1;
                    return STRING;
                }
                [b'\\', b'u', ..] => match unicode_escape(rest) {
                    Some(character) => {
                        self.unescaped
                            .extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                        self.at += 6 * character.len_utf16();
                    }
                    None => break "invalid unicode escape code",
                },
                [b'\\', rest @ ..] => match rest
                    .first()
                    .and_then(|&letter| memchr::memchr(letter, ESCAPES))
                {
                    Some(index) => {
                        self.unescaped.push(ESCAPED[index]);
                        self.at += 2;
                    }
                    None => break "invalid escape code",
                },
                _ => break "unexpected end of string",
            }
        };
        self.token_start = self.at;
        Token::Invalid(reason)
    }
}

/// The character of one `\uXXXX`, or of two that are a pair.
fn unicode_escape(text: &[u8]) -> Option<char> {
    let units = text.chunks_exact(6).take(2).map_while(|escape| {
        let mut digits = escape
            .strip_prefix(b"\\u")?
            .iter()
            .map(|&digit| char::from(digit).to_digit(16));
        digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
    });
    char::decode_utf16(units).next()?.ok()
}
