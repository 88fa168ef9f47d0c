//! A set of page numbers that knows its lowest.

/// `words` has a bit for each number, and `summary` a bit for each word that is not zero.
#[derive(Clone, Default)]
pub struct PageSet {
    words: Vec<u64>,
    summary: Vec<u64>,
    first: Option<usize>,
    len: usize,
}

impl PageSet {
    #[inline]
    pub fn first(&self) -> Option<usize> {
        self.first
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number must not be in the set.
    pub fn insert(&mut self, number: usize) {
        let word = number / 64;
        if self.words.len() <= word {
            self.words.resize(word + 1, 0);
            self.summary.resize(word / 64 + 1, 0);
        }
        self.words[word] |= 1 << (number % 64);
        self.summary[word / 64] |= 1 << (word % 64);
        self.first = Some(self.first.map_or(number, |first| first.min(number)));
        self.len += 1;
    }

    /// The number must be in the set.
    pub fn remove(&mut self, number: usize) {
        let word = number / 64;
        self.words[word] &= !(1 << (number % 64));
        if self.words[word] == 0 {
            self.summary[word / 64] &= !(1 << (word % 64));
        }
        self.len -= 1;
        if self.first == Some(number) {
            let group = (word / 64..self.summary.len()).find(|&group| self.summary[group] != 0);
            let word =
                group.map(|group| group * 64 + self.summary[group].trailing_zeros() as usize);
            self.first = word.map(|word| word * 64 + self.words[word].trailing_zeros() as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_an_ordered_set() {
        let mut set = PageSet::default();
        let mut model = BTreeSet::new();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = model
                .first()
                .copied()
                .filter(|_| rng.bool())
                .unwrap_or_else(|| rng.usize(..30_000));
            if model.insert(number) {
                set.insert(number);
            } else {
                model.remove(&number);
                set.remove(number);
            }
            assert_eq!(
                (set.first(), set.len()),
                (model.first().copied(), model.len())
            );
        }
    }
}
