//! Reads a path. Spaces may come between any two of its parts.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::filter::compile;
use super::{Condition, Filter, Operator, PathText, Step, Steps, Term};
use crate::commands::extensions::json::parse::NOT_UTF8;
use crate::commands::extensions::json::tree::Number;
use crate::resp::Error;

const MAX_LEN: usize = 1 << 20;
/// These two bound the depth of recursion, here and when the path is applied.
const MAX_STEPS: usize = 512;
const MAX_NESTING: usize = 32;
/// Compiling a pattern is slow.
const MAX_PATTERNS: usize = 32;

const OPERATORS: [(&str, Operator); 7] = [
    (">=", Operator::GreaterOrEqual),
    (">", Operator::Greater),
    ("<=", Operator::LessOrEqual),
    ("<", Operator::Less),
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("=~", Operator::Matches),
];

/// What was expected, at the parser's position.
type Parsed<T> = Result<T, &'static str>;

struct Parser<'p> {
    rest: &'p [u8],
    nesting: usize,
    patterns: usize,
}

pub fn parse(path: PathText<'_>) -> Result<Steps<'_>, Error> {
    if !path.0.is_ascii() {
        str::from_utf8(path.0).or(Err(NOT_UTF8))?;
    }
    let mut parser = Parser {
        rest: &path.0[usize::from(!path.is_legacy())..],
        nesting: 0,
        patterns: 0,
    };
    let mut steps = Steps::new();
    parser.whole(path, &mut steps).map_err(|expected| {
        let position = path.0.len() - parser.rest.len();
        Error::from(format!(
            "ERR Error occurred at position {position}, expected {expected}"
        ))
    })?;
    Ok(steps)
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || matches!(
            byte,
            b'_' | b'-' | b'$' | b'`' | b'~' | b'+' | b'#' | b'%' | b'^' | b'/' | b':'
        )
}

impl<'p> Parser<'p> {
    fn whole(&mut self, path: PathText, steps: &mut Steps<'p>) -> Parsed<()> {
        if path.0.len() > MAX_LEN {
            return Err("a path of at most 1 MB");
        }
        // A legacy path may leave out its first dot.
        if path.is_legacy() && !self.rest.starts_with(b".") {
            steps.push(self.after_dot()?);
        }
        self.steps(steps)?;
        self.peek()
            .map_or(Ok(()), |_| Err("'.', '[' or the end of the path"))
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let [b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let rest = self.rest.strip_prefix(token.as_bytes());
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'p [u8] {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.iter().take_while(|&&it| test(it)).count());
        taken
    }

    fn steps(&mut self, steps: &mut Steps<'p>) -> Parsed<()> {
        while steps.len() < MAX_STEPS {
            if self.eat("..") {
                steps.push(Step::Descend);
            } else if !self.eat(".") && self.peek() != Some(b'[') {
                return Ok(());
            }
            steps.push(self.after_dot()?);
        }
        Err("fewer than 512 steps")
    }

    #[inline]
    fn after_dot(&mut self) -> Parsed<Step<'p>> {
        if self.peek().is_some_and(is_in_name) {
            return Ok(Step::Name(self.take_while(is_in_name).into()));
        }
        if self.eat("*") {
            return Ok(Step::All);
        }
        if !self.eat("[") {
            return Err("a name, '*' or '['");
        }
        let step = self.in_brackets()?;
        self.eat("]").then_some(step).ok_or("']'")
    }

    fn in_brackets(&mut self) -> Parsed<Step<'p>> {
        if self.eat("*") {
            return Ok(Step::All);
        }
        if self.eat("?") {
            return Ok(Step::Filter(Box::new(self.filter()?)));
        }
        if matches!(self.peek(), Some(b'"' | b'\'')) {
            let first = self.string()?;
            if self.peek() != Some(b',') {
                return Ok(Step::Name(first));
            }
            let mut names = vec![first];
            while self.eat(",") {
                names.push(self.string()?);
            }
            return Ok(Step::Names(names));
        }
        let first = self.index();
        if self.eat(":") {
            let end = self.index().unwrap_or(i64::MAX);
            let has_stride = self.eat(":") && matches!(self.peek(), Some(b'1'..=b'9'));
            let stride = has_stride.then(|| self.index()).flatten().unwrap_or(1);
            return Ok(Step::Range(first.unwrap_or(0), end, stride as usize));
        }
        let mut indexes = SmallVec::new();
        indexes.push(first.ok_or("an index, a range, a quoted name, '*' or '?'")?);
        while self.eat(",") {
            indexes.push(self.index().ok_or("an index")?);
        }
        Ok(Step::Indexes(indexes))
    }

    /// The text of an integer, which has no leading zeros.
    fn integer(&mut self) -> Option<&'p str> {
        let sign = usize::from(self.peek()? == b'-');
        let digits = match &self.rest[sign..] {
            [b'0', ..] => 1,
            rest => rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        };
        let text = (digits > 0).then(|| self.rest.split_off(..sign + digits))??;
        str::from_utf8(text).ok()
    }

    fn index(&mut self) -> Option<i64> {
        let text = self.integer()?;
        Some(text.parse().unwrap_or(if text.starts_with('-') {
            i64::MIN
        } else {
            i64::MAX
        }))
    }

    /// As in Redis, spaces after the opening quote are dropped, and only that quote and a backslash can be escaped.
    fn string(&mut self) -> Parsed<Cow<'p, [u8]>> {
        let quote = self
            .peek()
            .filter(|it| b"\"'".contains(it))
            .ok_or("a quoted name")?;
        self.rest = &self.rest[1..];
        self.peek();
        let is_plain = |byte| byte != quote && byte != b'\\';
        let mut text = Cow::Borrowed(self.take_while(is_plain));
        loop {
            match *self.rest {
                [b'\\', escaped, ref rest @ ..] if !is_plain(escaped) => {
                    self.rest = rest;
                    text.to_mut().push(escaped);
                    text.to_mut().extend(self.take_while(is_plain));
                }
                [b'\\', ..] => return Err("a quote or a backslash after the backslash"),
                [_, ref rest @ ..] => {
                    self.rest = rest;
                    return Ok(text);
                }
                [] => return Err("a closing quote"),
            }
        }
    }

    fn filter(&mut self) -> Parsed<Filter<'p>> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err("at most 32 levels of filters and parentheses");
        }
        let (mut alternatives, mut all) = (Vec::new(), Vec::new());
        loop {
            all.push(self.condition()?);
            if !self.eat("&&") {
                alternatives.push(std::mem::take(&mut all));
                if !self.eat("||") {
                    self.nesting -= 1;
                    return Ok(Filter(alternatives));
                }
            }
        }
    }

    fn condition(&mut self) -> Parsed<Condition<'p>> {
        if self.eat("(") {
            let group = Condition::Group(self.filter()?);
            return self.eat(")").then_some(group).ok_or("an operator or ')'");
        }
        let left = self.term()?;
        let Some(&(_, operator)) = OPERATORS.iter().find(|(token, _)| self.eat(token)) else {
            return Ok(Condition::Exists(left));
        };
        match (operator, self.term()?) {
            (Operator::Matches, Term::String(_)) if self.patterns == MAX_PATTERNS => {
                Err("at most 32 patterns")
            }
            (Operator::Matches, Term::String(pattern)) => {
                self.patterns += 1;
                Ok(Condition::Matches(left, compile(&pattern)))
            }
            (_, right) => Ok(Condition::Compare(left, operator, right)),
        }
    }

    fn term(&mut self) -> Parsed<Term<'p>> {
        let term = match self.peek() {
            Some(b'"' | b'\'') => Term::String(self.string()?),
            _ if self.eat("@") => Term::Current(self.inner_steps()?),
            _ if self.eat("$") => Term::Root(self.inner_steps()?),
            _ if self.eat("true") => Term::Bool(true),
            _ if self.eat("false") => Term::Bool(false),
            _ if self.eat("null") => Term::Null,
            _ => Term::Number(self.number().ok_or("'@', '$', '(' or a literal")?),
        };
        Ok(term)
    }

    fn inner_steps(&mut self) -> Parsed<Vec<Step<'p>>> {
        let mut steps = Steps::new();
        if self
            .peek()
            .is_some_and(|byte| is_in_name(byte) || byte == b'*')
        {
            steps.push(self.after_dot()?);
        }
        self.steps(&mut steps)?;
        Ok(steps.into_vec())
    }

    fn number(&mut self) -> Option<Number> {
        let start = self.rest;
        self.integer()?;
        if let [b'.', b'0'..=b'9', ..] = self.rest {
            self.rest = &self.rest[1..];
            self.take_while(|byte| byte.is_ascii_digit());
        }
        let text = str::from_utf8(&start[..start.len() - self.rest.len()]).ok()?;
        (text.parse().map(Number::Int).ok()).or_else(|| text.parse().map(Number::Float).ok())
    }
}
