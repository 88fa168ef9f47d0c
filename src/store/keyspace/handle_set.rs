//! A set of a slab's entries, as a bit for each slot, from which a fair sample can be drawn.

use std::cell::Cell;

use fastrand::Rng;

use super::slab::Handle;

#[derive(Default)]
struct Page {
    words: Box<[u64]>,
    len: usize,
}

#[derive(Default)]
pub struct HandleSet {
    pages: Vec<Page>,
    len: usize,
    words: usize,
    /// The page at which the next sample begins.
    hand: Cell<usize>,
}

fn word_and_bit(handle: Handle) -> (usize, u64) {
    (usize::from(handle.slot() / 64), 1 << (handle.slot() % 64))
}

impl HandleSet {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.pages.capacity() * size_of::<Page>() + self.words * size_of::<u64>()
    }

    #[inline]
    pub fn contains(&self, handle: Handle) -> bool {
        let (word, bit) = word_and_bit(handle);
        let page = self.pages.get(handle.page());
        (page.and_then(|page| page.words.get(word))).is_some_and(|word| word & bit != 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = Handle> {
        (0..).zip(&self.pages).flat_map(|(number, page)| {
            let words = page.words.iter().enumerate();
            words.flat_map(move |(at, &word)| {
                let rests = std::iter::successors(Some(word), |it| Some(it & it.wrapping_sub(1)));
                let bits = rests.take_while(|&it| it != 0).map(u64::trailing_zeros);
                bits.map(move |bit| Handle::new(number, at as u16 * 64 + bit as u16))
            })
        })
    }

    /// The handle must not be in the set.
    pub fn insert(&mut self, handle: Handle) {
        if self.pages.len() <= handle.page() {
            self.pages.resize_with(handle.page() + 1, Page::default);
        }
        let page = &mut self.pages[handle.page()];
        let (word, bit) = word_and_bit(handle);
        if page.words.len() <= word {
            let mut words = vec![0; (word + 1).next_multiple_of(4)];
            words[..page.words.len()].copy_from_slice(&page.words);
            self.words += words.len() - page.words.len();
            page.words = words.into();
        }
        debug_assert!(page.words[word] & bit == 0);
        page.words[word] |= bit;
        page.len += 1;
        self.len += 1;
    }

    /// The handle must be in the set.
    pub fn remove(&mut self, handle: Handle) {
        let page = &mut self.pages[handle.page()];
        let (word, bit) = word_and_bit(handle);
        debug_assert!(page.words[word] & bit != 0);
        page.words[word] &= !bit;
        page.len -= 1;
        self.len -= 1;
        if self.len == 0 {
            *self = Self::default();
        } else if page.len == 0 {
            self.words -= std::mem::take(page).words.len();
        }
    }

    /// Draws about `count` different handles, spread over about `most_pages` pages. The next sample goes on from
    /// where this one ends, so over time each handle is drawn equally often.
    pub fn sample(
        &self,
        count: usize,
        most_pages: usize,
        rng: &mut Rng,
        mut visit: impl FnMut(Handle),
    ) {
        let pages = self.pages.len();
        let within_reach = self.len * most_pages.min(pages) / pages.max(1);
        let longest_gap = 2 * (within_reach / count.max(1)).saturating_sub(1);
        let mut gap = rng.usize(..=longest_gap / 2);
        let mut drawn = 0;
        for _ in 0..pages {
            if drawn >= count && most_pages < pages {
                break;
            }
            let number = self.hand.get() % pages;
            self.hand.set(number + 1);
            let page = &self.pages[number];
            if gap >= page.len {
                gap -= page.len;
                continue;
            }
            for (first, mut word) in (0..).step_by(64).zip(page.words.iter().copied()) {
                while gap < word.count_ones() as usize {
                    (0..gap).for_each(|_| word &= word - 1);
                    visit(Handle::new(
                        number as u32,
                        first + word.trailing_zeros() as u16,
                    ));
                    word &= word - 1;
                    drawn += 1;
                    gap = rng.usize(..=longest_gap);
                }
                gap -= word.count_ones() as usize;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    fn random_set(rng: &mut Rng) -> (HandleSet, BTreeSet<Handle>) {
        let (mut set, mut model) = (HandleSet::default(), BTreeSet::new());
        for _ in 0..2000 {
            // Low pages are much fuller than high ones.
            let handle = Handle::new(rng.u32(..6).pow(2) * rng.u32(..3), rng.u16(..300));
            if model.insert(handle) {
                set.insert(handle);
            } else {
                model.remove(&handle);
                set.remove(handle);
            }
        }
        (set, model)
    }

    #[test]
    fn a_large_enough_sample_is_the_whole_set() {
        let mut rng = Rng::with_seed(1);
        let (mut set, model) = random_set(&mut rng);
        let mut drawn = Vec::new();
        set.sample(set.len(), usize::MAX, &mut rng, |handle| drawn.push(handle));
        assert_eq!(drawn, Vec::from_iter(set.iter()));
        assert_eq!(drawn, Vec::from_iter(model));
        drawn.into_iter().for_each(|handle| set.remove(handle));
        assert_eq!((set.len(), set.bytes()), (0, 0));
    }

    #[test]
    fn each_handle_is_drawn_about_equally_often() {
        let mut rng = Rng::with_seed(2);
        let (set, model) = random_set(&mut rng);
        let mut counts = BTreeMap::<Handle, usize>::new();
        for _ in 0..3000 {
            set.sample(40, 20, &mut rng, |it| *counts.entry(it).or_default() += 1);
        }
        assert!(counts.keys().eq(&model));
        let mean = counts.values().sum::<usize>() / counts.len();
        assert!(counts.values().all(|&it| it.abs_diff(mean) < mean / 2));
    }
}
