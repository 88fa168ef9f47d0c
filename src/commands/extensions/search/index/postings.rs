//! The documents that have one term, and how often each has it.

use std::borrow::Cow;

use ahash::AHashMap;
use smallvec::SmallVec;

use crate::commands::extensions::search::{DocId, Docs};

const MOST_FEW: usize = 16;
/// About what a bitmap takes before it has any document.
const BITMAP_BYTES: usize = 256;

pub enum Postings {
    /// In order, with a document once for each time that it has the term. Most terms are this rare.
    Few(SmallVec<[DocId; 4]>),
    Many(Box<Many>),
}

#[derive(Default)]
pub struct Many {
    docs: Docs,
    len: usize,
    /// The counts that are not 1.
    repeats: AHashMap<DocId, u32>,
}

impl Default for Postings {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl Postings {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Few(docs) => docs.is_empty(),
            Self::Many(many) => many.len == 0,
        }
    }

    /// An estimate, since a bitmap takes up to two bytes for each document.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Few(docs) => usize::from(docs.spilled()) * size_of::<DocId>() * docs.capacity(),
            Self::Many(many) => BITMAP_BYTES + 2 * many.len + 16 * many.repeats.len(),
        }
    }

    /// The document must be new to the term.
    #[inline]
    pub fn insert(&mut self, doc: DocId, count: usize) {
        match self {
            Self::Few(docs) if docs.len() + count <= MOST_FEW => {
                let place = docs.partition_point(|&it| it < doc);
                (0..count).for_each(|_| docs.insert(place, doc));
            }
            Self::Few(docs) => {
                let docs = std::mem::take(docs);
                *self = Self::Many(Box::default());
                (docs.chunk_by(PartialEq::eq)).for_each(|run| self.insert(run[0], run.len()));
                self.insert(doc, count);
            }
            Self::Many(many) => {
                many.docs.insert(doc);
                many.len += 1;
                if count > 1 {
                    many.repeats.insert(doc, count as u32);
                }
            }
        }
    }

    /// The document must have the term this often.
    #[inline]
    pub fn remove(&mut self, doc: DocId, count: usize) {
        match self {
            Self::Few(docs) => docs.retain(|it| *it != doc),
            Self::Many(many) => {
                many.docs.remove(doc);
                many.len -= 1;
                if count > 1 {
                    many.repeats.remove(&doc);
                }
            }
        }
    }

    /// How often a document that has the term has it.
    #[inline]
    pub fn count(&self, doc: DocId) -> u32 {
        match self {
            Self::Few(docs) => docs.iter().filter(|&&it| it == doc).count() as u32,
            Self::Many(many) if many.repeats.is_empty() => 1,
            Self::Many(many) => many.repeats.get(&doc).copied().unwrap_or(1),
        }
    }

    pub fn docs(&self) -> Cow<'_, Docs> {
        match self {
            Self::Few(docs) => Cow::Owned(docs.iter().collect()),
            Self::Many(many) => Cow::Borrowed(&many.docs),
        }
    }
}
