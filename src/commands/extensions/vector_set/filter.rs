//! The expressions of VSIM's FILTER, which test an element's JSON attributes.

use smallvec::SmallVec;

use super::attributes::{Operand, select};
use crate::resp::Error;

const MAX_NESTING: usize = 256;
const MAX_BYTES: usize = 1 << 20;
/// How tightly these two bind.
const POWER: u8 = 5;
const NOT: u8 = 6;

type Operator = fn(&Operand, &Operand) -> f64;

/// Each with how tightly it binds. One that begins with another comes before it.
const OPERATORS: [(&str, u8, Operator); 17] = [
    ("**", POWER, |a, b| a.number().powf(b.number())),
    ("*", 4, |a, b| a.number() * b.number()),
    ("/", 4, |a, b| a.number() / b.number()),
    ("%", 4, |a, b| a.number() % b.number()),
    ("+", 3, |a, b| a.number() + b.number()),
    ("-", 3, |a, b| a.number() - b.number()),
    (">=", 2, |a, b| (a.number() >= b.number()).into()),
    (">", 2, |a, b| (a.number() > b.number()).into()),
    ("<=", 2, |a, b| (a.number() <= b.number()).into()),
    ("<", 2, |a, b| (a.number() < b.number()).into()),
    ("==", 2, |a, b| a.equals(b).into()),
    ("!=", 2, |a, b| (!a.equals(b)).into()),
    ("in", 2, |a, b| b.contains(a).into()),
    ("and", 1, |a, b| (a.is_true() && b.is_true()).into()),
    ("&&", 1, |a, b| (a.is_true() && b.is_true()).into()),
    ("or", 0, |a, b| (a.is_true() || b.is_true()).into()),
    ("||", 0, |a, b| (a.is_true() || b.is_true()).into()),
];

enum Instruction {
    Literal(Operand<'static>),
    /// The attribute that has this place among the names.
    Attribute(usize),
    Not,
    Binary(Operator),
}

#[derive(Default)]
pub struct Filter {
    /// In postfix order.
    program: Vec<Instruction>,
    names: indexmap::IndexSet<Vec<u8>, ahash::RandomState>,
}

impl Filter {
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::new("ERR a FILTER expression may have at most 1 MB"));
        }
        let mut parser = Parser {
            rest: text,
            filter: Self::default(),
        };
        match parser.expression(0, 0) {
            Some(()) if parser.rest.trim_ascii().is_empty() => Ok(parser.filter),
            _ => {
                let near = Some(parser.rest.trim_ascii_start()).filter(|it| !it.is_empty());
                let before = "ERR syntax error in FILTER expression near: ";
                Err(Error::quoting(before, near.unwrap_or(text), ""))
            }
        }
    }

    /// An element is refused if it lacks an attribute that the expression names.
    pub fn accepts(&self, json: &[u8]) -> bool {
        let place_of = |name: &[u8]| self.names.get_index_of(name);
        let Some(attributes) = select(json, self.names.len(), place_of) else {
            return false;
        };
        let mut stack = SmallVec::<[Operand; 8]>::new();
        for instruction in &self.program {
            let mut pop = || stack.pop().expect("the program is whole");
            let result = match instruction {
                Instruction::Literal(literal) => literal.borrow(),
                Instruction::Attribute(place) => attributes[*place].borrow(),
                Instruction::Not => Operand::Number((!pop().is_true()).into()),
                Instruction::Binary(apply) => {
                    let (right, left) = (pop(), pop());
                    Operand::Number(apply(&left, &right))
                }
            };
            stack.push(result);
        }
        stack[0].is_true()
    }
}

struct Parser<'a> {
    rest: &'a [u8],
    filter: Filter,
}

impl<'a> Parser<'a> {
    /// A token of letters must not be the start of a longer word.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let is_word = token.bytes().all(|it| it.is_ascii_alphabetic());
        let is_whole =
            |rest: &&[u8]| !is_word || !rest.first().is_some_and(u8::is_ascii_alphabetic);
        let rest = self.rest.strip_prefix(token.as_bytes()).filter(is_whole);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a [u8] {
        let len = self.rest.iter().take_while(|&&it| test(it)).count();
        self.rest.split_off(..len).unwrap_or_default()
    }

    /// Reads operands joined by operators that bind at least this tightly.
    fn expression(&mut self, least: u8, depth: usize) -> Option<()> {
        self.operand(depth)?;
        loop {
            let before = self.rest;
            match OPERATORS.iter().find(|(token, ..)| self.eat(token)) {
                Some(&(_, binding, apply)) if binding >= least => {
                    self.expression(binding + u8::from(binding != POWER), depth + 1)?;
                    self.filter.program.push(Instruction::Binary(apply));
                }
                _ => {
                    self.rest = before;
                    return Some(());
                }
            }
        }
    }

    fn operand(&mut self, depth: usize) -> Option<()> {
        let instruction = if depth > MAX_NESTING {
            return None;
        } else if self.eat("(") {
            self.expression(0, depth + 1)?;
            return self.eat(")").then_some(());
        } else if self.eat("!") || self.eat("not") {
            self.expression(NOT, depth + 1)?;
            Instruction::Not
        } else if self.eat(".") {
            let name = self.take_while(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
            Instruction::Attribute(self.filter.names.insert_full(name.into()).0)
        } else if self.eat("null") {
            Instruction::Literal(Operand::Null)
        } else if self.eat("[") {
            let mut items = Vec::new();
            while !self.eat("]") {
                (items.is_empty() || self.eat(",")).then_some(())?;
                items.push(self.scalar()?);
            }
            Instruction::Literal(Operand::List(items.into()))
        } else {
            Instruction::Literal(self.scalar()?)
        };
        self.filter.program.push(instruction);
        Some(())
    }

    fn scalar(&mut self) -> Option<Operand<'static>> {
        self.rest = self.rest.trim_ascii_start();
        let start = self.rest;
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) else {
            self.eat("-");
            self.take_while(|it| it.is_ascii_digit() || b".eE".contains(&it));
            let text = str::from_utf8(&start[..start.len() - self.rest.len()]).ok()?;
            let number = text.parse().inspect_err(|_| self.rest = start);
            return number.ok().map(Operand::Number);
        };
        let mut text = Vec::new();
        loop {
            match *self.rest.split_off_first()? {
                b'\\' => text.push(*self.rest.split_off_first()?),
                byte if [byte] == *quote.as_bytes() => return Some(Operand::Text(text.into())),
                byte => text.push(byte),
            }
        }
    }
}
