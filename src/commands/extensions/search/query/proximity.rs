//! Tests whether some words lie close together in one field of a document.

use super::Proximity;
use super::expansion::Expansion;
use crate::commands::extensions::search::index::{GAP, TermId};

/// As in RediSearch, the values of a field that has several lie this many words apart.
const GAP_WORDS: usize = 100;

impl Proximity {
    pub(super) const PHRASE: Self = Self {
        slop: Some(0),
        is_in_order: true,
    };

    /// Each of `words` is the sorted terms that may stand for it. As in RediSearch, one word of the text can stand for
    /// several in a row.
    pub(super) fn holds(self, text: &[TermId], words: &[Expansion]) -> bool {
        // For each word, where the latest run of the words up to it began. In any order, that is just where it was.
        let mut starts = smallvec::SmallVec::<[_; 8]>::from_elem(None, words.len());
        let mut position = 0;
        for term in text {
            position += if *term == GAP { GAP_WORDS } else { 1 };
            let mut has_last = false;
            for (at, word) in words.iter().enumerate() {
                if word.binary_search(term).is_ok() {
                    starts[at] = match at {
                        1.. if self.is_in_order => starts[at - 1],
                        _ => Some(position),
                    };
                    has_last |= !self.is_in_order || at + 1 == words.len();
                }
            }
            let start = match self.is_in_order {
                _ if !has_last => continue,
                true => starts[words.len() - 1],
                false => starts.iter().copied().min().flatten(),
            };
            let others = start.map(|start| (position + 1 - start).saturating_sub(words.len()));
            if others.is_some_and(|others| self.slop.is_none_or(|slop| others <= slop)) {
                return true;
            }
        }
        false
    }
}
