//! Finds the documents of one shard that match a query, as set operations on bitmaps.

use std::ops::RangeInclusive;

use ahash::AHashMap;
use roaring::MultiOps;

use super::expansion::{Expansion, expand};
use super::scoring::{ScoredTerm, TermKey};
use super::{FieldIds, Node, Pattern, Proximity, Query, QueryOptions};
use crate::commands::extensions::search::budget::{Budget, READING_WORK};
use crate::commands::extensions::search::index::{Index, Numbers, TermId, Values};
use crate::commands::extensions::search::schema::{FieldFlags, FieldId};
use crate::commands::extensions::search::value::Text;
use crate::commands::extensions::search::{DocId, Docs};
use crate::resp::Error;
use crate::store::keyspace::IndexedKeys;
use crate::store::types::geo::Point;

/// A little less than the length of a degree of latitude.
const METRES_PER_DEGREE: f64 = 111_000.0;

/// The distances that a vector query has found, and the name by which results give them.
pub struct Distances {
    pub name: Text,
    pub of_docs: AHashMap<DocId, f64>,
}

#[derive(Default)]
pub struct Matches {
    pub docs: Docs,
    /// Those of a KNN query come last.
    pub distances: Vec<Distances>,
    /// The terms that add to scores, if those are wanted.
    pub(super) terms: Option<Vec<ScoredTerm>>,
}

pub struct Matcher<'m> {
    pub(super) index: &'m Index,
    pub(super) keys: IndexedKeys<'m>,
    pub(super) budget: &'m mut Budget,
    pub(super) found: Matches,
    options: &'m QueryOptions<'m, 'm>,
}

/// Building a bitmap is quickest from documents in order, or from plain bits.
fn bitmap_of(mut docs: Vec<DocId>, slots: usize) -> Docs {
    if docs.len() * 256 < slots {
        docs.sort_unstable();
        return docs.into_iter().collect();
    }
    let mut bits = vec![0u8; slots.div_ceil(8)];
    (docs.into_iter()).for_each(|doc| bits[doc as usize / 8] |= 1 << (doc % 8));
    Docs::from_lsb0_bytes(0, &bits)
}

impl Node {
    /// Whether it is cheaper for fewer candidates, and so is better left until the rest of an intersection is known.
    fn prefers_candidates(&self) -> bool {
        matches!(
            self,
            Self::Numeric(..) | Self::Geo(..) | Self::Near(..) | Self::Not(_)
        )
    }
}

impl<'m> Matcher<'m> {
    pub fn find(
        (index, keys): (&'m Index, IndexedKeys<'m>),
        (query, options): (&Query, &'m QueryOptions),
        is_scoring: bool,
        budget: &'m mut Budget,
    ) -> Result<Matches, Error> {
        let mut matcher = Self {
            index,
            keys,
            budget,
            found: Matches::default(),
            options,
        };
        matcher.found.terms = is_scoring.then(Vec::new);
        let named =
            |names: &[&[u8]]| Docs::from_iter(names.iter().filter_map(|it| index.docs.find(it)));
        let named = options.in_keys.map(named);
        let mut docs = matcher.among(&query.root, named.as_ref())?;
        if keys.database.has_invalidated_keys() {
            matcher.budget.spend(READING_WORK * docs.len() as usize)?;
            docs.retain(|doc| keys.entry(index.docs.key(doc)).is_some());
        }
        if let Some((k, vector)) = &query.knn {
            let is_all = docs.len() == index.docs.all.len();
            docs = matcher.nearest(vector, (!is_all).then_some(&docs), *k, f64::INFINITY)?;
        }
        matcher.found.docs = docs;
        Ok(matcher.found)
    }

    /// The documents that match, among some candidates or among all.
    fn among(&mut self, node: &Node, candidates: Option<&Docs>) -> Result<Docs, Error> {
        let everything = || candidates.unwrap_or(&self.index.docs.all).clone();
        let scored_before = self.found.terms.as_ref().map_or(0, Vec::len);
        let mut docs = match node {
            Node::All => everything(),
            Node::Nothing => Docs::new(),
            Node::Word(fields, pattern) => self.word(fields, pattern)?,
            Node::Phrase(fields, words) => {
                let word = |text: &Text| Node::Word(fields.clone(), Pattern::Exact(text.clone()));
                self.intersect(
                    &Vec::from_iter(words.iter().map(word)),
                    Proximity::PHRASE,
                    candidates,
                )?
            }
            Node::Tags(field, patterns) => {
                let mut terms = Vec::new();
                for pattern in patterns {
                    terms.extend(
                        self.expand(*field, pattern)?
                            .into_iter()
                            .map(|it| (*field, it)),
                    );
                }
                self.docs_with(&terms)
            }
            Node::Numeric(field, range) => self.numeric(*field, range, candidates),
            Node::Geo(field, centre, radius) => self.geo(*field, *centre, *radius, candidates)?,
            Node::Near(radius, vector) => self.nearest(vector, candidates, usize::MAX, *radius)?,
            Node::Missing(field) => everything() - &self.index.fields[*field].present,
            Node::And(parts, proximity) => self.intersect(parts, *proximity, candidates)?,
            Node::Or(parts) => {
                let mut docs = Docs::new();
                for part in parts {
                    docs |= self.among(part, candidates)?;
                }
                docs
            }
            Node::Not(part) => {
                let (all, terms) = (everything(), self.found.terms.take());
                let excluded = self.among(part, candidates)?;
                self.found.terms = terms;
                all - excluded
            }
            Node::Optional(part) => {
                let all = everything();
                self.among(part, candidates).map(|_| all)?
            }
            Node::Weighted(_, part) => self.among(part, candidates)?,
        };
        candidates.into_iter().for_each(|it| docs &= it);
        let scored = self.found.terms.as_deref_mut().unwrap_or_default();
        for term in &mut scored[scored_before..] {
            match node {
                Node::Weighted(weight, _) => term.weight *= weight,
                Node::And(..) | Node::Phrase(..) => term.docs &= &docs,
                _ => break,
            }
        }
        self.budget.spend(16 + self.index.docs.slots() / 256)?;
        Ok(docs)
    }

    fn intersect(
        &mut self,
        parts: &[Node],
        proximity: Proximity,
        candidates: Option<&Docs>,
    ) -> Result<Docs, Error> {
        let mut docs = None;
        for is_late in [false, true] {
            for part in parts.iter().filter(|it| it.prefers_candidates() == is_late) {
                docs = Some(self.among(part, docs.as_ref().or(candidates))?);
            }
        }
        let mut docs = docs.unwrap_or_default();
        if proximity != Proximity::default() && !docs.is_empty() {
            self.keep_close(&mut docs, parts, proximity)?;
        }
        Ok(docs)
    }

    /// Keeps the documents in which the parts that are words lie close together in some field.
    fn keep_close(
        &mut self,
        docs: &mut Docs,
        parts: &[Node],
        proximity: Proximity,
    ) -> Result<(), Error> {
        let mut close = Docs::new();
        for (field, _) in self.index.schema.text_fields() {
            let mut words = Vec::new();
            for part in parts {
                words.extend(self.terms_in(field, part)?);
            }
            if words.len() < 2 {
                return Ok(());
            }
            if words.iter().any(Expansion::is_empty) {
                continue;
            }
            words.iter_mut().for_each(|terms| terms.sort_unstable());
            let terms = self.index.fields[field].terms();
            for doc in &*docs {
                let text = terms.of_doc(doc);
                self.budget.spend(8 + text.len() * words.len())?;
                if proximity.holds(text, &words) {
                    close.insert(doc);
                }
            }
            *docs -= &close;
            if docs.is_empty() {
                break;
            }
        }
        if self.index.schema.text_fields().next().is_some() {
            *docs = close;
        }
        Ok(())
    }

    /// The terms of a field that may stand for a part, if that is a word or a choice of words.
    fn terms_in(&mut self, field: FieldId, part: &Node) -> Result<Option<Expansion>, Error> {
        match part {
            Node::Word(fields, _) if !fields.contains(&field) => Ok(Some(Expansion::new())),
            Node::Word(_, pattern) => {
                let keys = self.keys_for(&[field], pattern)?;
                Ok(Some(
                    keys.iter()
                        .filter_map(|it| self.terms_of(field, it))
                        .flatten()
                        .collect(),
                ))
            }
            Node::Weighted(_, part) => self.terms_in(field, part),
            Node::Or(parts) => {
                let each = parts.iter().map(|it| self.terms_in(field, it));
                let each = each.collect::<Result<Option<Vec<_>>, _>>()?;
                Ok(each.map(|lists| lists.into_iter().flatten().collect()))
            }
            _ => Ok(None),
        }
    }

    fn expand(&mut self, field: FieldId, pattern: &Pattern) -> Result<Expansion, Error> {
        let terms = self.index.fields[field].terms();
        expand(pattern, terms, &self.options.settings, self.budget)
    }

    fn docs_with(&self, terms: &[(FieldId, TermId)]) -> Docs {
        let postings =
            |&(field, term): &(FieldId, _)| self.index.fields[field].terms().postings(term);
        let bitmaps = Vec::from_iter(terms.iter().map(|it| postings(it).docs()));
        bitmaps.iter().map(|it| &**it).union()
    }

    /// What a pattern stands for in these fields.
    fn keys_for(&mut self, fields: &[FieldId], pattern: &Pattern) -> Result<Vec<TermKey>, Error> {
        let mut keys = Vec::new();
        if let Pattern::Exact(word) | Pattern::Stemmed(word) = pattern {
            keys.push(TermKey::Word(word.clone()));
        } else {
            for &field in fields {
                let terms = self.index.fields[field].terms();
                let found = self.expand(field, pattern)?.into_iter();
                keys.extend(found.map(|it| TermKey::Word(Text::from_slice(terms.text(it)))));
            }
            keys.sort_unstable();
            keys.dedup();
        }
        if let Pattern::Stemmed(word) = pattern {
            let language = self.options.language.unwrap_or(self.index.schema.language);
            let stem = Text::from_slice(&language.stem(word));
            keys.extend((stem != *word).then(|| TermKey::Stem(stem.clone())));
            keys.push(TermKey::Inflections(stem));
        }
        Ok(keys)
    }

    fn terms_of(&self, field: FieldId, key: &TermKey) -> Option<Expansion> {
        let terms = self.index.fields[field].terms();
        match key {
            TermKey::Word(word) => terms.find(word).map(|it| [it][..].into()),
            _ if self.index.schema.fields[field].has(FieldFlags::NOSTEM) => None,
            TermKey::Stem(stem) => terms.find(stem).map(|it| [it][..].into()),
            TermKey::Inflections(stem) => Some(terms.with_stem(stem).into()),
        }
    }

    fn word(&mut self, fields: &FieldIds, pattern: &Pattern) -> Result<Docs, Error> {
        let text_fields = self.index.schema.text_fields().map(|it| it.0);
        let mut all = Docs::new();
        // How rare a term is depends on all fields, and not only on those that are searched.
        let is_scoring = self.found.terms.is_some();
        let known = FieldIds::from_iter(text_fields.filter(|it| is_scoring || fields.contains(it)));
        for key in self.keys_for(&known, pattern)? {
            let in_field = |&field: &FieldId| {
                (self.terms_of(field, &key).into_iter().flatten()).map(move |term| (field, term))
            };
            let everywhere = Vec::from_iter(known.iter().flat_map(in_field));
            let terms = Vec::from_iter(
                everywhere
                    .iter()
                    .copied()
                    .filter(|it| fields.contains(&it.0)),
            );
            let docs = self.docs_with(&terms);
            let doc_count = match everywhere.len() == terms.len() {
                true => docs.len(),
                false => self.docs_with(&everywhere).len(),
            };
            all |= &docs;
            self.budget.spend(32 + docs.len() as usize / 16)?;
            if let Some(scored) = self.found.terms.as_mut().filter(|_| doc_count > 0) {
                self.budget.hold(docs.serialized_size())?;
                scored.push(ScoredTerm {
                    key,
                    terms,
                    docs,
                    doc_count,
                    weight: 1.0,
                });
            }
        }
        Ok(all)
    }

    /// The documents that have a number in a range. Few candidates are tested one by one.
    fn in_range(
        &self,
        numbers: &Numbers,
        range: &RangeInclusive<f64>,
        candidates: Option<&Docs>,
    ) -> Docs {
        let most = candidates.map_or(usize::MAX, |it| it.len() as usize);
        let found = Vec::from_iter(numbers.within(range).take(most));
        match candidates.filter(|_| found.len() == most) {
            None => bitmap_of(found, self.index.docs.slots()),
            Some(candidates) => {
                let mut docs = candidates.clone();
                docs.retain(|doc| numbers.column.get(doc).iter().any(|it| range.contains(it)));
                docs
            }
        }
    }

    fn numeric(
        &self,
        field: FieldId,
        range: &RangeInclusive<f64>,
        candidates: Option<&Docs>,
    ) -> Docs {
        let Values::Numbers(numbers) = &self.index.fields[field].values else {
            unreachable!("the parser has checked the field's kind");
        };
        self.in_range(numbers, range, candidates)
    }

    fn geo(
        &mut self,
        field: FieldId,
        centre: Point,
        radius: f64,
        candidates: Option<&Docs>,
    ) -> Result<Docs, Error> {
        let Values::Points {
            latitudes,
            longitudes,
        } = &self.index.fields[field].values
        else {
            unreachable!("the parser has checked the field's kind");
        };
        let reach = radius / METRES_PER_DEGREE;
        let band = centre.latitude - reach..=centre.latitude + reach;
        // A degree of longitude is shortest at the band's edge that is nearer to a pole.
        let narrowing = (centre.latitude.abs() + reach).min(90.0).to_radians().cos();
        let is_near = |(&longitude, &latitude): (&f64, &f64)| {
            let apart = (longitude - centre.longitude).abs();
            apart.min(360.0 - apart) * narrowing <= reach * std::f64::consts::FRAC_PI_2
                && centre.distance(Point {
                    longitude,
                    latitude,
                }) <= radius
        };
        let mut docs = self.in_range(latitudes, &band, candidates);
        self.budget.spend(4 * docs.len() as usize)?;
        docs.retain(|doc| (longitudes.get(doc).iter().zip(latitudes.column.get(doc))).any(is_near));
        Ok(docs)
    }
}
