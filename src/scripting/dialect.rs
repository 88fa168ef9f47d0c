//! Rewrites Lua 5.1 source so that LuaJIT gives it the same meaning. No line moves.
//!
//! - In 5.1 a backslash before any other character stands for that character.
//! - In 5.1 a function that takes `...` has them in a table called `arg` too.
//! - In 5.1 `return redis.call(..)` keeps the caller's frame, and so an error can name its line.

/// None gives more than one result, so an expression around its call changes nothing else.
const RAISING: &[&str] = &[
    "redis.",
    "string.format(",
    "math.random(",
    "cjson.decode(",
    "cjson.encode(",
    "cmsgpack.pack(",
    "struct.pack(",
    "error(",
];

pub fn adapt(source: &[u8]) -> Vec<u8> {
    let names_arg = Tokens(source).any(|token| token == b"arg");
    let (mut out, mut tokens) = (Vec::with_capacity(source.len()), Tokens(source));
    let (mut is_in_parameters, mut is_variadic) = (false, false);
    while let Some(token) = tokens.next() {
        if let [b'"' | b'\'', ..] = token {
            drop_idle_backslashes(token, &mut out);
            continue;
        }
        out.extend_from_slice(token);
        match token {
            b"function" => (is_in_parameters, is_variadic) = (true, false),
            b"..." => is_variadic = true,
            b")" if std::mem::take(&mut is_in_parameters) && is_variadic && names_arg => {
                out.extend_from_slice(b" local arg = {n = select('#', ...), ...}; ");
            }
            b"return" => {
                let rest = tokens.0.trim_ascii_start();
                if RAISING.iter().any(|call| rest.starts_with(call.as_bytes())) {
                    out.extend_from_slice(b" nil or");
                }
            }
            _ => {}
        }
    }
    out
}

fn drop_idle_backslashes(mut string: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', string).filter(|at| at + 1 < string.len()) {
        let escaped = string[at + 1];
        let has_meaning = escaped.is_ascii_digit() || b"abfnrtv\\\"'\r\n".contains(&escaped);
        out.extend_from_slice(&string[..at + usize::from(has_meaning)]);
        out.push(escaped);
        string = &string[at + 2..];
    }
    out.extend_from_slice(string);
}

/// Cuts text into words, strings, comments, `...` and single bytes, and loses none of it.
struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let text = self.0;
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let len = match text {
            [] => return None,
            [b'-', b'-', rest @ ..] => {
                let line = || memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
                2 + long_bracket(rest).unwrap_or_else(line)
            }
            [b'[', ..] => long_bracket(text).unwrap_or(1),
            [b'.', b'.', b'.', ..] => 3,
            [quote @ (b'"' | b'\''), ..] => {
                let mut at = 1;
                while text.get(at).is_some_and(|byte| byte != quote) {
                    at += 1 + usize::from(text[at] == b'\\');
                }
                text.len().min(at + 1)
            }
            _ => text
                .iter()
                .take_while(|byte| is_in_word(byte))
                .count()
                .max(1),
        };
        let token;
        (token, self.0) = text.split_at(len);
        Some(token)
    }
}

/// The length of the `[==[ .. ]==]` that the text begins with.
fn long_bracket(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"[")?;
    let level = rest.iter().take_while(|&&byte| byte == b'=').count();
    let body = rest[level..].strip_prefix(b"[")?;
    let closing = [b"]", &rest[..level], b"]"].concat();
    let end = memchr::memmem::find(body, &closing);
    Some(end.map_or(text.len(), |end| end + 2 * closing.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(source: &str) -> String {
        String::from_utf8(adapt(source.as_bytes())).unwrap()
    }

    #[test]
    fn only_short_strings_lose_their_idle_backslashes() {
        assert_eq!(
            adapted(r#"x = "\.\n\\d\"\65" .. '\x'"#),
            r#"x = ".\n\\d\"\65" .. 'x'"#
        );
        for kept in [r"[[ '\.' ]]", r"--[=[ ]] '\.' ]=]", "-- it's \\.\n'a'"] {
            assert_eq!(adapted(kept), kept);
        }
    }

    #[test]
    fn any_text_keeps_its_lines_and_is_cut_whole() {
        let pieces = [
            "\"",
            "'",
            "\\",
            "[",
            "=",
            "]",
            "--",
            "\n",
            "...",
            ")",
            "function",
            " arg ",
            "return error(",
        ];
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let source: String = (0..rng.usize(..12))
                .map(|_| rng.choice(pieces).unwrap())
                .collect();
            assert_eq!(
                Tokens(source.as_bytes()).collect::<Vec<_>>().concat(),
                source.as_bytes()
            );
            assert_eq!(
                adapted(&source).matches('\n').count(),
                source.matches('\n').count()
            );
        }
    }
}
