//! The heaviest keys of a stream, in bounded memory: the Space-Saving algorithm, which here drops the
//! lighter half of its table at a time.

use std::cmp::Reverse;

use hashbrown::HashTable;

const CAPACITY: usize = 4096;
/// A longer key is told apart by its hash, and shown by its beginning.
const KEPT_KEY_BYTES: usize = 1024;

struct Candidate {
    hash: u64,
    name: Box<[u8]>,
    /// The key's weight since it entered the table.
    weight: u64,
    /// An upper bound on the key's weight before it entered the table.
    head_start: u64,
}

impl Candidate {
    fn rank(&self) -> u64 {
        self.weight + self.head_start
    }
}

#[derive(Default)]
pub struct Ranking {
    candidates: HashTable<Candidate>,
    /// An upper bound on the weight of any key outside the table.
    floor: u64,
}

impl Ranking {
    pub fn add(&mut self, key: &[u8], hash: u64, weight: u64) {
        if let Some(known) = self.candidates.find_mut(hash, |known| known.hash == hash) {
            known.weight += weight;
            return;
        }
        if self.candidates.len() == CAPACITY {
            let mut ranks: Vec<_> = self.candidates.iter().map(Candidate::rank).collect();
            self.floor = *ranks.select_nth_unstable(CAPACITY / 2).1;
            self.candidates.retain(|known| known.rank() > self.floor);
        }
        let name = key[..key.len().min(KEPT_KEY_BYTES)].into();
        let candidate = Candidate {
            hash,
            name,
            weight,
            head_start: self.floor,
        };
        self.candidates
            .insert_unique(hash, candidate, |known| known.hash);
    }

    /// The heaviest keys, heaviest first. A weight is never overstated.
    pub fn heaviest(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all: Vec<_> = self
            .candidates
            .iter()
            .map(|known| (&*known.name, known.weight))
            .collect();
        all.sort_unstable_by_key(|&(name, weight)| (Reverse(weight), name));
        all.truncate(count);
        all
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    fn add(ranking: &mut Ranking, key: &str, weight: u64) {
        ranking.add(key.as_bytes(), xxh3_64(key.as_bytes()), weight);
    }

    #[test]
    fn a_key_that_turns_hot_late_overtakes_a_table_of_heavy_ones() {
        let mut ranking = Ranking::default();
        (0..CAPACITY).for_each(|at| add(&mut ranking, &format!("old:{at}"), 100 + at as u64));
        for at in 0..200_000 {
            add(&mut ranking, &format!("once:{at}"), 1);
            if at % 20 == 0 {
                add(&mut ranking, "hot", 1);
            }
            assert!(ranking.candidates.len() <= CAPACITY);
        }
        assert_eq!(ranking.heaviest(1), [(&b"hot"[..], 10_000)]);
    }

    #[test]
    fn long_keys_are_clipped_but_counted_apart() {
        let mut ranking = Ranking::default();
        let start = "k".repeat(KEPT_KEY_BYTES);
        add(&mut ranking, &format!("{start}a"), 1);
        add(&mut ranking, &format!("{start}b"), 2);
        assert_eq!(
            ranking.heaviest(5),
            [(start.as_bytes(), 2), (start.as_bytes(), 1)]
        );
    }
}
