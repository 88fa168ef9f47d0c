//! The numbers of a field, by document and in order.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use ahash::AHashMap;

use super::table::TREE_ITEM_BYTES;
use super::{capacity_bytes, slot};
use crate::commands::extensions::search::DocId;
use crate::commands::extensions::search::value::ordered;

/// The numbers of each document.
#[derive(Default)]
pub struct Column {
    /// NaN for a document that has none.
    first: Vec<f64>,
    /// All the numbers of the documents that have several.
    several: AHashMap<DocId, Box<[f64]>>,
    several_bytes: usize,
}

impl Column {
    #[inline]
    pub fn first(&self, doc: DocId) -> Option<f64> {
        self.first
            .get(doc as usize)
            .copied()
            .filter(|it| !it.is_nan())
    }

    #[inline]
    pub fn get(&self, doc: DocId) -> &[f64] {
        match self.first.get(doc as usize) {
            _ if !self.several.is_empty()
                && let Some(all) = self.several.get(&doc) =>
            {
                all
            }
            Some(first) if !first.is_nan() => std::slice::from_ref(first),
            _ => &[],
        }
    }

    pub(super) fn set(&mut self, doc: DocId, numbers: &[f64]) {
        *slot(&mut self.first, doc, f64::NAN) = numbers.first().copied().unwrap_or(f64::NAN);
        let old = match numbers.len() {
            ..2 => self.several.remove(&doc),
            _ => {
                self.several_bytes += size_of_val(numbers);
                self.several.insert(doc, numbers.into())
            }
        };
        self.several_bytes -= old.map_or(0, |it| size_of_val(&*it));
    }

    pub(super) fn bytes(&self) -> usize {
        capacity_bytes(&self.first) + 32 * self.several.capacity() + self.several_bytes
    }
}

#[derive(Default)]
pub struct Numbers {
    pub column: Column,
    order: BTreeSet<(u64, DocId)>,
}

impl Numbers {
    pub(super) fn set(&mut self, doc: DocId, numbers: &[f64]) {
        for &old in self.column.get(doc) {
            self.order.remove(&(ordered(old), doc));
        }
        self.order
            .extend(numbers.iter().map(|&it| (ordered(it), doc)));
        self.column.set(doc, numbers);
    }

    /// A document comes once for each of its numbers in the range.
    pub fn within(&self, range: &RangeInclusive<f64>) -> impl Iterator<Item = DocId> + use<'_> {
        let bounds = (ordered(*range.start()), 0)..=(ordered(*range.end()), DocId::MAX);
        let entries = (!range.is_empty()).then(|| self.order.range(bounds));
        entries.unwrap_or_default().map(|&(_, doc)| doc)
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.column.bytes() + TREE_ITEM_BYTES * self.order.len()
    }

    pub(super) fn shed(&mut self) -> bool {
        (0..4096).any(|_| self.order.pop_last().is_none())
    }
}
