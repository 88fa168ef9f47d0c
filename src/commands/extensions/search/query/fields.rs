//! Reads the parts of a query that name a field: tags, ranges and places.

use super::attributes::amount;
use super::parse::{Parsed, Parser};
use super::scanner::unescaped;
use super::{FieldIds, Node, Pattern};
use crate::catalog::Keyword;
use crate::commands::extensions::search::schema::{FieldFlags, FieldId};
use crate::commands::extensions::search::text::fold;
use crate::commands::extensions::search::value::Text;
use crate::primitives::number::parse_double;
use crate::resp::Error;
use crate::store::types::geo::Point;

/// Escapes the brackets of a wildcard, which a glob would take for a class.
pub(super) fn wildcard(text: &[u8]) -> Pattern {
    let (mut glob, mut is_escaped) = (Text::new(), false);
    for &byte in text {
        glob.extend((byte == b'[' && !is_escaped).then_some(b'\\'));
        glob.push(byte);
        is_escaped = byte == b'\\' && !is_escaped;
    }
    Pattern::Wildcard(glob)
}

impl<'a> Parser<'_, 'a> {
    /// Finds a field of a kind. In dialect 1, as in Redis, any other name matches nothing.
    pub fn field(&self, name: &[u8], kind: &str) -> Result<Option<FieldId>, Error> {
        let problem = match self
            .schema
            .find(name)
            .map(|id| (id, &self.schema.fields[id]))
        {
            Some((id, field)) if field.kind.name() == kind => {
                return Ok((!field.has(FieldFlags::NOINDEX)).then_some(id));
            }
            _ if self.options.dialect() == 1 => return Ok(None),
            Some(_) => format!("Expected a {kind} field near "),
            None => "Unknown field near ".into(),
        };
        Err(Error::quoting(&problem, name, ""))
    }

    /// An argument, or the value of the parameter that it names.
    fn resolve(&self, argument: &'a [u8]) -> Result<&'a [u8], Error> {
        match argument {
            [b'$', name @ ..] if self.options.dialect() > 1 => self.options.param(name),
            _ => Ok(argument),
        }
    }

    pub fn argument(&mut self) -> Result<&'a [u8], Error> {
        let argument = self.scanner.argument();
        argument.ok_or_else(|| self.scanner.syntax_error())
    }

    pub fn value(&mut self) -> Result<&'a [u8], Error> {
        self.argument().and_then(|it| self.resolve(it))
    }

    /// Reads what follows an `@`.
    pub fn about_field(&mut self) -> Parsed {
        let mut names = vec![self.scanner.name()];
        if let Some(node) = self.comparison(&names[0])? {
            return Ok(Some(node));
        }
        while self.scanner.eat("|") {
            self.scanner.eat("@");
            names.push(self.scanner.name());
        }
        self.scanner.expect(":")?;
        match &names[..] {
            [name] if self.scanner.eat("{") => return self.tags(name).map(Some),
            [name] if self.scanner.eat("[") => return self.brackets(name).map(Some),
            _ => {}
        }
        let mut scope = FieldIds::new();
        for name in &names {
            let field = self.field(name, "TEXT")?;
            scope.extend(field.filter(|id| self.scope.contains(id) && !scope.contains(id)));
        }
        let outer = std::mem::replace(&mut self.scope, scope);
        let operand = self.operand_of_field();
        self.scope = outer;
        operand
    }

    pub fn missing(&mut self) -> Parsed {
        self.scanner.expect("@")?;
        let name = self.scanner.name();
        self.scanner.expect(")")?;
        let field = self.schema.find(&name);
        let field = field.filter(|&id| self.schema.fields[id].has(FieldFlags::INDEXMISSING));
        let before = "'ismissing' requires field to be defined with 'INDEXMISSING', field: '";
        Ok(Some(Node::Missing(
            field.ok_or_else(|| Error::quoting(before, &name, "'"))?,
        )))
    }

    fn tags(&mut self, name: &[u8]) -> Result<Node, Error> {
        let field = self.field(name, "TAG")?;
        let flags = field.map_or(FieldFlags::all(), |id| self.schema.fields[id].flags);
        let mut patterns = vec![self.tag(flags)?];
        while self.scanner.eat("|") {
            patterns.push(self.tag(flags)?);
        }
        self.scanner.expect("}")?;
        Ok(field.map_or(Node::Nothing, |id| Node::Tags(id, patterns)))
    }

    fn tag(&mut self, flags: FieldFlags) -> Result<Pattern, Error> {
        let cased = |mut text: Text| {
            if !flags.contains(FieldFlags::CASESENSITIVE) {
                fold(&mut text);
            }
            text
        };
        if self.options.dialect() > 1 && self.scanner.eat("w'") {
            return Ok(wildcard(&cased(self.scanner.quoted(b'\'')?.into())));
        }
        if self.scanner.eat("\"") {
            let text = unescaped(self.scanner.quoted(b'"')?);
            self.check_empty(!text.is_empty() || flags.contains(FieldFlags::INDEXEMPTY))?;
            return Ok(Pattern::Exact(cased(text)));
        }
        let mut text = self
            .scanner
            .take_until(|it| b"|}".contains(&it))
            .trim_ascii_start();
        let is_escaped =
            |before: &[u8]| before.iter().rev().take_while(|&&it| it == b'\\').count() % 2 == 1;
        while let [before @ .., last] = text
            && last.is_ascii_whitespace()
            && !is_escaped(before)
        {
            text = before;
        }
        let without_start = text.strip_prefix(b"*");
        text = without_start.unwrap_or(text);
        let without_end = text.strip_suffix(b"*").filter(|it| !is_escaped(it));
        let text = cased(match without_end.unwrap_or(text) {
            [] => return Err(self.scanner.syntax_error()),
            param @ [b'$', ..] => self.resolve(param)?.into(),
            text => unescaped(text),
        });
        Ok(match (without_start, without_end) {
            (None, None) => Pattern::Exact(text),
            (None, _) => Pattern::Prefix(text),
            (_, None) => Pattern::Suffix(text),
            _ => Pattern::Infix(text),
        })
    }

    fn number(&self, argument: &'a [u8]) -> Result<f64, Error> {
        let (sign, rest) = match argument {
            [b'-', rest @ ..] => (-1.0, rest),
            [b'+', rest @ ..] | rest => (1.0, rest),
        };
        let text = self.resolve(rest)?;
        let number = parse_double(text).map(|it| sign * it);
        number.ok_or_else(|| Error::quoting("Invalid numeric value (", text, ")"))
    }

    /// A bound after `(` is excluded, so `inwards` gives the next number.
    fn bound(&self, argument: &'a [u8], inwards: fn(f64) -> f64) -> Result<f64, Error> {
        match self.resolve(argument)? {
            [b'(', rest @ ..] => self.number(rest).map(inwards),
            plain => self.number(plain),
        }
    }

    /// Reads the rest of a test such as `@price >= 5`, if an operator comes next.
    fn comparison(&mut self, name: &[u8]) -> Parsed {
        let mut operators = [">=", ">", "<=", "<", "==", "!="].into_iter();
        let Some(operator) =
            operators.find(|it| self.options.dialect() > 1 && self.scanner.eat(it))
        else {
            return Ok(None);
        };
        let number = self.argument().and_then(|it| self.number(it))?;
        let range = match operator {
            ">=" => number..=f64::INFINITY,
            ">" => number.next_up()..=f64::INFINITY,
            "<=" => f64::NEG_INFINITY..=number,
            "<" => f64::NEG_INFINITY..=number.next_down(),
            _ => number..=number,
        };
        let node =
            (self.field(name, "NUMERIC")?).map_or(Node::Nothing, |id| Node::Numeric(id, range));
        Ok(Some(if operator == "!=" {
            Node::Not(node.into())
        } else {
            node
        }))
    }

    fn brackets(&mut self, name: &[u8]) -> Result<Node, Error> {
        let arguments = Vec::from_iter(std::iter::from_fn(|| self.scanner.argument()).take(5));
        let node = match arguments[..] {
            [kind, radius, vector] if kind.eq_ignore_ascii_case(b"vector_range") => {
                let radius = amount(self.resolve(radius)?, "VECTOR_RANGE")?;
                Node::Near(radius, self.vector_query(name, vector)?.into())
            }
            _ => self.range_or_place(name, &arguments)?,
        };
        self.scanner.expect("]").map(|()| node)
    }

    /// The arguments of FILTER or GEOFILTER.
    pub fn filter(&self, words: &[&'a [u8]]) -> Result<Node, Error> {
        self.range_or_place(words[0], &words[1..])
    }

    fn range_or_place(&self, name: &[u8], arguments: &[&'a [u8]]) -> Result<Node, Error> {
        let node = match *arguments {
            [low @ high] | [low, high] => {
                let range = self.bound(low, f64::next_up)?..=self.bound(high, f64::next_down)?;
                (self.field(name, "NUMERIC")?).map(|id| Node::Numeric(id, range))
            }
            [longitude, latitude, radius, unit] => {
                let metres = match &*Keyword::new(self.resolve(unit)?) {
                    b"M" => 1.0,
                    b"KM" => 1000.0,
                    b"FT" => 0.3048,
                    b"MI" => 1609.34,
                    _ => return Err(Error::new("Invalid GeoFilter unit")),
                };
                let centre = Point::new(self.number(longitude)?, self.number(latitude)?);
                let centre = centre.ok_or(Error::new("Invalid GeoFilter lat/lon"))?;
                let radius = amount(self.resolve(radius)?, "radius")? * metres;
                (self.field(name, "GEO")?).map(|id| Node::Geo(id, centre, radius))
            }
            _ => return Err(self.scanner.syntax_error()),
        };
        Ok(node.unwrap_or(Node::Nothing))
    }
}
