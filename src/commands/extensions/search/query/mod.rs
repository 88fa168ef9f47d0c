//! Queries: their syntax, and how one shard finds and scores the documents that match.

mod attributes;
mod expansion;
mod explain;
mod fields;
mod matching;
mod nearest;
mod options;
mod parse;
mod proximity;
mod scanner;
mod scoring;

use std::ops::RangeInclusive;

use smallvec::SmallVec;

pub use self::explain::explain;
pub use self::matching::{Distances, Matcher, Matches};
pub use self::options::QueryOptions;
pub use self::scanner::may_have_words;
pub use self::scoring::{Scorer, Statistics};
use super::schema::FieldId;
use super::value::Text;
use crate::store::types::geo::Point;

pub struct Query {
    pub root: Node,
    /// Keeps only the nearest of the documents that match.
    pub knn: Option<(usize, VectorQuery)>,
    /// Whether any part is about text, which is what gives scores.
    pub has_words: bool,
}

pub type FieldIds = SmallVec<[FieldId; 4]>;

pub enum Node {
    All,
    Nothing,
    Word(FieldIds, Pattern),
    /// Whole words, one after another.
    Phrase(FieldIds, Vec<Text>),
    Tags(FieldId, Vec<Pattern>),
    Numeric(FieldId, RangeInclusive<f64>),
    /// Within so many metres of a point.
    Geo(FieldId, Point, f64),
    /// Within a distance of a vector.
    Near(f64, Box<VectorQuery>),
    Missing(FieldId),
    And(Vec<Node>, Proximity),
    Or(Vec<Node>),
    Not(Box<Node>),
    /// Matches everything, and adds to the score where its part matches.
    Optional(Box<Node>),
    Weighted(f64, Box<Node>),
}

/// What a word or a tag must be like. The text has been folded as its field's terms are.
pub enum Pattern {
    Exact(Text),
    /// The word, or any other that has its stem.
    Stemmed(Text),
    Prefix(Text),
    Suffix(Text),
    Infix(Text),
    /// With `*` and `?`, in the form that `glob::matches` takes.
    Wildcard(Text),
    /// Within so many edits.
    Fuzzy(Text, usize),
}

/// How close together the words of an intersection must be.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Proximity {
    /// How many other words may lie among them.
    pub slop: Option<usize>,
    pub is_in_order: bool,
}

pub struct VectorQuery {
    pub field: FieldId,
    pub vector: Vec<f64>,
    /// The name by which results give their distance.
    pub yields: Option<Text>,
    pub ef: Option<usize>,
    pub epsilon: Option<f64>,
    /// Whether the graph is used, if the query has said.
    pub uses_graph: Option<bool>,
}
