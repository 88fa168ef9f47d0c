//! Shows how a query was understood, for FT.EXPLAIN.

use super::{Node, Pattern, Proximity, Query, VectorQuery};
use crate::commands::extensions::search::schema::{FieldId, Schema};

struct Explainer<'a> {
    schema: &'a Schema,
    lines: Vec<String>,
    depth: usize,
}

pub fn explain(query: &Query, schema: &Schema) -> Vec<String> {
    let mut explainer = Explainer {
        schema,
        lines: Vec::new(),
        depth: 0,
    };
    match &query.knn {
        None => explainer.node(&query.root),
        Some((k, vector)) => {
            let closing = format!(" => {{K={k} nearest vectors {}}}", explainer.vector(vector));
            explainer.block("VECTOR {", [&query.root], &closing);
        }
    }
    explainer.lines
}

fn shown(pattern: &Pattern) -> String {
    let (before, text, after) = match pattern {
        Pattern::Exact(text) => ("", text, ""),
        Pattern::Stemmed(text) => ("STEMMED{", text, "}"),
        Pattern::Prefix(text) => ("PREFIX{", text, "*}"),
        Pattern::Suffix(text) => ("SUFFIX{*", text, "}"),
        Pattern::Infix(text) => ("INFIX{*", text, "*}"),
        Pattern::Wildcard(text) => ("WILDCARD{", text, "}"),
        Pattern::Fuzzy(text, _) => ("FUZZY{", text, "}"),
    };
    format!("{before}{}{after}", String::from_utf8_lossy(text))
}

impl Explainer<'_> {
    fn name(&self, field: FieldId) -> String {
        String::from_utf8_lossy(&self.schema.fields[field].name).into()
    }

    /// The fields in which words are looked for, unless those are all.
    fn scope(&self, fields: &[FieldId]) -> String {
        let names = Vec::from_iter(fields.iter().map(|&it| self.name(it)));
        match fields.len() == self.schema.text_fields().count() {
            true => String::new(),
            false => format!("@{}:", names.join("|")),
        }
    }

    fn vector(&self, query: &VectorQuery) -> String {
        let yields = query.yields.as_deref().map(String::from_utf8_lossy);
        let yields = yields.map(|name| format!(", yields distance as `{name}`"));
        format!(
            "in field @{}{}",
            self.name(query.field),
            yields.unwrap_or_default()
        )
    }

    fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push("  ".repeat(self.depth) + text.as_ref());
    }

    fn list(&mut self, opening: &str, items: impl Iterator<Item = String>) {
        self.line(opening);
        items.for_each(|item| self.line(format!("  {item}")));
        self.line("}");
    }

    fn block<'n>(
        &mut self,
        opening: &str,
        parts: impl IntoIterator<Item = &'n Node>,
        closing: &str,
    ) {
        self.line(opening);
        self.depth += 1;
        parts.into_iter().for_each(|part| self.node(part));
        self.depth -= 1;
        self.line(format!("}}{closing}"));
    }

    fn node(&mut self, node: &Node) {
        match node {
            Node::All => self.line("<WILDCARD>"),
            Node::Nothing => self.line("<empty>"),
            Node::Word(fields, pattern) => self.line(self.scope(fields) + &shown(pattern)),
            Node::Phrase(fields, words) => {
                let words = words.iter().map(|it| String::from_utf8_lossy(it).into());
                self.list(&(self.scope(fields) + "EXACT {"), words);
            }
            Node::Tags(field, patterns) => {
                self.list(
                    &format!("TAG:@{} {{", self.name(*field)),
                    patterns.iter().map(shown),
                );
            }
            Node::Numeric(field, range) => {
                let (low, name, high) = (range.start(), self.name(*field), range.end());
                self.line(format!("NUMERIC {{{low:?} <= @{name} <= {high:?}}}"));
            }
            Node::Geo(field, centre, metres) => {
                let (name, longitude, latitude) =
                    (self.name(*field), centre.longitude, centre.latitude);
                self.line(format!(
                    "GEO {name}:{{{longitude},{latitude} --> {metres} m}}"
                ));
            }
            Node::Near(radius, vector) => {
                self.line(format!(
                    "VECTOR {{within {radius} {}}}",
                    self.vector(vector)
                ));
            }
            Node::Missing(field) => self.line(format!("ISMISSING{{{}}}", self.name(*field))),
            Node::And(parts, Proximity { slop, is_in_order }) => {
                let slop = slop.map(|slop| format!(" $slop: {slop};"));
                let attributes =
                    slop.unwrap_or_default() + if *is_in_order { " $inorder: true;" } else { "" };
                let closing = (!attributes.is_empty()).then(|| format!(" => {{{attributes} }}"));
                self.block("INTERSECT {", parts, &closing.unwrap_or_default());
            }
            Node::Or(parts) => self.block("UNION {", parts, ""),
            Node::Not(part) => self.block("NOT{", [&**part], ""),
            Node::Optional(part) => self.block("OPTIONAL{", [&**part], ""),
            Node::Weighted(weight, part) => {
                self.block("{", [&**part], &format!(" => {{ $weight: {weight}; }}"));
            }
        }
    }
}
