//! The order of FT.SEARCH's results, and how a shard picks its first ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::gather::Found;
use crate::commands::extensions::search::DocId;
use crate::commands::extensions::search::budget::{Budget, READING_WORK};
use crate::commands::extensions::search::index::{Column, Index, Values};
use crate::commands::extensions::search::query::Distances;
use crate::commands::extensions::search::schema::{FieldFlags, FieldId};
use crate::commands::extensions::search::value::{Direction, Text, Value, ordered};
use crate::resp::Error;

const MISSING: u64 = u64::MAX;

/// A match's place in the order of all shards' matches. The fields are compared in turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// The score or the number to sort by, or else the first bytes of the text.
    lead: u64,
    text: Option<SortText>,
    /// In a KNN query.
    pub distance: Option<u64>,
    tie: u64,
    pub sequence: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortText {
    Ascending(Text),
    Descending(Reverse<Text>),
    Missing,
}

/// What a match is ordered by.
#[derive(Clone, Copy)]
pub enum SortKey<'k> {
    Score,
    Distance(&'k Distances),
    Number(&'k Column),
    Text(FieldId),
}

impl<'k> SortKey<'k> {
    pub fn named(name: &[u8], index: &'k Index, distances: &'k [Distances]) -> Result<Self, Error> {
        if let Some(distances) = distances.iter().find(|it| *it.name == *name) {
            return Ok(Self::Distance(distances));
        }
        let field = index.schema.find(name);
        let field = field
            .ok_or_else(|| Error::quoting("Property `", name, "` not loaded nor in schema"))?;
        Ok(match &index.fields[field].values {
            Values::Numbers(numbers) => Self::Number(&numbers.column),
            _ => Self::Text(field),
        })
    }

    /// The value that WITHSORTKEYS shows.
    pub fn value(self, found: &Found, doc: DocId) -> Value {
        let number = match self {
            Self::Score => None,
            Self::Distance(distances) => distances.of_docs.get(&doc).copied(),
            Self::Number(column) => column.first(doc),
            Self::Text(id) => {
                let field = &found.index.schema.fields[id];
                return match found.index.fields[id].sort_key(doc) {
                    Some(text) => Value::of_text(text),
                    None if field.has(FieldFlags::SORTABLE) => Value::Missing,
                    None => (found.read(doc, |it| it.get_text(&field.path, 1))).unwrap_or_default(),
                };
            }
        };
        number.map_or(Value::Missing, Value::Number)
    }
}

/// A text's first bytes as a number, which sorts as the text does or ties.
fn lead_of(text: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    let len = text.len().min(8);
    bytes[..len].copy_from_slice(&text[..len]);
    u64::from_be_bytes(bytes)
}

/// The first `most` matches, each with its place among all.
pub fn first_matches(
    found: &Found,
    key: SortKey,
    direction: Direction,
    most: usize,
    budget: &mut Budget,
) -> Result<Vec<(Rank, usize, DocId)>, Error> {
    let flip = if direction == Direction::Descending {
        u64::MAX
    } else {
        0
    };
    let sequences = &found.index.docs.sequences;
    let is_simple = found.query.knn.is_none() && !matches!(key, SortKey::Text(_));
    let mut kept = BinaryHeap::<(Rank, usize, DocId)>::with_capacity(most.min(128) + 1);
    // Most matches are ruled out by these two numbers of the last one kept.
    let mut bar = (u64::MAX, u64::MAX);
    for (place, doc) in found.matches.docs.iter().enumerate() {
        let mut text = None;
        let lead = match key {
            SortKey::Score => !ordered(found.score(place, doc)),
            SortKey::Number(column) => column.first(doc).map_or(MISSING, |it| ordered(it) ^ flip),
            SortKey::Text(id) if let Some(own) = found.index.fields[id].sort_key(doc) => {
                lead_of(own) ^ flip
            }
            _ => match text.insert(key.value(found, doc)) {
                Value::Number(number) => ordered(*number) ^ flip,
                Value::Text(own) => {
                    budget.spend(READING_WORK)?;
                    lead_of(own) ^ flip
                }
                _ => MISSING,
            },
        };
        let sequence = sequences[doc as usize];
        if (lead, if is_simple { sequence ^ flip } else { 0 }) > bar {
            continue;
        }
        let text = matches!(key, SortKey::Text(_)).then(|| {
            match text.unwrap_or_else(|| key.value(found, doc)) {
                Value::Text(text) if flip == 0 => SortText::Ascending(text),
                Value::Text(text) => SortText::Descending(Reverse(text)),
                _ => SortText::Missing,
            }
        });
        let distance = found.knn_distance(doc).map(ordered);
        kept.push((
            Rank {
                lead,
                text,
                distance,
                tie: sequence ^ flip,
                sequence,
            },
            place,
            doc,
        ));
        if kept.len() > most {
            kept.pop();
        }
        if let Some((last, ..)) = kept.peek().filter(|_| kept.len() == most) {
            bar = (last.lead, if is_simple { last.tie } else { 0 });
        }
    }
    Ok(kept.into_vec())
}
