//! Reads what follows a `=>`: a KNN clause, or attributes such as `{$weight: 2}`.

use super::parse::{Parsed, Parser};
use super::{Node, VectorQuery};
use crate::catalog::Keyword;
use crate::commands::extensions::search::schema::Kind;
use crate::commands::extensions::search::words::unsupported;
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::Error;

fn invalid(value: &[u8], what: &str) -> Error {
    Error::quoting("Invalid value (", value, &format!(") for `{what}`"))
}

fn count(value: &[u8], what: &str) -> Result<usize, Error> {
    let count = parse_int(value).and_then(|it| it.try_into().ok());
    count.ok_or_else(|| invalid(value, what))
}

pub(super) fn amount(value: &[u8], what: &str) -> Result<f64, Error> {
    (parse_double(value).filter(|&it| it >= 0.0)).ok_or_else(|| invalid(value, what))
}

fn truth(value: &[u8], what: &str) -> Result<bool, Error> {
    match &*Keyword::new(value) {
        b"TRUE" | b"1" => Ok(true),
        b"FALSE" | b"0" => Ok(false),
        _ => Err(invalid(value, what)),
    }
}

impl<'a> Parser<'_, 'a> {
    /// Each name and value, or none if no attributes come next.
    fn attributes(&mut self) -> Result<Vec<[&'a [u8]; 2]>, Error> {
        let (mut ahead, mut all) = (self.scanner, Vec::new());
        if ahead.eat("=>") && ahead.eat("{") {
            self.scanner = ahead;
            while !self.scanner.eat("}") {
                self.scanner.expect("$")?;
                let name = self.argument()?;
                self.scanner.expect(":")?;
                all.push([name, self.value()?]);
                self.scanner.eat(";");
            }
        }
        Ok(all)
    }

    pub fn with_attributes(&mut self, mut node: Option<Node>) -> Parsed {
        let mut weight = None;
        for [name, value] in self.attributes()? {
            match (&*Keyword::new(name), &mut node) {
                (b"WEIGHT", _) => weight = Some(amount(value, "weight")?),
                (b"SLOP", Some(Node::And(_, proximity))) => {
                    let slop = parse_int(value).ok_or_else(|| invalid(value, "slop"))?;
                    proximity.slop = slop.try_into().ok();
                }
                (b"INORDER", Some(Node::And(_, proximity))) => {
                    proximity.is_in_order = truth(value, "inorder")?;
                }
                // Anything but an intersection already meets these.
                (b"SLOP" | b"INORDER", _) => {}
                (b"PHONETIC", _) if truth(value, "phonetic")? => return Err(unsupported(name)),
                (b"PHONETIC", _) => {}
                (_, Some(Node::Near(_, query))) => self.set_vector_option(query, name, value)?,
                _ => return Err(Error::quoting("Invalid attribute ", name, "")),
            }
        }
        Ok(match weight {
            Some(weight) => node.map(|it| Node::Weighted(weight, it.into())),
            None => node,
        })
    }

    pub fn vector_query(&self, name: &[u8], param: &[u8]) -> Result<VectorQuery, Error> {
        let field = self.field(name, "VECTOR")?;
        let field = field.map(|id| (id, self.schema.fields[id].kind, self.options.dialect()));
        let (Some((field, Kind::Vector(settings), 2..)), [b'$', param @ ..]) = (field, param)
        else {
            return Err(self.scanner.syntax_error());
        };
        let (blob, expected) = (self.options.param(param)?, settings.blob_bytes());
        if blob.len() != expected {
            return Err(format!(
                "Error parsing vector similarity query: query vector blob size ({}) does not match index's \
                 expected size ({expected}).",
                blob.len()
            )
            .into());
        }
        let mut vector = Vec::new();
        settings.number_type.decode(blob, &mut vector);
        if !vector.iter().fold(true, |all, part| all & part.is_finite()) {
            return Err(Error::new(
                "ERR a component of the query's vector is not a number",
            ));
        }
        Ok(VectorQuery {
            field,
            vector,
            yields: None,
            ef: None,
            epsilon: None,
            uses_graph: None,
        })
    }

    /// Reads what follows the `=>` of a KNN query.
    pub fn knn(&mut self) -> Result<(usize, VectorQuery), Error> {
        self.scanner.expect("[")?;
        if !self.argument()?.eq_ignore_ascii_case(b"knn") {
            return Err(self.scanner.syntax_error());
        }
        let k = count(self.value()?, "K")?;
        self.scanner.expect("@")?;
        let (name, param) = (self.scanner.name(), self.argument()?);
        let mut query = self.vector_query(&name, param)?;
        while let Some(option) = self.scanner.argument() {
            let value = self.value()?;
            self.set_vector_option(&mut query, option, value)?;
        }
        self.scanner.expect("]")?;
        for [option, value] in self.attributes()? {
            self.set_vector_option(&mut query, option, value)?;
        }
        (query.yields).get_or_insert_with(|| [b"__", &name[..], b"_score"].concat().into());
        Ok((k, query))
    }

    fn set_vector_option(
        &self,
        query: &mut VectorQuery,
        name: &[u8],
        value: &[u8],
    ) -> Result<(), Error> {
        let kind = self.schema.fields[query.field].kind;
        let has_graph = matches!(kind, Kind::Vector(vector) if vector.hnsw.is_some());
        match &*Keyword::new(name) {
            b"AS" | b"YIELD_DISTANCE_AS" if self.schema.find(value).is_some() => {
                return Err(Error::quoting(
                    "Property `",
                    value,
                    "` already exists in schema",
                ));
            }
            b"AS" | b"YIELD_DISTANCE_AS" => query.yields = Some(value.into()),
            b"EF_RUNTIME" if has_graph => query.ef = Some(count(value, "EF_RUNTIME")?),
            b"EPSILON" if has_graph => query.epsilon = Some(amount(value, "EPSILON")?),
            b"HYBRID_POLICY" => {
                query.uses_graph = Some(match &*Keyword::new(value) {
                    b"BATCHES" => true,
                    b"ADHOC_BF" => false,
                    _ => return Err(invalid(value, "HYBRID_POLICY")),
                });
            }
            // The filter is applied during the search, so a batch is the candidates that the search keeps.
            b"BATCH_SIZE" => query.ef = query.ef.max(Some(count(value, "BATCH_SIZE")?)),
            _ => {
                let before = "Error parsing vector similarity parameters: Invalid option ";
                return Err(Error::quoting(before, name, ""));
            }
        }
        Ok(())
    }
}
