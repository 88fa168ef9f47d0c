//! The k items with the highest counts, in a binary heap whose root has the lowest.
//!
//! The heap always has k places. A vacant one has an empty item, and 0 as its fingerprint and count.

use smallvec::SmallVec;

pub type Item = SmallVec<[u8; 24]>;

#[derive(Clone, Default)]
pub struct Leader {
    pub fingerprint: u32,
    pub count: u32,
    pub item: Item,
}

impl Leader {
    /// The empty item's own fingerprint is not 0.
    pub fn is_vacant(&self) -> bool {
        self.fingerprint == 0 && self.item.is_empty()
    }
}

/// The fields of the leaders are in separate arrays, so that a search reads only fingerprints.
#[derive(Clone, Default)]
pub struct Leaders {
    fingerprints: Vec<u32>,
    counts: Vec<u32>,
    items: Vec<Item>,
    long_item_bytes: usize,
}

fn heap_bytes(item: &Item) -> usize {
    if item.len() > item.inline_size() {
        item.len()
    } else {
        0
    }
}

impl Leaders {
    pub const BYTES_EACH: usize = size_of::<Leader>();

    pub fn vacant(k: usize) -> Self {
        Self {
            fingerprints: vec![0; k],
            counts: vec![0; k],
            items: vec![Item::new(); k],
            long_item_bytes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// The bytes of the items that are too long to be stored inline.
    pub fn long_item_bytes(&self) -> usize {
        self.long_item_bytes
    }

    #[inline]
    pub fn lowest_count(&self) -> u32 {
        self.counts[0]
    }

    /// The fingerprint, count and item of each place.
    pub fn places(&self) -> impl Iterator<Item = (u32, u32, &[u8])> {
        (0..self.len()).map(|at| (self.fingerprints[at], self.counts[at], &*self.items[at]))
    }

    /// The items whose counts are not 0, highest first.
    pub fn ranking(&self) -> Vec<(&[u8], u32)> {
        let counted = self.places().filter(|&(_, count, _)| count > 0);
        let mut ranking: Vec<_> = counted.map(|(_, count, item)| (item, count)).collect();
        ranking.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        ranking
    }

    #[inline]
    pub fn find(&self, fingerprint: u32, item: &[u8]) -> Option<usize> {
        const GROUP: usize = 16;
        let is_match =
            |&at: &usize| self.fingerprints[at] == fingerprint && *self.items[at] == *item;
        let mut groups = self.fingerprints.chunks(GROUP).enumerate();
        groups.find_map(|(number, group)| {
            // Without an early exit, the comparisons are vectorised.
            let may_match = (group.iter()).fold(false, |any, &it| any | (it == fingerprint));
            let mut places = number * GROUP..number * GROUP + group.len();
            may_match.then(|| places.find(is_match))?
        })
    }

    /// Puts a leader in a place without restoring the heap's order, and returns the one that was there.
    #[inline]
    pub fn replace(&mut self, at: usize, leader: Leader) -> Leader {
        self.long_item_bytes += heap_bytes(&leader.item);
        self.long_item_bytes -= heap_bytes(&self.items[at]);
        Leader {
            fingerprint: std::mem::replace(&mut self.fingerprints[at], leader.fingerprint),
            count: std::mem::replace(&mut self.counts[at], leader.count),
            item: std::mem::replace(&mut self.items[at], leader.item),
        }
    }

    /// Gives a leader a new count, and moves it away from the root as far as that demands.
    ///
    /// How ties are settled decides who is expelled next, so it is as in RedisBloom: the left child is
    /// preferred, and a leader changes places with an equal child only in its first step.
    #[inline]
    pub fn recount(&mut self, start: usize, count: u32) {
        self.counts[start] = count;
        let mut at = start;
        while let Some(child) = self.lower_child(at)
            && (self.counts[child] < count || self.counts[child] == count && at == start)
        {
            self.fingerprints.swap(at, child);
            self.counts.swap(at, child);
            self.items.swap(at, child);
            at = child;
        }
    }

    #[inline]
    fn lower_child(&self, parent: usize) -> Option<usize> {
        let left = 2 * parent + 1;
        match self.counts.get(left..)? {
            [] => None,
            [first, second, ..] if second < first => Some(left + 1),
            _ => Some(left),
        }
    }

    /// Frees some items, and says whether the rest is cheap to drop.
    pub fn shed(&mut self, count: usize) -> bool {
        let kept = self.items.len().saturating_sub(count.saturating_mul(16));
        self.items.truncate(kept);
        self.items.is_empty()
    }
}
