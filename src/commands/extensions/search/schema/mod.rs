//! What FT.CREATE says of an index: which keys it has, and how their fields are indexed.

mod parse;
mod vector;

use ahash::AHashSet;

pub use self::vector::{Hnsw, METRICS, Metric, NUMBER_TYPES, NumberType, VectorField};
use super::expression::Expression;
use super::text::Language;
use super::value::Text;

pub type FieldId = usize;

pub struct Schema {
    /// FT.CREATE's arguments, with those of each FT.ALTER after them. This is the form in which it is saved.
    pub words: Vec<Vec<u8>>,
    pub name: Text,
    pub is_json: bool,
    pub prefixes: Vec<Text>,
    pub filter: Option<Filter>,
    pub language: Language,
    pub default_score: f64,
    pub score_field: Option<Text>,
    pub stop_words: AHashSet<Vec<u8>>,
    pub has_own_stop_words: bool,
    /// Such as NOFREQS, which FT.INFO lists.
    pub options: Vec<&'static str>,
    pub skips_initial_scan: bool,
    pub fields: Vec<Field>,
}

/// The test that a key must pass to be indexed.
pub struct Filter {
    pub text: Text,
    pub expression: Expression,
    /// The name of each column that the expression reads.
    pub inputs: Vec<Text>,
}

pub struct Field {
    /// What queries call it.
    pub name: Text,
    /// A hash's field, or a JSON path.
    pub path: Text,
    pub kind: Kind,
    pub flags: FieldFlags,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Text { weight: f64 },
    Tag { separator: Option<u8> },
    Numeric,
    Geo,
    Vector(VectorField),
}

bitflags::bitflags! {
    /// FT.CREATE and FT.INFO have these names, and FT.INFO this order.
    #[derive(Clone, Copy)]
    pub struct FieldFlags: u8 {
        const CASESENSITIVE = 1;
        const SORTABLE = 1 << 1;
        /// A sortable value keeps its letter case.
        const UNF = 1 << 2;
        const NOSTEM = 1 << 3;
        const NOINDEX = 1 << 4;
        const WITHSUFFIXTRIE = 1 << 5;
        const INDEXEMPTY = 1 << 6;
        const INDEXMISSING = 1 << 7;
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text { .. } => "TEXT",
            Self::Tag { .. } => "TAG",
            Self::Numeric => "NUMERIC",
            Self::Geo => "GEO",
            Self::Vector(_) => "VECTOR",
        }
    }
}

impl Field {
    #[inline]
    pub fn has(&self, flag: FieldFlags) -> bool {
        self.flags.contains(flag)
    }
}

impl Schema {
    pub fn find(&self, name: &[u8]) -> Option<FieldId> {
        self.fields.iter().position(|field| *field.name == *name)
    }

    /// Where a document has what a query calls `name`, which need not be in the schema.
    pub fn path_of<'a>(&'a self, name: &'a [u8]) -> &'a [u8] {
        self.find(name).map_or(name, |it| &self.fields[it].path)
    }

    #[inline]
    pub fn covers(&self, key: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| key.starts_with(prefix))
    }

    /// The text fields, with their weights.
    pub fn text_fields(&self) -> impl Iterator<Item = (FieldId, f64)> + Clone {
        let fields = self.fields.iter().enumerate();
        fields.filter_map(|(id, field)| match field.kind {
            Kind::Text { weight } => Some((id, weight)),
            _ => None,
        })
    }
}
