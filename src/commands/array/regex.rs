//! The regular expressions of ARGREP. Redis takes POSIX's extended syntax over bytes, with the additions of the TRE
//! library. Such a pattern is rewritten in the syntax of the `regex` crate, which matches in linear time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use crate::resp::Error;

/// The memory that the compiled expressions of one command may take together.
const MAX_BYTES: usize = 16 << 20;
/// Each thread keeps the last few expressions that are as small as this, since compiling one takes far longer than
/// searching a small array.
const KEPT_BYTES: usize = 64 << 10;
const KEPT_EXPRESSIONS: usize = 16;
const MAX_REPEATS: usize = 255;

const CLASSES: [&str; 12] = [
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "xdigit",
];

/// What is wrong with a pattern, in Redis's words.
type Flaw = &'static str;

const INVALID: Flaw = "Invalid regexp";
const BAD_RANGE: Flaw = "Invalid character range";
const BAD_COUNTS: Flaw = "Invalid contents of {}";
const OPEN_BRACE: Flaw = "Missing '}'";

struct Kept {
    pattern: Vec<u8>,
    any_case: bool,
    regex: Arc<Regex>,
}

thread_local! {
    static KEPT: RefCell<VecDeque<Kept>> = RefCell::default();
}

/// Compiles one of a command's `count` expressions.
pub fn compile(pattern: &[u8], any_case: bool, count: usize) -> Result<Arc<Regex>, Error> {
    let is_it = |kept: &&Kept| kept.pattern == pattern && kept.any_case == any_case;
    if let Some(regex) = KEPT.with_borrow(|all| Some(Arc::clone(&all.iter().find(is_it)?.regex))) {
        return Ok(regex);
    }
    let translated = translate(pattern)?;
    let build = |bytes| {
        let mut builder = RegexBuilder::new(&translated);
        builder.unicode(false).dot_matches_new_line(true);
        builder.size_limit(bytes).dfa_size_limit(bytes);
        builder.case_insensitive(any_case).build().map(Arc::new)
    };
    let Ok(regex) = build(KEPT_BYTES) else {
        return build(MAX_BYTES / count).map_err(|_| refusal("Out of memory"));
    };
    KEPT.with_borrow_mut(|all| {
        all.truncate(KEPT_EXPRESSIONS - 1);
        all.push_front(Kept {
            pattern: pattern.into(),
            any_case,
            regex: Arc::clone(&regex),
        });
    });
    Ok(regex)
}

fn refusal(flaw: Flaw) -> Error {
    format!("ERR invalid regular expression: {flaw}").into()
}

fn translate(pattern: &[u8]) -> Result<String, Error> {
    if pattern.is_empty() {
        return Err(Error::new("ERR regular expression is empty"));
    }
    let mut translator = Translator {
        rest: pattern,
        ..Translator::default()
    };
    while let Some(byte) = translator.take() {
        translator.piece(byte).map_err(refusal)?;
    }
    match translator.highest_reference {
        _ if translator.depth > 0 => Err(refusal("Missing ')'")),
        Some(group) if group > translator.groups => Err(refusal("Invalid back reference")),
        Some(_) => Err(Error::new(
            "ERR regular expression backreferences are not supported",
        )),
        None => Ok(translator.out),
    }
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a [u8],
    out: String,
    /// How many groups are open, and how many have begun.
    depth: usize,
    groups: usize,
    highest_reference: Option<usize>,
    /// Whether the output ends with something that can be repeated. Otherwise a repetition has no effect.
    has_operand: bool,
}

impl<'a> Translator<'a> {
    fn take(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn skip(&mut self, prefix: &[u8]) -> bool {
        (self.rest.strip_prefix(prefix))
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// Takes what comes before `end`, and `end` too.
    fn take_through(&mut self, end: &[u8]) -> Option<&'a [u8]> {
        let taken = self.rest.split_off(..memchr::memmem::find(self.rest, end)?);
        self.skip(end);
        taken
    }

    /// Takes a number of up to `most` digits. One that overflows is read as the highest there is.
    fn number(&mut self, radix: u32, most: usize) -> Option<usize> {
        let mut number = None::<usize>;
        for _ in 0..most {
            let Some(digit) = (self.rest.first()).and_then(|&it| char::from(it).to_digit(radix))
            else {
                break;
            };
            let shifted = number.unwrap_or(0).saturating_mul(radix as usize);
            number = Some(shifted.saturating_add(digit as usize));
            self.take();
        }
        number
    }

    fn operand(&mut self, text: &str) {
        self.out.push_str(text);
        self.has_operand = true;
    }

    fn mark(&mut self, text: &str) {
        self.out.push_str(text);
        self.has_operand = false;
    }

    fn literal(&mut self, byte: u8) {
        _ = write!(self.out, r"\x{byte:02x}");
        self.has_operand = true;
    }

    fn piece(&mut self, byte: u8) -> Result<(), Flaw> {
        match byte {
            b'.' => self.operand("."),
            b'^' => self.mark("^"),
            b'$' => self.mark("$"),
            b'|' => self.mark("|"),
            b'(' if self.skip(b"?") => self.flags()?,
            b'(' => {
                self.depth += 1;
                self.groups += 1;
                self.mark("(?:");
            }
            b')' if self.depth > 0 => {
                self.depth -= 1;
                self.operand(")");
            }
            b'*' => self.repeat("*")?,
            b'+' => self.repeat("+")?,
            b'?' => self.repeat("?")?,
            b'{' => self.counts().and_then(|counts| self.repeat(&counts))?,
            b'[' => self.bracket()?,
            b'\\' => self.escape()?,
            _ => self.literal(byte),
        }
        Ok(())
    }

    /// A `?` may follow to make it lazy, which does not change whether there is a match.
    fn repeat(&mut self, operator: &str) -> Result<(), Flaw> {
        if !self.skip(b"?") && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err("Invalid use of repetition operators");
        }
        if self.has_operand {
            _ = write!(self.out, "{operator}?");
        }
        Ok(())
    }

    fn counts(&mut self) -> Result<String, Flaw> {
        let least = self.number(10, usize::MAX);
        let has_comma = self.skip(b",");
        let most = match has_comma {
            true => self.number(10, usize::MAX),
            false => least,
        };
        if most.is_some() && least > most {
            return Err(BAD_COUNTS);
        }
        if least.max(most) > Some(MAX_REPEATS) {
            return Err("Maximum repetition in {} larger than 255");
        }
        if self.take().ok_or(OPEN_BRACE)? != b'}' || !(has_comma || least.is_some()) {
            return Err(BAD_COUNTS);
        }
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        Ok(format!("{{{},{most}}}", least.unwrap_or(0)))
    }

    /// What follows `(?`: a comment, or flags for the rest of this group or for a new one.
    fn flags(&mut self) -> Result<(), Flaw> {
        let mut flags = String::new();
        let mut is_on = true;
        loop {
            match self.take().ok_or(INVALID)? {
                b'i' => flags.push_str(if is_on { "(?i)" } else { "(?-i)" }),
                b'n' => flags.push_str(if is_on { "(?-s)" } else { "(?s)" }),
                // These choose between matches, and do not change whether there is one.
                b'r' | b'U' => {}
                b'-' => is_on = false,
                b'#' => {
                    self.take_through(b")").ok_or(INVALID)?;
                    break;
                }
                b')' => break,
                b':' => {
                    self.depth += 1;
                    self.mark("(?:");
                    break;
                }
                _ => return Err(INVALID),
            }
        }
        self.mark(&flags);
        Ok(())
    }

    /// What follows `[`. A backslash is an ordinary byte here.
    fn bracket(&mut self) -> Result<(), Flaw> {
        let opening = if self.skip(b"^") { "[^" } else { "[" };
        self.mark(opening);
        let mut is_first = true;
        loop {
            match *self.rest {
                [] => return Err("Missing ']'"),
                [b']', ..] if !is_first => break,
                [low, b'-', high, ..] if high != b']' => {
                    if low > high {
                        return Err(BAD_RANGE);
                    }
                    _ = write!(self.out, r"\x{low:02x}-\x{high:02x}");
                    self.rest = &self.rest[3..];
                }
                [b'[', b'.' | b'=', ..] => return Err("Unknown collating element"),
                [b'[', b':', ..] => {
                    self.skip(b"[:");
                    let name = self.take_through(b":]").unwrap_or_default();
                    let class = CLASSES.iter().find(|class| class.as_bytes() == name);
                    let class = class.ok_or("Unknown character class name")?;
                    _ = write!(self.out, "[:{class}:]");
                }
                [b'-', next, ..] if next != b']' && !is_first => return Err(BAD_RANGE),
                [byte, ..] => {
                    self.literal(byte);
                    self.take();
                }
            }
            is_first = false;
        }
        self.take();
        self.operand("]");
        Ok(())
    }

    fn escape(&mut self) -> Result<(), Flaw> {
        match self.take().ok_or("Trailing backslash")? {
            letter @ (b'a' | b'f' | b'n' | b'r' | b't' | b'd' | b'D' | b's' | b'S' | b'w'
            | b'W') => {
                self.operand(&format!(r"\{}", char::from(letter)));
            }
            b'e' => self.literal(0x1b),
            b'<' => self.mark(r"\b{start}"),
            b'>' => self.mark(r"\b{end}"),
            b'b' => self.mark(r"(?:\b|^|$)"),
            b'B' => self.mark(r"\B"),
            b'Q' => {
                let quoted = self.take_through(br"\E");
                let quoted = quoted.unwrap_or_else(|| std::mem::take(&mut self.rest));
                quoted.iter().for_each(|&byte| self.literal(byte));
                self.has_operand = false;
            }
            b'x' => {
                let is_braced = self.skip(b"{");
                let code = self.number(16, if is_braced { usize::MAX } else { 2 });
                if is_braced && !self.skip(b"}") {
                    return Err(OPEN_BRACE);
                }
                match u8::try_from(code.unwrap_or(0)) {
                    Ok(byte) => self.literal(byte),
                    // No byte has such a code.
                    Err(_) => self.operand(r"[^\x00-\xff]"),
                }
            }
            digit @ b'0'..=b'9' => {
                self.highest_reference = self.highest_reference.max(Some((digit - b'0').into()));
            }
            byte => self.literal(byte),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_accepted_compiles() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces =
            r"a 1 , . ^ $ | ( ) (? i : * + ? { } {2} [ ] - [:alpha:] \ \b \< \x \Q \E \W é";
        let pieces: Vec<_> = pieces.split(' ').collect();
        let mut accepted = 0;
        for _ in 0..1500 {
            let drawn = (0..rng.usize(1..7)).map(|_| *rng.choice(&pieces).unwrap());
            let pattern = String::from_iter(drawn);
            if translate(pattern.as_bytes()).is_ok() {
                assert!(
                    compile(pattern.as_bytes(), rng.bool(), 1).is_ok(),
                    "{pattern}"
                );
                accepted += 1;
            }
        }
        assert!(accepted > 500);
    }
}
