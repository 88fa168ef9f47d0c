//! Scores the documents that match. How rare a term is, and how long documents are, is counted over all shards.

use ahash::AHashMap;

use super::Matches;
use crate::commands::extensions::search::budget::Budget;
use crate::commands::extensions::search::index::{Index, TermId};
use crate::commands::extensions::search::schema::{FieldId, Kind};
use crate::commands::extensions::search::value::Text;
use crate::commands::extensions::search::words::unsupported;
use crate::commands::extensions::search::{DocId, Docs};
use crate::resp::Error;

/// BM25's usual parameters: how soon repeats of a term stop counting, and how much a document's length matters.
const K1: f64 = 1.2;
const B: f64 = 0.75;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scorer {
    Bm25,
    /// Relative to the count of the document's commonest term.
    TfIdf,
    /// Relative to the document's length.
    TfIdfByLength,
    DocScore,
}

impl Scorer {
    pub fn named(name: &[u8]) -> Result<Self, Error> {
        match name {
            b"BM25STD" | b"BM25" => Ok(Self::Bm25),
            b"TFIDF" => Ok(Self::TfIdf),
            b"TFIDF.DOCNORM" => Ok(Self::TfIdfByLength),
            b"DOCSCORE" => Ok(Self::DocScore),
            b"DISMAX" | b"HAMMING" | b"BM25STD.NORM" | b"BM25STD.TANH" => Err(unsupported(name)),
            _ => Err(Error::quoting("No such scorer ", name, "")),
        }
    }
}

/// What is scored as one term. As in RediSearch, a word that is found as it was written counts twice: once by
/// itself, and once among the inflections of its stem.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum TermKey {
    Word(Text),
    /// A word that is the stem of the one that was asked for.
    Stem(Text),
    /// All other words that have this stem.
    Inflections(Text),
}

pub(super) struct ScoredTerm {
    pub key: TermKey,
    pub terms: Vec<(FieldId, TermId)>,
    /// The documents to whose scores it adds.
    pub docs: Docs,
    /// How many of this shard's documents have it.
    pub doc_count: u64,
    pub weight: f64,
}

#[derive(Default)]
pub struct Statistics {
    docs: u64,
    total_length: f64,
    doc_counts: AHashMap<TermKey, u64>,
}

/// Finds documents in a sorted list, when they are asked for in order.
struct Cursor<'a> {
    docs: &'a [DocId],
    at: usize,
}

impl Cursor<'_> {
    #[inline]
    fn place_of(&mut self, doc: DocId) -> usize {
        if self.docs.get(self.at + 1) == Some(&doc) {
            self.at += 1;
            return self.at;
        }
        let mut reach = 1;
        while self.docs.get(self.at + reach).is_some_and(|&it| it < doc) {
            reach *= 2;
        }
        let window = &self.docs[self.at..self.docs.len().min(self.at + reach)];
        self.at += window.partition_point(|&it| it < doc);
        self.at
    }
}

impl Statistics {
    pub fn add(&mut self, index: &Index, matches: &Matches) {
        self.docs += index.docs.all.len();
        self.total_length += index.docs.total_length;
        let counts = matches
            .terms
            .iter()
            .flatten()
            .map(|it| (&it.key, it.doc_count));
        for (key, count) in AHashMap::from_iter(counts) {
            *self.doc_counts.entry(key.clone()).or_default() += count;
        }
    }

    /// The score of each match, in the order of their numbers. Returns `None` if no terms were gathered.
    pub fn scores(
        &self,
        index: &Index,
        matches: &Matches,
        scorer: Scorer,
        budget: &mut Budget,
    ) -> Result<Option<Vec<f64>>, Error> {
        let Some(scored) = &matches.terms else {
            return Ok(None);
        };
        let docs = Vec::from_iter(&matches.docs);
        let cursor = || Cursor { docs: &docs, at: 0 };
        let (mut scores, mut counts) = (vec![0.0; docs.len()], vec![0.0; docs.len()]);
        let per_length = K1 * B * self.docs as f64 / self.total_length.max(f64::MIN_POSITIVE);
        let counts_repeats = !index.schema.options.contains(&"NOFREQS");
        let mut places = Vec::new();
        for term in scored {
            let counted = &term.docs & &matches.docs;
            budget.spend(2 * counted.len() as usize)?;
            for &(field, id) in &term.terms {
                let postings = index.fields[field].terms().postings(id);
                let (weight, mut cursor) = (weight_of(index, field), cursor());
                let both = (term.terms.len() > 1).then(|| &*postings.docs() & &counted);
                both.as_ref().unwrap_or(&counted).iter().for_each(|doc| {
                    let place = cursor.place_of(doc);
                    places.extend((counts[place] == 0.0).then_some(place));
                    counts[place] += weight
                        * f64::from(if counts_repeats {
                            postings.count(doc)
                        } else {
                            1
                        });
                });
            }
            let rarity = term.weight * self.rarity(&term.key, scorer);
            for place in places.drain(..) {
                let count = std::mem::take(&mut counts[place]);
                let length = f64::from(index.docs.lengths[docs[place] as usize]);
                scores[place] += match scorer {
                    Scorer::Bm25 => {
                        rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B) + per_length * length)
                    }
                    _ => rarity * count,
                };
            }
        }
        for (score, &doc) in scores.iter_mut().zip(&docs) {
            let divisor = match scorer {
                Scorer::TfIdf => {
                    budget.spend(index.docs.lengths[doc as usize].min(1e6) as usize)?;
                    highest_count(index, doc)
                }
                Scorer::TfIdfByLength => index.docs.lengths[doc as usize].into(),
                _ => 1.0,
            };
            *score *= f64::from(index.docs.scores[doc as usize]) / divisor.max(f64::MIN_POSITIVE);
        }
        Ok(Some(scores))
    }

    /// The inverse document frequency.
    fn rarity(&self, key: &TermKey, scorer: Scorer) -> f64 {
        let (all, with_term) = (self.docs as f64, self.doc_counts[key] as f64);
        match scorer {
            Scorer::Bm25 => (1.0 + (all - with_term + 0.5) / (with_term + 0.5)).ln(),
            _ => (1.0 + (all + 1.0) / with_term).log2().floor(),
        }
    }
}

fn weight_of(index: &Index, field: FieldId) -> f64 {
    match index.schema.fields[field].kind {
        Kind::Text { weight } => weight,
        _ => 0.0,
    }
}

fn highest_count(index: &Index, doc: DocId) -> f64 {
    let of_field =
        |(id, weight): (FieldId, f64)| weight * index.fields[id].terms().highest_count(doc) as f64;
    index.schema.text_fields().map(of_field).fold(0.0, f64::max)
}
