//! Finds the terms of a field that a pattern stands for.

use memchr::memmem;
use smallvec::SmallVec;

use super::Pattern;
use crate::commands::extensions::search::budget::Budget;
use crate::commands::extensions::search::index::{TermId, Terms};
use crate::primitives::glob;
use crate::resp::Error;
use crate::store::keyspace::SearchSettings;

pub(super) type Expansion = SmallVec<[TermId; 4]>;

struct Expander<'e> {
    terms: &'e Terms,
    budget: &'e mut Budget,
    found: Expansion,
    most: usize,
}

/// A stemmed word stands only for itself here.
pub(super) fn expand(
    pattern: &Pattern,
    terms: &Terms,
    settings: &SearchSettings,
    budget: &mut Budget,
) -> Result<Expansion, Error> {
    let mut expander = Expander {
        terms,
        budget,
        found: Expansion::new(),
        most: settings.max_expansions,
    };
    match pattern {
        Pattern::Exact(text) | Pattern::Stemmed(text) => expander.add(text)?,
        Pattern::Prefix(text) | Pattern::Suffix(text) | Pattern::Infix(text)
            if String::from_utf8_lossy(text).chars().count() < settings.min_prefix => {}
        Pattern::Prefix(prefix) => expander.add_each(prefix, |_| true)?,
        Pattern::Suffix(suffix) => expander.add_each(b"", |it| it.ends_with(suffix))?,
        Pattern::Infix(infix) => {
            let finder = memmem::Finder::new(infix);
            expander.add_each(b"", |it| finder.find(it).is_some())?;
        }
        Pattern::Wildcard(glob) => {
            let plain = glob.iter().take_while(|it| !b"*?\\".contains(it)).count();
            expander.add_each(&glob[..plain], |it| glob::matches(glob, it))?;
        }
        Pattern::Fuzzy(word, edits) => expander.add_similar(word, *edits)?,
    }
    Ok(expander.found)
}

impl Expander<'_> {
    fn add(&mut self, text: &[u8]) -> Result<(), Error> {
        self.found.extend(self.terms.find(text));
        (self.found.len() <= self.most)
            .then_some(())
            .ok_or(Error::new(
                "ERR a pattern stands for more terms than search-max-prefix-expansions allows",
            ))
    }

    fn add_each(&mut self, prefix: &[u8], test: impl Fn(&[u8]) -> bool) -> Result<(), Error> {
        let candidates = self.terms.in_order_from(prefix);
        for text in candidates.take_while(|it| it.starts_with(prefix)) {
            self.budget.spend(4 + text.len() / 4)?;
            if test(text) {
                self.add(text)?;
            }
        }
        Ok(())
    }

    /// Works out Levenshtein's distance a character at a time. Once a term's beginning is too far from the word, the
    /// walk leaps to the next beginning that is not.
    fn add_similar(&mut self, word: &[u8], edits: usize) -> Result<(), Error> {
        let word = Vec::from_iter(String::from_utf8_lossy(word).chars());
        let (mut row, mut before, mut next) = (Vec::new(), Vec::new(), Vec::new());
        let mut candidates = self.terms.in_order_from(b"");
        'terms: while let Some(text) = candidates.next() {
            let Ok(characters) = str::from_utf8(text) else {
                continue;
            };
            row.clear();
            row.extend(0..=word.len());
            for (at, character) in characters.char_indices() {
                self.budget.spend(row.len())?;
                before.clone_from(&row);
                if advance(&mut row, &word, character) > edits {
                    // No edit is left, so only a character that goes on with the word can follow.
                    let following = (word.iter().zip(&before))
                        .filter(|&(&it, &distance)| distance <= edits && it > character);
                    next.clear();
                    next.extend_from_slice(&text[..at]);
                    match following.map(|it| it.0).min() {
                        Some(it) => next.extend(it.encode_utf8(&mut [0; 4]).as_bytes()),
                        None => next.push(0xff),
                    }
                    candidates = self.terms.in_order_from(&next);
                    continue 'terms;
                }
            }
            if row[word.len()] <= edits {
                self.add(text)?;
            }
        }
        Ok(())
    }
}

/// `row` has the distance from some text to each beginning of the word. This adds a character to the text, and
/// returns the least distance.
fn advance(row: &mut [usize], word: &[char], character: char) -> usize {
    let mut diagonal = row[0];
    row[0] += 1;
    for (at, &own) in word.iter().enumerate() {
        let replaced = diagonal + usize::from(own != character);
        diagonal = row[at + 1];
        row[at + 1] = replaced.min(diagonal + 1).min(row[at] + 1);
    }
    row.iter().copied().min().unwrap_or(0)
}
