//! KNN and range queries. The index gives candidates, each with a distance that its true one is not below. True
//! distances are then read from the keys, in that order, until no candidate is left that could be nearer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::from_fn;

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;

use super::{Distances, Matcher, VectorQuery};
use crate::commands::extensions::search::budget::READING_WORK;
use crate::commands::extensions::search::index::{Candidates, Embeddings, Target, Values};
use crate::commands::extensions::search::schema::{FieldId, Hnsw, Kind};
use crate::commands::extensions::search::source::Extracted;
use crate::commands::extensions::search::value::ordered;
use crate::commands::extensions::search::{DocId, Docs};
use crate::resp::Error;

/// Following one node's links takes about as long as scanning this many vectors.
const SCANS_PER_STEP: usize = 16;
/// The steps that a search takes to come near its target.
const APPROACH_STEPS: usize = 24;
const LEAST_RANGE_EF: usize = 32;
const MOST_FETCHED: usize = 16;

impl Matcher<'_> {
    /// Up to `k` documents within a radius, among some candidates or among all.
    pub(super) fn nearest(
        &mut self,
        query: &VectorQuery,
        docs: Option<&Docs>,
        k: usize,
        radius: f64,
    ) -> Result<Docs, Error> {
        let (Values::Vectors(embeddings), Kind::Vector(settings)) = (
            &self.index.fields[query.field].values,
            self.index.schema.fields[query.field].kind,
        ) else {
            unreachable!("the parser has checked the field's kind");
        };
        let target = embeddings.target(&query.vector);
        let hnsw = settings.hnsw.filter(|_| query.uses_graph != Some(false));
        let search = |hnsw| search_graph(embeddings, &target, docs, (query, hnsw), k, radius);
        let candidates = (hnsw.and_then(search)).unwrap_or_else(|| embeddings.scan(&target, docs));
        self.budget.spend(4 * candidates.len())?;

        let mut candidates = BinaryHeap::from_iter(candidates.into_iter().map(Reverse));
        let (mut kept, mut read, mut limit) = (BinaryHeap::new(), AHashSet::new(), radius);
        // The next candidates are fetched together. They are in reverse order.
        let mut fetched = SmallVec::<[_; MOST_FETCHED]>::new();
        loop {
            if fetched.is_empty() {
                let count = (k.saturating_sub(kept.len()).saturating_add(2)).min(MOST_FETCHED);
                let next = from_fn(|| candidates.pop()).take(count);
                fetched.extend(
                    next.map(|Reverse(it)| (f64::from(it.distance()), embeddings.doc(it.node()))),
                );
                fetched.retain(|it| may_be_within(it.0, limit));
                self.index
                    .prefetch(self.keys, fetched.iter().map(|it| it.1));
                fetched.reverse();
            }
            let Some((_, doc)) = fetched
                .pop()
                .filter(|it| k > 0 && may_be_within(it.0, limit))
            else {
                break;
            };
            self.budget.spend(READING_WORK + settings.dimensions / 8)?;
            if read.insert(doc)
                && let Some(distance) = self.distance(doc, query.field, &target)
                && distance <= limit
            {
                let sequence = self.index.docs.sequences[doc as usize];
                kept.push((ordered(distance), sequence, doc, distance.to_bits()));
                if kept.len() > k {
                    kept.pop();
                }
                if let Some(&(.., bits)) = kept.peek().filter(|_| kept.len() == k) {
                    limit = f64::from_bits(bits);
                }
            }
        }
        let found = kept
            .into_iter()
            .map(|(.., doc, bits)| (doc, f64::from_bits(bits)));
        let of_docs = AHashMap::from_iter(found);
        let mut docs = Vec::from_iter(of_docs.keys().copied());
        docs.sort_unstable();
        let named = query.yields.clone().map(|name| Distances { name, of_docs });
        self.found.distances.extend(named);
        Ok(docs.into_iter().collect())
    }

    fn distance(&self, doc: DocId, field: FieldId, target: &Target) -> Option<f64> {
        self.index.read(self.keys, doc, |source| {
            match source.extract(&self.index.schema.fields[field]) {
                Ok(Some(Extracted::Numbers(vectors))) => Some(target.distance(&vectors)),
                _ => None,
            }
        })?
    }
}

fn may_be_within(bound: f64, limit: f64) -> bool {
    bound <= limit || bound.is_nan()
}

/// Returns `None` where a scan is as quick, or the graph gives no good answer.
fn search_graph(
    embeddings: &Embeddings,
    target: &Target,
    docs: Option<&Docs>,
    (query, hnsw): (&VectorQuery, Hnsw),
    k: usize,
    radius: f64,
) -> Option<Candidates> {
    let all = embeddings.doc_count.max(1);
    let wanted = docs.map_or(all, |it| it.len() as usize).clamp(1, all);
    let most_steps = match query.uses_graph {
        Some(true) => usize::MAX,
        _ => wanted * embeddings.len().div_ceil(all) / SCANS_PER_STEP,
    };
    let least = if radius.is_finite() {
        LEAST_RANGE_EF
    } else {
        k
    };
    let mut ef = (query.ef.unwrap_or(hnsw.ef_runtime).max(least))
        .saturating_mul(embeddings.len().div_ceil(all));
    let reach = radius + radius * query.epsilon.unwrap_or(hnsw.epsilon);
    loop {
        // The search passes through the documents that the filter refuses too.
        if (ef.saturating_mul(all) / wanted).saturating_add(APPROACH_STEPS) > most_steps {
            return None;
        }
        let found = embeddings.search(target, docs, ef, most_steps)?;
        if !radius.is_finite() || f64::from(found.last()?.distance()) > reach {
            return Some(found);
        }
        ef *= 4;
    }
}
