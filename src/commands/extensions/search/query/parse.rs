//! Reads the structure of a query, and its words. `docs/search.md` has the syntax, and how dialect 1 differs.
//!
//! A part that has only stop words is left out, and is `None` here.

use super::fields::wildcard;
use super::scanner::Scanner;
use super::{FieldIds, Node, Pattern, Proximity, Query, QueryOptions};
use crate::commands::extensions::search::schema::{FieldFlags, Schema};
use crate::commands::extensions::search::text::{folded, for_each_word};
use crate::commands::extensions::search::value::Text;
use crate::resp::Error;

const MAX_BYTES: usize = 4 << 20;
/// This bounds the depth of recursion, here and when the query is run.
const MAX_DEPTH: usize = 128;
const MAX_EDITS: usize = 3;

pub(super) type Parsed = Result<Option<Node>, Error>;

pub(super) struct Parser<'p, 'a> {
    pub scanner: Scanner<'a>,
    pub schema: &'p Schema,
    pub options: &'p QueryOptions<'p, 'a>,
    /// The text fields in which words are looked for here.
    pub scope: FieldIds,
    depth: usize,
    has_words: bool,
}

impl Query {
    pub fn parse(options: &QueryOptions, schema: &Schema) -> Result<Self, Error> {
        if options.text.len() > MAX_BYTES {
            return Err(Error::new("ERR a query may have at most 4 MB"));
        }
        let is_wanted = |&id: &usize| {
            (options.in_fields).is_none_or(|names| names.contains(&&schema.fields[id].name[..]))
        };
        let mut parser = Parser {
            scanner: Scanner::new(options.text),
            schema,
            options,
            scope: schema
                .text_fields()
                .map(|it| it.0)
                .filter(is_wanted)
                .collect(),
            depth: 0,
            has_words: false,
        };
        let mut root = match parser.scanner.peek() {
            Some(_) => parser.expression()?.unwrap_or(Node::Nothing),
            None => Node::Nothing,
        };
        let is_knn = options.dialect() > 1 && parser.scanner.eat("=>");
        let knn = is_knn.then(|| parser.knn()).transpose()?;
        if parser.scanner.peek().is_some() {
            return Err(parser.scanner.syntax_error());
        }
        if let Node::And(_, proximity) = &mut root
            && *proximity == Proximity::default()
        {
            *proximity = options.proximity;
        }
        if !options.filters.is_empty() {
            let filters = options.filters.iter().map(|it| parser.filter(it));
            let all = std::iter::once(Ok(root)).chain(filters);
            root = Node::And(all.collect::<Result<_, _>>()?, Proximity::default());
        }
        Ok(Self {
            root,
            knn,
            has_words: parser.has_words,
        })
    }
}

fn joined(mut parts: Vec<Node>, join: impl FnOnce(Vec<Node>) -> Node) -> Option<Node> {
    match parts.len() {
        ..2 => parts.pop(),
        _ => Some(join(parts)),
    }
}

/// Intersections that ask for nothing special become one, so that SLOP covers all their words.
fn intersection(parts: Vec<Node>) -> Option<Node> {
    let mut flat = Vec::with_capacity(parts.len());
    for part in parts {
        match part {
            Node::And(inner, proximity) if proximity == Proximity::default() => flat.extend(inner),
            other => flat.push(other),
        }
    }
    joined(flat, |all| Node::And(all, Proximity::default()))
}

impl Parser<'_, '_> {
    fn is_old_dialect(&self) -> bool {
        self.options.dialect() == 1
    }

    fn expression(&mut self) -> Parsed {
        match self.is_old_dialect() {
            true => self.sequence(b"", |it| it.alternatives(Self::unary)),
            false => self.alternatives(|it| it.sequence(b"", Self::unary)),
        }
    }

    fn alternatives(&mut self, read: impl Fn(&mut Self) -> Parsed) -> Parsed {
        let first = read(self)?;
        if self.scanner.peek() != Some(b'|') {
            return Ok(first);
        }
        let mut parts = Vec::from_iter(first);
        while self.scanner.peek().is_some() && self.scanner.eat("|") {
            parts.extend(read(self)?);
        }
        Ok(joined(parts, Node::Or))
    }

    /// Reads one part or more, up to the end of a group or to one of these marks.
    fn sequence(&mut self, ends: &[u8], read: impl Fn(&mut Self) -> Parsed) -> Parsed {
        let mut parts = Vec::from_iter(read(self)?);
        while (self.scanner.peek()).is_some_and(|it| !b")|=".contains(&it) && !ends.contains(&it)) {
            parts.extend(read(self)?);
        }
        Ok(intersection(parts))
    }

    /// What a field's name applies to.
    pub fn operand_of_field(&mut self) -> Parsed {
        match self.is_old_dialect() {
            true => self.alternatives(Self::unary),
            false => self.unary(),
        }
    }

    fn unary(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::new("ERR a query may nest at most 128 levels deep"));
        }
        let node = match self.scanner.peek() {
            Some(mark @ (b'-' | b'~')) => {
                self.scanner.eat_adjacent(mark);
                let operand = match self.is_old_dialect() {
                    true => self.sequence(b"-~", |it| it.alternatives(Self::unary))?,
                    false => self.unary()?,
                };
                let wrap = if mark == b'-' {
                    Node::Not
                } else {
                    Node::Optional
                };
                operand.map(Box::new).map(wrap)
            }
            _ => {
                let atom = self.atom()?;
                self.with_attributes(atom)?
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    fn atom(&mut self) -> Parsed {
        let is_new_dialect = !self.is_old_dialect();
        if self.scanner.eat("(") {
            let group = self.expression()?;
            self.scanner.peek();
            return self.scanner.expect(")").map(|()| group);
        }
        if self.scanner.eat("@") {
            return self.about_field();
        }
        if is_new_dialect && self.scanner.eat("ismissing(") {
            return self.missing();
        }
        if self.scanner.eat("\"") {
            return self.phrase();
        }
        let pattern = if is_new_dialect && self.scanner.eat("w'") {
            wildcard(&folded(self.scanner.quoted(b'\'')?))
        } else if self.scanner.rest.starts_with(b"%") {
            self.fuzzy()?
        } else {
            let is_suffix = self.scanner.eat_adjacent(b'*');
            if is_suffix && !self.scanner.is_at_word() && !self.scanner.rest.starts_with(b"$") {
                return Ok(Some(Node::All));
            }
            let word = self.word()?;
            match (is_suffix, self.scanner.eat_adjacent(b'*')) {
                (true, true) => Pattern::Infix(word),
                (true, false) => Pattern::Suffix(word),
                (false, true) => Pattern::Prefix(word),
                (false, false) => return self.words_from(word),
            }
        };
        Ok(Some(self.word_node(pattern)))
    }

    fn word_node(&mut self, pattern: Pattern) -> Node {
        self.has_words = true;
        Node::Word(self.scope.clone(), pattern)
    }

    /// A word, or a parameter that stands for one.
    fn word(&mut self) -> Result<Text, Error> {
        if self.scanner.eat_adjacent(b'$') && !self.is_old_dialect() {
            return self.options.param(&self.scanner.name()).map(folded);
        }
        match self.scanner.is_at_word() {
            true => Ok(self.scanner.word()),
            false => Err(self.scanner.syntax_error()),
        }
    }

    fn is_stop_word(&self, word: &[u8]) -> bool {
        !self.options.keeps_stop_words && self.schema.stop_words.contains(word)
    }

    /// In dialect 1, plain words that follow each other belong together before anything else.
    fn words_from(&mut self, first: Text) -> Parsed {
        let mut words = vec![first];
        while self.is_old_dialect() && self.scanner.peek().is_some() && self.scanner.is_at_word() {
            let mut ahead = self.scanner;
            let word = ahead.word();
            if ahead.eat_adjacent(b'*') {
                break;
            }
            self.scanner = ahead;
            words.push(word);
        }
        words.retain(|word| !self.is_stop_word(word));
        let pattern = match self.options.is_verbatim {
            true => Pattern::Exact,
            false => Pattern::Stemmed,
        };
        let nodes = words.into_iter().map(|word| self.word_node(pattern(word)));
        Ok(intersection(nodes.collect()))
    }

    fn fuzzy(&mut self) -> Result<Pattern, Error> {
        let edits = (0..MAX_EDITS)
            .take_while(|_| self.scanner.eat_adjacent(b'%'))
            .count();
        let word = self.word()?;
        (0..edits).try_for_each(|_| self.scanner.expect("%"))?;
        Ok(Pattern::Fuzzy(word, edits))
    }

    fn phrase(&mut self) -> Parsed {
        let (text, mut words) = (self.scanner.quoted(b'"')?, Vec::new());
        if text.is_empty() {
            let keeps_empty = |&id: &usize| self.schema.fields[id].has(FieldFlags::INDEXEMPTY);
            self.check_empty(self.scope.iter().any(keeps_empty))?;
            words.push(Text::new());
        }
        for_each_word(text, |word| {
            if !self.is_stop_word(word) {
                words.push(Text::from_slice(word));
            }
        });
        self.has_words = true;
        Ok(match words.len() {
            ..2 => words.pop().map(|word| self.word_node(Pattern::Exact(word))),
            _ => Some(Node::Phrase(self.scope.clone(), words)),
        })
    }

    pub fn check_empty(&self, is_indexed: bool) -> Result<(), Error> {
        is_indexed.then_some(()).ok_or(Error::new(
            "Use `INDEXEMPTY` in field creation in order to index and query for empty strings",
        ))
    }
}
