//! Notices the compressed values that are used again soon, by remembering the keys of the last few.
//!
//! A key is forgotten when another takes its place. So the hotter a value is, the sooner it is noticed, and a scan
//! that reads every key once is not noticed at all.

use fastrand::Rng;

/// A shard remembers one key for this many compressed values, within these bounds.
const VALUES_PER_PLACE: usize = 64;
const PLACES: (usize, usize) = (16, 1 << 16);
/// A key keeps its place against one in this many rivals. Otherwise two keys that share a place, and are read in
/// turn, would never be noticed.
const KEEPS_ONE_IN: u8 = 8;

pub(super) struct Repeats {
    places: Vec<u16>,
    rng: Rng,
}

impl Default for Repeats {
    fn default() -> Self {
        Self {
            places: Vec::new(),
            rng: Rng::with_seed(0),
        }
    }
}

impl Repeats {
    /// Suits the number of keys that are remembered to a shard with this many compressed values.
    pub fn resize(&mut self, values: usize) {
        let places = (values / VALUES_PER_PLACE).clamp(PLACES.0, PLACES.1);
        if !(places / 2..places * 2).contains(&self.places.len()) {
            self.places = vec![0; places];
        }
    }

    /// Notes a use of the key with this hash, and says whether the key was remembered.
    pub fn note(&mut self, hash: u64) -> bool {
        let place = (u64::from(hash as u32) * self.places.len() as u64) >> 32;
        let fingerprint = (hash >> 32) as u16 | 1;
        let Some(remembered) = self.places.get_mut(place as usize) else {
            return false;
        };
        let is_repeat = *remembered == fingerprint;
        if *remembered == 0 || self.rng.u8(..KEEPS_ONE_IN) > 0 {
            *remembered = fingerprint;
        }
        is_repeat
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.places[..])
    }
}

#[test]
fn two_keys_that_share_a_place_and_are_read_in_turn_are_both_noticed() {
    let mut repeats = Repeats::default();
    repeats.resize(1);
    let rounds = Vec::from_iter((0..200).map(|_| [2 << 32, 4 << 32].map(|it| repeats.note(it))));
    assert_eq!(rounds[0], [false, false]);
    assert!((0..2).all(|key| rounds.iter().any(|round| round[key])));
}
