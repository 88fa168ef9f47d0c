//! The inverted index of a text or a tag field. It also keeps each document's terms in order, which gives the
//! positions for phrases, and says what to remove when the document changes.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use ahash::AHashMap;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::postings::Postings;
use super::table::TREE_ITEM_BYTES;
use super::{capacity_bytes, shed_items, slot};
use crate::commands::extensions::search::DocId;
use crate::commands::extensions::search::text::Language;

pub type TermId = u32;
/// Lies between the values of a document that has several, so that no phrase spans them.
pub const GAP: TermId = TermId::MAX;
/// As in RediSearch, a shorter word has no stem.
const SHORTEST_STEMMED: usize = 4;

type TermIds = SmallVec<[TermId; 4]>;

#[derive(Default)]
struct Term {
    text: Arc<[u8]>,
    postings: Postings,
}

#[derive(Default)]
pub struct Terms {
    terms: Vec<Term>,
    free: Vec<TermId>,
    by_text: HashTable<TermId>,
    hasher: ahash::RandomState,
    in_order: BTreeSet<Arc<[u8]>>,
    /// The terms that have a stem, and are not that stem themselves.
    by_stem: AHashMap<Box<[u8]>, TermIds>,
    by_doc: Vec<TermIds>,
    /// The memory that the items of these collections own.
    owned_bytes: usize,
    /// How many pairs of a term and a document there are.
    pub records: usize,
}

/// Gathers a document's terms.
pub struct TermList<'a> {
    terms: &'a mut Terms,
    language: Option<Language>,
    ids: Vec<TermId>,
}

impl TermList<'_> {
    pub fn begin_value(&mut self) {
        self.ids.extend((!self.ids.is_empty()).then_some(GAP));
    }

    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        let id = self.terms.find(text);
        (self.ids).push(id.unwrap_or_else(|| self.terms.add(text, self.language)));
    }
}

fn stem_of(text: &[u8], language: Option<Language>) -> Option<Box<[u8]>> {
    let stem = language
        .filter(|_| text.len() >= SHORTEST_STEMMED)?
        .stem(text);
    (*stem != *text).then(|| stem.into())
}

/// Sorts terms, and gives each with how often it comes.
fn counted(ids: &mut [TermId]) -> impl Iterator<Item = (TermId, usize)> {
    ids.sort_unstable();
    let runs = ids.chunk_by(PartialEq::eq).map(|run| (run[0], run.len()));
    runs.filter(|&(id, _)| id != GAP)
}

fn heap_bytes(ids: &TermIds) -> usize {
    usize::from(ids.spilled()) * size_of::<TermId>() * ids.capacity()
}

impl Terms {
    pub fn len(&self) -> usize {
        self.by_text.len()
    }

    pub(super) fn bytes(&self) -> usize {
        let lists = capacity_bytes(&self.terms) + capacity_bytes(&self.by_doc);
        let stems = self.by_stem.capacity() * size_of::<(Box<[u8]>, TermIds)>();
        let order = TREE_ITEM_BYTES * self.in_order.len();
        lists + stems + order + self.by_text.allocation_size() + self.owned_bytes
    }

    pub(super) fn shed(&mut self) -> bool {
        shed_items(&mut self.by_doc)
            && shed_items(&mut self.terms)
            && (0..2048).any(|_| self.in_order.pop_last().is_none())
    }

    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<TermId> {
        let is_it = |&id: &TermId| self.text(id) == text;
        self.by_text
            .find(self.hasher.hash_one(text), is_it)
            .copied()
    }

    #[inline]
    pub fn text(&self, id: TermId) -> &[u8] {
        &self.terms[id as usize].text
    }

    #[inline]
    pub fn postings(&self, id: TermId) -> &Postings {
        &self.terms[id as usize].postings
    }

    pub fn with_stem(&self, stem: &[u8]) -> &[TermId] {
        self.by_stem.get(stem).map_or(&[], |ids| ids)
    }

    pub fn in_order_from(&self, first: &[u8]) -> impl Iterator<Item = &[u8]> + use<'_> {
        let range = (Bound::Included(first), Bound::Unbounded);
        self.in_order.range::<[u8], _>(range).map(|text| &**text)
    }

    #[inline]
    pub fn of_doc(&self, doc: DocId) -> &[TermId] {
        self.by_doc.get(doc as usize).map_or(&[], |ids| ids)
    }

    pub(super) fn word_count(&self, doc: DocId) -> usize {
        self.of_doc(doc).iter().filter(|&&id| id != GAP).count()
    }

    /// How often the document has its commonest term.
    pub fn highest_count(&self, doc: DocId) -> usize {
        let mut ids = self.of_doc(doc).to_vec();
        counted(&mut ids).map(|(_, count)| count).max().unwrap_or(0)
    }

    /// Gives a document the terms that `fill` lists. A field's terms are all stemmed in one language, or not at all.
    pub(super) fn set(
        &mut self,
        doc: DocId,
        language: Option<Language>,
        fill: impl FnOnce(&mut TermList),
    ) {
        let mut list = TermList {
            terms: self,
            language,
            ids: Vec::with_capacity(32),
        };
        fill(&mut list);
        let mut new = list.ids;
        let kept = slot(&mut self.by_doc, doc, TermIds::new());
        let mut old = std::mem::replace(kept, TermIds::from_slice(&new));
        self.owned_bytes += heap_bytes(kept);
        self.owned_bytes -= heap_bytes(&old);
        for (id, count) in counted(&mut old) {
            self.records -= 1;
            self.change_postings(id, |postings| postings.remove(doc, count));
        }
        for (id, count) in counted(&mut new) {
            self.records += 1;
            self.change_postings(id, |postings| postings.insert(doc, count));
        }
        for (id, _) in counted(&mut old) {
            if self.postings(id).is_empty() {
                self.remove(id, language);
            }
        }
    }

    #[inline]
    fn change_postings(&mut self, id: TermId, change: impl FnOnce(&mut Postings)) {
        let postings = &mut self.terms[id as usize].postings;
        self.owned_bytes -= postings.heap_bytes();
        change(postings);
        self.owned_bytes += postings.heap_bytes();
    }

    fn add(&mut self, text: &[u8], language: Option<Language>) -> TermId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.terms.push(Term::default());
            self.terms.len() as TermId - 1
        });
        let text = Arc::<[u8]>::from(text);
        self.terms[id as usize].text = Arc::clone(&text);
        let hash = |&id: &TermId| self.hasher.hash_one(&*self.terms[id as usize].text);
        self.by_text.insert_unique(hash(&id), id, hash);
        if let Some(stem) = stem_of(&text, language) {
            self.by_stem.entry(stem).or_default().push(id);
        }
        self.owned_bytes += text_bytes(&text);
        self.in_order.insert(text);
        id
    }

    fn remove(&mut self, id: TermId, language: Option<Language>) {
        let Term { text, postings } = std::mem::take(&mut self.terms[id as usize]);
        self.owned_bytes -= text_bytes(&text) + postings.heap_bytes();
        if let Ok(found) = (self.by_text).find_entry(self.hasher.hash_one(&*text), |&it| it == id) {
            found.remove();
        }
        if let Some(stem) = stem_of(&text, language)
            && let Some(ids) = self.by_stem.get_mut(&stem)
        {
            ids.retain(|it| *it != id);
            if ids.is_empty() {
                self.by_stem.remove(&stem);
            }
        }
        self.in_order.remove(&text);
        self.free.push(id);
    }
}

/// A term's text with its counts of references, rounded up as an allowance for its stem.
fn text_bytes(text: &[u8]) -> usize {
    (16 + text.len()).next_multiple_of(16)
}
