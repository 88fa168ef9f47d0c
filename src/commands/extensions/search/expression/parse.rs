//! Reads an expression.

use std::cmp::Ordering;

use super::Operator::{self, And, Arithmetic, Compare, Or};
use super::{Expression, functions};
use crate::commands::extensions::search::text::is_separator;
use crate::commands::extensions::search::value::{Text, Value};
use crate::primitives::number::parse_double;
use crate::resp::Error;

const MAX_BYTES: usize = 1 << 20;
/// This bounds the depth of recursion, here and when the expression is evaluated.
const MAX_DEPTH: usize = 128;

/// Those that bind most loosely come first. As in Redis, `!` lies between the comparisons and arithmetic.
const LEVELS: [&[(&str, Operator)]; 6] = [
    &[("||", Or)],
    &[("&&", And)],
    &[
        ("==", Compare(Ordering::is_eq)),
        ("!=", Compare(Ordering::is_ne)),
        ("<=", Compare(Ordering::is_le)),
        ("<", Compare(Ordering::is_lt)),
        (">=", Compare(Ordering::is_ge)),
        (">", Compare(Ordering::is_gt)),
    ],
    &[
        ("+", Arithmetic(|a, b| a + b)),
        ("-", Arithmetic(|a, b| a - b)),
    ],
    &[
        ("*", Arithmetic(|a, b| a * b)),
        ("/", Arithmetic(|a, b| a / b)),
        ("%", Arithmetic(|a, b| a % b)),
    ],
    &[("^", Arithmetic(f64::powf))],
];
const FIRST_ARITHMETIC: usize = 3;

/// Gives the column that has a name.
pub type Resolve<'r> = &'r mut dyn FnMut(&[u8]) -> Result<usize, Error>;

struct Parser<'p, 'r> {
    whole: &'p [u8],
    rest: &'p [u8],
    resolve: Resolve<'r>,
    depth: usize,
}

impl Expression {
    pub fn parse(text: &[u8], resolve: Resolve) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::new("ERR an expression may have at most 1 MB"));
        }
        let mut parser = Parser {
            whole: text,
            rest: text,
            resolve,
            depth: 0,
        };
        let expression = parser.level(0)?;
        match parser.rest.trim_ascii() {
            [] => Ok(expression),
            _ => Err(parser.syntax_error()),
        }
    }
}

impl Parser<'_, '_> {
    fn syntax_error(&self) -> Error {
        let offset = self.whole.len() - self.rest.len();
        let near = &self.rest[..self.rest.len().min(32)];
        Error::quoting(
            &format!("Syntax error at offset {offset} near '"),
            near,
            "'",
        )
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let rest = self.rest.strip_prefix(token.as_bytes());
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    /// Takes text up to a byte that passes the test and is not escaped, and drops its escapes.
    fn take_until(&mut self, is_end: impl Fn(u8) -> bool) -> Text {
        let mut text = Text::new();
        loop {
            let byte;
            (byte, self.rest) = match self.rest {
                [b'\\', escaped, rest @ ..] if !escaped.is_ascii_alphanumeric() => (escaped, rest),
                [byte, rest @ ..] if !is_end(*byte) => (byte, rest),
                _ => return text,
            };
            text.push(*byte);
        }
    }

    fn level(&mut self, level: usize) -> Result<Expression, Error> {
        let Some(operators) = LEVELS.get(level) else {
            self.depth += 1;
            if self.depth > MAX_DEPTH {
                return Err(Error::new(
                    "ERR an expression may nest at most 128 levels deep",
                ));
            }
            return self.operand().inspect(|_| self.depth -= 1);
        };
        let (first, mut rest) = (self.level(level + 1)?, Vec::new());
        while let Some(&(_, operator)) = operators.iter().find(|(token, _)| self.eat(token)) {
            rest.push((operator, self.level(level + 1)?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Expression::Chain(first.into(), rest)
        })
    }

    fn closed<T>(&mut self, mark: &str, inner: T) -> Result<T, Error> {
        self.eat(mark)
            .then_some(inner)
            .ok_or_else(|| self.syntax_error())
    }

    fn operand(&mut self) -> Result<Expression, Error> {
        if self.eat("(") {
            let inner = self.level(0)?;
            return self.closed(")", inner);
        }
        if self.eat("!") {
            return Ok(Expression::Not(self.level(FIRST_ARITHMETIC)?.into()));
        }
        if let Some(sign) = [("-", -1.0), ("+", 1.0)]
            .into_iter()
            .find(|it| self.eat(it.0))
        {
            let signed = vec![(Arithmetic(|a, b| a * b), self.level(LEVELS.len())?)];
            return Ok(Expression::Chain(
                Expression::Literal(Value::Number(sign.1)).into(),
                signed,
            ));
        }
        if self.eat("@") {
            let name = self.take_until(is_separator);
            return (self.resolve)(&name).map(Expression::Column);
        }
        if let Some(quote) = ["\"", "'"].into_iter().find(|it| self.eat(it)) {
            let text = self.take_until(|it| [it] == *quote.as_bytes());
            return self.closed(quote, Expression::Literal(Value::Text(text)));
        }
        let start = self.rest;
        let mut word = self.take_until(|it| is_separator(it) && it != b'.');
        let is_numeric = matches!(word.first(), Some(b'0'..=b'9' | b'.'));
        if is_numeric
            && matches!(
                (word.last(), self.rest),
                (Some(b'e' | b'E'), [b'+' | b'-', ..])
            )
        {
            word.extend(self.rest.split_off_first().copied());
            word.extend(self.take_until(|it| !it.is_ascii_digit()));
        }
        if !is_numeric && self.eat("(") {
            return self.call(&word);
        }
        match parse_double(&word) {
            Some(number) => Ok(Expression::Literal(Value::Number(number))),
            None if word.eq_ignore_ascii_case(b"null") => Ok(Expression::Literal(Value::Null)),
            None => {
                self.rest = start;
                Err(self.syntax_error())
            }
        }
    }

    fn call(&mut self, name: &[u8]) -> Result<Expression, Error> {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.closed(",", ())?;
            }
            arguments.push(self.level(0)?);
        }
        let wrong_count =
            || Error::quoting("Invalid number of arguments for function '", name, "'");
        if name.eq_ignore_ascii_case(b"case") {
            return arguments
                .try_into()
                .map(Expression::Case)
                .map_err(|_| wrong_count());
        }
        let found = functions::named(name);
        let (counts, function) =
            found.ok_or_else(|| Error::quoting("Unknown function name '", name, "'"))?;
        match counts.contains(&arguments.len()) {
            true => Ok(Expression::Call(function, arguments)),
            false => Err(wrong_count()),
        }
    }
}
