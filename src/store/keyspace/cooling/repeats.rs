//! Notices the compressed values that are used again soon, by remembering the keys of the last few.
//!
//! A key is forgotten when another takes its place. So the hotter a value is, the sooner it is noticed, and a scan
//! that reads every key once is not noticed at all.

/// A shard remembers one key for this many compressed values, within these bounds.
const VALUES_PER_PLACE: usize = 64;
const PLACES: (usize, usize) = (16, 1 << 16);

#[derive(Default)]
pub(super) struct Repeats(Vec<u16>);

impl Repeats {
    /// Suits the number of keys that are remembered to a shard with this many compressed values.
    pub fn resize(&mut self, values: usize) {
        let places = (values / VALUES_PER_PLACE).clamp(PLACES.0, PLACES.1);
        if !(places / 2..places * 2).contains(&self.0.len()) {
            self.0 = vec![0; places];
        }
    }

    /// Notes a use of the key with this hash, and says whether the key was remembered.
    pub fn note(&mut self, hash: u64) -> bool {
        let place = (u64::from(hash as u32) * self.0.len() as u64) >> 32;
        let fingerprint = (hash >> 32) as u16 | 1;
        let remembered = self.0.get_mut(place as usize);
        remembered.is_some_and(|it| std::mem::replace(it, fingerprint) == fingerprint)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
