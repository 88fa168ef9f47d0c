//! The notation of templates, parsed into a tree.
//!
//! | Notation | Makes |
//! |---|---|
//! | `WORD` | itself; a word in capitals is sent in random case |
//! | `'any text'` | exactly that text, which may be empty |
//! | `<key:pool>` | a key of that pool, and now and then of another, to meet the wrong type |
//! | `<key>` | a key of any pool |
//! | `<same-key>`, `<sibling-key>` | the last key again, or another of its pool |
//! | `<name>` | a value of that name from `values.rs` |
//! | `<1..9>` | an integer in that range, ends included |
//! | `(a\|b c)` | one of the alternatives; the brackets below take alternatives too |
//! | `[a]` | `a` or nothing |
//! | `{a}`, `{a}600` | `a` a few times, or up to 600 times |
//! | `#{a}` | the same, after the number of times |
//! | `={a}` | `a` as many times as the last repetition |
//! | `a ; b` | two commands, in one pipeline |
//! | `<other>` | the commands of some other template |
//! | `& a` | a command that blocks on a connection of its own, as `waiters.rs` describes |

use std::ops::RangeInclusive;

use crate::differential::values::{self, Maker};

pub enum Node {
    Keyword(&'static str),
    Literal(&'static str),
    Key(KeyChoice),
    Value(Maker),
    Range(RangeInclusive<i64>),
    Choice(Alternatives),
    Optional(Alternatives),
    Repeat(Repetition),
    NextCommand,
    OtherTemplate,
    Waits,
}

pub type Alternatives = Vec<Vec<Node>>;

#[derive(Clone, Copy)]
pub enum KeyChoice {
    Pool(&'static str),
    Any,
    Same,
    Sibling,
}

pub struct Repetition {
    pub body: Alternatives,
    pub count: Count,
    /// The most times, if not just a few.
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Unstated,
    Stated,
    AsLast,
}

/// Parses a template, and adds the key pools that it names to `pools`.
pub fn parse(text: &'static str, pools: &mut Vec<&'static str>) -> Result<Vec<Node>, String> {
    let mut parser = Parser { rest: text, pools };
    let nodes = parser.sequence()?;
    match parser.rest {
        "" => Ok(nodes),
        rest => Err(format!("unexpected `{rest}`")),
    }
}

struct Parser<'a> {
    rest: &'static str,
    pools: &'a mut Vec<&'static str>,
}

impl Parser<'_> {
    fn sequence(&mut self) -> Result<Vec<Node>, String> {
        let mut nodes = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')', ']', '}']) {
                return Ok(nodes);
            }
            nodes.push(self.node()?);
        }
    }

    fn node(&mut self) -> Result<Node, String> {
        if self.skip(";") {
            Ok(Node::NextCommand)
        } else if self.skip("&") {
            Ok(Node::Waits)
        } else if self.skip("(") {
            self.alternatives(")").map(Node::Choice)
        } else if self.skip("[") {
            self.alternatives("]").map(Node::Optional)
        } else if self.skip("{") {
            self.repetition(Count::Unstated)
        } else if self.skip("#{") {
            self.repetition(Count::Stated)
        } else if self.skip("={") {
            self.repetition(Count::AsLast)
        } else if self.skip("'") {
            self.take_through('\'').map(Node::Literal)
        } else if self.skip("<") {
            let name = self.take_through('>')?;
            self.placeholder(name)
        } else {
            let word = self.take_while(|c| !c.is_whitespace() && !"()[]{}|;".contains(c));
            let is_keyword = !word.contains(char::is_lowercase);
            Ok(if is_keyword {
                Node::Keyword(word)
            } else {
                Node::Literal(word)
            })
        }
    }

    fn alternatives(&mut self, closer: &str) -> Result<Alternatives, String> {
        let mut alternatives = vec![self.sequence()?];
        while self.skip("|") {
            alternatives.push(self.sequence()?);
        }
        if !self.skip(closer) {
            return Err(format!("missing `{closer}`"));
        }
        Ok(alternatives)
    }

    fn repetition(&mut self, count: Count) -> Result<Node, String> {
        let body = self.alternatives("}")?;
        let limit = self.take_while(|c| c.is_ascii_digit()).parse().ok();
        Ok(Node::Repeat(Repetition { body, count, limit }))
    }

    fn placeholder(&mut self, name: &'static str) -> Result<Node, String> {
        if let Some(pool) = name.strip_prefix("key:") {
            if !self.pools.contains(&pool) {
                self.pools.push(pool);
            }
            return Ok(Node::Key(KeyChoice::Pool(pool)));
        }
        let node = match name {
            "other" => Some(Node::OtherTemplate),
            "key" => Some(Node::Key(KeyChoice::Any)),
            "same-key" => Some(Node::Key(KeyChoice::Same)),
            "sibling-key" => Some(Node::Key(KeyChoice::Sibling)),
            _ => range(name).or_else(|| values::named(name).map(Node::Value)),
        };
        node.ok_or_else(|| format!("unknown placeholder <{name}>"))
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'static str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn take_through(&mut self, closer: char) -> Result<&'static str, String> {
        let parts = self.rest.split_once(closer);
        let (taken, rest) = parts.ok_or_else(|| format!("missing `{closer}`"))?;
        self.rest = rest;
        Ok(taken)
    }
}

fn range(text: &str) -> Option<Node> {
    let (low, high) = text.split_once("..")?;
    Some(Node::Range(low.parse().ok()?..=high.parse().ok()?))
}
