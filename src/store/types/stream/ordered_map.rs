//! An ordered map in shared leaves, quickest when keys arrive in order and leave oldest first, as
//! pending entries do. No leaf is empty.

use std::collections::VecDeque;
use std::sync::Arc;

const LEAF_CAPACITY: usize = 128;

type Leaf<K, V> = VecDeque<(K, V)>;

#[derive(Clone)]
pub struct OrderedMap<K, V> {
    /// Each leaf under its first key.
    leaves: VecDeque<(K, Arc<Leaf<K, V>>)>,
    len: usize,
    /// The total capacity of the leaves.
    capacity: usize,
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self {
            leaves: VecDeque::new(),
            len: 0,
            capacity: 0,
        }
    }
}

impl<K: Ord + Copy, V: Copy> OrderedMap<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        // The spine is counted by its length, because a clone has no spare capacity and must report the same
        // size.
        let per_leaf = size_of::<(K, usize)>() + 2 * size_of::<usize>() + size_of::<Leaf<K, V>>();
        self.leaves.len() * per_leaf + self.capacity * size_of::<(K, V)>()
    }

    pub fn get(&self, key: K) -> Option<V> {
        let (place, index) = self.search(key);
        index.ok().map(|index| self.leaves[place].1[index].1)
    }

    pub fn last_key(&self) -> Option<K> {
        Some(self.leaves.back()?.1.back()?.0)
    }

    /// The entries whose key is at least `key`, in order.
    pub fn starting_at(&self, key: K) -> impl Iterator<Item = (K, V)> + Clone {
        let (place, Ok(index) | Err(index)) = self.search(key);
        let mut leaves = self.leaves.range(place..).map(|(_, leaf)| leaf);
        let first = leaves.next().map(|leaf| leaf.range(index..));
        let later = leaves.flat_map(|leaf| leaf.iter());
        first.unwrap_or_default().chain(later).copied()
    }

    /// Returns the value that was replaced.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (place, index) = match self.search(key) {
            (place, Err(index)) => (place, index),
            (place, Ok(index)) => {
                let replace = |leaf: &mut Leaf<K, V>| std::mem::replace(&mut leaf[index].1, value);
                return Some(self.change(place, replace));
            }
        };
        self.len += 1;
        if self.leaves.is_empty() {
            self.add_leaf(0, Leaf::from([(key, value)]));
        } else if self.leaves[place].1.len() < LEAF_CAPACITY {
            self.change(place, |leaf| leaf.insert(index, (key, value)));
        } else if index == LEAF_CAPACITY && place + 1 == self.leaves.len() {
            self.add_leaf(place + 1, Leaf::from([(key, value)]));
        } else {
            let upper = self.change(place, |leaf| {
                let mut upper = leaf.split_off(LEAF_CAPACITY / 2);
                match index.checked_sub(leaf.len()) {
                    Some(index) => upper.insert(index, (key, value)),
                    None => leaf.insert(index, (key, value)),
                }
                upper
            });
            self.add_leaf(place + 1, upper);
        }
        None
    }

    #[inline]
    pub fn remove(&mut self, key: K) -> Option<V> {
        let (place, index) = self.search(key);
        let index = index.ok()?;
        let leaf = &self.leaves[place].1;
        let value = leaf[index].1;
        self.len -= 1;
        if leaf.len() == 1 {
            self.capacity -= leaf.capacity();
            self.leaves.remove(place);
            if self.leaves.capacity() > 4 * self.leaves.len() + 8 {
                self.leaves.shrink_to(2 * self.leaves.len());
            }
        } else {
            self.change(place, |leaf| {
                leaf.remove(index);
                if leaf.capacity() > 8 * leaf.len() {
                    leaf.shrink_to(leaf.len().next_power_of_two());
                }
            });
        }
        Some(value)
    }

    /// Drops up to `budget` leaves of a deleted map, and takes their number off `budget`.
    pub fn shed(&mut self, budget: &mut usize) {
        let dropped = self.leaves.len().min(*budget);
        self.leaves.truncate(self.leaves.len() - dropped);
        *budget -= dropped;
    }

    /// The leaf for a key, and the key's index or the one at which it would go.
    #[inline]
    fn search(&self, key: K) -> (usize, Result<usize, usize>) {
        let place = match self.leaves.back() {
            None => return (0, Err(0)),
            Some((lowest, _)) if *lowest <= key => self.leaves.len() - 1,
            _ if self.leaves.get(1).is_none_or(|(lowest, _)| key < *lowest) => 0,
            _ => {
                let above = self.leaves.partition_point(|(lowest, _)| *lowest <= key);
                above.saturating_sub(1)
            }
        };
        let leaf = &self.leaves[place].1;
        let index = if leaf[leaf.len() - 1].0 < key {
            Err(leaf.len())
        } else if leaf[0].0 == key {
            Ok(0)
        } else {
            leaf.binary_search_by_key(&key, |&(key, _)| key)
        };
        (place, index)
    }

    fn add_leaf(&mut self, place: usize, leaf: Leaf<K, V>) {
        self.capacity += leaf.capacity();
        self.leaves.insert(place, (leaf[0].0, Arc::new(leaf)));
    }

    #[inline]
    fn change<R>(&mut self, place: usize, change: impl FnOnce(&mut Leaf<K, V>) -> R) -> R {
        let (lowest, shared) = &mut self.leaves[place];
        self.capacity -= shared.capacity();
        let leaf = Arc::make_mut(shared);
        let result = change(leaf);
        *lowest = leaf[0].0;
        self.capacity += leaf.capacity();
        result
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn behaves_like_a_btree_map() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut map = OrderedMap::default();
        let mut model = BTreeMap::new();
        assert_eq!(map.get(0), None);
        let mut snapshot = (map.clone(), model.clone());
        for step in 0..60_000 {
            let key = if rng.bool() { step } else { rng.u32(..=step) };
            if (step % 20_000 < 8000) == (rng.u8(..8) > 0) {
                assert_eq!(map.insert(key, step), model.insert(key, step));
            } else {
                let near = model.range(key / 2..).next().map_or(key, |(key, _)| *key);
                assert_eq!(map.remove(near), model.remove(&near));
            }
            assert_eq!(map.get(key / 3), model.get(&(key / 3)).copied());
            if step % 500 == 0 {
                let (old, expected) = snapshot;
                let expected_range = expected.range(key / 2..).map(|(key, value)| (*key, *value));
                assert!(old.starting_at(key / 2).eq(expected_range));
                assert_eq!(old.len(), expected.len());
                let room = old.leaves.iter().map(|(_, leaf)| leaf.capacity());
                assert_eq!(old.capacity, room.sum::<usize>());
                snapshot = (map.clone(), model.clone());
            }
        }
    }
}
